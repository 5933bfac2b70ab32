"""The paper's three convex stand-ins. Each touches its true function at the current point and errs on the safe side.

Arguments are in units of their current values, which keeps every number that the solver sees near one.
"""

import cvxpy as cp
import numpy as np

from fedflight._core.arrays import Array


def product_below(x: cp.Expression, y: cp.Expression, x_now: Array | float = 1.0) -> cp.Expression:
    """Concave and at most x y, and equal at (`x_now`, 1): (69bt) and (69cfci), with a tangent for (x + y)^2."""
    total_now = x_now + 1
    return (2 * cp.multiply(total_now, x + y) - total_now**2 - cp.square(x - y)) / 4


def product_above(x: cp.Expression, y: cp.Expression) -> cp.Expression:
    """Convex and at least x y, and equal at (1, 1): (69cb), (69cfcl) and (69cfcp)."""
    return (cp.square(x) + cp.square(y)) / 2


def rate_below(fade: cp.Expression, snr_now: Array) -> cp.Expression:
    """At most ln(1 + snr) / ln(1 + `snr_now`), where `fade` is `snr_now` / snr, and equal where that is one: (69bu)."""
    return 1 + cp.multiply(snr_now / (1 + snr_now) / np.log1p(snr_now), 1 - fade)
