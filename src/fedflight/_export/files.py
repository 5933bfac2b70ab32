"""Chooses the format by the file's suffix, refuses what cannot be exported, and gives the text of each file."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from fedflight._core.errors import InputError, did_you_mean
from fedflight._core.places import Origin
from fedflight._core.storage import csv_text
from fedflight._export import ground_stations, maps, schedule
from fedflight._export.mission import AUTOPILOTS, Autopilot, Mission, build_mission
from fedflight._plans.timeline import Timeline

# By suffix: the writer, and the autopilot that the format's usual ground station flies.
_MISSION_FORMATS = {
    ".plan": (ground_stations.plan_text, "px4"),
    ".waypoints": (ground_stations.waypoints_text, "ardupilot"),
}
_MAP_FORMATS = {".geojson": maps.geojson_text, ".kml": maps.kml_text}
_SUFFIXES = (*_MISSION_FORMATS, *_MAP_FORMATS, ".csv")
_MAX_REACH_M = 500_000.0
_LONGEST_TAG = 40
_SAFE_CLEARANCE_M = 2.0


@dataclass(frozen=True)
class Exported:
    """The files written, and what a pilot should know of how they differ from the plan."""

    files: tuple[Path, ...]
    warnings: tuple[str, ...] = ()


def export_texts(
    timeline: Timeline, path: Path, autopilot: str | None = None
) -> tuple[dict[Path, str], tuple[str, ...]]:
    """The text of each file, and warnings. Raises `MissionTooLong` for a mission past the autopilot's items."""
    suffix, name = path.suffix.lower(), autopilot and autopilot.strip().lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"{path}: the suffix chooses the format. Use one of: {', '.join(_SUFFIXES)}.")
    if name and name not in AUTOPILOTS:
        raise InputError(f'"{autopilot}" is not a known autopilot. {did_you_mean(name, AUTOPILOTS)}')
    if not timeline.flights:
        raise InputError(
            "A plan on the link clock has no path that a drone could fly, so it cannot be exported. "
            'Set mission.clock = "mission", give the UAVs a battery and propulsion, and plan again.'
        )
    if suffix in _MISSION_FORMATS:
        return _mission_texts(timeline, path, AUTOPILOTS[name or _MISSION_FORMATS[suffix][1]])
    if suffix in _MAP_FORMATS or timeline.origin:
        _require_origin(timeline)
    if suffix in _MAP_FORMATS:
        return {path: _MAP_FORMATS[suffix](timeline)}, ()
    return {path: csv_text(schedule.HEADER, schedule.schedule_rows(timeline))}, ()


def _mission_texts(timeline: Timeline, path: Path, autopilot: Autopilot) -> tuple[dict[Path, str], tuple[str, ...]]:
    origin, suffix = _require_origin(timeline), path.suffix.lower()
    missions = [build_mission(own, origin, autopilot, keep_schedule=timeline.has_base) for own in timeline.flights]
    paths = mission_paths(path, [flight.id for flight in timeline.flights])
    texts = [_MISSION_FORMATS[suffix][0](mission, timeline) for mission in missions]
    return dict(zip(paths, texts, strict=True)), _warnings(timeline, missions, suffix)


def _require_origin(timeline: Timeline) -> Origin:
    if timeline.origin is None:
        raise InputError(
            "This plan is in plain metres, with no place on Earth. Say where x = 0, y = 0 lies, like "
            "--set mission.origin.lat=46.78 --set mission.origin.lon=-117.08; or plan from sites in degrees, "
            "or name the site file's crs. A .csv schedule needs no origin."
        )
    reach_m = max(np.hypot(*flight.trajectory.ground_track_m.T).max() for flight in timeline.flights)
    if reach_m > _MAX_REACH_M:
        raise InputError(
            f"The path lies {reach_m / 1e3:.0f} km from mission.origin, so its metres must be those of a map grid. "
            'Name that beside the site file, like crs = "EPSG:32611", and plan again.'
        )
    return timeline.origin


def mission_paths(path: Path, ids: list[str]) -> tuple[Path, ...]:
    """Several UAVs get a file each, tagged by id; and by number too if two ids would give one name."""
    if len(ids) == 1:
        return (path,)
    tags = [re.sub(r"[^\w-]+", "_", name)[:_LONGEST_TAG] for name in ids]
    if len({tag.casefold() for tag in tags}) < len(tags):
        tags = [f"{number}-{tag}" for number, tag in enumerate(tags, 1)]
    return tuple(path.with_stem(f"{path.stem}-{tag}") for tag in tags)


def _warnings(timeline: Timeline, missions: list[Mission], suffix: str) -> tuple[str, ...]:
    warnings = []
    if late_s := max(mission.route.late_s for mission in missions):
        name = missions[0].autopilot.name
        warnings.append(
            f"{name} holds for whole seconds, so holds are rounded up, and a UAV runs up to {late_s:.1f} s late."
        )
    if len(missions) > 1:
        warnings.append(
            "Mission files hold no clock: start all the UAVs together. Turns, climbs and gusts will move them off "
            "the plan's timing, so rely on altitude, not timing, to keep them apart."
        )
    if suffix == ".waypoints" and not timeline.airspace.is_open:
        warnings.append("A .waypoints file holds no fence and no zones. The path keeps to them; a .plan file has them.")
    if suffix == ".plan" and _clearance_m(timeline) < _SAFE_CLEARANCE_M:
        warnings.append(
            f"The path passes within {_SAFE_CLEARANCE_M:g} m of a zone or the fence, which may count as a breach. "
            "Raise airspace.margin, and plan again."
        )
    if not any(flight.aircraft.takeoff_s for flight in timeline.flights):
        warnings.append("The plan leaves out the cost of take-off and landing. Set mission.takeoff_and_landing = true.")
    return tuple(warnings)


def _clearance_m(timeline: Timeline) -> float:
    edges = [
        shapely.LinearRing(outline.corners_m)
        for outline in (*timeline.airspace.zones, timeline.airspace.boundary)
        if outline
    ]
    paths = shapely.MultiLineString([flight.trajectory.ground_track_m for flight in timeline.flights])
    return float(np.min(shapely.distance(paths, edges), initial=np.inf))
