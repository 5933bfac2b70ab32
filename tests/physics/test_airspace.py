import numpy as np
import pytest
import shapely
from scipy.sparse.csgraph import shortest_path

from fedflight import InputError
from fedflight._physics.airspace import AirspaceTable
from fedflight._physics.router import router_of


def corners(*points):
    return [{"x": x, "y": y} for x, y in points]


def box(west, south, east, north):
    return corners((west, south), (east, south), (east, north), (west, north))


def zones(*outlines, **more):
    return AirspaceTable.from_document({"no_fly": [{"corners": outline} for outline in outlines], **more})


SQUARE = corners((40, -10), (60, -10), (60, 10), (40, 10))
L_SHAPE = corners((0, 0), (100, 0), (100, 100), (80, 100), (80, 20), (0, 20))


def strays(airspace, *points):
    path = np.array(points, dtype=float)
    return sum(airspace.trespass_m(path[:-1], path[1:]).values(), np.zeros(len(path) - 1))


def test_trespass_is_the_margin_lacking_plus_the_length_inside():
    airspace = AirspaceTable.from_document({"no_fly": [{"corners": SQUARE}], "margin": "5 m"})
    assert strays(airspace, (0, 0), (100, 0)) == pytest.approx([25])
    assert strays(airspace, (0, 13), (100, 13)) == pytest.approx([2])
    assert strays(airspace, (0, 15), (100, 15)) == pytest.approx([0])
    assert strays(airspace, (50, 0), (50, 0)) == pytest.approx([15])


def test_the_way_round_a_square_passes_two_corners():
    router = router_of(AirspaceTable.from_document({"no_fly": [{"corners": SQUARE}]}))
    start, end = np.array([0.0, 1]), np.array([100.0, 1])
    turns = router.corners_between(start, end)
    assert turns[[0, -1]] == pytest.approx(np.array([[40, 10], [60, 10]]), abs=0.02)
    assert router.lengths(np.stack([start, end]))[0, 1] == pytest.approx(2 * np.hypot(40, 9) + 20, abs=0.02)


def test_a_fence_holds_the_path_in():
    airspace = AirspaceTable.from_document({"fence": L_SHAPE, "margin": "2 m"})
    start, end = np.array([5.0, 10]), np.array([90.0, 90])
    assert strays(airspace, start, end).sum() > 50
    assert strays(airspace, start, *router_of(airspace).corners_between(start, end), end).sum() == 0
    assert router_of(airspace).corners_between(start, np.array([10.0, 90])) is None


FIELD = box(-50, -100, 150, 100)
# Each shuts the field between (0, 0) and (100, 0), but for a seam that the straight way takes.
SEAMS = {
    "shared edge": [box(40, 0, 60, 100), box(40, -100, 60, 0)],
    "hairline": [box(40, 0.002, 60, 100), box(40, -100, 60, -0.002)],
    "wedge": [corners((40, 0), (60, 0.005), (60, 100), (40, 100)), box(40, -100, 60, 0)],
    "corner to corner": [corners((50, 0), (60, 100), (40, 100)), corners((50, 0), (40, -100), (60, -100))],
    "corner to edge": [corners((50, 0), (60, 100), (40, 100)), box(40, -100, 60, 0)],
}


@pytest.mark.parametrize("margin", ["0 m", "1e-7 m", "0.5 m"])
@pytest.mark.parametrize("seam", SEAMS)
def test_a_seam_is_closed_to_check_to_planners_and_to_proofs(seam, margin):
    airspace, ends = zones(*SEAMS[seam], fence=FIELD, margin=margin), np.array([[0.0, 0], [100, 0]])
    assert strays(airspace, *ends) > 1e-3
    # Nor is there a way between a zone and the fence.
    assert strays(airspace, (0, 0), (0, 100), (100, 100), (100, 0)).sum() > 1
    for side in ("safe", "optimistic"):
        router = router_of(airspace, side)
        assert router.corners_between(*ends) is None
        assert router.lengths(ends)[0, 1] == np.inf
        assert sorted(router.regions(ends)) == [0, 1]


def test_a_stop_on_a_seam_trespasses_on_both_zones():
    on_seam = np.array([[50.0, 0]])
    named = zones(*SEAMS["shared edge"]).trespass_m(on_seam, on_seam)
    assert named == {"no-fly zone zone 1": pytest.approx([10]), "no-fly zone zone 2": pytest.approx([10])}


