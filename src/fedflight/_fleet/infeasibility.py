"""Proofs that no plan exists, for both clocks."""

from fedflight._core.errors import Infeasible
from fedflight._fleet.fleet import Fleet


def refute_too_few_targets(fleet: Fleet) -> None:
    """Every UAV senses a target of its own in each round."""
    if (short := fleet.uavs - fleet.targets) > 0:
        plural = "s" * (short > 1)
        raise Infeasible(
            f"each of the {fleet.uavs} UAVs needs a target of its own in every round, "
            f"and targets.sites has only {fleet.targets}",
            [f"{short} more target{plural}", f"{short} UAV{plural} fewer"],
        )
