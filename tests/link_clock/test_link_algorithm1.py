from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from support import CASES
from support.link_scenarios import random_fleet

import fedflight
from fedflight._core.errors import InputError
from fedflight._fleet.link_clock.methods import algorithm1
from fedflight._fleet.link_clock.methods.algorithm1 import product_above, product_below, rate_below, run_scheme

TINY = CASES / "fleet" / "tiny-3.toml"
X, Y, SNR = np.exp(np.random.default_rng(0).uniform(-5, 5, (3, 2000)))
STEP = 1e-4
SURROGATES = {
    "product below": (product_below, lambda x, y: x * y, 1, -1),
    "product below, at no share": (partial(product_below, x_now=0.0), lambda x, y: x * y, 0, -1),
    "product above": (product_above, lambda x, y: x * y, 1, 1),
    "rate below": (lambda x, _: rate_below(x, SNR), lambda x, _: np.log1p(SNR / x) / np.log1p(SNR), 1, -1),
}


@pytest.mark.parametrize("name", SURROGATES)
def test_a_surrogate_touches_its_function_and_stays_on_the_safe_side(name):
    surrogate, true, x_now, side = SURROGATES[name]

    def margin(x, y):
        x, y = np.broadcast_arrays(x, y, X)[:2]
        return side * (surrogate(cp.Constant(x), cp.Constant(y)).value - true(x, y))

    assert margin(X, Y).min() >= -1e-9
    assert np.abs(margin(x_now, 1.0)).max() < 1e-12
    assert max(margin(x_now + STEP, 1.0).max(), margin(x_now, 1 + STEP).max()) < 2 * STEP**2
    expression = surrogate(cp.Variable(len(X)), cp.Variable(len(X)))
    assert expression.is_convex() if side > 0 else expression.is_concave()


def test_t_opt_descends_to_near_the_optimum_and_records_each_iteration():
    result = fedflight.plan(TINY, "t-opt")
    objectives = [iteration.objective for iteration in result.iterations]
    assert objectives == sorted(objectives, reverse=True)
    assert objectives == [fedflight.check(i.decisions.to_document(), TINY).objective for i in result.iterations]
    assert result.stop_reason == "converged"
    assert result.gap < 0.1 < 1 - result.objective / objectives[0]


@pytest.mark.parametrize(
    ("method", "chosen"),
    [
        ("uav-ss-pc", {"target", "sensing_power_w"}),
        ("uav-t-ra", {"positions_m", "uplink_power_w", "cpu_hz"}),
        ("bs-ra", {"base_power_w", "base_cpu_hz"}),
    ],
)
def test_a_baseline_moves_only_its_own_block(method, chosen):
    result = fedflight.plan(TINY, method)
    start, end = result.iterations[0].decisions.to_document(), result.decisions.to_document()
    assert {name for name in start if start[name] != end[name]} == chosen


def test_the_fixed_share_is_a_keyword():
    results = [fedflight.plan(TINY, partial(run_scheme, "uav-ss-pc", share=share)) for share in (0.2, 0.5)]
    assert [result.decisions.base_cpu_hz[0] for result in results] == [2e9, 5e9]
    assert results[0].objective > results[1].objective


def test_a_baseline_that_cannot_keep_the_budget_is_marked():
    document = random_fleet(0, uavs=1, targets=8, rounds=1, options=False)
    document["mission"] |= {"slots": 5, "slot_length": "100 s"}
    document["uavs"]["sites"] = [{"x": 1800, "y": 0, "energy_budget": "0.25 J"}]
    document["targets"]["sites"] = [{"x": 1800, "y": 0}]
    baseline = fedflight.plan(document, "uav-t-ra")
    assert [violation.limit for violation in baseline.violations] == ["energy"]


@pytest.mark.parametrize("method", ["uav-ss-pc", "uav-t-ra", "bs-ra"])
def test_a_failed_solve_is_reported_and_keeps_the_start(method, monkeypatch):
    monkeypatch.setattr(algorithm1, "solve_convex", lambda _: False)
    result = fedflight.plan(TINY, method)
    assert result.stop_reason == "solver failed"
    assert result.objective == result.iterations[0].objective


def test_a_fleet_too_large_for_the_method_is_refused():
    scenario = fedflight.load_scenario(
        CASES / "fleet" / "paper-20.toml", {"mission.rounds": 200, "uavs.energy_budget": "240 J"}
    )
    with pytest.raises(InputError, match='Use the method "fast"'):
        fedflight.plan(scenario, "t-opt")
