"""Which lower bounds to try, with which worths, and how much work they may take."""

import math
from collections.abc import Iterator

from fedflight._core.arrays import Array
from fedflight._core.search import Search
from fedflight._fleet.link_clock.solver import duality, programs
from fedflight._fleet.link_clock.solver.model import Model
from fedflight._fleet.link_clock.solver.pacing import Pace

# Limits on work: UAVs x their choices over all priced matchings, and choices x slots over a deadline bound's rounds.
_MAX_PRICED_WORK = 2.5e9
_MAX_DEADLINE_WORK = 200_000
_OVERHEAD_A_ROUND = 2_000
_NEGLIGIBLE_WEIGHT = 1e-5


class Prover:
    """Keeps `bound_s`, and states it to `search`. `shortest_s` is a bound on the length of each round."""

    def __init__(self, model: Model, search: Search, shortest_s: Array) -> None:
        self._model, self._search, self._shortest_s = model, search, shortest_s
        self._priced_work, self._best_priced_s = 0.0, -math.inf
        self._untried_worth: Array | None = None
        self.bound_s = 0.0
        self.state(float(shortest_s.sum()), "bottleneck matching")

    def state(self, bound_s: float, name: str) -> None:
        self.bound_s = max(self.bound_s, bound_s)
        self._search.prove(bound_s + self._model.base_s, name)

    def by_prices(self, pace: Pace, worth_s_per_j: Array) -> None:
        # The bound is concave in the worths and symmetric in twins, so twins do best to share theirs.
        model, worth_s_per_j = self._model, self._model.mean_of_twins(worth_s_per_j)
        # A UAV whose joules are worth next to nothing would only slow the matchings.
        weight = worth_s_per_j * pace.price_w.mean(axis=0)
        counts = weight > _NEGLIGIBLE_WEIGHT * weight.max()
        if not counts.any() or self._priced_work > _MAX_PRICED_WORK:
            return
        self._priced_work += len(model.alike) * counts.sum() * model.choices[counts].sum()
        worth = worth_s_per_j * counts
        bound_s = self._sum(duality.priced_bound_terms_s(model, worth, pace.price_w, self._shortest_s))
        self.state(bound_s, "priced energy")
        if bound_s > self._best_priced_s:
            self._best_priced_s, self._untried_worth = bound_s, worth

    def by_strain(self, pace: Pace, strain: Array) -> None:
        """A pace's own worths fall on the few UAVs that bind. Strain spreads them over all that nearly do."""
        if strain.any():
            self.by_prices(pace, strain * (pace.price_w @ pace.worth_s_per_j).sum() / (pace.price_w @ strain).sum())

    def by_deadlines(self, pace: Pace) -> None:
        """With the worths that gave the best priced bound, unless they have been tried."""
        worth, self._untried_worth = self._untried_worth, None
        self._by_deadlines(pace, worth)

    def by_blending(self, pace: Pace) -> None:
        """Near the energy floor, or with few rounds, strain is a poor guide to what joules are worth."""
        self._by_deadlines(pace, programs.relaxed_worths(self._model, pace.price_w, pace.round_s))

    def _by_deadlines(self, pace: Pace, worth: Array | None) -> None:
        model = self._model
        work = len(model.alike) * (model.ranked.size * model.problem.slots + _OVERHEAD_A_ROUND)
        if worth is not None and work <= _MAX_DEADLINE_WORK:
            terms_s = duality.deadline_bound_terms_s(model, worth, pace.price_w, pace.round_s, self._shortest_s)
            self.state(self._sum(terms_s), "priced energy under deadlines")

    def _sum(self, terms_s: Iterator[float]) -> float:
        """No term after the first is negative, so the sum is still a bound if time cuts it short."""
        total_s = 0.0
        for term_s in terms_s:
            total_s += term_s
            if self._search.out_of_time:
                break
        return total_s
