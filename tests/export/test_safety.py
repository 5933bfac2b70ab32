"""Whatever plan goes in, the independent referee finds every mission that comes out within its limits."""

from collections import Counter

import numpy as np
import pytest
import shapely
from pyproj import Proj
from support import flight_referee
from support.field_plans import ORIGIN, fleet_plan, server_plan

import fedflight

METRES = Proj(proj="aeqd", lat_0=ORIGIN["lat"], lon_0=ORIGIN["lon"], ellps="WGS84")
POWER_W = 400
FLAT = {"speeds": ["0 m/s", "20 m/s"], "powers": ["400 W"] * 2, "climb_power": "400 W", "descent_power": "400 W"}


def random_wind(rng):
    speed_mps, from_deg = float(rng.choice([0, 2, 5])), float(rng.uniform(0, 360))
    return (speed_mps, from_deg), {"speed": f"{speed_mps} m/s", "from": f"{from_deg} deg"}


def exported(plan, folder, rng, tally):
    """The missions for ArduPilot, which the referee flies; or none, and the cause in the tally."""
    folder.mkdir()
    try:
        fedflight.export(plan, folder / f"mission{rng.choice(['.plan', '.waypoints'])}", "ardupilot")
    except fedflight.FedflightError as error:
        (cause,) = (word for word in ("reserve", "margin", "separation") if word in str(error))
        tally[cause] += 1
        assert not list(folder.iterdir())
    return sorted(folder.glob("mission*"))


def with_a_corner(plan, rng):
    """The plan with a turn on its way home, and a zone on the inside of that turn, as near as the margin allows."""
    decisions, margin_m = plan.decisions.to_document(), rng.uniform(1.5, 4.5)
    corner_m = [-rng.uniform(40, 300), rng.uniform(100, 300)]
    zone = shapely.Polygon([(0, 400), corner_m, (0, 0)]).buffer(-margin_m - 0.01)
    decisions["corners_m"] = [[]] * plan.scenario.mission.rounds + [[corner_m]]
    corners_m = shapely.get_coordinates(zone)
    airspace = {"margin": f"{margin_m} m", "no_fly": [{"corners": [{"x": x, "y": y} for x, y in corners_m.tolist()]}]}
    return fedflight.load_plan(decisions, plan.scenario, {"airspace": airspace}), corners_m, margin_m


def test_a_flying_servers_missions_keep_their_reserve_and_their_distance(tmp_path):
    rng, tally = np.random.default_rng(0), Counter()
    for case in range(60):
        wind, table = random_wind(rng)
        autopilot, speed_mps = str(rng.choice(["ideal", "ardupilot", "px4"])), rng.uniform(7, 15)
        changes = {
            "uav.autopilot": autopilot,
            "uav.propulsion": FLAT,
            "uav.speed": f"{speed_mps} m/s",
            "uav.altitude": f"{rng.uniform(8, 80)} m",
            "uav.battery": "500 Wh",
            "mission.takeoff_and_landing": bool(rng.random() < 0.8),
            "wind": table,
        }
        plan, zone_m, margin_m = with_a_corner(server_plan(changes), rng)
        usable_j = plan.timeline.flights[0].energy_j * rng.choice([1.0001, rng.uniform(1, 1.8), 3])
        plan = fedflight.load_plan(plan, overrides={"uav.battery": f"{usable_j / 0.8} J", "uav.reserve": 0.2})
        is_true_to_life = autopilot == "ardupilot" and changes["mission.takeoff_and_landing"]
        refused = tally["reserve"]
        missions = exported(plan, tmp_path / str(case), rng, tally)
        assert not is_true_to_life or tally["reserve"] == refused
        for path in missions:
            flight = flight_referee.fly(path, wind, flight_referee.Copter(top_airspeed=speed_mps))
            assert POWER_W * flight.duration_s <= 1.001 * usable_j
            clear_m = flight_referee.clearance_m(flight, [np.column_stack(METRES(*zone_m.T, inverse=True))])
            # The referee's track is chords of half a second, which lie up to 8 cm inside a turn.
            assert clear_m >= max(2, margin_m - 2) - 0.1
            if is_true_to_life:
                assert flight.duration_s == pytest.approx(plan.duration_s, rel=0.005)
            tally[autopilot] += 1
    assert min(tally[key] for key in ("ideal", "ardupilot", "px4", "reserve", "margin")) >= 5, tally


def crossing_fleet(rng, wind):
    """An ideal plan in which each of two UAVs flies straight from a random pad to its target, at a random altitude."""
    plan = fleet_plan()
    pads_m, decisions = rng.uniform((60, -10), (140, 60), (2, 2)), plan.decisions.to_document()
    for path_m, pad_m in zip(decisions["positions_m"], pads_m.tolist(), strict=True):
        path_m[0] = path_m[-1] = pad_m
    sites = [{"x": x, "y": y, "altitude": f"{rng.choice([40, 45, 60])} m"} for x, y in pads_m.tolist()]
    changes = {"uavs.sites": sites, "uavs.max_speed": "15 m/s", "uavs.propulsion": FLAT, "airspace.separation": "15 m"}
    return fedflight.load_plan(decisions, plan.scenario, changes | {"wind": wind})


def test_a_fleets_missions_stay_apart_whoever_runs_late(tmp_path):
    rng, tally = np.random.default_rng(0), Counter()
    for case in range(20):
        wind, table = random_wind(rng)
        if paths := exported(crossing_fleet(rng, table), tmp_path / str(case), rng, tally):
            flights = [flight_referee.fly(path, wind, flight_referee.Copter(top_airspeed=15)) for path in paths]
            # Every point of one track against every point of the other: any timing at all.
            one, other = (np.column_stack([*METRES(own.lon, own.lat), own.altitude]) for own in flights)
            assert np.linalg.norm(one[:, None] - other, axis=-1).min() >= 15 - 0.01
            tally["exported"] += 1
    assert min(tally["exported"], tally["separation"]) >= 4, tally
