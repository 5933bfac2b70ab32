"""Which drafts are tried, in what order, and with how much work. Work is counted, never timed."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np

from fedflight._core.arrays import IntArray
from fedflight._core.search import Search
from fedflight._flying_server.bounds import Prover, Route
from fedflight._flying_server.methods.fast import routes
from fedflight._flying_server.methods.fast.annealing import Scored
from fedflight._flying_server.methods.fast.draft import Draft
from fedflight._flying_server.methods.fast.starts import Starts
from fedflight._flying_server.methods.fast.workshop import Workshop
from fedflight._flying_server.problem import Problem

# A mission's size is its rounds plus its devices. In a small one, a fresh start has a chance against the best draft.
_SMALL = 150
_MOST_PIVOTED_LAPS = 12

# Work for each unit of size, of a quick annealing and of a later one.
_QUICK_WORK, _ATTEMPT_WORK = 16_000, 60_000
_COOL, _WARM, _HOT = 0.02, 0.1, 0.5
_QUICK_HUBS, _HUBS = 3, 12

# Later attempts: how many a small mission and a large one get, and how many in a row may gain nothing of note.
_MOST_ATTEMPTS, _PATIENCE = (40, 6), (16, 2)
_NOTABLE_SHARE = 1e-4

# Computation against flight: under the first share, waiting can be left to polishing. Over the second, it rules.
_LIGHT_COMPUTING, _HEAVY_COMPUTING = 0.2, 1.0


class Strategy:
    def __init__(self, problem: Problem, search: Search, prover: Prover) -> None:
        self._problem, self._search, self._prover = problem, search, prover
        self._size = problem.rounds + problem.devices
        self._is_large = self._size > _SMALL
        self._laps = problem.scenario.learning.laps
        self._is_accuracy_limited = problem.mixing_limit < 1
        self.shop = Workshop(problem, search)
        self._follow(prover.route)

    def quick_steps(self) -> None:
        """Seat the rounds on the route and anneal briefly. Where the accuracy limit proves costly, try hubs too."""
        self._search.announce("seating the rounds")
        shop, first = self.shop, self._seated(self._starts)
        shop.hand_in(first)
        self._anneal_briefly(first)
        if 1 < self._laps <= _MOST_PIVOTED_LAPS:
            self._anneal_briefly(self._seated(self._between_pivots()))
        cost_j = shop.best.energy_j - first.energy_j
        if self._is_accuracy_limited and (shop.best.miss > 0 or cost_j > 10 * _NOTABLE_SHARE * self._search.objective):
            for hub in self._starts.hubs(1 if self._is_large else _QUICK_HUBS):
                self._anneal_briefly(self._seated(self._starts, hub))

    def rescue(self) -> None:
        """Until some plan is feasible, anneal hotter and start afresh, while the prover may show that none is."""
        shop, search = self.shop, self._search
        for attempt, heat in zip(range(_MOST_ATTEMPTS[self._is_large]), cycle((_COOL, _WARM, _HOT))):
            if search.best is None and not search.out_of_time:
                self._prove()
            if search.best is not None or search.out_of_time:
                return
            search.announce("looking for a feasible plan")
            shop.calibrate_battery()
            start = self._fresh_start() if attempt % 2 else shop.best
            heat *= max(shop.heat_to_cross_site(start), 1.0)
            shop.hand_in(shop.anneal(start, heat, _ATTEMPT_WORK * self._size))

    def search_on(self) -> None:
        """Take turns to prove, to reheat the best draft and to start afresh, until the gap is met or the work done."""
        shop, search, fruitless = self.shop, self._search, 0
        for attempt, heat in zip(range(_MOST_ATTEMPTS[self._is_large]), cycle((_COOL, _WARM, _HOT))):
            self._prove()
            if search.finished or fruitless == _PATIENCE[self._is_large]:
                break
            search.announce("annealing")
            before_j = search.objective
            start = self._fresh_start() if attempt % 2 and not self._is_large else shop.best
            waiting = attempt % 4 < 2 or shop.computing_share(start) > _LIGHT_COMPUTING
            shop.hand_in(shop.anneal(start, heat, _ATTEMPT_WORK * self._size, waiting=waiting))
            is_notable = before_j - search.objective > min(_NOTABLE_SHARE, search.gap / 10) * before_j
            fruitless = 0 if is_notable else fruitless + 1
        while self._prove():
            pass

    def _prove(self) -> bool:
        """Give the prover its turn, and try any shorter route that it finds. False once it has nothing to do."""
        search, has_more = self._search, True
        search.announce("proving")
        for _ in range(1 + self._size // _SMALL):
            has_more = has_more and not search.finished and self._prover.advance()
        route = self._prover.route
        if abs(route.length_m / max(self._route.length_m, 1e-9) - 1) > _NOTABLE_SHARE and not search.finished:
            self._follow(route)
            self._anneal_briefly(self._seated(self._starts))
        return has_more

    def _follow(self, route: Route) -> None:
        self._route = route
        self._route_m = np.vstack([self._problem.start_m, route.points_m, self._problem.end_m])
        self._starts = self.shop.starts([self._route_m])

    def _anneal_briefly(self, start: Scored) -> None:
        share = self.shop.computing_share(start)
        heat, work = _HOT if share > _HEAVY_COMPUTING and not self._is_large else _COOL, _QUICK_WORK * self._size
        self.shop.hand_in(self.shop.anneal(start, heat, work, waiting=share > _LIGHT_COMPUTING))

    def _seated(self, starts: Starts, hub: IntArray | None = None) -> Scored:
        return self._best_of(starts.covering(hub) or starts.dealt())

    def _best_of(self, drafts: Iterable[Draft]) -> Scored:
        return min((self.shop.polish(self.shop.score(draft)) for draft in drafts), key=lambda scored: scored.rank)

    def _between_pivots(self) -> Starts:
        shop = self.shop
        return shop.starts(routes.between_pivots(self._problem, shop.model, self._route.points_m, shop.rng))

    def _other_starts(self) -> Starts:
        shop, draw = self.shop, self.shop.rng.random()
        if 1 < self._laps <= _MOST_PIVOTED_LAPS and shop.rng.random() < 0.7:
            return self._between_pivots()
        if draw < 0.5:
            return self._starts
        if draw < 0.7:
            return shop.starts([self._route_m[::-1]])
        return shop.starts(routes.through_narrower_discs(self._problem, shop.model, shop.rng))

    def _fresh_start(self) -> Scored:
        """A draft by a random choice of route, of seating and of data."""
        rng, starts, drafts = self.shop.rng, self._other_starts(), []
        if rng.random() < (0.4 if self._problem.scenario.learning.equal_visits else 0.8):
            hubs = starts.hubs(_HUBS) if self._is_accuracy_limited and rng.random() < 0.8 else []
            drafts = starts.covering(hubs[int(rng.random() ** 2 * len(hubs))] if hubs else None)
        drafts = drafts or starts.dealt(rng.choice([0, 1, 2 * rng.random()]))
        draft = drafts[rng.integers(len(drafts))]
        if self._is_accuracy_limited and rng.random() < (0.5 if self._search.best is None else 0.15):
            draft.level_bits[:] = draft.data_bits(self._problem).max()
        return self._best_of([draft])
