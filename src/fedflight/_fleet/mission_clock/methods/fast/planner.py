"""Attempts at a plan. Each learns from the last which UAVs are short of energy, and what that costs."""

import math
from collections.abc import Callable

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._core.search import Search
from fedflight._fleet.mission_clock.methods.fast.assignment import improve_targets, keep_one_target
from fedflight._fleet.mission_clock.methods.fast.model import Model
from fedflight._fleet.mission_clock.methods.fast.places import Places
from fedflight._fleet.mission_clock.methods.fast.polish import Flown, Polish
from fedflight._fleet.mission_clock.methods.fast.routing import LegBuilder, as_decisions
from fedflight._fleet.mission_clock.methods.fast.stages import Stages
from fedflight._fleet.mission_clock.problem import Problem

# Work is counted in legs: those of all attempts, and those of all the steps of one polish.
_ATTEMPT_WORK = 1_000
_POLISH_WORK, _FEWEST_STEPS, _MOST_STEPS = 40_000, 8, 36
_CRUISE_SPEEDS = 33
# For each attempt, once a battery binds: what the greatest of the UAVs' own totals weighs, beside the mission's time.
_EVENNESS = (0.0, 0.3, 1.0, 0.1)
# Shares of the mission time: within which a start is worth polishing, and by which an attempt must gain.
_CLOSE, _GAIN = 0.03, 0.005


