"""The settings that several obstacles offer to change."""

from functools import partial

from fedflight._core import units
from fedflight._flying_server.infeasibility.remedies import Dial, Dials, changed, choice, count, power, quantity
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.scenario import FlyingServerScenario


def device_power(problem: Problem, device: int | None = None) -> Dials:
    """The default power, and that of `device` if it has its own."""
    scenario, devices = problem.scenario, problem.scenario.devices
    if devices.max_power_w:
        yield power("devices.max_power", devices.max_power_w, partial(changed, scenario, "devices.max_power_w"))
    if device is not None and (own_w := devices.sites[device].max_power_w):

        def apply(power_w: float) -> FlyingServerScenario:
            site = changed(devices.sites[device], "max_power_w", power_w)
            return changed(scenario, "devices.sites", (*devices.sites[:device], site, *devices.sites[device + 1 :]))

        yield power(f"devices.sites.{problem.ids[device]}.max_power", own_w, apply)


def uav_power(problem: Problem) -> Dial:
    return power(
        "uav.max_power", problem.scenario.uav.max_power_w, partial(changed, problem.scenario, "uav.max_power_w")
    )


def fewer_participants(problem: Problem) -> Dial:
    return count(problem, "learning.min_participants", 1)


def lighter_uplink(problem: Problem) -> Dials:
    yield quantity(problem, "radio.upload_time_s", +1, units.TIME)
    yield quantity(problem, "learning.model_size_bits", -1, units.DATA, last=1)
    if problem.radio.access == "shared":
        yield choice(problem, 'radio.access = "fdma"', "radio.access", "fdma")
        yield choice(problem, 'radio.access = "tdma"', "radio.access", "tdma")


def faster(problem: Problem) -> Dial | None:
    top_mps = min(problem.flight.curve.top_speed_mps, 100.0)
    if problem.airspeed_mps:
        return quantity(problem, "uav.speed_mps", +1, units.SPEED, last=problem.scenario.uav.max_speed_mps or top_mps)
    return quantity(problem, "uav.max_speed_mps", +1, units.SPEED, last=top_mps, now=problem.max_airspeed_mps)


def other_rounds(problem: Problem, last: int) -> Dials:
    """Lists with a value for each round fix the number of rounds."""
    learning = problem.scenario.learning
    lists = (learning.upload_size_bits, learning.broadcast_size_bits, learning.local_steps)
    if all(len(values or ()) <= 1 for values in lists):
        yield count(problem, "mission.rounds", last)
