"""The search: aim at deadlines a little below the best so far, choose targets for them, and pace those targets."""

from collections.abc import Callable

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._core.search import Search, StopReason, relative_gap
from fedflight._fleet.link_clock.infeasibility import over_budget, refute_budget_share
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.link_clock.solver import enumeration, pacing, start, turns
from fedflight._fleet.link_clock.solver.model import Model
from fedflight._fleet.link_clock.solver.prover import Prover

# Each pass aims to close this share of the gap. A deep aim puts every UAV that matters under strain, which shows
# what its joules are worth; a shallow one tunes the plan.
_AIMS = (0.55, 1.0, 1.0, 3.0, 0.5, 1.0, 8.0, 1.0, 0.3, 1.0)
_QUICK_PASSES = 2
_CLOSED_GAP = 1e-6
_DOUBTFUL_GAP = 0.005
# A limit on work: rounds x UAVs x slots, over all passes.
_MAX_PACING = 300_000


class Planner:
    """Proves bounds to `search`, and passes each better plan to `offer`, if there is one."""

    def __init__(self, problem: Problem, search: Search, offer: Callable[[Decisions], object] | None) -> None:
        self._model, self._search, self._offer = Model(problem), search, offer
        self._random = np.random.default_rng(search.seed)
        self._dealer = turns.Dealer(self._model, self._random)
        self._quickest, shortest_s = start.quickest_schedule(self._model, search)
        self._prover = Prover(self._model, search, shortest_s)
        self._best: pacing.Pace | None = None

    def run(self) -> StopReason:
        model, search = self._model, self._search
        if (ways := enumeration.few_matchings(model)) is not None:
            self._enumerate(ways)
        else:
            self._keep(
                pacing.steady_pace(model, start.affordable_schedule(model, search, self._dealer, self._quickest))
            )
        passes = max(_QUICK_PASSES, _MAX_PACING // (model.rounds * model.uavs * model.problem.slots))
        for number, aim in enumerate(_AIMS[:passes], 1):
            if self._is_done(search.gap if number > _QUICK_PASSES else 0):
                break
            search.announce("taking turns")
            self._improve(self._deadlines_s(aim, shake=number > _QUICK_PASSES + 1))
            if number >= _QUICK_PASSES and not self._is_done(search.gap):
                self._prover.by_deadlines(self._pace)
        if not self._is_done(max(search.gap, _DOUBTFUL_GAP)):
            self._prover.by_blending(self._pace)
        if self._is_within(search.gap):
            return "gap reached"
        return "time limit" if search.out_of_time else "work limit"

    @property
    def _pace(self) -> pacing.Pace:
        assert self._best is not None
        return self._best

    def _is_within(self, gap: float) -> bool:
        base_s = self._model.base_s
        return relative_gap(self._pace.total_s + base_s, self._prover.bound_s + base_s) <= max(gap, _CLOSED_GAP)

    def _is_done(self, gap: float) -> bool:
        return self._is_within(gap) or self._search.out_of_time

    def _keep(self, pace: pacing.Pace) -> None:
        if self._best is None or pace.total_s < self._best.total_s:
            self._best = pace
            if self._offer:
                self._offer(self._model.decisions(pace.schedule, pace.price_w))

    def _enumerate(self, ways: IntArray) -> None:
        self._search.announce("enumerating")
        share = enumeration.budget_shares(self._model, ways).min()
        refute_budget_share(self._model.problem, share)
        if share >= 1:
            raise over_budget(self._model.problem, share)
        for pace, bound_s in enumeration.enumerate_paces(self._model, ways):
            self._keep(pace)
            self._prover.state(bound_s, "enumeration")
            if self._search.out_of_time:
                break

    def _deadlines_s(self, aim: float, *, shake: bool) -> Array:
        """Between the best plan's rounds and the quickest. Shaking moves time from some rounds to others."""
        best, quickest_s = self._pace, self._model.shortest_rounds_s(self._quickest)
        room_s = np.maximum(best.round_s - quickest_s, 0)
        cut_s = aim * (best.total_s - self._prover.bound_s)
        deadline_s = best.round_s - room_s * cut_s / max(room_s.sum(), cut_s)
        if shake:
            noise = self._random.normal(size=len(room_s))
            deadline_s += (noise - noise.mean()) * cut_s / len(room_s)
        return np.maximum(deadline_s, quickest_s)

    def _improve(self, deadline_s: Array) -> None:
        model, best = self._model, self._pace
        price_w = pacing.at_deadlines(model, model.of(model.gain, best.schedule), deadline_s, best.price_w)[0]
        # A UAV that is at its floor with time to spare has a price of next to nothing, and no unit can be that.
        unit_w = np.maximum(price_w.mean(axis=0), 1e-9 * model.budget_j / best.total_s)
        is_late = model.shortest_rounds_s(best.schedule) > deadline_s
        schedule = np.where(is_late[:, None], self._quickest, best.schedule)
        over_s = self._dealer.ease(self._dealer.deadline_ledger(deadline_s, unit_w), schedule)
        if model.budget_share(schedule) >= 1:
            schedule = best.schedule
        pace = (pacing.steady_pace if self._search.out_of_time else pacing.best_pace)(model, schedule)
        self._keep(pace)
        if not self._is_done(0):
            self._prover.by_strain(pace, over_s / unit_w)
        if not self._is_done(0):
            self._prover.by_prices(pace, pace.worth_s_per_j)
