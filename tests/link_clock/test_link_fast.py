import math
from functools import partial

import numpy as np
import pytest
from scipy.special import lambertw
from support import CASES
from support.checking import check
from support.link_enumeration import optimum_s
from support.link_scenarios import random_fleet

import fedflight
from fedflight._core.errors import Infeasible
from fedflight._core.search import Search
from fedflight._core.slack import LENIENCE
from fedflight._fleet.link_clock.methods import SOLVERS
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.link_clock.solver import planner, response, timing
from fedflight._fleet.link_clock.solver.parameters import Parameters
from fedflight._fleet.link_clock.solver.reduced import ReducedProblem

PAPER = CASES / "fleet" / "paper-20.toml"
# SciPy 1.15 gives the second warning in the enumeration that the plans are held against.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:Values in x were outside bounds")


def plan_or_none(scenario, **options):
    try:
        return fedflight.plan(scenario, **options)
    except Infeasible:
        return None


@pytest.mark.parametrize("level", np.geomspace(1e-6, 1e9, 16))
def test_the_best_snr_is_lamberts(level):
    snr, nats, _ = response._best_snr(level, 0.0, 1e30)
    assert nats == pytest.approx(1 + lambertw((level - 1) / math.e).real, rel=1e-7)
    assert nats == pytest.approx(math.log1p(snr), rel=1e-11)


@pytest.mark.parametrize("seed", range(60))
def test_plans_pass_check_and_no_bound_is_above_one(seed):
    results = [plan_or_none(random_fleet(seed), seed=search_seed) for search_seed in (0, 1)]
    if None in results:
        assert results == [None, None]
        return
    assert all(result.feasible for result in results)
    assert max(result.lower_bound for result in results) <= min(result.objective for result in results) * (1 + 1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_tiny_fleets_match_an_enumeration_written_apart(seed):
    uavs, targets, rounds = [(2, 2, 3), (2, 3, 2), (3, 3, 1)][seed % 3]
    document = random_fleet(seed, uavs=uavs, targets=targets, rounds=rounds)
    scenario = fedflight.load_scenario(document, {"radio.noise": "-80 dBm", "mission.slots": 2})
    result, best_s = plan_or_none(scenario), optimum_s(scenario)
    assert (result.objective if result else math.inf) == pytest.approx(best_s, rel=1e-5)
    if result:
        # The bound is exact for the budgets that proofs allow, which cover the joules that `check` forgives.
        budgets_j = zip(scenario.uavs.ids, scenario.uavs.each("energy_budget_j"), strict=True)
        lenient = {f"uavs.sites.{uav}.energy_budget": f"{budget_j * LENIENCE} J" for uav, budget_j in budgets_j}
        best_s = fedflight.plan(fedflight.load_scenario(scenario, lenient)).objective
        assert result.lower_bound == pytest.approx(best_s, rel=1e-6)


@pytest.mark.parametrize("seed", range(60))
def test_the_general_search_brackets_the_exact_optimum(seed, monkeypatch):
    document = random_fleet(seed, uavs=3, targets=3 + seed % 2, rounds=1 + seed % 3)
    exact = plan_or_none(document)
    monkeypatch.setattr(planner, "PARAMETERS", Parameters(max_schedules=0))
    general = plan_or_none(document, gap=0)
    assert (general is None) == (exact is None)
    if exact:
        assert general.lower_bound <= exact.objective * (1 + 1e-9)
        assert exact.lower_bound <= general.objective <= exact.objective * 1.02


@pytest.mark.parametrize(
    ("case", "best_known_s"),
    [("paper-20", 32.0563), ("mild-20", 32.2348), ("tight-20", 57.229), ("mixed-20", 48.8187), ("mixed-200", 47.4051)],
)
def test_the_benchmark_cases_come_near_their_best_known_plans(case, best_known_s):
    result = fedflight.plan(CASES / "fleet" / f"{case}.toml")
    assert result.objective <= best_known_s * 1.001
    assert result.gap <= 0.005


def test_taking_turns_beats_keeping_one_target():
    result, reduced = fedflight.plan(PAPER), ReducedProblem(Problem(fedflight.load_scenario(PAPER)))
    kept = timing.best_timing(reduced, np.tile(reduced.everyone, (reduced.rounds, 1)))
    assert result.objective < 0.95 * (kept.total_s + reduced.base_s)


def test_the_greedy_assignment_of_large_fleets_takes_turns_too(monkeypatch):
    monkeypatch.setattr(planner, "PARAMETERS", Parameters(max_matching_work=0, max_moves=0))
    assert fedflight.plan(PAPER).gap < 0.01


def test_more_rounds_than_uavs():
    result = fedflight.plan(fedflight.load_scenario(PAPER, {"mission.rounds": 50, "uavs.energy_budget": "60 J"}))
    assert result.objective < 10 * 32.07
    assert result.gap <= 0.002


def test_ample_energy_is_one_bottleneck_matching():
    result = fedflight.plan(fedflight.load_scenario(PAPER, {"uavs.energy_budget": "1 kJ"}))
    assert result.bound == "bottleneck matching"
    assert result.gap < 1e-9


@pytest.mark.parametrize("ticks", [1, 3, 6, 9, 12, 20])
def test_a_search_that_runs_out_of_time_leaves_a_plan_and_a_true_bound(ticks):
    scenario = fedflight.load_scenario(CASES / "fleet" / "mild-20.toml")
    search = Search(partial(check, Problem(scenario)), gap=0, time_limit_s=ticks, clock=iter(range(10**6)).__next__)
    assert SOLVERS.methods["fast"].run(Problem(scenario), search) is search.best
    assert search.stop_reason == "time limit"
    assert 0 < search.lower_bound <= 32.2348


def test_plans_are_offered_as_they_improve():
    seen = []
    fedflight.plan(PAPER, on_progress=lambda progress: seen.append(progress.objective))
    assert seen == sorted(seen, reverse=True)
    assert len(set(seen) - {math.inf}) >= 3
