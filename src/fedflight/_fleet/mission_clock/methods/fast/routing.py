"""From targets to legal legs, and from flown legs to a plan."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._fleet.mission_clock.methods.fast.assignment import RoundTimes
from fedflight._fleet.mission_clock.methods.fast.inputs import PARAMETERS, CompiledFleet, Places
from fedflight._fleet.mission_clock.methods.fast.legs import (
    HOLD,
    SPEED,
    EventTimes,
    LegPaths,
    finish_s,
    lay_knots,
    radio_of,
)
from fedflight._fleet.mission_clock.plan import Decisions
from fedflight._fleet.mission_clock.problem import Problem

_SAME_VELOCITY = 1e-6
_SAME_PLACE_M = 1e-3

Leg = tuple[Array, int]


class LegBuilder:
    """Lays the legs for a choice of targets. UAVs that `loiter` keep flying while they wait, as it draws less power."""

    def __init__(
        self, fleet: CompiledFleet, places: Places, times: RoundTimes, speed_mps: Array, loiter: BoolArray
    ) -> None:
        self._fleet, self._places, self._times = fleet, places, times
        self._speed_mps, self._loiter, self._reach_m = speed_mps, loiter, fleet.reach_m

    def legs(self, target: IntArray, must_stop: Callable[[], bool]) -> LegPaths | None:
        """None if it had to stop."""
        places, (rounds, uavs) = self._places, np.indices(target.shape).reshape(2, -1)
        starts, ends = target.ravel(), np.vstack([target[1:], places.home]).ravel()
        # A UAV that flies the same leg in several rounds has it laid once.
        traits = np.column_stack([uavs, starts, ends, self._fleet.training_s.ravel()])
        _, distinct, copy_of = np.unique(traits, axis=0, return_index=True, return_inverse=True)
        rounds, uavs, starts, ends = rounds[distinct], uavs[distinct], starts[distinct], ends[distinct]
        turns = self._times.turns(rounds, uavs, starts, ends)
        starts_m, turns_m, ends_m = places.points_m[starts], turns[:, 1:3], places.points_m[ends]
        for place_m in (starts_m, ends_m):
            np.copyto(turns_m, place_m, where=np.hypot(*(turns_m - place_m).T)[:, None] < _SAME_PLACE_M)
        clear = places.router.is_clear(starts_m, turns_m) & places.router.is_clear(turns_m, ends_m)
        laid = []
        for n, uav, start_m, turn, end_m, is_clear in zip(rounds, uavs, starts_m, turns, ends_m, clear, strict=True):
            if must_stop():
                return None
            if is_clear:
                choices = [(self._vertices(uav, np.array([start_m, turn[1:3], end_m]), 1, turn[3]), 1)]
            else:
                choices = list(
                    self._round_obstacles(
                        places.router.way_m, places.router.nearest_open, uav, start_m, turn[1:3], turn[3], end_m
                    )
                )
            laid.append(self._quickest(n, uav, choices, start_m, end_m))
        legs = [self._way_out(uav, first) for uav, first in enumerate(target[0])]
        legs += [laid[index] for index in copy_of.ravel()]
        return as_table(legs)

    def _way_out(self, uav: int, target: int) -> Leg:
        way_m = self._places.router.way_m(*self._places.points_m[[self._places.home[uav], target]])
        assert way_m is not None
        return self._vertices(uav, way_m, 0, 0.0), 0

    def _round_obstacles(
        self,
        way_between: Callable[[Array, Array], Array | None],
        nearest_open: Callable[[Array], Array],
        uav: int,
        start_m: Array,
        turn_m: Array,
        hold_s: float,
        end_m: Array,
    ) -> Iterator[Leg]:
        """Legs that turn near `turn_m`, or as far along the legal way to the base, or where that way ends."""
        points_m = [turn_m, (2 * turn_m + start_m + end_m) / 4]
        if (inward_m := self._places.router.way_m(start_m, self._places.anchor_m[uav])) is not None:
            along_m = np.append(0, np.cumsum(np.hypot(*np.diff(inward_m, axis=0).T)))
            depths_m = np.append(np.hypot(*(turn_m - start_m)) * np.array([0.5, 1, 1.5]), along_m[-1])
            points_m += list(np.column_stack([np.interp(depths_m, along_m, axis) for axis in inward_m.T]))
        for point_m in np.unique(nearest_open(np.array(points_m)), axis=0):
            there_m, back_m = way_between(start_m, point_m), way_between(point_m, end_m)
            if there_m is not None and back_m is not None:
                way_m, turn = np.vstack([there_m, back_m[1:]]), len(there_m) - 1
                yield from ((self._vertices(uav, way_m, turn, hold), turn) for hold in {0.0, hold_s})

    def _quickest(self, round_: int, uav: int, choices: list[Leg], start_m: Array, end_m: Array) -> Leg:
        """The best of `choices`, unless the direct way is about as good."""
        way_m = self._places.router.way_m(start_m, end_m)
        assert way_m is not None
        if len(way_m) == 2 and (start_m != end_m).any():
            # A point on the way lets the polish bend it.
            way_m = np.array([start_m, (start_m + end_m) / 2, end_m])
        direct = self._direct(uav, way_m)
        times_s = [self._alone_s(round_, uav, leg) for leg in choices]
        margin = PARAMETERS.least_saving if self._loiter[uav] else -PARAMETERS.least_saving
        direct_s = self._alone_s(round_, uav, direct) * (1 + margin)
        return choices[np.argmin(times_s)] if min(times_s, default=math.inf) < direct_s else direct

    def _direct(self, uav: int, way_m: Array) -> Leg:
        """Its turn is the corner nearest the base, or an end if only that is within reach."""
        range_m = np.hypot(*way_m.T)
        inner = 1 + int(np.argmin(range_m[1:-1])) if len(way_m) > 2 else 0
        turn = inner if min(range_m[inner], range_m[-1]) < self._reach_m[uav] else int(np.argmin(range_m))
        return self._vertices(uav, way_m, 0, 0.0), turn

    def _alone_s(self, round_: int, uav: int, leg: Leg) -> float:
        """The leg's time if the base waited for no other UAV. Infinite if it has nowhere to wait within reach."""
        fleet, (vertices, turn) = self._fleet, leg
        if min(np.hypot(*vertices[turn, :2]), np.hypot(*vertices[-1, :2])) >= self._reach_m[uav]:
            return math.inf
        time_s = finish_s(fleet, uav, radio_of(fleet.uplink, uav), vertices, turn, fleet.training_s[round_, uav])
        time_s = finish_s(fleet, uav, radio_of(fleet.downlink, uav), vertices, turn, time_s + fleet.base_s)
        return max(time_s, lay_knots(fleet, uav, vertices)[0][-1, 0])

    def _vertices(self, uav: int, points_m: Array, turn: int, hold_s: float) -> Array:
        vertices = np.zeros((len(points_m), 4))
        vertices[:, :HOLD], vertices[:, SPEED] = points_m, self._speed_mps[uav]
        vertices[turn, HOLD] = hold_s
        return vertices


