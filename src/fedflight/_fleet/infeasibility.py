"""Proofs that no plan exists, and settings for remedies, that serve both clocks."""

from collections.abc import Iterable, Iterator

from fedflight._core.remedies import MOST_POWER_W, Obstacle, Setting, at_sites, counted, lowered, raised
from fedflight._fleet.fleet import Fleet


def too_few_targets(fleet: Fleet) -> Obstacle | None:
    if (short := fleet.uavs - fleet.targets) <= 0:
        return None
    plural = "s" * (short > 1)
    cause = (
        f"each of the {fleet.uavs} UAVs needs a target of its own in every round, and targets.sites has only "
        f"{fleet.targets}. It takes {short} more target{plural}, or {short} UAV{plural} fewer"
    )
    return Obstacle(cause, ())


def link_settings(fleet: Fleet, weak: Iterable[int]) -> Iterator[Setting]:
    """For links that miss `min_sinr`. `weak` are the UAVs whose uplinks do."""
    yield from at_sites(fleet.scenario, "uavs.max_power_w", "dBm", weak, to=MOST_POWER_W)
    yield raised(fleet.scenario, "base.max_power_w", "dBm", to=MOST_POWER_W)
    yield lowered(fleet.scenario, "radio.min_sinr", "dB")


def radar_settings(fleet: Fleet, uavs: Iterable[int]) -> Iterator[Setting]:
    yield from at_sites(fleet.scenario, "uavs.max_sensing_power_w", "dBm", uavs, to=MOST_POWER_W)
    yield lowered(fleet.scenario, "radar.min_rate_bps", "bit/s")


def fewer_rounds(fleet: Fleet) -> Iterator[Setting]:
    """Samples with a value for each round fix the number of rounds."""
    scenario = fleet.scenario
    if all(len(settings.samples or ()) <= 1 for settings in (scenario.uavs, *scenario.uavs.sites)):
        yield counted(scenario, "mission.rounds", to=1)
