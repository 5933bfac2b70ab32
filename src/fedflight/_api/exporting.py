"""A plan as files for ground stations, maps and spreadsheets."""

from pathlib import Path

from fedflight._api.planning import load_plan
from fedflight._api.result import PlanSource
from fedflight._core.storage import StrPath
from fedflight._export.files import Exported, export_timeline
from fedflight._missions.solution import timeline_of


def export(plan: PlanSource, output: StrPath, autopilot: str | None = None) -> Exported:
    """Write a plan in the format that `output` ends in: .plan, .waypoints, .geojson, .kml or .csv.

    `autopilot` is "px4" or "ardupilot"; by default the first for .plan and the second for .waypoints. A fleet gives
    a mission file for each UAV, named after it. The result has `files` and `warnings`. A pilot must review a mission.
    """
    return export_timeline(timeline_of(load_plan(plan), "exported"), Path(output), autopilot)
