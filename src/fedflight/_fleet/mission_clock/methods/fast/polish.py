"""With the targets fixed, move the turns, holds and airspeeds to end the mission sooner within the batteries.

Each value has a limit on its move, which shrinks when it changes direction. Every step is flown exactly, so the
schedule is always true, and only the batteries can be overdrawn.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import Array, BoolArray
from fedflight._fleet.mission_clock.methods.fast.legs import HOLD, SPEED, Legs, Schedule, X, Y, fly
from fedflight._fleet.mission_clock.methods.fast.model import Model
from fedflight._fleet.mission_clock.methods.fast.step import Step, best_step
from fedflight._physics.router import Router

_FIRST_LIMIT = 0.1
_GROWTH, _SHRINKAGE = 1.3, 0.5
_LAST_LIMIT = 1e-3
_SETTLED = 5e-5
_NEGLIGIBLE_MOVE = 0.01


@dataclass(frozen=True, eq=False)
class Flown:
    """Legs and their schedule. `overdraft_s` is the energy that the batteries lack, as seconds of hover."""

    legs: Legs
    schedule: Schedule
    duration_s: float
    overdraft_s: float

    @classmethod
    def of(cls, model: Model, legs: Legs) -> "Flown":
        schedule = fly(model, legs)
        overdraft_s = np.sum(np.maximum(schedule.energy_j - model.budget_j, 0) / model.hover_w)
        return cls(legs, schedule, float(np.max(schedule.start_s[-1] + model.landing_s)), float(overdraft_s))

    def beats(self, other: "Flown") -> bool:
        return (self.overdraft_s, self.duration_s) < (other.overdraft_s, other.duration_s)


class Polish:
    """`best` is the best schedule so far, and `price_s_per_j` the time that a joule more in each battery would save."""

    def __init__(self, model: Model, router: Router, start: Flown) -> None:
        self.best, self.price_s_per_j = start, np.zeros(len(model.hover_w))
        self._model, self._router, self._now = model, router, start
        legs = start.legs
        self._leg = legs.leg_of_vertex
        self._uav = self._leg % len(model.hover_w)
        self._is_turn = np.isin(np.arange(len(self._leg)), legs.turn[len(model.hover_w) :])
        self._has_piece = np.append(np.diff(self._leg) == 0, False)
        self._can_move = self._is_turn & self._has_piece & np.append(False, self._has_piece[:-1])
        leg_s = np.diff(start.schedule.start_s, axis=0, prepend=0).ravel()[self._leg]
        top_mps = model.max_speed_mps[self._uav]
        way_m = np.minimum(top_mps * leg_s / 2, np.hypot(*legs.vertices[legs.first[self._leg], :2].T) + top_mps)
        self._size = np.column_stack([way_m, way_m, leg_s, top_mps - model.least_speed_mps[self._uav]])
        self._limit, self._last_move = np.full_like(self._size, _FIRST_LIMIT), np.zeros_like(self._size)
        # Only a UAV that is short of energy gains by flying below its top speed.
        self._thrifty = np.bincount(self._uav, legs.vertices[:, SPEED] < top_mps) > 0

    def run(self, steps: int, time_left_s: Callable[[], float]) -> Iterator[Flown]:
        """Gives each new best. The limits close in over the last third of `steps`."""
        model, spare_j = self._model, np.zeros(len(self._model.hover_w))
        for ceiling in np.geomspace(_FIRST_LIMIT**3 / _LAST_LIMIT**2, _LAST_LIMIT, steps):
            if (seconds := time_left_s()) <= 0:
                return
            before, self._limit = self._now, np.minimum(self._limit, min(ceiling, 1.5 * _FIRST_LIMIT))
            self._thrifty |= before.schedule.energy_j > model.budget_j
            lowest, highest = self._range()
            step = best_step(model, before.legs, before.schedule, lowest, highest, model.budget_j - spare_j, seconds)
            if step is None or not self._take(step, lowest, highest):
                self._limit *= _SHRINKAGE**2
                continue
            self.price_s_per_j = (self.price_s_per_j + step.price_s_per_j) / 2
            # The next step is likely to err as this one did, so it aims lower by as much.
            error_j = self._now.schedule.energy_j - step.energy_j
            spare_j = np.maximum(error_j, spare_j / 4) + 1e-6 * np.abs(model.budget_j)
            if self._now.beats(self.best):
                self.best = self._now
                yield self.best
            if before.overdraft_s == 0 and abs(before.duration_s - step.duration_s) < _SETTLED * before.duration_s:
                return

    def _range(self) -> tuple[Array, Array]:
        model, vertices = self._model, self._now.legs.vertices
        free = np.column_stack(
            [self._can_move, self._can_move, self._is_turn, self._has_piece & self._thrifty[self._uav]]
        )
        highest = self._limit * self._size * free
        lowest = -highest
        lowest[:, HOLD] = np.maximum(lowest[:, HOLD], -vertices[:, HOLD])
        lowest[:, SPEED] = np.maximum(lowest[:, SPEED], model.least_speed_mps[self._uav] - vertices[:, SPEED])
        highest[:, SPEED] = np.minimum(highest[:, SPEED], model.max_speed_mps[self._uav] - vertices[:, SPEED])
        return lowest, highest

    def _take(self, step: Step, lowest: Array, highest: Array) -> bool:
        """Fly the step, less any move of a turn to where it may not be. False if a transfer then cannot be finished."""
        legs, span = self._now.legs, self._limit * self._size
        move = np.where(np.abs(step.move) < _NEGLIGIBLE_MOVE * span, 0.0, step.move)
        for end in (lowest, highest):
            move = np.where(np.abs(step.move - end) < _NEGLIGIBLE_MOVE * span, end, move)
        refused = self._misplaced(legs.vertices + move)
        move[refused, X] = move[refused, Y] = 0
        flown = Flown.of(self._model, legs._replace(vertices=legs.vertices + move))
        if math.isinf(flown.duration_s):
            return False
        onward = (move * self._last_move > 0) & (np.abs(move) > 0.9 * span)
        back = (move * self._last_move < 0) & (np.abs(move) > 0.3 * span)
        self._limit *= np.where(back, _SHRINKAGE, np.where(onward, _GROWTH, 1))
        self._limit[refused, :HOLD] *= _SHRINKAGE**2
        self._now, self._last_move = flown, np.where(move == 0, self._last_move, move)
        return True

    def _misplaced(self, vertices: Array) -> BoolArray:
        """The turns whose pieces cross closed airspace, or that are out of reach on a leg that ends out of reach."""
        turns, points_m = np.flatnonzero(self._can_move), vertices[:, :HOLD]
        ends, router = self._now.legs.first[self._leg[turns] + 1] - 1, self._router
        nearer_m = np.minimum(np.hypot(*points_m[turns].T), np.hypot(*points_m[ends].T))
        clear = router.is_clear(points_m[turns - 1], points_m[turns]) & router.is_clear(
            points_m[turns], points_m[turns + 1]
        )
        refused = np.zeros(len(vertices), dtype=bool)
        refused[turns] = ~clear | (nearer_m >= self._model.reach_m[self._uav[turns]])
        return refused
