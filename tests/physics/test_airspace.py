import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedflight import InputError
from fedflight._physics.airspace import AirspaceTable
from fedflight._physics.clearance import trespass_m
from fedflight._physics.detours import Detours


def corners(*points):
    return [{"x": x, "y": y} for x, y in points]


SQUARE = corners((40, -10), (60, -10), (60, 10), (40, 10))
L_SHAPE = corners((0, 0), (100, 0), (100, 100), (80, 100), (80, 20), (0, 20))


def strays(airspace, *points):
    path = np.array(points, dtype=float)
    return sum(trespass_m(airspace, path[:-1], path[1:]).values())


def test_trespass_is_the_margin_lacking_plus_the_length_inside():
    airspace = AirspaceTable.from_document({"no_fly": [{"corners": SQUARE}], "margin": "5 m"})
    assert strays(airspace, (0, 0), (100, 0)) == pytest.approx([25])
    assert strays(airspace, (0, 13), (100, 13)) == pytest.approx([2])
    assert strays(airspace, (0, 15), (100, 15)) == pytest.approx([0])
    assert strays(airspace, (50, 0), (50, 0)) == pytest.approx([15])


def test_the_way_round_a_square_passes_two_corners():
    detours = Detours(AirspaceTable.from_document({"no_fly": [{"corners": SQUARE}]}))
    start, end = np.array([0.0, 1]), np.array([100.0, 1])
    turns = detours.corners_between(start, end)
    assert turns[[0, -1]] == pytest.approx(np.array([[40, 10], [60, 10]]), abs=0.02)
    assert detours.lengths(start[None], end[None])[0, 0] == pytest.approx(2 * np.hypot(40, 9) + 20, abs=0.02)


def test_a_fence_holds_the_path_in():
    airspace = AirspaceTable.from_document({"fence": L_SHAPE, "margin": "2 m"})
    start, end = np.array([5.0, 10]), np.array([90.0, 90])
    assert strays(airspace, start, end).sum() > 50
    assert strays(airspace, start, *Detours(airspace).corners_between(start, end), end).sum() == 0
    assert Detours(airspace).corners_between(start, np.array([10.0, 90])) is None


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.3, 15]))
def test_safe_ways_are_legal_and_no_shorter_than_optimistic_ones(seed, margin_m):
    rng = np.random.default_rng(seed)
    zones = [{"corners": corners(*(centre + rng.normal(0, 60, (3, 2))))} for centre in rng.uniform(0, 500, (4, 2))]
    airspace = AirspaceTable.from_document({"no_fly": zones, "margin": f"{margin_m} m"})
    safe, optimistic = Detours(airspace), Detours(airspace, side="optimistic")
    ends = safe.nearest_open(rng.uniform(0, 500, (2, 2)))
    turns = safe.corners_between(*ends)
    if turns is not None:
        path = np.array([ends[0], *turns, ends[1]])
        assert strays(airspace, *path).sum() == 0
        assert optimistic.lengths(ends[:1], ends[1:]) <= np.linalg.norm(np.diff(path, axis=0), axis=1).sum() + 1e-9


def test_a_bow_tie_is_refused():
    with pytest.raises(InputError, match=r"no_fly\[0\]\.corners crosses itself"):
        AirspaceTable.from_document({"no_fly": [{"corners": corners((0, 0), (9, 9), (9, 0), (0, 9))}]})