def test_outlines_and_real_gaps_stay_open():
    assert strays(zones(*SEAMS["shared edge"]), (0, 0), (40, -100), (40, 100), (60, 100), (100, 0)).sum() == 0
    assert strays(zones(SQUARE, fence=FIELD), (-50, -100), (150, -100), (150, 100), (150, 100)).sum() == 0
    for gap_m, margin in ((0.05, "0 m"), (30, "14.9 m")):
        airspace = zones(box(40, gap_m / 2, 60, 100), box(40, -100, 60, -gap_m / 2), margin=margin)
        assert strays(airspace, (0, 0), (100, 0)) == 0
        assert router_of(airspace).is_clear(np.array([[0.0, 0]]), np.array([[100.0, 0]]))


def test_a_way_steps_out_of_the_strip_that_only_check_allows():
    airspace, ends = zones(SQUARE, fence=FIELD), np.array([[40.0, 0], [150, 100]])
    router = router_of(airspace, origin_m=np.array([7.0, 3]))
    way = router.way_m(*(ends - [7, 3])) + np.array([7, 3])
    assert not router.is_open(ends - [7, 3]).any()
    assert way[[0, -1]] == pytest.approx(ends) and strays(airspace, *way).sum() == 0


def test_a_margin_may_close_everything():
    router, ends = router_of(zones(fence=FIELD, margin="500 m")), np.array([[0.0, 0], [100, 0]])
    assert router.corners_between(*ends) is None and (router.regions(ends) == -1).all()
    assert strays(zones(FIELD, fence=FIELD), (0, 0), (0, 0)) > 1e-3


def random_airspace(rng, count):
    triangles = [
        corners(*(centre + rng.normal(0, 130 / count**0.5, (3, 2)))) for centre in rng.uniform(0, 500, (count, 2))
    ]
    angles = np.linspace(0, 2 * np.pi, 14, endpoint=False)
    star = corners(*(250 + rng.uniform(150, 400, (14, 1)) * np.c_[np.cos(angles), np.sin(angles)]))
    fence = {"fence": star} if rng.random() < 0.5 else {}
    return zones(*triangles, margin=f"{rng.choice([0, 0.3, 8])} m", **fence)


def test_ways_are_as_short_as_on_the_graph_of_all_corners():
    bent = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        stretch = np.eye(2) + rng.uniform(0, 0.3) * np.ones((2, 2))
        router = router_of(random_airspace(rng, 5), stretch=stretch)
        places = router.nearest_open(rng.uniform(0, 500, (8, 2)))
        nodes = np.vstack([places, np.unique(shapely.get_coordinates(router.open_area), axis=0)])
        starts, ends = np.repeat(nodes, len(nodes), axis=0), np.tile(nodes, (len(nodes), 1))
        hops = np.linalg.norm((ends - starts) @ stretch.T, axis=1) * router.is_clear(starts, ends)
        expected = shortest_path(hops.reshape(len(nodes), -1), indices=range(8))[:, :8]
        assert router.lengths(places) == pytest.approx(expected, abs=1e-3)
        for first, second in zip(*np.triu_indices(8, 1), strict=True):
            way = router.way_m(places[first], places[second])
            length = np.inf if way is None else np.linalg.norm(np.diff(way, axis=0) @ stretch.T, axis=1).sum()
            assert length == pytest.approx(expected[first, second], abs=1e-3)
            bent += way is not None and len(way) > 3
    assert bent > 50


@pytest.mark.parametrize("count", [4, 150])
def test_safe_ways_are_legal_and_optimistic_ones_are_never_longer_than_a_legal_one(count):
    ways = 0
    for seed in range(25 if count < 10 else 4):
        rng = np.random.default_rng(seed)
        airspace = random_airspace(rng, count)
        safe, optimistic = router_of(airspace), router_of(airspace, "optimistic")
        places = safe.nearest_open(rng.uniform(0, 500, (12, 2)))
        assert (optimistic.lengths(places) <= safe.lengths(places) + 1e-9).all()
        for way in map(safe.way_m, places[:3], places[3:6]):
            if way is not None:
                ways += 1
                assert strays(airspace, *way).sum() == 0
        points = rng.uniform(0, 500, (2000, 2))
        is_legal = sum(airspace.trespass_m(points, points).values()) == 0
        assert optimistic.is_open(points)[is_legal].all() and is_legal[safe.is_open(points)].all()
    assert ways >= 5


def test_a_bow_tie_is_refused():
    with pytest.raises(InputError, match=r"no_fly\[0\]\.corners crosses itself"):
        AirspaceTable.from_document({"no_fly": [{"corners": corners((0, 0), (9, 9), (9, 0), (0, 9))}]})
