"""Who senses which target in each round: matchings that lower the sum of the rounds' slowest times.

Each round's maximum is softened to a log of a sum of exponentials. The log is concave, so a matching that lowers
the sum of exponentials, scaled as they stand, lowers the soft total. The softness falls as the search goes on.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp

from fedflight._core.arrays import Array, IntArray
from fedflight._fleet.mission_clock.methods.fast.stages import Stages, StoppedError
from fedflight._numerics.matching import cheapest_matching

# As shares of a round's time.
_SOFTNESS = (0.03, 0.015, 0.008, 0.004, 0.002, 0.001)
_SWEEPS_AT_EACH = 3
_MOST_RESTARTS = 12
# Work is counted in legs worked out. One of those costs about as much as 30 that are remembered.
_WORK = 3_000_000
_RESTART_WORK = 250_000
_REMEMBERED_SHARE = 1 / 30
_MATCHING_WORK = 50
_NEVER_S = 1e100
# With more pairs of a UAV and a target than this, a first choice takes the way home to be the way out.
_MANY_PAIRS = 100_000


def keep_one_target(stages: Stages) -> IntArray | None:
    """(round, UAV): a good choice among those in which no UAV changes target. None if some UAV can reach none."""
    uavs, targets, last = np.arange(stages.uavs)[:, None], np.arange(stages.targets), stages.rounds - 1
    if stages.uavs * stages.targets > _MANY_PAIRS:
        total_s = stages.rounds * (stages.time_s(0, uavs, targets, targets) - np.nan_to_num(stages.way_out_s, posinf=0))
        total_s += 2 * stages.way_out_s
    else:
        total_s = stages.time_s(last, uavs, targets, stages.home[:, None])
        if last:
            total_s += stages.time_s(0, uavs, targets, targets)
        if last > 1:
            total_s += (last - 1) * stages.time_s(1, uavs, targets, targets)
    if not np.isfinite(best_s := total_s.min(axis=1).max()):
        return None
    chosen = cheapest_matching(_grow(np.log(total_s / best_s) / _SOFTNESS[0]))
    return None if chosen is None else np.tile(chosen, (stages.rounds, 1))


def improve_targets(
    stages: Stages,
    target: IntArray,
    weights: Array,
    evenness: float,
    rng: np.random.Generator,
    must_stop: Callable[[], bool],
) -> IntArray:
    """`weights` is (round, UAV): what a second of a UAV's own time costs, beside a second of the mission's.

    `evenness` weighs the greatest of the UAVs' own totals likewise, so that they take turns on the long legs.
    """
    stages.must_stop = must_stop
    search = _Matchings(stages, weights, evenness, must_stop)
    best_cost, best = search.anneal(target, _SOFTNESS)
    for _ in range(_MOST_RESTARTS):
        if search.work > _RESTART_WORK or must_stop():
            break
        cost, found = search.anneal(search.shaken(best, rng), _SOFTNESS[rng.integers(3) :])
        if cost < best_cost:
            best_cost, best = cost, found
    return best


class _Matchings:
    """`_route` is (round + 1, UAV): each round's targets, then the homes."""

    def __init__(self, stages: Stages, weights: Array, evenness: float, must_stop: Callable[[], bool]) -> None:
        self._stages, self._weights, self._evenness, self._must_stop = stages, weights, evenness, must_stop
        self._uavs, self._targets = np.arange(stages.uavs), np.arange(stages.targets)
        self._route = np.zeros((stages.rounds + 1, stages.uavs), dtype=np.int64)
        self._softness_s = np.ones(stages.rounds)
        self._lookups = 0.0

    @property
    def work(self) -> float:
        return self._stages.work + self._lookups

    def anneal(self, target: IntArray, softness: tuple[float, ...]) -> tuple[float, IntArray]:
        self._route = np.vstack([target, self._stages.home])
        best_cost, best = self._cost(), target
        for level, share in enumerate(softness, 1):
            for _ in range(_SWEEPS_AT_EACH):
                if self.work > _WORK * level / len(softness) or self._must_stop():
                    break
                before = self._route.copy()
                self._softness_s = share * self._times_s().max(axis=1)
                with suppress(StoppedError):
                    self._rematch_rounds()
                    self._swap_futures()
                if (cost := self._cost()) < best_cost:
                    best_cost, best = cost, self._route[:-1].copy()
                if np.array_equal(before, self._route):
                    break
        return best_cost, best

    def shaken(self, target: IntArray, rng: np.random.Generator) -> IntArray:
        """`target`, with some of the UAVs sent to random targets within reach for a run of rounds."""
        target, first = target.copy(), rng.integers(len(target))
        noise = np.where(np.isfinite(self._stages.way_out_s), rng.random(self._stages.way_out_s.shape), np.inf)
        stay = np.flatnonzero(rng.random(len(self._uavs)) < 0.5)
        for row in target[first : first + 1 + rng.integers(3)]:
            cost = noise.copy()
            cost[stay, row[stay]] = -1
            row[:] = linear_sum_assignment(cost)[1]
        return target

    def _rematch_rounds(self) -> None:
        """One round after another, choose every UAV's target afresh."""
        uavs, route, flown_s = self._uavs[:, None], self._route, self._times_s()
        for round_ in range(self._stages.rounds):
            if self._must_stop():
                return
            legs = {round_: (self._targets, route[round_ + 1, :, None])}
            if round_:
                legs[round_ - 1] = route[round_ - 1, :, None], self._targets
            options = np.array([self._option(n, uavs, *ends) for n, ends in legs.items()])
            cost, own_s = options.sum(axis=0)
            rest_s = flown_s.sum(axis=0) - flown_s[list(legs)].sum(axis=0)
            route[round_] = linear_sum_assignment(cost + self._load_cost(rest_s[:, None] + own_s, flown_s))[1]
            flown_s[list(legs)] = options[:, 1, self._uavs, route[round_]]

    def _swap_futures(self) -> None:
        """From the last round back, let the UAVs trade all their targets from that round on."""
        uavs, route, last, flown_s = self._uavs[:, None], self._route, self._stages.rounds - 1, self._times_s()
        future = self._option(last, uavs, route[last], route[-1, :, None])
        for round_ in range(last, -1, -1):
            if self._must_stop():
                return
            join = self._option(round_ - 1, uavs, route[round_ - 1, :, None], route[round_]) if round_ else 0.0
            cost, own_s = join + future
            rest_s = flown_s[: max(round_ - 1, 0)].sum(axis=0)
            taken = linear_sum_assignment(cost + self._load_cost(rest_s[:, None] + own_s, flown_s))[1]
            route[round_:-1] = route[round_:-1, taken]
            if round_:
                future = future[..., taken] + self._option(round_ - 1, uavs, route[round_ - 1], route[round_])

    def _option(self, round_: int, uavs: IntArray, starts: IntArray, ends: IntArray) -> Array:
        """Two tables: what each choice adds to the soft total, to first order in the round's sum, and its time."""
        times_s = np.minimum(self._stages.time_s(round_, uavs, starts, ends), _NEVER_S)
        self._lookups += _MATCHING_WORK + times_s.size * _REMEMBERED_SHARE
        soft_s = _soft_share_s(times_s, self._round_s(round_), self._softness_s[round_])
        return np.stack([soft_s + self._weights[round_, uavs] * times_s, times_s])

    def _load_cost(self, loads_s: Array, flown_s: Array) -> Array | float:
        """The same for the greatest of the UAVs' own totals."""
        if not self._evenness:
            return 0.0
        return self._evenness * _soft_share_s(loads_s, flown_s.sum(axis=0), 2 * self._softness_s.mean())

    def _cost(self) -> float:
        times_s = self._times_s()
        softness_s = _SOFTNESS[-1] * times_s.max(axis=1)
        rounds_s = softness_s @ logsumexp(times_s / softness_s[:, None], axis=1)
        return float(rounds_s + np.sum(self._weights * times_s) + self._evenness * times_s.sum(axis=0).max())

    def _times_s(self) -> Array:
        return np.array([self._round_s(round_) for round_ in range(self._stages.rounds)])

    def _round_s(self, round_: int) -> Array:
        return self._stages.time_s(round_, self._uavs, self._route[round_], self._route[round_ + 1])


def _soft_share_s(times_s: Array, now_s: Array, softness_s: float) -> Array:
    return softness_s * _grow(times_s / softness_s - np.logaddexp.reduce(now_s / softness_s))


def _grow(exponent: Array) -> Array:
    """The exponential, continued by its tangent from where it would swamp the other costs of a matching."""
    return np.exp(np.minimum(exponent, 15)) * (1 + np.maximum(exponent - 15, 0))