class Planner:
    """`was_hurried` says whether the time limit has cut a step short."""

    def __init__(self, problem: Problem, search: Search) -> None:
        self._problem, self._search, self._rng = problem, search, np.random.default_rng(search.seed)
        self._model, self._places = Model.of(problem), Places(problem)
        self._legs = (problem.rounds + 1) * problem.uavs
        self._speed_mps, self._price_s_per_j = problem.max_speed_mps, np.zeros(problem.uavs)
        self._attempts, self._is_short = 0, False
        self._best: Flown | None = None
        self._polished: set[bytes] = set()
        self._offer_s, self.was_hurried = 0.0, False

    def attempt(self) -> bool:
        """Choose targets and polish their legs, offering plans on the way. False if another is not worth it."""
        model, search, before, speed_mps = self._model, self._search, self._best, self._speed_mps
        self._attempts += 1
        if np.any(model.max_speed_mps <= self._problem.wind_speed_mps):
            return False
        search.announce("matching targets")
        stages = Stages(self._problem, model, self._places, speed_mps)
        if (kept := keep_one_target(stages)) is None:
            return False
        builder = LegBuilder(model, self._places, stages, speed_mps, self._power_w(speed_mps) < model.hover_w)
        if (steady := self._flown(builder, kept)) is None:
            return False
        search.announce("improving targets")
        evenness = _EVENNESS[self._attempts - 1] if self._is_short else 0.0
        target = improve_targets(stages, kept, self._weights(), evenness, self._rng, self._half_time())
        starts = [(kept, steady)]
        if (target != kept).any() and (changing := self._flown(builder, target)):
            starts.insert(0, (target, changing))
        # The matchings take each round to start at once for all, so keeping one target may prove better after all.
        quickest_s = min(flown.duration_s for _, flown in starts)
        for chosen, flown in starts:
            if flown.duration_s <= quickest_s * (1 + _CLOSE) or (search.best is None and self._attempts > 1):
                self._polish(chosen, flown, speed_mps)
        return self._deserves_another(before)

    @property
    def drained(self) -> IntArray:
        """The UAVs whose batteries the most frugal schedule so far overdraws."""
        spent_j = self._best.schedule.energy_j if self._best else -math.inf
        return np.flatnonzero(spent_j > self._model.budget_j)

    def _deserves_another(self, before: Flown | None) -> bool:
        """A second attempt is always made once a battery has proved short. Others must follow a gain, and be cheap."""
        best = self._best
        if best is None or self._lacks(self._offer_s) or self._attempts >= len(_EVENNESS):
            return False
        if self._attempts == 1 and self._is_short:
            return True
        gained = before is None or before.duration_s > best.duration_s * (1 + _GAIN) or before.overdraft_s
        return bool(best.overdraft_s or gained) and self._attempts * self._legs < _ATTEMPT_WORK

    def _flown(self, builder: LegBuilder, target: IntArray) -> Flown | None:
        """None if time ran out. The first plan is finished whatever the time."""
        if (legs := builder.legs(target, lambda: self._best is not None and self._lacks(0.0))) is None:
            return None
        flown = Flown.of(self._model, legs)
        self._keep(target, flown)
        return flown

    def _polish(self, target: IntArray, start: Flown, speed_mps: Array) -> None:
        key = target.tobytes() + speed_mps.tobytes()
        if math.isinf(start.duration_s) or key in self._polished or self._search.finished:
            return
        self._polished.add(key)
        self._search.announce("polishing paths")
        polish = Polish(self._model, self._places.router, start)
        steps = int(np.clip(_POLISH_WORK // self._legs, _FEWEST_STEPS, _MOST_STEPS))
        for flown in polish.run(steps, self._polishing_time_s):
            self._keep(target, flown)
        if polish.best is self._best:
            self._learn(polish, start)

    def _keep(self, target: IntArray, flown: Flown) -> None:
        if math.isinf(flown.duration_s) or (self._best and not flown.beats(self._best)):
            return
        if not flown.overdraft_s:
            began_s = self._search.elapsed_s
            verdict = self._search.offer(as_decisions(self._problem, self._model, target, flown.legs, flown.schedule))
            self._offer_s = self._search.elapsed_s - began_s
            if not verdict.feasible:
                return
        self._best = flown

    def _learn(self, polish: Polish, start: Flown) -> None:
        """A UAV that was short of energy next cruises at the top speed that it could keep up, or at its most frugal."""
        model = self._model
        speeds_mps = np.linspace(
            np.maximum(model.least_speed_mps, model.max_speed_mps / 4), model.max_speed_mps, _CRUISE_SPEEDS
        )
        powers_w = np.array([self._power_w(own) for own in speeds_mps])
        affordable_w = np.maximum(model.budget_j / polish.best.duration_s, powers_w.min(axis=0))
        cruise_mps = np.max(speeds_mps, axis=0, where=powers_w <= affordable_w, initial=0)
        is_short = start.schedule.energy_j > model.budget_j
        self._speed_mps = np.where(is_short, cruise_mps, self._speed_mps)
        self._is_short |= bool(is_short.any())
        self._price_s_per_j = polish.price_s_per_j

    def _weights(self) -> Array:
        """What a second of each UAV's own time costs in energy. Before the last round, it would hover for it anyway."""
        model, cruise_w = self._model, self._power_w(self._speed_mps)
        extra_w = np.tile(np.maximum(cruise_w - model.hover_w, 0), (self._problem.rounds, 1))
        extra_w[-1] = cruise_w
        return extra_w * self._price_s_per_j / (1 + self._price_s_per_j @ model.hover_w)

    def _power_w(self, speeds_mps: Array) -> Array:
        return np.array(
            [aircraft.power_w(own) for aircraft, own in zip(self._problem.aircraft, speeds_mps, strict=True)]
        )

    def _half_time(self) -> Callable[[], bool]:
        """Says when half of the time that is left has passed. New targets are of no use until their legs are laid."""
        half_s = self._time_left_s() / 2
        return lambda: self._search.gap_reached or self._lacks(half_s)

    def _polishing_time_s(self) -> float:
        """The solver cannot be stopped while it sets up a step, which takes about as long as an offer."""
        return 0.0 if self._search.gap_reached or self._lacks(self._offer_s) else self._time_left_s()

    def _lacks(self, time_s: float) -> bool:
        self.was_hurried |= (lacks := self._time_left_s() < time_s)
        return lacks

    def _time_left_s(self) -> float:
        """Until a last plan must be offered, for its check to end within the time limit."""
        limit_s = self._search.time_limit_s
        return math.inf if limit_s is None else limit_s - self._search.elapsed_s - self._offer_s
