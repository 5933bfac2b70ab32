"""Turns the degrees in a scenario document into local metres."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fedflight._core.errors import InputError, blaming
from fedflight._core.places import Origin
from fedflight._core.schema import Document

# The projection stretches distances across the line of sight by 0.1% this far out. Farther is nearly always a slip.
_MAX_REACH_M = 500_000.0


def project_places(document: Document, *, allow_mixed: bool = False) -> None:
    """Replace every `lat`, `lon` pair by `x`, `y`, in place, and record the origin.

    `allow_mixed` is for changes to a stored scenario, whose own places are in metres about its origin already.
    """
    mission = document.get("mission")
    if not isinstance(mission, dict):
        return
    places = {key: table for key, table in _tables(document, "") if key != "mission.origin"}
    in_degrees = {key: table for key, table in places.items() if "lat" in table or "lon" in table}
    if not in_degrees:
        return
    in_metres = [key for key, table in places.items() if "x" in table or "y" in table]
    if in_metres and not (allow_mixed and "origin" in mission):
        raise InputError(
            f"{in_metres[0]} is in metres (x, y) and {next(iter(in_degrees))} is in degrees (lat, lon). "
            "Use one of the two throughout."
        )
    from fedflight._core.geography import to_metres  # PROJ is slow to import, and metres do not need it.

    points = {key: _take_degrees(key, table) for key, table in in_degrees.items()}
    anchor = points.get("mission.start") or points.get("base") or next(iter(points.values()))
    with blaming("mission.origin"):
        origin = Origin.from_document(mission.setdefault("origin", anchor.to_document()))
    metres = to_metres(np.array([(point.lat, point.lon) for point in points.values()]), origin)
    for (key, table), (x, y) in zip(in_degrees.items(), metres.tolist(), strict=True):
        if not np.hypot(x, y) <= _MAX_REACH_M:
            raise InputError(
                f"{key} (lat {points[key].lat}, lon {points[key].lon}) is {np.hypot(x, y) / 1e3:.0f} km from the "
                f"origin, and the limit is {_MAX_REACH_M / 1e3:.0f} km. Look for a lost sign, or lat and lon swapped."
            )
        table.update(x=x, y=y)


def _take_degrees(key: str, table: Document) -> Origin:
    with blaming(key):
        return Origin.from_document({name: table.pop(name) for name in ("lat", "lon") if name in table})


def _tables(node: Any, key: str) -> Iterator[tuple[str, Document]]:
    if isinstance(node, dict):
        yield key, node
        for name, child in node.items():
            yield from _tables(child, f"{key}.{name}" if key else name)
    elif isinstance(node, list | tuple):
        for index, child in enumerate(node):
            named = f" ({child['id']})" if isinstance(child, dict) and "id" in child else ""
            yield from _tables(child, f"{key}[{index}]{named}")
