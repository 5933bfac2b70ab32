"""The steps that improve a draft, and the hand-over of the best one to the search."""

from dataclasses import replace

import numpy as np

from fedflight._core.arrays import Array
from fedflight._core.search import Search
from fedflight._core.verdict import Verdict
from fedflight._flying_server.evaluate import evaluate
from fedflight._flying_server.methods.fast.annealing import Annealer, Scored
from fedflight._flying_server.methods.fast.draft import Draft, decisions_of
from fedflight._flying_server.methods.fast.model import model_of
from fedflight._flying_server.methods.fast.polishing import polished
from fedflight._flying_server.methods.fast.speeds import cruise_speed_mps
from fedflight._flying_server.methods.fast.starts import Starts
from fedflight._flying_server.problem import Problem
from fedflight._physics.router import router_of

_COLD = 2e-3
_MOST_POLISHES = 6


class Workshop:
    """`best` is the best draft that has been handed in, and `verdict` is what `check` said of it."""

    best: Scored
    verdict: Verdict

    def __init__(self, problem: Problem, search: Search) -> None:
        self._problem, self._search = problem, search
        stretch, _ = problem.aircraft.time_metric(cruise_speed_mps(problem))
        self._router = router_of(problem.scenario.airspace, stretch=stretch)
        self.model = model_of(problem, self._router)
        self.rng = np.random.default_rng(search.seed)
        self.annealer = Annealer(self.model, problem.scenario.learning.equal_visits, self.rng)
        self._is_empty = True
        rules = self.model.rules
        direct_s = float(problem.aircraft.leg_time_s(problem.end_m - problem.start_m, rules["cruise_mps"]))
        self._floor_j = direct_s * rules["flight_w"] + rules["least_compute_j"]
        self._j_per_m = rules["flight_w"] / rules["cruise_mps"]

    def starts(self, routes_m: list[Array]) -> Starts:
        return Starts(self.model, self._router, routes_m, self.annealer.equal_visits)

    def score(self, draft: Draft) -> Scored:
        return self.annealer.score(draft)

    def polish(self, scored: Scored) -> Scored:
        """Move the stops for as long as that gains much. Only waiting and detours make a second pass worthwhile."""
        for _ in range(_MOST_POLISHES):
            unit_j = self._unit_j(scored)
            precision_m = float(np.clip(1e-3 * unit_j / self._j_per_m, 1e-6, 1e-3))
            moved = self.score(polished(self._problem, self.model, self._router, scored.draft, precision_m))
            if moved.rank >= scored.rank:
                break
            gain_j, scored = scored.energy_j - moved.energy_j, moved
            if abs(gain_j) < 1e-4 * unit_j * self._problem.rounds:
                break
        return scored

    def computing_share(self, scored: Scored) -> float:
        """The time that the rounds spend on computing, over the time of flight."""
        length_m = np.hypot(*np.diff(self.model.waypoints_m(scored.draft.stops_m), axis=0).T).sum()
        return scored.draft.compute_s(self._problem).sum() * self.model.rules["cruise_mps"] / max(length_m, 1e-9)

    def anneal(self, scored: Scored, heat: float, work: int, *, waiting: bool = True) -> Scored:
        """Anneal and polish. `heat` is the first temperature, over a round's share of the energy above the floor.

        Without `waiting`, the annealer takes hovering to be free. Each change of participants changes how long they
        compute, and the price of that would hide the far smaller one of the radio.
        """
        annealer, unit_j = self.annealer, self._unit_j(scored)
        if not waiting:
            flying_w = np.linspace(0, self.model.rules["flight_w"], len(self.model.waiting_w))
            annealer = replace(annealer, model=self.model._replace(waiting_w=flying_w))
        hot_j, cold_j = heat * unit_j, min(_COLD, heat / 10) * unit_j
        cooled = annealer.anneal(scored.draft, hot_j, cold_j, work, lambda: self._search.out_of_time)
        return self.polish(cooled if waiting else self.score(cooled.draft))

    def heat_to_cross_site(self, scored: Scored) -> float:
        """The heat at which a round might fly its share of the site's width."""
        return self.model.rules["extent_m"] * self._j_per_m / self._problem.rounds / self._unit_j(scored)

    def hand_in(self, scored: Scored) -> None:
        if self._is_empty or scored.rank < self.best.rank:
            self.best, self._is_empty = scored, False
            self.verdict = self._search.offer(decisions_of(self._problem, self.model, self._router, scored.draft))

    def calibrate_battery(self) -> None:
        """Make the model agree with `check` on what the best draft leaves in the battery.

        The model cruises at one airspeed. Each leg's own may cost less in a wind, or more against a time limit.
        """
        problem, draft = self._problem, self.best.draft
        if problem.airspeed_mps or np.isinf(problem.aircraft.usable_j):
            return
        decisions = decisions_of(problem, self.model, self._router, draft)
        left_j = problem.aircraft.usable_j - evaluate(problem, decisions).battery_j
        if np.isfinite(left_j):
            self.model.rules["spare_j"] = self.annealer.drain_j(draft) + left_j
            self.best = self.score(draft)

    def _unit_j(self, scored: Scored) -> float:
        return max(scored.energy_j - self._floor_j, 1e-6) / self._problem.rounds
