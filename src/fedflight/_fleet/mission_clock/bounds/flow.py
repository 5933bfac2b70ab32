"""The cheapest flow of UAVs from their homes, through a target of their own in each round, and home again."""

from functools import cache

import numpy as np

from fedflight._core.arrays import Array
from fedflight._numerics.matching import matched_cost

_MOST_NODES = 1_600


def least_flow(out: Array, between: Array, back: Array, rounds: int) -> float:
    """A lower bound on the total cost, given costs (UAV, target), (target, target) and (target, UAV).

    It is exact for one home and few enough rounds. More rounds are cut into runs, each free to start and end anywhere.
    """
    uavs, targets = out.shape

    @cache
    def run(hops: int, is_first: bool, is_last: bool) -> float:
        """As a matching of the nodes that a unit leaves to those that it enters. An unused node is its own match."""
        nodes = (hops + 1) * targets
        cost = np.full((nodes + uavs, nodes + uavs), np.inf)
        np.fill_diagonal(cost[:nodes], 0)
        for first in range(0, hops * targets, targets):
            cost[first : first + targets, first + targets : first + 2 * targets] = between
        # With the homes as the last rows, the solver needs only one augmenting path for each UAV.
        cost[nodes:, :targets], cost[nodes - targets : nodes, nodes:] = out if is_first else 0, back if is_last else 0
        return matched_cost(cost)

    longest, hops = max(_MOST_NODES // targets - 1, 1), rounds - 1
    return sum(
        run(min(longest, hops - done), done == 0, done + longest >= hops) for done in range(0, max(hops, 1), longest)
    )
