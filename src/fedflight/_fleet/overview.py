"""What the reports of both clocks say of a fleet."""

import numpy as np

from fedflight._core.arrays import BoolArray
from fedflight._fleet.fleet import Fleet
from fedflight._plans.explanation import Landmarks, counted


def describe(fleet: Fleet) -> str:
    return (
        f"{counted(fleet.uavs, 'UAV')} and {counted(fleet.targets, 'target')}, over {counted(fleet.rounds, 'round')}."
    )


def landmarks(fleet: Fleet) -> tuple[Landmarks, ...]:
    homes_m = np.unique(fleet.homes_m, axis=0)
    return (
        Landmarks("target", "target", fleet.targets_m),
        Landmarks("home", "client", homes_m),
        Landmarks("base", "base", fleet.base_m[None]),
    )


def holds_up(is_last: BoolArray, cannot_hurry: BoolArray) -> BoolArray:
    """(round, UAV). A UAV that eases off may end with the round too, but only one that cannot hurry holds it up."""
    is_stuck = is_last & cannot_hurry
    return np.where(is_stuck.any(axis=1, keepdims=True), is_stuck, is_last)
