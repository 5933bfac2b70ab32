"""Compiled code cannot call `Aircraft` or `Link`, so it has twins of them, which must agree with them.

Python may not call a compiled callee, so these tests run each one's source, which Numba keeps as `py_func`.
"""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from support.contracts import PLAIN

import fedflight
from fedflight._fleet.mission_clock.methods.fast.inputs import SPARE, CompiledFleet
from fedflight._fleet.mission_clock.methods.fast.legs import flight_s
from fedflight._fleet.mission_clock.rates import rate_at, rate_at_most
from fedflight._flying_server.methods.fast import state
from fedflight._flying_server.methods.fast.tables import tables_of
from fedflight._missions.kinds import kind_of
from fedflight._physics.link import Link
from fedflight._physics.router import router_of

LEGS_M = np.vstack([[0, 0], np.random.default_rng(0).uniform(-500, 500, (20, 2))])
SHARES = np.random.default_rng(1).random(50)

each_wind = pytest.mark.parametrize("wind", [None, {"speed": "6 m/s", "from": "WSW"}], ids=["still", "windy"])
each_channel = pytest.mark.parametrize(
    "channel",
    ["free-space", {"model": "log-distance", "exponent": 2.3}, {"model": "al-hourani", "environment": "suburban"}],
    ids=["free-space", "log-distance", "al-hourani"],
)


def posed(kind, overrides):
    return kind_of(fedflight.load_scenario(PLAIN[kind], overrides)).problem


def server_tables(overrides):
    problem = posed("FlyingServer", overrides)
    return problem, tables_of(problem, router_of(problem.scenario.airspace))


@each_wind
@pytest.mark.parametrize("speed", ["10 m/s", "best"])
def test_the_flying_servers_legs_are_the_aircrafts(wind, speed, monkeypatch):
    monkeypatch.setattr(state, "distance_m", math.hypot)
    problem, tables = server_tables({"wind": wind, "uav.speed": speed})
    aircraft, rules = problem.aircraft, SimpleNamespace(**{n: tables.rules[n] for n in tables.rules.dtype.names})
    spans_s = np.array([state._span_s.py_func(rules, *leg_m) for leg_m in LEGS_M])

    cruise_s = spans_s + LEGS_M @ [rules.drift_x, rules.drift_y]
    hurried_s = spans_s * rules.hurry + LEGS_M @ [rules.top_drift_x, rules.top_drift_y]

    assert cruise_s == pytest.approx(aircraft.leg_time_s(LEGS_M, rules.cruise_mps))
    assert (hurried_s >= aircraft.leg_time_s(LEGS_M, problem.max_airspeed_mps) * (1 - 1e-9)).all()
    assert tables.waiting_w[0] == pytest.approx(aircraft.hover_power_w)
    assert rules.flight_w == pytest.approx(aircraft.power_w(rules.cruise_mps))


@each_channel
def test_the_flying_servers_losses_and_discs_are_the_links(channel):
    problem, tables = server_tables({"radio.channel": channel, "devices.max_power": "20 dBm"})
    ground_m = SHARES * tables.rules["extent_m"]
    losses = [state._interpolate.py_func(tables.loss, away_m / tables.rules["loss_step_m"]) for away_m in ground_m]
    assert losses == pytest.approx(problem.link.loss(ground_m), rel=1e-4)
    for size in (1, 2):
        need_w = problem.uplink_need_w(size, problem.upload_bits[0])
        assert need_w * problem.link.loss(tables.reach_m[0, size]) == pytest.approx(problem.max_power_w[0])


@each_wind
def test_a_fleets_legs_are_the_aircrafts(wind):
    problem = posed("MissionClock", {"wind": wind})
    for airspeed_mps in (6.5, 25.0):
        times_s = [flight_s.py_func(*leg_m, airspeed_mps, CompiledFleet.of(problem).wind_mps) for leg_m in LEGS_M]
        assert times_s == pytest.approx(problem.aircraft[0].leg_time_s(LEGS_M, airspeed_mps), abs=2e-6)


@each_wind
def test_a_fleets_powers_are_each_aircrafts(wind):
    other_drone = {"uavs.sites.u2.propulsion": "matrice-100", "uavs.sites.u2.max_speed": "12 m/s"}
    problem = posed("MissionClock", {"wind": wind, **other_drone})
    fleet = CompiledFleet.of(problem)
    for uav, aircraft in enumerate(problem.aircraft):
        powers_w = np.interp(SHARES, np.linspace(0, 1, fleet.power_w.shape[1]), fleet.power_w[uav])
        assert powers_w == pytest.approx(aircraft.power_w(SHARES * aircraft.top_airspeed_mps), rel=SPARE)
        assert fleet.hover_w[uav] == pytest.approx(aircraft.hover_power_w)


@each_channel
def test_a_fleets_rates_are_the_links(channel):
    problem = posed("MissionClock", {"radio.channel": channel, "uavs.sites.u2.altitude": "60 m"})
    fleet, radio, ground_m = CompiledFleet.of(problem), problem.radio, 3000 * SHARES
    for rates, link in zip((fleet.uplink, fleet.downlink), problem.full_power_links(), strict=True):
        for uav, aircraft in enumerate(problem.aircraft):
            loss = Link(radio, aircraft.altitude_m).loss(ground_m)
            exact = radio.rate_bps(link.bandwidth_hz[uav], link.snr[uav] / loss) / (link.bits * (1 + SPARE))
            tabled, most = (
                np.array([read.py_func(rates.table[uav], rates.altitude_m[uav], away_m) for away_m in ground_m])
                for read in (rate_at, rate_at_most)
            )
            assert tabled == pytest.approx(exact, rel=SPARE)
            assert (most >= exact).all()
