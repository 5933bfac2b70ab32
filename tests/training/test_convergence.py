"""Both theorems against real SGD on the losses curvature * |w - centre|^2 / 2, whose constants are known."""

import numpy as np
import pytest
from support import CASES

import fedflight
from fedflight import InputError, energy_convergence_bound, latency_convergence_bound
from fedflight._flying_server.problem import Problem

ENERGY = {
    "local_steps": 5,
    "learning_rate": 1e-3,
    "smoothness": 1,
    "convexity": 1,
    "gradient_variance": 0,
    "gradient_square_norm": 4,
    "optimum_square_spread": 1,
    "initial_square_distance": 0,
}
LATENCY = {
    "rounds": 10,
    "local_steps": 4,
    "uavs": 5,
    "batch_size": 8,
    "learning_rate": 0.05,
    "smoothness": 2,
    "initial_excess_loss": 3,
    "gradient_variance": 16,
    "gradient_diversity": 1,
}


def train(curvatures, centres, data, *, start, local_steps, learning_rate, variance=0.0, trials=1):
    """Federated SGD. Gives the last models, and before each step the mean model and every device's exact gradient."""
    rng, models = np.random.default_rng(0), np.tile(start, (trials, 1)).astype(float)
    means, gradients = [], []
    for amounts in data:
        weights, local = amounts / amounts.sum(), np.repeat(models[:, None], len(centres), axis=1)
        for _ in range(local_steps):
            means.append(weights @ local)
            gradients.append(curvatures * (local - centres))
            noise = rng.normal(scale=np.sqrt(variance / len(start)), size=local.shape)
            local = local - learning_rate * (gradients[-1] + noise)
        models = weights @ local
    return models, np.array(means), np.array(gradients)


@pytest.mark.parametrize("seed", range(12))
def test_energy_bound_holds_when_all_devices_take_part(seed):
    rng = np.random.default_rng(seed)
    curvatures, centres = rng.uniform(1, 2, (4, 3)), rng.normal(scale=10.0 ** rng.uniform(-2, 0), size=(4, 3))
    amounts, start, variance = rng.uniform(1, 3, 4), rng.normal(size=3), rng.uniform(0, 4)
    steps, rate = int(rng.integers(1, 6)), 10 ** rng.uniform(-2, 0) / (2 * curvatures.max())
    data, weights = np.tile(amounts, (int(rng.integers(3, 60)), 1)), amounts / amounts.sum()
    optimum = weights @ (curvatures * centres) / (weights @ curvatures)

    models, _, gradients = train(
        curvatures, centres, data, start=start, local_steps=steps, learning_rate=rate, variance=variance, trials=200
    )

    excess = np.mean((models - optimum) ** 2 @ (weights @ curvatures)) / 2
    assert excess <= energy_convergence_bound(
        data,
        local_steps=steps,
        learning_rate=rate,
        smoothness=curvatures.max(),
        convexity=curvatures.min(),
        gradient_variance=variance,
        gradient_square_norm=np.sum(gradients**2, axis=-1).mean(axis=1).max() + variance,
        optimum_square_spread=np.sum((centres - optimum) ** 2, axis=1).max(),
        initial_square_distance=np.sum((start - optimum) ** 2),
    )


def test_energy_bound_fails_under_partial_participation():
    centres = np.array([[1.0], [1], [1], [-1], [-1], [-1]])
    data = np.tile([1.0, 1, 0, 0, 0, 0], (1000, 1))

    models, _, gradients = train(1.0, centres, data, start=[0.0], local_steps=5, learning_rate=1e-3)

    assert np.max(gradients**2) <= ENERGY["gradient_square_norm"]
    assert np.mean((models[0] - centres) ** 2 - centres**2) / 2 == pytest.approx(0.493, abs=5e-4)
    assert energy_convergence_bound(data, **ENERGY) == pytest.approx(0.101, abs=5e-4)


@pytest.mark.parametrize("seed", range(4))
def test_the_mixing_limit_is_the_energy_bound_at_its_target(seed):
    scenario = fedflight.load_scenario(CASES / "flying-server" / "paper-q1.toml")
    problem, constants = Problem(scenario), scenario.learning.bound.to_document()
    data = np.random.default_rng(seed).uniform(size=(problem.rounds, problem.devices)) ** 4
    mixing = problem.mixing_weights @ np.sum((data / data.sum(axis=1, keepdims=True)) ** 2, axis=1)
    del constants["target"]

    target = energy_convergence_bound(data, local_steps=5, **constants)

    retargeted = fedflight.load_scenario(scenario, {"learning.bound.target": target})
    assert Problem(retargeted).mixing_limit == pytest.approx(mixing, rel=1e-9)


def test_latency_bound_is_the_sum_of_its_three_terms():
    assert latency_convergence_bound(**LATENCY) == pytest.approx(3 + 0.04 + 0.24)


