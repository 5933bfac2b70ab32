"""Missions that outlast their time limit or their battery."""

from fedflight._core import units
from fedflight._core.errors import Infeasible
from fedflight._core.slack import LENIENCE
from fedflight._flying_server.infeasibility import dials
from fedflight._flying_server.infeasibility.remedies import Dials, choice, quantity, smallest_changes
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.relaxation.costs import FlightCost, hovering_j

# A remedy leaves this much room, since a plan seldom meets its bound exactly.
_HEADROOM = 1.003


def exceeds_endurance(problem: Problem, cost: FlightCost, length_m: float, busy_s: float) -> bool:
    return _is_late(problem, cost, length_m, busy_s) or _is_drained(problem, cost, length_m, busy_s)


def refute_endurance(problem: Problem, length_m: float, enough_m: float, busy_s: float) -> None:
    """Raises Infeasible if the path's least length and `busy_s` break a limit. Remedies allow a path of `enough_m`."""
    cost = FlightCost(problem)
    if not exceeds_endurance(problem, cost, length_m, busy_s):
        return
    is_late = _is_late(problem, cost, length_m, busy_s)

    def is_clear(other: Problem) -> bool:
        other_cost = FlightCost(other)
        needs = (enough_m * max(other_cost.aspect / cost.aspect, 1) * _HEADROOM, busy_s * _HEADROOM)
        return not (_is_late if is_late else exceeds_endurance)(other, other_cost, *needs)

    cause = (_lateness if is_late else _drain)(problem, cost, length_m, busy_s)
    raise Infeasible(cause, smallest_changes((_time_dials if is_late else _battery_dials)(problem), is_clear))


def _is_late(problem: Problem, cost: FlightCost, length_m: float, busy_s: float) -> bool:
    return cost.fixed_s + cost.least_s(length_m, busy_s) > problem.max_duration_s * LENIENCE


def _is_drained(problem: Problem, cost: FlightCost, length_m: float, busy_s: float) -> bool:
    return _battery_j(problem, cost, length_m, busy_s) > problem.usable_battery_j * LENIENCE


def _battery_j(problem: Problem, cost: FlightCost, length_m: float, busy_s: float) -> float:
    return hovering_j(problem) + problem.idle_j + cost.least_j(length_m, busy_s)


def _lateness(problem: Problem, cost: FlightCost, length_m: float, busy_s: float) -> str:
    moving_s = cost.least_s(length_m, busy_s)
    doing = "for the devices to compute" if moving_s == busy_s else "to fly within reach of every device"
    return (
        f"the mission takes at least {_seconds(moving_s + cost.fixed_s)} ({_seconds(moving_s)} {doing}, and "
        f"{_seconds(cost.fixed_s)} at its stops), and max_duration is {_seconds(problem.max_duration_s)}"
    )


def _drain(problem: Problem, cost: FlightCost, length_m: float, busy_s: float) -> str:
    needed, usable = _battery_j(problem, cost, length_m, busy_s), problem.usable_battery_j
    return (
        f"flying and hovering take at least {needed / 3600:.4g} Wh, and the battery gives {usable / 3600:.4g} Wh "
        "above its reserve"
    )


def _time_dials(problem: Problem) -> Dials:
    yield quantity(problem, "mission.max_duration_s", +1, units.TIME)
    yield dials.faster(problem)


def _battery_dials(problem: Problem) -> Dials:
    yield quantity(problem, "uav.battery_j", +1, units.ENERGY, unit="Wh")
    yield quantity(problem, "uav.reserve", -1, last=0.001)
    if problem.airspeed_mps:
        yield choice(problem, 'uav.speed = "best"', "uav.speed_mps", None)
    else:
        yield quantity(problem, "mission.max_duration_s", +1, units.TIME)


def _seconds(time_s: float) -> str:
    return units.format_quantity(time_s, units.TIME)