def as_table(legs: list[Leg]) -> LegPaths:
    first = np.cumsum([0] + [len(vertices) for vertices, _ in legs])
    return LegPaths(np.concatenate([vertices for vertices, _ in legs]), first, first[:-1] + [turn for _, turn in legs])


def as_decisions(
    problem: Problem, fleet: CompiledFleet, target: IntArray, legs: LegPaths, events: EventTimes
) -> Decisions:
    """The plan of a fleet that flies just as the legs were laid."""
    return at_full_power(
        problem, target, events.start_s[:-1], [_path(fleet, legs, events, uav) for uav in range(problem.uavs)]
    )


def at_full_power(problem: Problem, target: IntArray, sensing_start_s: Array, paths: list[Array]) -> Decisions:
    """Each of `paths` has rows of time, x and y."""
    every_round, base = np.ones((problem.rounds, 1)), problem.scenario.base
    return Decisions(
        target=target,
        sensing_start_s=sensing_start_s,
        sensing_power_w=every_round * problem.max_sensing_power_w,
        cpu_hz=every_round * problem.max_cpu_hz,
        uplink_power_w=every_round * problem.max_power_w,
        base_power_w=np.full(problem.rounds, base.max_power_w),
        base_cpu_hz=np.full(problem.rounds, base.cpu_hz),
        times_s=tuple(knots[:, 0].copy() for knots in paths),
        positions_m=tuple(knots[:, 1:] + problem.base_m for knots in paths),
    )


def _path(fleet: CompiledFleet, legs: LegPaths, events: EventTimes, uav: int) -> Array:
    """One UAV's rows of time, x and y, without the knots at which its velocity stays the same."""
    begins_s = np.append(fleet.takeoff_s[uav], events.start_s[:-1, uav] + fleet.sensing_s[:, uav])
    own = range(uav, len(legs.turn), len(fleet.hover_w))
    parts = [
        lay_knots(fleet, uav, legs.vertices[legs.first[leg] : legs.first[leg + 1]])[0] + np.array([begin_s, 0, 0])
        for leg, begin_s in zip(own, begins_s, strict=True)
    ]
    knots = np.vstack([*parts, [events.start_s[-1, uav], *parts[-1][-1, 1:]]])
    knots = knots[np.append(True, np.diff(knots[:, 0]) > 1e-8)]
    velocity_mps = np.diff(knots[:, 1:], axis=0) / np.diff(knots[:, :1], axis=0)
    change_mps = np.hypot(*np.diff(velocity_mps, axis=0).T)
    return knots[np.concatenate([[True], change_mps > _SAME_VELOCITY * np.hypot(*velocity_mps[1:].T), [True]])]
