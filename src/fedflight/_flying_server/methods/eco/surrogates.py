"""The paper's convex stand-ins. Each equals its true function at the current point, and errs on the safe side.

A `floor` is concave and never above its function; a `ceiling` is convex and never below. `at` is the current value.
"""

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array

from fedflight._core.arrays import Array

SHARPNESS = 5.0


def participation(data: Array) -> Array:
    """(35): tanh(beta D), which stands in for whether a device takes part."""
    return np.tanh(SHARPNESS * data)


def participation_ceiling(data: cp.Expression, at: Array) -> cp.Expression:
    """(55): the tangent of `participation`."""
    level = participation(at)
    return level + cp.multiply(SHARPNESS * (1 - level**2), data - at)


def participation_excess_ceiling(level: cp.Expression, data: cp.Expression, at: Array) -> cp.Expression:
    """Of a + (1 + a) exp(-2 beta D) - 1, which is at most zero just when the level a is at most tanh(beta D).

    (41) is convex as the paper has it, but no cone states tanh. So log(1 + a) gives way to its tangent.
    """
    current = participation(at)
    return level + cp.exp(np.log1p(current) + (level - current) / (1 + current) - 2 * SHARPNESS * data) - 1


def length_floor(legs: cp.Expression, at: Array, spare_heading: Array) -> cp.Expression:
    """In place of (45): each leg's projection on its current heading, or on `spare_heading` if it has none."""
    lengths = np.hypot(*at.T)[:, None]
    headings = np.where(lengths > 1e-6, at / np.maximum(lengths, 1e-6), spare_heading)
    return cp.sum(cp.multiply(headings, legs), axis=1)


def log_gain_floor(stretch: cp.Expression) -> cp.Expression:
    """(49): of the rise in log gain, -log(stretch), when the squared distance is multiplied by `stretch`."""
    return 1 - stretch


def stretch_floor(moves: cp.Expression, offsets: Array, square_distance: Array) -> cp.Expression:
    """(53): of the factor by which a squared distance grows when a stop, `offsets` from its device, moves."""
    return 1 + cp.sum(cp.multiply(2 * offsets / square_distance[:, None], moves), axis=1)


def log_total_floor(log_rise: cp.Expression, snr: Array, by_round: csr_array) -> cp.Expression:
    """(48): of each round's log(1 + sum of SNRs), when the log of each current `snr` rises by `log_rise`."""
    total = 1 + by_round @ snr
    return np.log(total) + cp.multiply(1 / total, by_round @ cp.multiply(snr, log_rise))


def log_snr_need_ceiling(level: cp.Expression, at: Array, nats: float) -> cp.Expression:
    """(57): of log(exp(level * nats) - 1), the log SNR that carries a share `level` of a payload of `nats`."""
    return np.log(np.expm1(at * nats)) + cp.multiply(-nats / np.expm1(-at * nats), level - at)


def square_floor(ratio: cp.Expression) -> cp.Expression:
    """(60): of the square of a sum that is `ratio` times its current value."""
    return 2 * ratio - 1
