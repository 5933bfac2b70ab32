"""What a file leaves unsaid of its drone: the battery of its hover time, and the defaults of a real flight."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fedflight._core import units
from fedflight._core.schema import Document
from fedflight._physics.propulsion import CLIMB_OVER_HOVER, DESCENT_OVER_HOVER

# An autopilot cuts corners by up to 2 m, and export keeps the flight 2 m from every zone.
_MARGIN = "5 m"
# The most that the EU's open category allows, and just under the 400 ft of the FAA's Part 107.
USUAL_CEILING_M = 120.0
# Plans stored with a hover time and no rated battery were scored with these multiples of the hover power.
_STORED_POWERS = {"cruise_power": 506 / 477, "climb_power": CLIMB_OVER_HOVER, "descent_power": DESCENT_OVER_HOVER}


def with_hover_times_rated(document: Document) -> Document:
    """Give each hover time the battery beside it. A fleet with none there takes the largest of its UAVs'."""
    scenario = document | {name: copy.deepcopy(document[name]) for name in ("uav", "uavs") if name in document}
    for table, sites in _drone_tables(scenario):
        for site in sites:
            _rate(site, [site.get("battery", table.get("battery"))])
        heirs = [site for site in sites if "propulsion" not in site]
        _rate(table, [own.get("battery") for own in ([table] if "battery" in table else heirs)])
    return scenario


def with_flight_defaults(document: Document, *, is_stored: bool) -> Document:
    """A scenario on the map is meant to be flown. So it gets an autopilot, a take-off, a margin and a ceiling.

    A stored scenario states all its values, and is ideal unless it names an autopilot.
    """
    name = "uavs" if document.get("kind") == "fleet" else "uav"
    mission, drone, airspace = document.get("mission"), document.get(name), document.get("airspace", {})
    if not (isinstance(mission, dict) and isinstance(drone, dict) and isinstance(airspace, dict)):
        return document  # Validation names the fault.
    if str(mission.get("clock")).strip().lower() == "link":
        return document
    is_on_the_map = "origin" in mission
    if is_on_the_map:
        drone = {"autopilot": "ideal" if is_stored else {"name": "ardupilot", "assumed": True}, **drone}
    autopilot = drone.get("autopilot", "ideal")
    is_real = str(autopilot.get("name") if isinstance(autopilot, dict) else autopilot).strip().lower() != "ideal"
    if is_real:
        mission = {"takeoff_and_landing": True, **mission}
    if (is_real or is_on_the_map) and not is_stored:
        airspace = {"margin": _MARGIN, **airspace}
    if is_on_the_map and not is_stored:
        airspace = {"ceiling": f"{USUAL_CEILING_M:g} m", **airspace}
    return document | {"mission": mission, name: drone, "airspace": airspace}


def keep_stored_powers(stored: Document) -> Document:
    """A plan's scenario, with the powers that it was scored with written out if it has no rated battery."""
    scenario = copy.deepcopy(stored)
    for table, sites in _drone_tables(scenario):
        if _is_unrated(table):
            for site in sites:
                if "battery" in site:
                    site.setdefault("propulsion", dict(table["propulsion"]))
        for drone in filter(_is_unrated, [table, *sites]):
            propulsion = drone["propulsion"]
            with suppress(ValueError, ZeroDivisionError):  # Validation names the fault.
                battery_j = units.parse_quantity(drone.get("battery", table.get("battery")), units.ENERGY)
                hover_w = battery_j / units.parse_quantity(propulsion["hover_time"], units.TIME)
                for key, share in _STORED_POWERS.items():
                    propulsion.setdefault(key, units.exact_quantity(share * hover_w, units.POWER))
    return scenario


def _drone_tables(scenario: Document) -> Iterator[tuple[Document, list[Document]]]:
    """[uav] or [uavs], with its sites. The document is not validated yet."""
    for table in (scenario.get("uav"), scenario.get("uavs")):
        if isinstance(table, dict):
            sites = table.get("sites")
            yield table, [site for site in sites if isinstance(site, dict)] if isinstance(sites, list | tuple) else []


def _is_unrated(drone: Document) -> bool:
    propulsion = drone.get("propulsion")
    return isinstance(propulsion, dict) and "hover_time" in propulsion and "rated_battery" not in propulsion


def _rate(drone: Document, batteries: list[Any]) -> None:
    if _is_unrated(drone):
        with suppress(ValueError):  # Validation names a missing or faulty battery.
            largest = max(batteries, key=lambda battery: units.parse_quantity(battery, units.ENERGY))
            drone["propulsion"] = {**drone["propulsion"], "rated_battery": largest}
