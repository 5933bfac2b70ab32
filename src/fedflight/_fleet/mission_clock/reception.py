"""The bits that flow over uneven ground, where a link's loss follows no formula and is sampled along the track."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedflight._core.arrays import Array
from fedflight._fleet.mission_clock.flight import Track
from fedflight._fleet.mission_clock.problem import Problem, Transfers

_STEP_M = 2.0
# So that a piece of any length takes bounded work.
_MOST_STEPS = 50_000


@dataclass(frozen=True, eq=False)
class Reception:
    """A track as short steps between `edges_s`. Each has the `loss` of its worse end."""

    edges_s: Array
    loss: Array

    @classmethod
    def along(cls, problem: Problem, uav: int, track: Track) -> Self:
        """The track's heights are elevations."""
        lengths_m = np.linalg.norm(np.diff(track.points_m, axis=0), axis=1)
        steps = np.clip(np.ceil(lengths_m / _STEP_M - 1e-6), 1, _MOST_STEPS)
        knots = np.append(0, np.cumsum(steps))
        edges_s, *axes_m = (
            np.interp(np.arange(knots[-1] + 1), knots, own) for own in (track.times_s, *track.points_m.T)
        )
        # A UAV may fly the same way in every round.
        points_m, copy_of = np.unique(np.column_stack(axes_m).round(6), axis=0, return_inverse=True)
        loss = problem.loss(uav, points_m)[copy_of.ravel()]
        return cls(edges_s, np.nan_to_num(np.maximum(loss[:-1], loss[1:]), nan=np.inf))


def flow(edges_s: Array, rate_bps: Array, start_s: float, bits: float) -> tuple[float, float]:
    """When `bits` have flowed at a rate for each step, and how many did. The flow stops at the last edge."""
    moved = np.cumsum(rate_bps * np.diff(np.maximum(edges_s, start_s)))
    if (step := np.searchsorted(moved, bits)) == len(moved):
        return max(start_s, edges_s[-1]), moved[-1]
    lacking = bits - (moved[step - 1] if step else 0.0)
    return max(edges_s[step], start_s) + lacking / rate_bps[step], bits


def transfer_over_ground(receptions: Sequence[Reception], link: Transfers, start_s: Array) -> tuple[Array, Array]:
    """As `paths.transfer`, with a reception for each UAV."""
    results = []
    for transfer, from_s in enumerate(start_s.ravel()):
        own = receptions[transfer % len(receptions)]
        first = min(max(int(np.searchsorted(own.edges_s, from_s)) - 1, 0), len(own.loss) - 1)
        # Most transfers take a small part of the track, so each tries ever longer stretches.
        steps = 64
        while True:
            rate_bps = link.rate_at_loss_bps(own.loss[first : first + steps], transfer)
            end_s, moved = flow(own.edges_s[first : first + steps + 1], rate_bps, from_s, link.bits)
            if moved >= link.bits or first + steps >= len(own.loss):
                break
            steps *= 4
        results.append((end_s, moved))
    ends_s, bits = np.array(results).T.reshape(2, *start_s.shape)
    return ends_s, bits
