"""The search: aim at deadlines a little below the best so far, choose targets for them, and pace those targets."""

import math
from collections.abc import Callable

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._core.errors import NoPlanFound
from fedflight._core.search import Search, StopReason, relative_gap
from fedflight._fleet.link_clock.infeasibility import refute_budget_share, refute_pooled_energy
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.link_clock.solver import duality, enumeration, pacing, turns
from fedflight._fleet.link_clock.solver.model import Model
from fedflight._numerics.matching import bottleneck_matching

# Each pass aims to close this share of the gap. A deep aim puts every UAV that matters under strain, which shows
# what its joules are worth; a shallow one tunes the plan.
_AIMS = (0.7, 1.0, 1.0, 3.0, 0.5, 1.0, 8.0, 1.0, 0.3, 1.0)
_QUICK_PASSES = 2
_FLOOR_MARGINS = (0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-5)
_MOVES_A_CHOICE = 100
_MAX_MOVES = 10_000_000
# Limits on work: rounds x UAVs x slots over all passes; UAVs^2 x targets over a pass's matchings; and UAVs x choices
# x slots over the deadline bound's rounds.
_MAX_PACING = 400_000
_MAX_MATCHING = 2e9
_MAX_DEADLINE_BOUND = 200_000


class Planner:
    """Proves bounds to `search`, and passes each better plan to `offer`, if there is one."""

    def __init__(
        self, problem: Problem, search: Search[Decisions], offer: Callable[[Decisions], object] | None
    ) -> None:
        self._model, self._search, self._offer = Model(problem), search, offer
        self._random = np.random.default_rng(search.seed)
        self._knots = turns.Knots.of(self._model)
        self._best: pacing.Pace | None = None
        self._bound_s = 0.0
        # The worths that gave the best priced bound so far, and whether the deadline bound has tried them.
        self._priced_s, self._worth, self._worth_is_new = -math.inf, np.zeros(problem.uavs), False
        self._quickest, self._shortest_s = self._match_bottlenecks()
        self._prove(self._shortest_s.sum(), "bottleneck matching")

    def run(self) -> StopReason:
        model = self._model
        if (ways := enumeration.few_matchings(model)) is not None:
            self._enumerate(ways)
        else:
            self._keep(pacing.steady_pace(model, self._affordable_schedule()))
        passes = max(_QUICK_PASSES, _MAX_PACING // (model.rounds * model.uavs * model.problem.slots))
        for number, aim in enumerate(_AIMS[:passes]):
            if self._is_done(self._search.gap if number >= _QUICK_PASSES else 1e-6):
                break
            self._search.announce("taking turns")
            self._improve(aim, number)
            if number + 1 >= _QUICK_PASSES and not self._is_done(self._search.gap):
                self._bound_by_deadlines()
        if self._gap <= max(self._search.gap, 1e-6):
            return "gap reached"
        return "time limit" if self._search.out_of_time else "work limit"

    @property
    def _pace(self) -> pacing.Pace:
        assert self._best is not None
        return self._best

    @property
    def _gap(self) -> float:
        return relative_gap(self._pace.total_s + self._model.base_s, self._bound_s + self._model.base_s)

    def _is_done(self, gap: float) -> bool:
        return self._gap <= max(gap, 1e-6) or self._search.out_of_time

    def _keep(self, pace: pacing.Pace) -> None:
        if self._best is None or pace.total_s < self._best.total_s:
            self._best = pace
            if self._offer:
                self._offer(self._model.decisions(pace.schedule, pace.price_w))

    def _prove(self, bound_s: float, name: str) -> None:
        self._bound_s = max(self._bound_s, bound_s)
        self._search.prove(bound_s + self._model.base_s, name)

    def _match_bottlenecks(self) -> tuple[IntArray, Array]:
        """The quickest schedule if energy were free, and a bound on each round. Out of time, rounds copy the last."""
        model, matching = self._model, None
        schedule, shortest_s = np.empty((model.rounds, model.uavs), dtype=np.int64), np.empty(model.rounds)
        nearest_s = model.shortest_rounds_s(model.ranked[:, 0])
        for rounds in model.alike:
            if matching is None or not self._search.out_of_time:
                time_s = model.shortest_s(rounds[0])
                matching = bottleneck_matching(time_s)
                assert matching is not None  # `refute` has seen to that.
                shortest_s[rounds] = model.of(time_s, matching).max()
            else:
                shortest_s[rounds] = nearest_s[rounds]
            schedule[rounds] = matching
        return schedule, shortest_s

    def _enumerate(self, ways: IntArray) -> None:
        self._search.announce("enumerating")
        refute_budget_share(self._model.problem, enumeration.least_budget_share(self._model, ways).min())
        for pace, bound_s in enumeration.enumerate_paces(self._model, ways):
            self._keep(pace)
            self._prove(bound_s, "enumeration")
            if self._search.out_of_time:
                break

    def _affordable_schedule(self) -> IntArray:
        """A schedule whose floors fit the budgets. Failing that, the strain may prove that there is none."""
        model, schedule = self._model, self._quickest.copy()
        for margin in _FLOOR_MARGINS:
            if self._is_affordable(schedule) or self._search.out_of_time:
                break
            ledger = turns.floor_ledger(model, self._knots, margin)
            strain = self._ease(ledger, schedule)
            if not self._is_affordable(schedule):
                refute_pooled_energy(model.problem, strain / model.budget_j)
        if not self._is_affordable(schedule):
            raise NoPlanFound(
                "No plan was found: in every schedule tried, some UAV needs more than its energy_budget at any "
                "speed. One may still exist. Raise uavs.energy_budget, or add targets near the UAVs."
            )
        return schedule

    def _is_affordable(self, schedule: IntArray) -> bool:
        return bool((self._model.schedule_floor_j(schedule) < self._model.budget_j).all())

    def _ease(self, ledger: turns.Ledger, schedule: IntArray) -> Array:
        """Lower the strain of `schedule` in place, and give what each UAV still overspends."""
        model = self._model
        matchings = math.ceil(_MAX_MATCHING / (model.uavs * model.gain.size + 1e6))
        turns.rematch(ledger, schedule, self._random.permutation(model.rounds)[:matchings])
        over = turns.overspending(ledger, schedule)
        if (over > 0).any() and not self._search.out_of_time:
            moves = min(_MOVES_A_CHOICE * model.rounds * int(model.choices.sum()), _MAX_MOVES)
            turns.anneal(model, ledger, schedule, moves, 0.3 * over[over > 0].var(), self._random.integers(2**62))
        return np.maximum(turns.overspending(ledger, schedule), 0)

    def _improve(self, aim: float, number: int) -> None:
        model, best = self._model, self._pace
        deadline_s = self._deadlines_s(aim, shake=number > _QUICK_PASSES)
        price_w = pacing.at_deadlines(model, model.of(model.gain, best.schedule), deadline_s, best.price_w)[0]
        mean_price_w = np.maximum(price_w.mean(axis=0), 1e-9 * model.budget_j / best.total_s)
        is_late = model.shortest_rounds_s(best.schedule) > deadline_s
        schedule = np.where(is_late[:, None], self._quickest, best.schedule)
        over_s = self._ease(turns.deadline_ledger(model, self._knots, deadline_s, mean_price_w), schedule)
        if not self._is_affordable(schedule):
            schedule = best.schedule
        if self._search.out_of_time:
            self._keep(pacing.steady_pace(model, schedule))
            return
        pace = pacing.best_pace(model, schedule)
        self._keep(pace)
        self._bound_by_prices(pace, over_s / mean_price_w)

    def _deadlines_s(self, aim: float, *, shake: bool) -> Array:
        """Between the best plan's rounds and the quickest. Shaking moves time from some rounds to others."""
        best, quickest_s = self._pace, self._model.shortest_rounds_s(self._quickest)
        room_s = np.maximum(best.round_s - quickest_s, 0)
        cut_s = aim * (best.total_s - self._bound_s)
        deadline_s = best.round_s - room_s * cut_s / max(room_s.sum(), cut_s)
        if shake:
            noise = self._random.normal(size=len(room_s))
            deadline_s += (noise - noise.mean()) * cut_s / len(room_s)
        return np.maximum(deadline_s, quickest_s)

    def _bound_by_prices(self, pace: pacing.Pace, strain: Array) -> None:
        """The pace's own worths fall on the few UAVs that bind. Strain spreads them over all that nearly do."""
        candidates = [pace.worth_s_per_j]
        if strain.any():
            candidates.append(strain * (pace.price_w @ pace.worth_s_per_j).sum() / (pace.price_w @ strain).sum())
        for worth in candidates:
            if self._is_done(0) or not worth.any():
                return
            # A UAV whose joules are worth next to nothing would only slow the matchings.
            weight = worth * pace.price_w.mean(axis=0)
            worth = np.where(weight > 1e-7 * weight.max(), worth, 0.0)
            bound_s = duality.priced_bound_s(self._model, worth, pace.price_w, self._shortest_s)
            self._prove(bound_s, "priced energy")
            if bound_s > self._priced_s:
                self._priced_s, self._worth, self._worth_is_new = bound_s, worth, True

    def _bound_by_deadlines(self) -> None:
        model, best = self._model, self._pace
        work = len(model.alike) * (model.ranked.size * model.problem.slots + 2000)
        if self._worth_is_new and work <= _MAX_DEADLINE_BOUND:
            self._worth_is_new = False
            bound_s = duality.deadline_bound_s(model, self._worth, best.price_w, best.round_s, self._shortest_s)
            self._prove(bound_s, "priced energy under deadlines")
