"""A plan as files for ground stations, maps and spreadsheets."""

from pathlib import Path

from fedflight._api.planning import load_plan
from fedflight._api.result import PlanSource
from fedflight._core.storage import StrPath
from fedflight._export.files import Exported, export_texts
from fedflight._missions.loading import ScenarioSource
from fedflight._missions.solution import timeline_of
from fedflight._outputs.guard import writing
from fedflight._outputs.missions import save_exports


def export(
    plan: PlanSource,
    output: StrPath,
    autopilot: str | None = None,
    *,
    scenario: ScenarioSource | None = None,
    force: bool = False,
) -> Exported:
    """Write a plan in the format that `output` ends in: .plan, .waypoints, .geojson, .kml or .csv.

    `autopilot` is "px4" or "ardupilot"; by default the first for .plan and the second for .waypoints. A fleet gives
    a mission file for each UAV, named after it. The result has `files` and `warnings`. A pilot must review a mission.
    Without `force`, it replaces only earlier exports.
    """
    with writing(output, force) as outputs:
        loaded, path = load_plan(plan, scenario), Path(output)
        texts, warnings = export_texts(timeline_of(loaded, "exported"), path, autopilot)
        save_exports(outputs, path, loaded, texts)
        return Exported(tuple(texts), warnings + outputs.take_warnings())
