"""Each surrogate touches its true function at the current point, and stays on its safe side elsewhere."""

import cvxpy as cp
import numpy as np
import pytest

from fedflight._flying_server.methods.eco import surrogates
from fedflight._flying_server.methods.eco.model import Links

SIZE = 300
RNG = np.random.default_rng(0)
DATA = 10 ** RNG.uniform(-3, 0.3, SIZE)
LEVELS = RNG.uniform(0.005, 1, SIZE)
VECTORS = RNG.normal(size=(SIZE, 2))
SQUARE_DISTANCE = np.sum(VECTORS**2, axis=1) + 2.25
BY_ROUND = Links(np.ones((SIZE // 3, 3), dtype=bool)).by_round
EAST = np.array([1.0, 0.0])

# The surrogate, the true function, the current point, and whether the surrogate lies above.
PAIRS = {
    "participation": (lambda x: surrogates.participation_ceiling(x, DATA), lambda x: np.tanh(5 * x), DATA, True),
    "participation excess": (
        lambda x: surrogates.participation_excess_ceiling(x[0], x[1], DATA),
        lambda x: x[0] + (1 + x[0]) * np.exp(-10 * x[1]) - 1,
        np.array([np.tanh(5 * DATA), DATA]),
        True,
    ),
    "length": (lambda x: surrogates.length_floor(x, VECTORS, EAST), lambda x: np.hypot(*x.T), VECTORS, False),
    "log gain": (surrogates.log_gain_floor, lambda x: -np.log(x), np.ones(SIZE), False),
    "stretch": (
        lambda x: surrogates.stretch_floor(x - VECTORS, VECTORS, SQUARE_DISTANCE),
        lambda x: (np.sum(x**2, axis=1) + 2.25) / SQUARE_DISTANCE,
        VECTORS,
        False,
    ),
    "log total": (
        lambda x: surrogates.log_total_floor(x - np.log(DATA), DATA, BY_ROUND),
        lambda x: np.log1p(np.exp(x).reshape(-1, 3).sum(axis=1)),
        np.log(DATA),
        False,
    ),
    "broadcast need": (
        lambda x: surrogates.log_snr_need_ceiling(x, LEVELS, 0.7),
        lambda x: np.log(np.exp(0.7 * x) - 1),
        LEVELS,
        True,
    ),
    "square": (surrogates.square_floor, np.square, np.ones(SIZE), False),
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_surrogate_touches_its_function_and_is_safe_and_convex(name):
    surrogate, true, at, is_ceiling = PAIRS[name]
    sign, point, rng = 1 if is_ceiling else -1, cp.Variable(at.shape), np.random.default_rng(1)
    expression = surrogate(point)
    assert (sign * expression).is_convex()

    def margin(value):
        point.value = value
        return sign * (expression.value - true(value))

    assert margin(at) == pytest.approx(0, abs=1e-12)
    assert margin(at * (1 + 1e-5 * rng.normal(size=at.shape))) == pytest.approx(0, abs=1e-7)
    for spread in (0.01, 0.3, 1):
        assert margin(at * rng.lognormal(sigma=spread, size=at.shape)).min() >= -1e-12


def test_the_participation_excess_is_zero_just_at_tanh():
    level = np.tanh(5 * DATA)
    assert surrogates.participation_excess_ceiling(cp.Constant(level), cp.Constant(DATA), DATA).value == pytest.approx(
        0, abs=1e-12
    )
    assert surrogates.participation_excess_ceiling(cp.Constant(level + 1e-6), cp.Constant(DATA), DATA).value.min() > 0


def test_a_leg_between_coinciding_stops_can_grow():
    legs = cp.Constant(np.array([[3.0, 4.0]]))
    assert surrogates.length_floor(legs, np.zeros((1, 2)), EAST).value == pytest.approx([3])
