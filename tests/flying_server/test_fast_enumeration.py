"""Three devices and three rounds: every schedule, each with its quickest stops by a cone program."""

import math
from itertools import combinations, product

import cvxpy as cp
import numpy as np
import pytest
from support.flying_scenarios import random_scenario

import fedflight
from fedflight._flying_server.problem import Problem

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

WIND = {"wind": {"speed": "5 m/s", "from": "SW"}}
OPTIONS = [
    {"learning.laps": 2},
    {"learning.equal_visits": True},
    {"learning.effective_participants": 1.5},
    {"learning.laps": 2, "radio.access": "tdma", "mission.takeoff_and_landing": True},
    {"learning.upload_size": ["8 Mb", "1 Mb", "4 Mb"]},
]
# Too little to wait for, so the quickest stops are the best. Equal data suit the accuracy limit best.
DATA_BITS = 1000


def tiny(seed, options):
    overrides = {"learning.min_data": f"{DATA_BITS} b", "learning.max_data": None, "learning.effective_participants": 1}
    overrides |= {"mission.max_duration": None, "uav.max_power": "40 dBm"} | (WIND if seed % 3 == 0 else {})
    return fedflight.load_scenario(random_scenario(seed, base_only=True, devices=3, rounds=3), overrides | options)


def enumerated_j(scenario):
    problem = Problem(scenario)
    stretch, _ = problem.aircraft.time_metric(problem.airspeed_mps)
    stops, radii = cp.Variable((3, 2)), cp.Parameter((3, 3))
    legs = cp.diff(cp.vstack([problem.start_m[None], stops, problem.end_m[None]]), axis=0) @ stretch.T
    in_reach = [cp.norm(stops[n] - problem.positions_m[k]) <= radii[n, k] for n in range(3) for k in range(3)]
    program = cp.Problem(cp.Minimize(cp.sum(cp.norm(legs, axis=1))), in_reach)
    groups = [list(group) for size in range(problem.min_participants, 4) for group in combinations(range(3), size)]
    apart_m = np.linalg.norm(problem.positions_m[:, None] - problem.positions_m, axis=-1)
    discs_m = {
        (n, size): problem.uplink_reach_m(size, bits)
        for n, bits in enumerate(problem.upload_bits)
        for size in (1, 2, 3)
    }
    best_j = math.inf
    for schedule in product(groups, repeat=3):
        reach_m = np.full((3, 3), 1e4)
        for n, group in enumerate(schedule):
            reach_m[n, group] = discs_m[n, len(group)][group] - 1e-4
        if len(set().union(*schedule)) < 3 or reach_m.min() < 0:
            continue
        if any(apart_m[i, j] > row[i] + row[j] for row in reach_m for i, j in combinations(range(3), 2)):
            continue
        radii.value = reach_m
        if math.isfinite(program.solve("CLARABEL")):
            decisions = fedflight.complete(scenario, stops.value, schedule, data_bits=[DATA_BITS] * 3)
            verdict = fedflight.check(decisions, scenario)
            best_j = min(best_j, verdict.objective if verdict.feasible else math.inf)
    return best_j


@pytest.mark.parametrize("seed", range(8))
def test_the_plan_and_its_bound_both_meet_the_optimum(seed):
    scenario = tiny(seed, {})
    if math.isinf(best_j := enumerated_j(scenario)):
        with pytest.raises(fedflight.Infeasible):
            fedflight.plan(scenario)
    else:
        result = fedflight.plan(scenario, gap=1e-4)
        assert result.objective == pytest.approx(best_j, rel=2e-4)
        assert best_j * (1 - 2e-3) <= result.lower_bound <= best_j * (1 + 1e-7)


@pytest.mark.parametrize("seed", range(10, 20))
def test_the_plan_meets_the_optimum_under_options(seed):
    scenario = tiny(seed, OPTIONS[seed % len(OPTIONS)])
    if math.isinf(best_j := enumerated_j(scenario)):
        with pytest.raises((fedflight.Infeasible, fedflight.NoPlanFound)):
            fedflight.plan(scenario)
    else:
        result = fedflight.plan(scenario, gap=1e-4)
        assert result.objective == pytest.approx(best_j, rel=2e-4)
        assert result.lower_bound <= best_j * (1 + 1e-7)
