"""Theorem 1 of each paper. docs/convergence.md says where each holds and where it does not."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedflight._core.arrays import Array
from fedflight._core.errors import InputError

_LARGEST = 1e30


class EnergyBoundTerms(NamedTuple):
    """The left side of the energy paper's (25) is L / 2 times (`fixed` + `per_mixing` times the mean mixing).

    A round's mixing is the sum of its squared aggregation weights. It counts `memory` times as much as the next's.
    """

    memory: float
    fixed: float
    per_mixing: float


def energy_bound_terms(
    *,
    rounds: int,
    local_steps: int,
    learning_rate: float,
    smoothness: float,
    convexity: float,
    gradient_variance: float,
    gradient_square_norm: float,
    optimum_square_spread: float,
    initial_square_distance: float,
) -> EnergyBoundTerms:
    """Inequality (25), for the planner's limit and for `energy_convergence_bound`, which explains the constants."""
    decay = learning_rate * convexity
    remaining = (1 - decay) ** (rounds * local_steps)
    # Subtracting from one would lose the digits of a tiny decay.
    decayed = 1 - remaining if decay > 1e-4 else -math.expm1(rounds * local_steps * math.log1p(-decay))
    horizon = decayed / decay
    zeta = 2 * learning_rate * (1 - 2 * learning_rate * smoothness)
    drift = (1 + zeta / (2 * learning_rate)) * (local_steps * learning_rate) ** 2 * gradient_square_norm
    heterogeneity = learning_rate * smoothness**2 * optimum_square_spread * (zeta + 4 * learning_rate) / 2
    return EnergyBoundTerms(
        memory=(1 - decay) ** local_steps,
        fixed=remaining * initial_square_distance + (drift + heterogeneity) * horizon,
        per_mixing=learning_rate**2 * horizon * gradient_variance,
    )


def mixing_weights(memory: float, rounds: int) -> Array:
    """Each round's share in the mean mixing."""
    weights = memory ** np.arange(rounds - 1.0, -1, -1)
    return weights / weights.sum()


def energy_convergence_bound(
    data: ArrayLike,
    *,
    local_steps: int,
    learning_rate: float,
    smoothness: float,
    convexity: float,
    gradient_variance: float,
    gradient_square_norm: float,
    optimum_square_spread: float,
    initial_square_distance: float,
) -> float:
    """What "Energy-efficient Federated Learning for UAV Communications" (Fu and Ku) gives as a bound on the
    expected excess loss after the last round: Theorem 1, in the form of the left side of (25).

    It holds when every device takes part in every round with the weight that it has in the global loss. Under
    partial participation the true loss can be several times larger, and the value is only a surrogate.

    `data` has shape (round, device): the amount, in any unit, that weights a device in a round, or zero if it sits
    out. The constants have the names of `[learning.bound]`. Every loss is `smoothness`-smooth (L) and
    `convexity`-strongly convex (mu), and `learning_rate` (eta) is at most 1 / (2 L). A stochastic gradient has at
    most `gradient_variance` (epsilon_v^2), and a mean square norm of at most `gradient_square_norm` (epsilon_s^2).
    The squared distance to the global optimum is at most `optimum_square_spread` (epsilon_w) from each device's own,
    and `initial_square_distance` from the first model.
    """
    _require_counts(local_steps=local_steps)
    rates = {"learning_rate": learning_rate, "smoothness": smoothness, "convexity": convexity}
    sizes = {
        "gradient_variance": gradient_variance,
        "gradient_square_norm": gradient_square_norm,
        "optimum_square_spread": optimum_square_spread,
        "initial_square_distance": initial_square_distance,
    }
    _require_positive(**rates)
    _require_not_negative(**sizes)
    if convexity > smoothness:
        raise InputError(f"convexity = {convexity} is above smoothness = {smoothness}, which no loss allows. Lower it.")
    _require_rate_at_most(learning_rate, 1 / (2 * smoothness), "1 / (2 smoothness)")

    mixing = _square_weights(data)
    terms = energy_bound_terms(rounds=len(mixing), local_steps=local_steps, **rates, **sizes)
    mean_mixing = mixing_weights(terms.memory, len(mixing)) @ mixing
    return float(smoothness / 2 * (terms.fixed + terms.per_mixing * mean_mixing))


