"""The scenarios that the paper's surrogates describe, and the sizes at which its programs stay solvable."""

from fedflight._core.errors import InputError
from fedflight._flying_server.scenario import FlyingServerScenario

MAX_ROUNDS = 500
# Each round has an exponential cone for every pair of devices.
MAX_CONES = 50_000


def require_served(scenario: FlyingServerScenario) -> None:
    """Refuse a scenario that is outside the paper's model or too large, naming the key."""
    radio, learning, airspace = scenario.radio, scenario.learning, scenario.airspace
    outside = {
        "radio.channel": (not radio.channel.is_free_space, "free space"),
        "radio.fading.outage": (radio.outage, "links that do not fade"),
        "radio.access": (radio.access != "shared", "one shared band"),
        "wind": (scenario.wind and scenario.wind.speed_mps, "still air"),
        "airspace.no_fly": (airspace.no_fly, "open airspace"),
        "airspace.fence": (airspace.fence, "open airspace"),
        "uav.speed": (scenario.uav.speed_mps is None, "one given speed"),
        "learning.laps": (learning.laps > 1, "one lap"),
        "learning.equal_visits": (learning.equal_visits, "that visits may differ"),
        "learning.upload_size": (len(set(learning.upload_size_bits or ())) > 1, "one value for all rounds"),
        "learning.broadcast_size": (len(set(learning.broadcast_size_bits or ())) > 1, "one value for all rounds"),
        "learning.local_steps": (len(set(learning.local_steps)) > 1, "one value for all rounds"),
    }
    for key, (is_outside, assumed) in outside.items():
        if is_outside:
            raise InputError(
                f"{key} is beyond eco and its baselines, which assume {assumed}. Change it, or use the method fast."
            )
    rounds, devices = scenario.mission.rounds, len(scenario.devices)
    if rounds > MAX_ROUNDS:
        raise InputError(
            f"mission.rounds = {rounds} is more than the {MAX_ROUNDS} that eco and its baselines take. "
            "Lower it, or use the method fast."
        )
    if rounds * devices**2 > MAX_CONES:
        raise InputError(
            f"devices has {devices} sites, and with mission.rounds = {rounds} eco and its baselines take at most "
            f"{int((MAX_CONES / rounds) ** 0.5)}. Use fewer, or the method fast."
        )
