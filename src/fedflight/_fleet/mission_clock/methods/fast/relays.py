"""Missions over uneven ground, timed with the true rates. A leg may call at a relay: a hold with a better link."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._fleet.mission_clock.flight import Track, fly
from fedflight._fleet.mission_clock.methods.fast.airways import Airways
from fedflight._fleet.mission_clock.methods.fast.inputs import PARAMETERS
from fedflight._fleet.mission_clock.methods.fast.routing import at_full_power
from fedflight._fleet.mission_clock.plan import Decisions
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._fleet.mission_clock.reception import Reception, flow
from fedflight._physics.autopilot import whole_seconds

_UP, _DOWN = 0, 1
_REPAIRS = 30
# A relay is worth every effort if the leg without it takes this many times the relay's flight.
_MUCH_SLOWER = 4.0
# Lookouts lie up to this share of the site's width beyond it.
_LOOKOUT_ROOM = 0.1
# They stay this far under the ceiling, and at most that far above the UAV's altitude.
_HEADROOM_M, _HIGHEST_CLIMB_M = 3.0, 100.0
_NEVER_S = 1e9
_HOLD_STEP_S = 0.01
# Added to every piece, so that rounding a plan's times cannot raise a speed.
_GRACE_S = 1e-6


@dataclass(frozen=True, eq=False)
class Way:
    """A way from rest to rest, timed from its start. `rates` is (2, step): payloads a second, up and down."""

    points_m: Array
    times_s: Array
    speeds_mps: Array
    edges_s: Array
    rates: Array
    end_rates: Array


@dataclass(eq=False)
class Leg:
    """From `leave_s`, the UAV flies `there`, holds, flies `on`, and stays. A direct leg holds at its start."""

    there: Way
    on: Way
    start_rates: Array
    is_whole: bool
    leave_s: float = 0.0
    hold_s: float = 0.0

    @property
    def arrival_s(self) -> float:
        return self.leave_s + self.there.times_s[-1] + self.hold_s + self.on.times_s[-1]

    def sent_s(self, direction: int, from_s: float) -> float:
        """When a payload has flowed. Infinite if it never does."""
        if from_s >= _NEVER_S:
            return math.inf
        there, on = self.there, self.on
        onward_s = self.leave_s + there.times_s[-1] + self.hold_s
        edges_s = np.concatenate([[-_NEVER_S], self.leave_s + there.edges_s, onward_s + on.edges_s, [_NEVER_S]])
        rates = [self.start_rates, there.rates, there.end_rates, on.rates, on.end_rates]
        end_s, sent = flow(edges_s, np.hstack([own[direction] for own in rates]), from_s, 1.0)
        return end_s if sent >= 1 else math.inf

    def hold_for(self, direction: int, from_s: float) -> float:
        """When a transfer ends. If it would run on at the leg's end, the hold grows, provided that it gains by it."""
        least_s, end_s, rate = self.hold_s, self.sent_s(direction, from_s), self.there.end_rates[direction]
        if end_s <= self.arrival_s or rate <= self.on.end_rates[direction] or math.isinf(from_s):
            return end_s
        step_s = 1.0 if self.is_whole else _HOLD_STEP_S
        short, enough = 0, math.ceil((max(from_s - self.leave_s, 0) + 1 / rate) / step_s) + 1
        while enough - short > 1:
            middle = (short + enough) // 2
            self.hold_s = least_s + middle * step_s
            short, enough = (short, middle) if self.sent_s(direction, from_s) <= self.arrival_s else (middle, enough)
        self.hold_s = least_s + enough * step_s
        if self.arrival_s >= end_s:
            self.hold_s = least_s
        return self.sent_s(direction, from_s)


