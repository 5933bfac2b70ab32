import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.small_mission import small_scenario

from fedflight import InputError
from fedflight._flying_server.problem import Problem


def flight(**uav):
    wind = {"wind": uav.pop("wind")} if "wind" in uav else {}
    overrides = {f"uav.{key}": value for key, value in uav.items()}
    return Problem(small_scenario({**overrides, **wind, "mission.takeoff_and_landing": True})).aircraft


def test_the_rotor_model_gives_its_published_figures():
    rotor = flight()
    powers_w = [168.49, 143.6135, 126.0337, 138.5477, 178.3003, 356.2887]
    assert rotor.power_w([0, 5, 10, 15, 20, 30]) == pytest.approx(powers_w, abs=1e-4)
    speeds = np.arange(1, 30, 0.01)
    assert speeds[np.argmin(rotor.power_w(speeds))] == pytest.approx(10.21, abs=0.011)
    assert speeds[np.argmin(rotor.power_w(speeds) / speeds)] == pytest.approx(18.30, abs=0.011)


def test_the_measured_matrice_pays_for_climb_and_descent():
    matrice = flight(propulsion="Matrice-100")
    assert (matrice.hover_power_w, matrice.power_w(10)) == (470, 473)
    assert matrice.takeoff_j == pytest.approx(50 / 3 * 554)
    assert matrice.landing_j == pytest.approx(50 / 1.5 * 452)


def test_a_table_is_joined_by_lines_and_never_extrapolated():
    table = {"speeds": ["0 m/s", "36 km/h"], "powers": ["200 W", "300 W"]}
    assert flight(propulsion=table).power_w(2.5) == 225
    with pytest.raises(InputError, match=r"uav\.speed.*measurements end"):
        flight(propulsion=table, speed="11 m/s")


def test_hover_time_needs_the_battery_and_empties_it():
    assert flight(propulsion={"hover_time": "30 min"}, battery="100 Wh").hover_power_w == pytest.approx(200)
    with pytest.raises(InputError, match=r"uav\.battery is missing"):
        flight(propulsion={"hover_time": "30 min"})


@pytest.mark.parametrize("bearing", ["W", "270 deg", "270°"])
def test_a_west_wind_helps_an_eastward_leg(bearing):
    windy = flight(wind={"speed": "4 m/s", "from": bearing})
    times_s = windy.leg_time_s(np.array([[140.0, 0], [-60, 0], [0, 100], [0, 0]]), 10.0)
    assert times_s == pytest.approx([10, 10, 100 / math.sqrt(84), 0])
    assert windy.hover_power_w == windy.power_w(4)
    assert windy.leg_time_s(np.array([-1.0, 0]), 4.0) == math.inf


@given(st.floats(0, 9), st.integers(0, 360), st.integers(-500, 500), st.integers(1, 500))
def test_a_leg_closes_the_wind_triangle_and_is_a_norm_plus_a_drift(wind_mps, bearing, east_m, north_m):
    windy, leg_m = flight(wind={"speed": f"{wind_mps:.3f} m/s", "from": f"{bearing} deg"}), np.array([east_m, north_m])
    time_s = windy.leg_time_s(leg_m, 10.0)
    stretch, drift = windy.time_metric(10.0)
    assert np.linalg.norm(leg_m / time_s - windy.wind_mps) == pytest.approx(10)
    assert np.linalg.norm(stretch @ leg_m) + drift @ leg_m == pytest.approx(time_s)
