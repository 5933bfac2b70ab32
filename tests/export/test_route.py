import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.small_mission import small_result

from fedflight._export.route import route_of
from fedflight._physics.aircraft import mean_speed_mps
from fedflight._physics.autopilot import stock_autopilot
from fedflight._physics.trajectory import Activity
from fedflight._plans.timeline import Flight

AIRCRAFT = small_result().timeline.flights[0].aircraft


def route(times_s, positions_m, autopilot=None):
    points_m, durations_s = np.array(positions_m, dtype=float), np.diff(times_s).astype(float)
    speed_mps = mean_speed_mps(points_m, durations_s)
    activity = np.where(speed_mps > 0, Activity.CRUISE, Activity.WAIT)
    trajectory = AIRCRAFT.trajectory(points_m, durations_s, speed_mps, activity, 0 * activity)
    return route_of(Flight("uav", replace(AIRCRAFT, autopilot=autopilot), trajectory, 0.0))


def duration_s(waypoints):
    legs_s = (math.dist(a.position_m, b.position_m) / b.speed_mps for a, b in pairwise(waypoints))
    return sum(legs_s) + sum(waypoint.hold_s for waypoint in waypoints)


def test_pieces_of_one_straight_leg_merge_but_a_turn_back_stays():
    path = [0, 1, 2, 3, 4], [(0, 0), (10, 0), (20, 0), (30, 0), (20, 0)]
    assert [waypoint.position_m[0] for waypoint in route(*path)] == [0, 30, 20]
    # A plan for a real autopilot has paid for each of its waypoints.
    assert [waypoint.position_m[0] for waypoint in route(*path, stock_autopilot("px4"))] == [0, 10, 20, 30, 20]


def test_a_crawl_becomes_a_slow_leg_and_a_hold():
    last = route([0, 100], [(0, 0), (2, 0)])[-1]
    assert (last.speed_mps, last.hold_s) == (0.5, 96)


@given(st.lists(st.tuples(st.floats(0.01, 30), st.sampled_from([0, 0.02, 5, 80]), st.sampled_from([0, 3])), min_size=1))
def test_any_track_keeps_its_time(steps):
    times_s, *axes = np.cumsum([(0, 0, 0), *steps], axis=0).T
    assert duration_s(route(times_s, np.column_stack(axes))) == pytest.approx(times_s[-1], rel=1e-3)
