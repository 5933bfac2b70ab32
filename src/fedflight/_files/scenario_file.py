"""Scenario files: TOML to a validated scenario, and back."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from fedflight._core.errors import InputError, did_you_mean
from fedflight._core.limits import MAX_SCENARIO_BYTES, MAX_SITES
from fedflight._core.scenario import Scenario
from fedflight._core.schema import Document
from fedflight._core.storage import read_text, write_text
from fedflight._files.drones import rate_hover_times
from fedflight._files.overrides import Overrides, apply_overrides
from fedflight._files.projection import project_places
from fedflight._files.references import anchor_paths, inline_files
from fedflight._fleet.scenario import FleetScenario
from fedflight._flying_server.scenario import FlyingServerScenario

FORMAT = 1
SCENARIO_TYPES: Mapping[str, type[Scenario]] = {"flying-server": FlyingServerScenario, "fleet": FleetScenario}


def read_toml(path: Path) -> Document:
    text = read_text(path, MAX_SCENARIO_BYTES)
    # Parsing is slow, so a file with far too many sites is refused by a count of its brackets.
    if (tables := text.count("{") + text.count("[[")) > 3 * MAX_SITES:
        raise InputError(f"{path}: this lists about {tables} sites and places, and the limit is {MAX_SITES} sites.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = 'A value with a unit goes in straight quotes, like "10 m/s", and a path takes forward slashes.'
        # The line's repr shows what an editor hides, such as a no-break space.
        number, lines = re.search(r"at line (\d+)", str(error)), text.split("\n")
        shown = f", in {lines[int(number[1]) - 1].strip()[:120]!r}" if number else ""
        raise InputError(f"{path}: this is not valid TOML: {error}{shown}. {hint}") from None


def require_format(document: Mapping[str, Any], known: int = FORMAT) -> None:
    version = document.get("format")
    if version is None:
        raise InputError(f"format is missing. Add format = {known} at the top.")
    if version == str(known):
        raise InputError(f'format = "{known}" is text. Write it as a number, without quotes.')
    if version != known or isinstance(version, bool):
        raise InputError(f"format = {version!r} is unknown. This fedflight reads format {known}; a newer one may help.")


def resolve_document(
    document: Mapping[str, Any], folder: Path, overrides: Overrides, *, stored: bool = False
) -> Document:
    """`document` with the overrides applied, its site files read in, and its degrees turned to metres.

    The document's own paths start from `folder`, and those in `overrides` from the working directory.
    `stored` says that the document came from a scenario that was resolved before.
    """
    resolved = apply_overrides(document, {})
    anchor_paths(resolved, folder)
    rate_hover_times(resolved)
    resolved = apply_overrides(resolved, overrides)
    anchor_paths(resolved, Path.cwd())
    require_format(resolved)
    inline_files(resolved)
    rate_hover_times(resolved)
    project_places(resolved, allow_mixed=stored)
    return resolved


def build_scenario(resolved: Mapping[str, Any]) -> Scenario:
    kind = resolved.get("kind")
    if not isinstance(kind, str) or kind not in SCENARIO_TYPES:
        fault = "kind is missing." if kind is None else f'kind = "{kind}" is unknown.'
        raise InputError(f"{fault} {did_you_mean(str(kind), SCENARIO_TYPES)}")
    return SCENARIO_TYPES[kind].from_document(resolved)


def write_scenario(scenario: Scenario, path: Path) -> None:
    """Write a scenario that stands alone: SI units, inline sites, and metres about its origin."""
    write_text(path, tomli_w.dumps(scenario.to_document()))
