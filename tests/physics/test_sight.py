"""`airspace.sight` and round fences, from the scenario to the mission file, held against true circles."""

import json

import numpy as np
import pytest
from support.field_plans import ORIGIN
from support.mission_scenarios import fleet_at, sites
from support.remedies import assert_each_gives_a_plan, keys_of, refusal
from support.small_mission import small_result, small_scenario

import fedflight
from fedflight._physics.airspace import AirspaceTable
from fedflight._physics.router import router_of

# The straight way from the start to the end leaves these ranges, which overlap only by way of the third.
BEND = {"range": "170 m", "from": sites([(0, 0), (400, 0), (200, 200)])}
TO_FLY = {
    "mission.origin": ORIGIN,
    "mission.max_duration": None,
    "uav.autopilot": "ardupilot",
    "uav.battery": "99 Wh",
    "airspace.margin": "5 m",
}


def farthest_m(path_m, places_m):
    """How far a path gets from the nearest of the places."""
    share = np.linspace(0, 1, 400)[:, None, None]
    points_m = (path_m[:-1] + share * np.diff(path_m, axis=0)).reshape(-1, 1, 2)
    return np.linalg.norm(points_m - places_m, axis=-1).min(axis=1).max()


def assert_in_sight(result):
    airspace = result.scenario.airspace
    places_m = np.array([place.position_m for place in airspace.sight.places])
    for flight in result.timeline.flights:
        assert farthest_m(flight.trajectory.ground_track_m, places_m) <= airspace.sight.range_m - airspace.margin_m


def test_the_pilot_stands_at_the_start_or_the_base():
    server = small_scenario({"airspace.sight.range": "500 m", "mission.start": {"x": 7, "y": 9}})
    fleet = fedflight.load_scenario(fleet_at([(9, 0)], [(90, 0)]), {"airspace.sight.range": "500 m", "base.y": 3})
    assert server.to_document()["airspace"]["sight"] == {"range": "500 m", "from": [{"x": 7, "y": 9}]}
    assert fleet.airspace.sight.places[0].position_m.tolist() == [0, 3]
    assert "sight" not in small_scenario().to_document()["airspace"]


def test_places_may_be_in_degrees_and_one_needs_no_list():
    north = ORIGIN | {"lat": ORIGIN["lat"] + 0.001}
    changes = {"sight": {"range": "1 km", "from": north}, "fence": {"centre": north, "radius": "1 km"}}
    stored = fedflight.load_scenario(small_scenario(TO_FLY), {"airspace": changes})
    for place in (*stored.airspace.sight.places, stored.airspace.fence.centre):
        assert place.position_m == pytest.approx([0, 111], abs=1)
    assert type(stored).from_document(stored.to_document()) == stored


@pytest.mark.parametrize(
    ("airspace", "message"),
    [
        ({"sight": "500 m"}, 'airspace.sight = "500 m" must be a table'),
        ({"sight": {}}, "airspace.sight.range is missing"),
        ({"sight": {"range": "5000 km"}}, 'airspace.sight.range = "5000 km" is past the limit'),
        ({"sight": {"range": "5 m", "from": []}}, "airspace.sight.from has 0 places"),
        ({"fence": {"centre": {"x": 0, "y": 0}}}, "airspace.fence.radius is missing"),
        ({"fence": {"center": {"x": 0, "y": 0}, "radius": "9 m"}}, "airspace.fence.center is not a known key"),
        ({"fence": [{"x": 0, "y": 0}, {"x": 1}, {"x": 1, "y": 1}]}, r"airspace.fence\[1\].y is missing"),
    ],
)
def test_a_fault_is_named_once(airspace, message):
    with pytest.raises(fedflight.InputError, match=f"^{message}[^\n]*$"):
        small_scenario({"airspace": airspace})