@pytest.mark.parametrize(("uavs", "steps", "variance"), [(1, 1, 4.0), (4, 1, 0.5), (4, 5, 0.01), (8, 3, 0.01)])
def test_latency_bound_holds_with_noisy_gradients(uavs, steps, variance):
    # Equal curvatures keep the mean model on the path of plain SGD, and a distant start keeps the diversity bounded.
    centres, start = np.random.default_rng(1).normal(size=(uavs, 3)), np.full(3, 30.0)
    rate, rounds = 0.02, 60 // steps

    _, means, gradients = train(
        1.0,
        centres,
        np.ones((rounds, uavs)),
        start=start,
        local_steps=steps,
        learning_rate=rate,
        variance=variance,
        trials=100,
    )

    diversity = np.sum(gradients**2, axis=-1).mean(axis=-1) / np.sum(gradients.mean(axis=2) ** 2, axis=-1)
    bound = latency_convergence_bound(
        rounds=rounds,
        local_steps=steps,
        uavs=uavs,
        batch_size=4,
        learning_rate=rate,
        smoothness=1,
        initial_excess_loss=np.sum((start - centres.mean(axis=0)) ** 2) / 2,
        gradient_variance=4 * variance,
        gradient_diversity=diversity.max(),
    )
    assert bound / 3 < np.sum((means - centres.mean(axis=0)) ** 2, axis=-1).mean() <= bound


def test_latency_bound_holds_where_noise_is_all_that_is_left():
    _, means, _ = train(
        1.0, np.zeros((1, 1)), np.ones((400, 1)), start=[0.0], local_steps=1, learning_rate=0.1, variance=1, trials=50
    )

    changes = {"rounds": 400, "local_steps": 1, "uavs": 1, "batch_size": 16, "learning_rate": 0.1, "smoothness": 1}
    bound = latency_convergence_bound(**{**LATENCY, **changes, "initial_excess_loss": 0})
    assert bound / 4 < np.mean(means**2) <= bound


def test_latency_theorem_fails_with_the_diversity_as_the_paper_defines_it():
    uavs, rate, rounds = 20, 2.5, 10

    _, means, gradients = train(
        1.0, np.zeros((uavs, 1)), np.ones((rounds, uavs)), start=[1.0], local_steps=1, learning_rate=rate
    )

    papers_lambda = np.max(np.sum(gradients**2, axis=2) / np.sum(gradients, axis=2) ** 2)
    condition_39 = -rate / 2 + papers_lambda * (uavs + 1) * rate**3 / uavs + papers_lambda * rate**2 / 2
    assert condition_39 < 0
    assert np.mean(means**2) == pytest.approx(266, abs=0.5)  # (23) says 2 * 0.5 / (rate * rounds) = 0.04.
    changes = {"rounds": rounds, "local_steps": 1, "uavs": uavs, "learning_rate": rate, "smoothness": 1}
    with pytest.raises(InputError, match=r"condition \(39\)"):
        latency_convergence_bound(**{**LATENCY, **changes})


def test_the_largest_rate_of_the_latency_bound_meets_condition_39_exactly():
    # 2 * (1 + 1/4) * (2 * 2 + 2) x^2 + 2 * (1 + 2/4) x = 1.2 at x = 0.2, and 1 at x = 0.17689.
    constants = {**LATENCY, "uavs": 4, "local_steps": 1, "gradient_diversity": 2, "relative_variance": 2}
    assert latency_convergence_bound(**{**constants, "learning_rate": 0.1768 / 2}) > 0
    with pytest.raises(InputError, match="learning_rate"):
        latency_convergence_bound(**{**constants, "learning_rate": 0.1769 / 2})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("learning_rate", 0.51),
        ("learning_rate", 0),
        ("convexity", 2),
        ("local_steps", 2.5),
        ("gradient_variance", -1),
        ("smoothness", float("nan")),
        ("optimum_square_spread", "1"),
        ("data", [[1, 1], [0, 0]]),
        ("data", [[1, 1], [1]]),
        ("data", [1, 1]),
        ("data", [[1, -1]]),
    ],
)
def test_energy_bound_names_a_constant_outside_its_conditions(name, value):
    with pytest.raises(InputError, match=f"^{name} "):
        energy_convergence_bound(**{"data": [[1, 1]], **ENERGY, name: value})


@pytest.mark.parametrize(
    ("name", "value"), [("gradient_diversity", 0.2), ("uavs", 0), ("rounds", float("inf")), ("relative_variance", -1)]
)
def test_latency_bound_names_a_constant_outside_its_conditions(name, value):
    with pytest.raises(InputError, match=f"^{name} "):
        latency_convergence_bound(**{**LATENCY, name: value})
