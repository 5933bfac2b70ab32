"""Which drafts are tried, in what order, and with how much work. Work is counted, never timed."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np

from fedflight._core.search import DEFAULT_GAP, Search
from fedflight._flying_server.bounds import Prover
from fedflight._flying_server.methods.fast.annealing import Scored
from fedflight._flying_server.methods.fast.draft import Draft
from fedflight._flying_server.methods.fast.starts import Starts
from fedflight._flying_server.methods.fast.workshop import Workshop
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.problem import Problem
from fedflight._numerics.touring import shortest_tour

# Work for each round and each device: of the first annealing, of each later one, and of all the later ones.
_QUICK_WORK, _ATTEMPT_WORK, _TOTAL_WORK = 16_000, 60_000, 2_500_000
_LARGE_TOTAL_WORK, _LARGE_WORK_FOR_EACH = 400_000_000, 100_000
_SMALL = 100
_QUICK_HEAT = 0.02
_HEATS = (0.02, 0.5, 0.1)
_QUICK_HUBS, _HUBS = 3, 12
_RESCUES = 16


class Strategy:
    def __init__(self, problem: Problem, search: Search[Decisions], prover: Prover) -> None:
        self._problem, self._search, self._prover = problem, search, prover
        self.shop = Workshop(problem, search)
        self._size = problem.rounds + problem.devices
        self._route = prover.routes()[0]
        self._starts = self.shop.starts(self._route.points_m)

    def quick_steps(self) -> None:
        """Seat the rounds on the route and anneal briefly. Where the accuracy limit proves costly, try hubs too."""
        self._search.announce("seating the rounds")
        shop, work = self.shop, _QUICK_WORK * self._size
        first = self._seated(self._starts)
        shop.hand_in(first)
        shop.hand_in(shop.anneal(first, _QUICK_HEAT, work, waiting=not shop.waits_little(first)))
        is_costly = shop.best.miss > 0 or shop.best.energy_j - first.energy_j > DEFAULT_GAP * self._search.objective
        if is_costly and self._problem.mixing_limit < 1:
            for hub in self._starts.hubs(_QUICK_HUBS if self._size <= _SMALL else 1):
                shop.hand_in(shop.anneal(self._seated(self._starts, hub), _QUICK_HEAT, work))

    def rescue(self) -> None:
        """Until some plan is feasible, anneal hotter and start afresh, while the prover may show that none is."""
        shop, work = self.shop, min(_ATTEMPT_WORK * self._size, self._total_work // _RESCUES)
        for attempt, heat in zip(range(_RESCUES), cycle(_HEATS)):
            if self._search.best is not None or self._search.out_of_time:
                return
            self._search.announce("looking for a feasible plan")
            self._prove(1)
            start = self._fresh_start() if attempt % 2 else shop.best
            shop.hand_in(shop.anneal(start, heat * max(shop.heat_to_cross_site(start), 1.0), work))

    def search_on(self) -> None:
        """Take turns to prove, to reheat the best draft and to start afresh, until the gap is met or the work done."""
        shop, search, work = self.shop, self._search, _ATTEMPT_WORK * self._size
        for attempt in range(max(self._total_work // work, 2)):
            self._prove(1 + self._size // _SMALL)
            if search.finished:
                return
            search.announce("annealing")
            start = self._fresh_start() if attempt % 2 and self._size <= _SMALL else shop.best
            waiting = attempt % 4 < 2 or not shop.waits_little(start)
            shop.hand_in(shop.anneal(start, _HEATS[attempt % len(_HEATS)], work, waiting=waiting))
        while self._prove(1):
            pass

    @property
    def _total_work(self) -> int:
        return min(_TOTAL_WORK * self._size, _LARGE_TOTAL_WORK + _LARGE_WORK_FOR_EACH * self._size)

    def _prove(self, slices: int) -> bool:
        """Give the prover its turn, and try any shorter route that it finds. False once it has nothing to do."""
        search, shop, has_more = self._search, self.shop, True
        search.announce("proving")
        for _ in range(slices):
            has_more = has_more and not search.finished and self._prover.advance()
        route = self._prover.routes()[0]
        if route.length_m < self._route.length_m * (1 - DEFAULT_GAP / 10) and not search.finished:
            self._route, self._starts = route, shop.starts(route.points_m)
            shop.hand_in(shop.anneal(self._seated(self._starts), _QUICK_HEAT, _QUICK_WORK * self._size))
        return has_more

    def _seated(self, starts: Starts, hub: np.ndarray | None = None) -> Scored:
        return self._best_of(list(starts.covering(hub)) or starts.dealt())

    def _best_of(self, drafts: Iterable[Draft]) -> Scored:
        return min((self.shop.polish(self.shop.score(draft)) for draft in drafts), key=lambda scored: scored.rank)

    def _fresh_start(self) -> Scored:
        """A draft by a random choice of route, of seating and of data."""
        rng, starts = self.shop.rng, self._other_starts()
        is_limited, drafts = self._problem.mixing_limit < 1, []
        if rng.random() < (0.4 if self._problem.scenario.learning.equal_visits else 0.8):
            hubs = starts.hubs(_HUBS) if is_limited and rng.random() < 0.8 else [None]
            drafts = list(starts.covering(hubs[int(rng.random() ** 2 * len(hubs))]))
        drafts = drafts or list(starts.dealt(rng.choice([0, 1, 2 * rng.random()])))
        draft = drafts[rng.integers(len(drafts))]
        if is_limited and rng.random() < (0.15 if self._search.best is not None else 0.5):
            draft.level_bits[:] = draft.data_bits(self._problem).max()
        return self._best_of([draft])

    def _other_starts(self) -> Starts:
        """Mostly the best route. Otherwise that route backwards, or a tour of the discs of some size of group."""
        problem, shop, draw = self._problem, self.shop, self.shop.rng.random()
        if draw < 0.5:
            return self._starts
        if draw < 0.7:
            return shop.starts(self._route.points_m[::-1])
        reach_m = shop.model.reach_m[-1, 1:]
        radii_m = np.maximum(reach_m[shop.rng.integers(len(reach_m)), shop.model.devices["radio"]], 0)
        radii_m *= shop.rng.random(len(radii_m)) ** 0.2
        return shop.starts(shortest_tour(problem.start_m, problem.end_m, problem.positions_m, radii_m).points_m)