def latency_convergence_bound(
    *,
    rounds: int,
    local_steps: int,
    uavs: int,
    batch_size: int,
    learning_rate: float,
    smoothness: float,
    initial_excess_loss: float,
    gradient_variance: float,
    gradient_diversity: float,
    relative_variance: float = 0.0,
) -> float:
    """What "Latency-aware Multimodal Federated Learning over UAV Networks" (Shaon and Nguyen) gives as a bound on
    the squared gradient of the mean loss at the mean model, averaged over all steps: Theorem 1, or (23).

    All `uavs` of one modality take part in every round, with equal weights. Every loss is `smoothness`-smooth (L),
    and the first model is `initial_excess_loss` above the least mean loss. A batch's gradient g has a variance of at
    most `relative_variance` (C_1) times |g|^2, plus `gradient_variance` (sigma^2) over `batch_size`.

    `gradient_diversity` bounds, at every step, the mean of the UAVs' squared gradients over the square of their
    mean. It is 1 for equal gradients, and `uavs` times the paper's lambda, with which the theorem is false.
    A `learning_rate` that breaks the paper's condition (39) at this diversity is refused.
    """
    _require_counts(rounds=rounds, local_steps=local_steps, uavs=uavs, batch_size=batch_size)
    _require_positive(learning_rate=learning_rate, smoothness=smoothness, gradient_diversity=gradient_diversity)
    _require_not_negative(
        initial_excess_loss=initial_excess_loss,
        gradient_variance=gradient_variance,
        relative_variance=relative_variance,
    )
    if gradient_diversity < 1:
        raise InputError(
            f"gradient_diversity = {gradient_diversity} is below 1, which no gradients allow. "
            "Give the paper's lambda times uavs."
        )
    # (39) says: quadratic * x^2 + linear * x <= 1, for x = learning_rate * smoothness.
    quadratic = gradient_diversity * (1 + 1 / uavs) * (2 * relative_variance + local_steps * (local_steps + 1))
    linear = gradient_diversity * (1 + relative_variance / uavs)
    root = 2 / (linear + math.sqrt(linear**2 + 4 * quadratic))
    _require_rate_at_most(learning_rate, root / smoothness, "what condition (39) allows")

    step, batch_variance = learning_rate * smoothness, gradient_variance / batch_size
    descent = 2 * initial_excess_loss / (learning_rate * rounds * local_steps)
    return float(descent + batch_variance * (step / uavs + 2 * step**2 * (local_steps + 1) * (1 + 1 / uavs)))


def _square_weights(data: ArrayLike) -> Array:
    """Each round's sum of squared aggregation weights."""
    wanted = "data needs a row for each round, with an amount from 0 up for each device."
    try:
        amounts = np.asarray(data, dtype=float)
    except (TypeError, ValueError):
        raise InputError(wanted) from None
    if amounts.ndim != 2 or not amounts.size or not np.all((amounts >= 0) & (amounts <= _LARGEST)):
        raise InputError(wanted)
    totals = amounts.sum(axis=1, keepdims=True)
    if not totals.all():
        raise InputError(f"data has nobody in round {np.argmin(totals)}. Give a device there an amount above zero.")
    return np.sum((amounts / totals) ** 2, axis=1)


def _require_rate_at_most(learning_rate: float, most: float, condition: str) -> None:
    if learning_rate > most:
        raise InputError(f"learning_rate = {learning_rate} is above {condition}. The bound needs at most {most}.")


def _require_not_negative(**values: float) -> None:
    _require_from(0, values)


def _require_positive(**values: float) -> None:
    _require_from(1 / _LARGEST, values)


def _require_counts(**values: float) -> None:
    _require_from(1, values)
    for name, value in values.items():
        if value % 1:
            raise InputError(f"{name} = {value} must be a whole number.")


def _require_from(least: float, values: dict[str, float]) -> None:
    for name, value in values.items():
        if not isinstance(value, Real) or not least <= value <= _LARGEST:
            raise InputError(f"{name} = {value!r} must be a number from {least:g} to {_LARGEST:g}.")