class Missions:
    """Lays each UAV's legs for some targets, and flies them round by round. Transfers send the share `spare` more."""

    def __init__(self, problem: Problem, airways: Airways, anchors_m: Array, speed_mps: Array, spare: float) -> None:
        self._problem, self._airways, self._anchors_m = problem, airways, anchors_m
        self._speed_mps, self._spare, self._links = speed_mps, spare, problem.full_power_links()
        self._ways: dict[tuple[int, bytes], Way] = {}
        self._known_lookouts: dict[int, list[tuple[Array, Array]]] = {}

    def lay(self, target: IntArray, order: IntArray, must_hurry: Callable[[], bool]) -> Decisions | None:
        """The UAVs take their direct ways in `order`, then relays in the room that is left. None if one cannot."""
        problem, airways = self._problem, self._airways
        routes = np.vstack([problem.home, target, problem.home])
        airways.start(target)
        legs: dict[tuple[int, int, int], Leg] = {}
        for uav in order.tolist():
            for start, end in dict.fromkeys(pairwise(routes[:, uav].tolist())):
                if (way_m := airways.way_m(uav, *problem.places_m[[start, end]])) is None:
                    return None
                airways.claim(uav, way_m)
                legs[uav, start, end] = self._leg(uav, way_m[:1], way_m)
        for (uav, start, end), direct in legs.items():
            if start < problem.targets:
                legs[uav, start, end] = self._quickest(uav, direct, must_hurry)
        stages = [[legs[key] for key in zip(range(problem.uavs), *ends, strict=True)] for ends in pairwise(routes)]
        return self._flown(target, stages)

    def _quickest(self, uav: int, direct: Leg, must_hurry: Callable[[], bool]) -> Leg:
        """The leg that would be quickest if the base waited for no other UAV."""
        aircraft, airways = self._problem.aircraft[uav], self._airways
        start_m, end_m = direct.on.points_m[[0, -1]]
        best, best_s = direct, self._alone_s(uav, direct)
        for relay_m in self._relays_m(uav, start_m, end_m):
            straight_m = np.array([start_m, relay_m, end_m])
            least_s = aircraft.cruise(straight_m, np.full(2, self._speed_mps[uav]), np.ones(2, bool))[0].sum()
            is_needed = best_s > _MUCH_SLOWER * least_s
            if least_s + PARAMETERS.least_saving_s >= best_s or (not is_needed and must_hurry()):
                continue
            if not (ways_m := airways.by_way_of(uav, straight_m, is_needed=is_needed)):
                continue
            leg = self._leg(uav, *ways_m)
            if (time_s := self._alone_s(uav, leg) + PARAMETERS.least_saving_s) < best_s:
                best, best_s = leg, time_s
        if best is not direct:
            airways.claim(uav, best.there.points_m)
            airways.claim(uav, best.on.points_m)
        return best

    def _relays_m(self, uav: int, start_m: Array, end_m: Array) -> Iterator[Array]:
        """The lookouts that promise the quickest leg, and places on the way to the base."""
        airways, aircraft, speed_mps = self._airways, self._problem.aircraft[uav], self._speed_mps[uav]
        best_m: list[Array] = []
        for points_m, hold_s in self._lookouts(uav):
            leg_s = aircraft.steady_s(points_m - start_m, speed_mps) + aircraft.steady_s(end_m - points_m, speed_mps)
            free_m = (own for own in points_m[np.argsort(leg_s + hold_s)] if airways.may_hold(uav, own))
            best_m += islice(free_m, PARAMETERS.lookouts_tried)
        middle_m, depths = (start_m + end_m)[:2] / 2, np.array(PARAMETERS.relay_depths)[:, None]
        inward_m = airways.router.nearest_open(middle_m + depths * (self._anchors_m[uav] - middle_m))
        for relay_m in [*airways.corridors[uav].raised_m(inward_m), *best_m]:
            is_elsewhere = min(np.linalg.norm(relay_m - place_m) for place_m in (start_m, end_m)) > 1
            if is_elsewhere and self._airways.may_hold(uav, relay_m) and self._way(uav, relay_m[None]).end_rates.any():
                yield relay_m

    def _lookouts(self, uav: int) -> list[tuple[Array, Array]]:
        """The places of a grid that the UAV can get to, at three heights, and how long both transfers take at each."""
        if uav not in self._known_lookouts:
            problem, airways = self._problem, self._airways
            site_m = np.vstack([problem.places_m, self._anchors_m[uav]])
            room_m = _LOOKOUT_ROOM * np.ptp(site_m, axis=0).max()
            axes_m = np.linspace(site_m.min(axis=0) - room_m, site_m.max(axis=0) + room_m, PARAMETERS.lookout_grid)
            grid_m = airways.router.nearest_open(np.stack(np.meshgrid(*axes_m.T), axis=-1).reshape(-1, 2))
            is_reached = airways.router.regions(grid_m) == airways.router.regions(problem.homes_m[[uav]])
            corridor = airways.corridors[uav]
            points_m = corridor.raised_m(grid_m[is_reached & np.isfinite(corridor.ground.height_m(grid_m))])
            room_m = problem.ceiling_m - corridor.ground.patch.error_m - _HEADROOM_M - problem.altitude_m[uav]
            climbs_m = min(room_m, _HIGHEST_CLIMB_M) * np.array([0, 0.5, 1] if room_m > _HEADROOM_M else [0])
            self._known_lookouts[uav] = [
                (own_m, np.sum(1 / np.maximum(self._rates(uav, problem.loss(uav, own_m)), 1 / _NEVER_S), axis=0))
                for own_m in points_m + np.outer(climbs_m, [0, 0, 1])[:, None]
            ]
        return self._known_lookouts[uav]

    def _rates(self, uav: int, loss: Array) -> Array:
        return np.array([own.rate_at_loss_bps(loss, uav) / own.bits for own in self._links]) / (1 + self._spare)

    def _alone_s(self, uav: int, leg: Leg) -> float:
        problem, leg = self._problem, replace(leg)
        uploaded_s = leg.hold_for(_UP, float(problem.least_training_s[:, uav].mean()))
        return max(leg.hold_for(_DOWN, uploaded_s + problem.least_base_s), leg.arrival_s)

    def _leg(self, uav: int, there_m: Array, on_m: Array) -> Leg:
        is_whole = bool(self._problem.has_autopilot[uav])
        hold_s = float(is_whole and len(there_m) > 1)
        start_rates = self._way(uav, there_m[:1]).end_rates
        return Leg(self._way(uav, there_m), self._way(uav, on_m), start_rates, is_whole, hold_s=hold_s)

    def _way(self, uav: int, points_m: Array) -> Way:
        if (key := (uav, points_m.tobytes())) not in self._ways:
            times_s, speeds_mps, steps = np.zeros(1), np.zeros(0), Reception(np.zeros(1), np.zeros(0))
            if len(points_m) > 1:
                times_s, speeds_mps, track = self._fly(uav, points_m, np.array([0.0, 1.0, 0.0]))
                steps = Reception.along(self._problem, uav, track)
            rates = self._rates(uav, np.append(steps.loss, self._problem.loss(uav, points_m[-1:])))
            self._ways[key] = Way(points_m, times_s, speeds_mps, steps.edges_s, rates[:, :-1], rates[:, -1])
        return self._ways[key]

    def _fly(self, uav: int, points_m: Array, heading: Array) -> tuple[Array, Array, Track]:
        """A way as `check` will fly it. A step along the last heading goes before it, since the turn takes time."""
        aircraft, pieces = self._problem.aircraft[uav], len(points_m) - 1
        ideal = replace(aircraft, autopilot=None)
        steady_s, speeds_mps = ideal.cruise(points_m, np.full(pieces, self._speed_mps[uav]), np.zeros(pieces, bool))
        if aircraft.autopilot:
            speeds_mps = np.minimum(speeds_mps, aircraft.autopilot.speed_cap_mps)
        path_m = np.vstack([points_m[0] - heading, points_m[0], points_m])
        times_s = np.cumsum([0, 1, 1, *(steady_s + _GRACE_S)])
        trajectory, track = fly(aircraft, times_s, path_m, np.append([1.0, 0.0], speeds_mps))
        times_s = trajectory.en_route.times_s[2:]
        is_on_it = track.times_s >= times_s[0]
        return times_s - times_s[0], speeds_mps, Track(track.times_s[is_on_it] - times_s[0], track.points_m[is_on_it])

    def _turned(self, uav: int, way: Way, heading: Array) -> tuple[Way, Array]:
        """The way for a UAV that starts with a heading, and the heading with which it ends."""
        if len(way.points_m) == 1 or not self._problem.has_autopilot[uav]:
            return way, heading
        times_s = self._fly(uav, way.points_m, heading)[0]
        turned = replace(way, times_s=times_s, edges_s=np.interp(way.edges_s, way.times_s, times_s))
        steps_m = np.vstack([heading, np.diff(way.points_m, axis=0) * [1, 1, 0]])
        return turned, steps_m[steps_m.any(axis=1)][-1]

    def _flown(self, target: IntArray, stages: list[list[Leg]]) -> Decisions | None:
        problem = self._problem
        # Each UAV's rows of time, x, y, elevation, and the speed told for getting there.
        rows = [[[problem.takeoff_s[uav], *leg.on.points_m[0], 0.0]] for uav, leg in enumerate(stages[0])]
        headings, start_s = np.tile([0.0, 1.0, 0.0], (problem.uavs, 1)), np.zeros((problem.rounds + 1, problem.uavs))
        for stage, laid in enumerate(stages):
            free_s = start_s[stage - 1] + problem.least_sensing_s[stage - 1] if stage else problem.takeoff_s
            legs = []
            for uav, leg in enumerate(laid):
                there, headings[uav] = self._turned(uav, leg.there, headings[uav])
                on, headings[uav] = self._turned(uav, leg.on, headings[uav])
                is_staying = len(there.points_m) == len(on.points_m) == 1
                leave_s = free_s[uav] if is_staying else self._held_until_s(uav, rows[uav][-1][0], free_s[uav])
                legs.append(replace(leg, there=there, on=on, leave_s=leave_s))
            if stage:
                start_s[stage] = self._downloaded_s(legs, free_s + problem.least_training_s[stage - 1])
            if np.isinf(start_s[stage]).any():
                return None
            start_s[stage] = np.maximum(start_s[stage], [leg.arrival_s for leg in legs])
            for own, leg in zip(rows, legs, strict=True):
                _add_way(own, leg.there, leg.leave_s)
                _add_way(own, leg.on, leg.leave_s + leg.there.times_s[-1] + leg.hold_s)
        for uav, own in enumerate(rows):
            _add_hold(own, self._held_until_s(uav, own[-1][0], start_s[-1, uav]))
        tables = [np.array(own) for own in rows]
        return replace(
            at_full_power(problem, target, start_s[:-1], [own[:, :3] for own in tables]),
            positions_m=tuple(own[:, 1:4] - [0, 0, z] for own, z in zip(tables, problem.pad_elevation_m, strict=True)),
            speeds_mps=tuple(own[1:, 4] for own in tables) if problem.has_autopilot.any() else None,
        )

    def _held_until_s(self, uav: int, since_s: float, until_s: float) -> float:
        return since_s + float(whole_seconds(until_s - since_s)) if self._problem.has_autopilot[uav] else until_s

    def _downloaded_s(self, legs: list[Leg], trained_s: Array) -> list[float]:
        """A longer hold for a download may delay that UAV's upload, and with it every download."""
        for _ in range(_REPAIRS):
            uploaded_s = max(leg.hold_for(_UP, from_s) for leg, from_s in zip(legs, trained_s, strict=True))
            holds_s = [leg.hold_s for leg in legs]
            ends_s = [leg.hold_for(_DOWN, uploaded_s + self._problem.least_base_s) for leg in legs]
            if holds_s == [leg.hold_s for leg in legs]:
                return ends_s
        return [math.inf] * len(legs)


def _add_hold(rows: list[list[float]], until_s: float) -> None:
    if until_s > rows[-1][0] + 1e-9:
        rows.append([until_s, *rows[-1][1:4], 0.0])


def _add_way(rows: list[list[float]], way: Way, leave_s: float) -> None:
    if len(way.points_m) > 1:
        _add_hold(rows, leave_s)
        rows += np.column_stack([leave_s + way.times_s[1:], way.points_m[1:], way.speeds_mps]).tolist()
