from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fedflight._cli import options, output
from fedflight._core.errors import InputError

_COLUMN_HELP = 'Say which column of the site file holds what, like --column lat="GPS north". Repeatable.'


def init(
    kind: Annotated[str, Parameter(help="flying-server or fleet.")],
    /,
    *,
    file: options.OutputFile,
    sites: Annotated[
        Path | None, Parameter(help="A table or GIS file of the devices, or of a fleet's targets.")
    ] = None,
    columns: Annotated[list[str] | None, Parameter(name="--column", json_list=False, help=_COLUMN_HELP)] = None,
    crs: Annotated[str | None, Parameter(help="The site file's coordinate system, like EPSG:32611.")] = None,
    layer: Annotated[
        str | None, Parameter(name=("--layer", "--sheet"), help="The part of the site file to read.")
    ] = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> int:
    """Write a commented scenario that plans as it stands."""
    from fedflight._api import starting

    scenario = starting.init(kind, file, sites, columns=_by_key(columns or []), crs=crs, layer=layer, force=force)
    counts = {name: len(getattr(scenario, name)) for name in ("devices", "uavs", "targets") if hasattr(scenario, name)}
    counts["rounds"] = scenario.mission.rounds
    contents = ", ".join(f"{name}: {count}" for name, count in counts.items())
    summary = {"scenario": file, "kind": scenario.kind, **counts, "geographic": scenario.mission.origin is not None}
    output.finish(as_json, summary, f"Wrote {file} ({contents}). Plan it with: fedflight run {file} -o out")
    return 0


def _by_key(columns: list[str]) -> dict[str, str]:
    for column in columns:
        if "=" not in column:
            raise InputError(f'--column {column} needs the form key=header, like --column lat="GPS north".')
    return {key.strip().lower(): header.strip() for key, _, header in (column.partition("=") for column in columns)}
