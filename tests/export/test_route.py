import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.small_mission import small_result

from fedflight._export.route import exact_route, with_whole_holds
from fedflight._physics.aircraft import mean_speed_mps
from fedflight._physics.trajectory import Activity

AIRCRAFT = small_result().timeline.flights[0].aircraft


def track(times_s, positions_m):
    points_m, durations_s = np.array(positions_m, dtype=float), np.diff(times_s).astype(float)
    speed_mps = mean_speed_mps(points_m, durations_s)
    activity = np.where(speed_mps > 0, Activity.CRUISE, Activity.WAIT)
    return AIRCRAFT.trajectory(points_m, durations_s, speed_mps, activity, 0 * activity)


def duration_s(route):
    legs_s = (math.dist(a.position_m, b.position_m) / b.speed_mps for a, b in pairwise(route.waypoints))
    return sum(legs_s) + sum(waypoint.hold_s for waypoint in route.waypoints)


def test_pieces_of_one_straight_leg_merge_but_a_turn_back_stays():
    route = exact_route(track([0, 1, 2, 3, 4], [(0, 0), (10, 0), (20, 0), (30, 0), (20, 0)]))
    assert [waypoint.position_m[0] for waypoint in route.waypoints] == [0, 30, 20]


def test_a_crawl_becomes_a_slow_leg_and_a_hold():
    last = exact_route(track([0, 100], [(0, 0), (2, 0)])).waypoints[-1]
    assert (last.speed_mps, last.hold_s) == (0.5, 96)


def test_a_fleet_wins_time_back_only_at_speeds_that_its_plan_flies():
    # East at 10 m/s, hold, west at 4 m/s as if upwind, and east at 5 m/s.
    route = exact_route(track([0, 10, 10.25, 35.25, 55.25], [(0, 0), (100, 0), (100, 0), (0, 0), (100, 0)]))
    rounded = with_whole_holds(route, catch_up=True)
    assert [waypoint.speed_mps for waypoint in rounded.waypoints[1:]] == pytest.approx([10, 4, 100 / 19.25])
    assert (rounded.added_s, rounded.late_s, duration_s(rounded)) == pytest.approx((0.75, 0.75, 55.25))
    assert duration_s(with_whole_holds(route, catch_up=False)) == pytest.approx(56)


@given(st.lists(st.tuples(st.floats(0.01, 30), st.sampled_from([0, 0.02, 5, 80]), st.sampled_from([0, 3])), min_size=1))
def test_any_track_keeps_its_time_and_rounding_never_hurries_it(steps):
    times_s, *axes = np.cumsum([(0, 0, 0), *steps], axis=0).T
    route = exact_route(track(times_s, np.column_stack(axes)))
    assert duration_s(route) == pytest.approx(times_s[-1], rel=1e-3)
    rounded = with_whole_holds(route, catch_up=True)
    assert -1e-9 <= duration_s(rounded) - duration_s(route) <= rounded.late_s + 1e-9
    for before, after in zip(route.waypoints, rounded.waypoints, strict=True):
        assert after.hold_s.is_integer() and after.hold_s >= before.hold_s
