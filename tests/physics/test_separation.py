"""The closest approach of whole flights, against close sampling."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from fedflight._physics.separation import closest_approach
from fedflight._physics.trajectory import Activity, Trajectory


def flight(points_m):
    """From the ground under the first of the points, through all, and back to it."""
    pad_m = [*points_m[0][:2], 0]
    positions_m = np.array([pad_m, *points_m, points_m[0], pad_m], dtype=float)
    activity = np.array([Activity.TAKE_OFF, *[Activity.CRUISE] * len(points_m), Activity.LAND])
    ones, zeros = np.ones(len(activity)), np.zeros_like(activity)
    return Trajectory(positions_m, ones, 10 * ones * (activity == Activity.CRUISE), activity, zeros, zeros)


def test_a_lone_uav_has_no_approach():
    assert closest_approach([flight([(0, 0, 60), (90, 0, 60)])]) is None


def test_a_low_uav_meets_the_climb_of_a_high_one_and_a_high_one_passes_over():
    passing, climbing = [(0, 0), (200, 0)], [(100, 3), (100, 50)]
    for own_m, other_m, apart_m in ((60, 80, 3), (80, 60, np.hypot(3, 20))):
        flights = [flight([(*place, z) for place in way]) for way, z in ((passing, own_m), (climbing, other_m))]
        approach = closest_approach(flights)
        assert (approach.distance_m, *approach.position_m) == pytest.approx((apart_m, 100, 0, own_m))


@pytest.mark.parametrize("seed", range(12))
def test_the_closest_approach_agrees_with_close_sampling(seed):
    rng = np.random.default_rng(seed)
    ways_m = [rng.uniform(0, 200, 3) + rng.normal(0, 6, (rng.integers(2, 50), 3)).cumsum(axis=0) for _ in range(5)]
    flights = [flight(np.abs(way_m)) for way_m in ways_m]
    samples_m = [own.position_m(np.arange(0, own.end_s, 1 / 500)) for own in flights]
    trees = [KDTree(own_m) for own_m in samples_m]
    approach = closest_approach(flights)
    within = {"distance_upper_bound": approach.distance_m + 1}
    apart_m = {(a, b): trees[a].query(samples_m[b], **within)[0].min() for b in range(5) for a in range(b)}
    assert approach.distance_m <= min(apart_m.values()) + 1e-9
    assert apart_m[approach.uavs] < approach.distance_m + 0.3
