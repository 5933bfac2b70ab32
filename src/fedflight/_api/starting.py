"""A first scenario."""

import tomllib
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

from fedflight._core.errors import InputError, blaming
from fedflight._core.scenario import Scenario
from fedflight._core.storage import StrPath, write_text
from fedflight._files.scenario_file import RawScenario
from fedflight._files.sites.source import Source
from fedflight._files.starters.starter import starter_text
from fedflight._missions.loading import load_scenario
from fedflight._outputs.formats import Format
from fedflight._outputs.guard import writing


def init(
    kind: str,
    output: StrPath,
    sites: StrPath | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    crs: str | None = None,
    layer: str | None = None,
    force: bool = False,
) -> Scenario:
    """Write a commented scenario that plans as it stands, and return it.

    `kind` is "flying-server" or "fleet". `sites` is a file of devices or targets; `columns`, `crs` and `layer` say
    how to read it where that is ambiguous. A file at `output` that says something else is kept, unless `force`.
    """
    path = Path(output)
    if sites is None and (columns or crs or layer):
        raise InputError("Columns, a CRS and a layer describe a site file. Name one with --sites.")
    options = {"columns": dict(columns or {}), "crs": crs, "layer": layer}
    source = None if sites is None else Source.from_document({"file": str(sites), **options})
    with writing(path, force) as outputs:
        text = starter_text(kind.strip().lower(), source, path.parent)
        with blaming(sites) if sites else nullcontext():
            scenario = load_scenario(RawScenario(tomllib.loads(text), path.parent.resolve()))
        if source and path.exists() and path.samefile(source.path):
            raise InputError(f"{path}: this is the site file, which the scenario needs. Name another file.")
        unedited = Format("this starter, so it may hold your edits", lambda old: old.read_bytes() == text.encode())
        outputs.claim(path, unedited)
        write_text(path, text)
    return scenario