@pytest.mark.parametrize("seed", range(12))
def test_check_and_both_routers_agree_with_true_circles(seed):
    """A ring of spotters leaves a hole, and as their range shrinks it falls into pieces."""
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 6, endpoint=False)
    places_m = 300 * np.c_[np.cos(angles), np.sin(angles)] + rng.uniform(-40, 40, (6, 2))
    range_m, margin_m = rng.uniform(130, 220), rng.choice([0, 5])
    table = {"sight": {"range": f"{range_m} m", "from": sites(places_m)}, "margin": f"{margin_m} m"}
    if seed % 3 == 0:
        table["fence"] = {"centre": {"x": 0, "y": 0}, "radius": "450 m"}
    airspace = AirspaceTable.from_document(table)
    points_m = places_m + rng.uniform(-60, 60, (6, 2))
    safe, least_m = router_of(airspace), router_of(airspace, "optimistic").lengths(points_m)
    for first, second in zip(*np.triu_indices(6, 1), strict=True):
        ends_m = points_m[[first, second]]
        strays, far_m = airspace.trespass_m(ends_m[:1], ends_m[1:]), farthest_m(ends_m, places_m)
        if far_m > range_m:
            assert "area out of sight" in strays
        if far_m < 0.998 * range_m - margin_m - 1:
            assert not strays
        if (way_m := safe.way_m(*ends_m)) is not None:
            assert not airspace.trespass_m(way_m[:-1], way_m[1:]) and farthest_m(way_m, places_m) <= range_m
            assert least_m[first, second] <= np.hypot(*np.diff(way_m, axis=0).T).sum() + 1e-6
    overlaps = np.linalg.norm(places_m[:, None] - places_m, axis=-1) < 2 * range_m
    assert (np.isfinite(least_m) <= np.linalg.matrix_power(overlaps, 5)).all()
    assert (np.isfinite(least_m) >= (np.linalg.norm(places_m[:, None] - places_m, axis=-1) < 1.9 * range_m - 10)).all()


def test_a_flying_server_goes_round_and_its_bound_knows():
    free, held = (fedflight.plan(small_scenario(own), gap=0.05) for own in ({}, {"airspace.sight": BEND}))
    assert_in_sight(held)
    assert free.objective < held.lower_bound <= held.objective
    verdict = fedflight.check(small_result({"airspace.sight": BEND}))
    assert {violation.limit for violation in verdict.violations} == {"trespass on the area out of sight"}


def test_a_fleet_goes_round_and_leaves_what_is_out_of_sight():
    document = fleet_at([(0, 0), (20, 0)], [(400, 0), (430, 30), (200, -30)])
    result = fedflight.plan(fedflight.load_scenario(document, {"airspace.sight": BEND}), gap=0.05)
    assert_in_sight(result)
    assert result.lower_bound <= result.objective


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        (lambda: small_scenario({"airspace.sight.range": "300 m"}), "mission.end is inside the area out of sight"),
        (lambda: small_scenario({"airspace.sight": BEND | {"range": "120 m"}}), "cuts mission.end off"),
        (
            lambda: fedflight.load_scenario(fleet_at([(0, 0)], [(400, 0)]), {"airspace.sight.range": "300 m"}),
            "needs a target of its own",
        ),
    ],
)
def test_too_short_a_range_is_proved_and_a_longer_one_offered(scenario, cause):
    refused = refusal(scenario())
    assert cause in refused.cause and "airspace.sight.range" in keys_of(refused.remedies)
    assert_each_gives_a_plan(scenario(), refused.remedies)


def test_export_keeps_in_sight_and_writes_a_round_fence_as_a_circle(tmp_path):
    fence = {"centre": {"x": 200, "y": 0}, "radius": "260 m"}
    scenario = small_scenario(TO_FLY | {"airspace.sight": BEND, "airspace.fence": fence})
    result = fedflight.plan(scenario, gap=1)
    for name in ("a.plan", "b.waypoints", "c.geojson"):
        fedflight.export(result, tmp_path / name)
    stored = json.loads((tmp_path / "a.plan").read_text())["geoFence"]
    assert [(own["inclusion"], own["circle"]["radius"]) for own in stored["circles"]] == [(True, 260)]
    assert not stored["polygons"]
    again = fedflight.load_scenario(
        scenario, {"airspace.fence": None, "airspace.fence_file": tmp_path / "fence.b.waypoints"}
    )
    assert again.airspace.fence.radius_m == 260
    roles = [own["properties"]["role"] for own in json.loads((tmp_path / "c.geojson").read_text())["features"]]
    assert (roles.count("sight"), roles.count("fence")) == (3, 1)

    assert fedflight.check(tmp_path / "a.plan", scenario).feasible
    for change, area in (
        ({"airspace.sight.from": BEND["from"][:2]}, "the area out of sight"),
        ({"airspace.sight": {"range": "390 m"}}, "the area out of sight"),
        ({"airspace.fence.radius": "203 m"}, "the fence"),
    ):
        (violation,) = fedflight.check(tmp_path / "a.plan", fedflight.load_scenario(scenario, change)).violations
        assert violation.limit.startswith(f"distance from {area}")
