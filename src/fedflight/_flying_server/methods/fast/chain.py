"""The cheapest chain of points, each held by discs: a barrier method whose Newton steps are block tridiagonal.

Costs are in metres of flight. A leg d has the length t = |stretch d| + drift . d, and costs

    base t + (1 - base) max(0, t - free) + hover max(0, wanted - heading . d).

The last term is a convex bound on what a leg that is too short loses by hovering. A point also pays
pull |point - anchor|^2, and a high price for each metre outside a disc, so that any start will do.
"""

import math

from fedflight._core.arrays import Array
from fedflight._numerics.compiled import Record, Records, inlined, kernel, record_type, routine

STRAY_PRICE = 200.0

_MOST_STEPS = 40

# A node describes the leg that ends at it, and owns the discs up to `discs_end`. The second line is scratch space:
# the Newton step, the gradient, the leg's Hessian, and the node's own, which elimination replaces by an inverse.
NODE = record_type(
    floats="x y pull anchor_x anchor_y free wanted heading_x heading_y "
    "step_x step_y slope_x slope_y leg_xx leg_xy leg_yy xx xy yy",
    integers="is_pinned discs_end",
)
LEG_COST = record_type(floats="stretch_xx stretch_xy stretch_yy drift_x drift_y base hover")


@routine
def _hinge(excess: float, price: float, barrier: float) -> tuple[float, float, float]:
    """price * max(0, excess) as a logarithmic barrier smooths it, with its first two derivatives."""
    width = barrier / price
    larger = (abs(excess) + math.sqrt(excess * excess + 4 * width * width)) / 2
    smaller = width * width / larger
    over, under = (width + larger, width + smaller) if excess > 0 else (width + smaller, width + larger)
    return price * over - barrier * math.log(over * under), barrier / under, barrier / (over * over + under * under)


@inlined
def _leg(cost: Record, node: Record, dx: float, dy: float, barrier: float) -> tuple[float, float, float]:
    """The leg's cost and gradient. Its Hessian goes into the node."""
    xx, xy, yy = cost.stretch_xx, cost.stretch_xy, cost.stretch_yy
    u, v = xx * dx + xy * dy, xy * dx + yy * dy
    norm = math.sqrt(u * u + v * v + barrier * barrier)
    norm_x, norm_y = (xx * u + xy * v) / norm, (xy * u + yy * v) / norm
    length, along_x, along_y = (
        norm + cost.drift_x * dx + cost.drift_y * dy,
        norm_x + cost.drift_x,
        norm_y + cost.drift_y,
    )
    value, slope, bend = _hinge(length - node.free, 1 - cost.base, barrier)
    value, slope = value + cost.base * length, slope + cost.base
    node.leg_xx = slope * (xx * xx + xy * xy - norm_x * norm_x) / norm + bend * along_x * along_x
    node.leg_xy = slope * (xy * (xx + yy) - norm_x * norm_y) / norm + bend * along_x * along_y
    node.leg_yy = slope * (xy * xy + yy * yy - norm_y * norm_y) / norm + bend * along_y * along_y
    slope_x, slope_y = slope * along_x, slope * along_y
    if node.wanted > 0:
        waiting, slope, bend = _hinge(node.wanted - node.heading_x * dx - node.heading_y * dy, cost.hover, barrier)
        value, slope_x, slope_y = value + waiting, slope_x - slope * node.heading_x, slope_y - slope * node.heading_y
        node.leg_xx += bend * node.heading_x * node.heading_x
        node.leg_xy += bend * node.heading_x * node.heading_y
        node.leg_yy += bend * node.heading_y * node.heading_y
    return value, slope_x, slope_y


@inlined
def _hold(node: Record, dx: float, dy: float, radius: float, barrier: float) -> float:
    """The cost of lying (dx, dy) from a disc's centre. Its derivatives are added to the node's."""
    scale = max(radius, 1e-2)
    value, slope, bend = _hinge((dx * dx + dy * dy - radius * radius) / (2 * scale), STRAY_PRICE, barrier)
    slope, bend = slope / scale, bend / (scale * scale)
    node.slope_x, node.slope_y = node.slope_x + slope * dx, node.slope_y + slope * dy
    node.xx, node.xy, node.yy = (
        node.xx + slope + bend * dx * dx,
        node.xy + bend * dx * dy,
        node.yy + slope + bend * dy * dy,
    )
    return value


@routine
def _assess(nodes: Records, discs: Array, cost: Record, barrier: float, share: float) -> float:
    """The cost after a share of the Newton step. Its derivatives go into the nodes."""
    total, x, y = 0.0, nodes[0].x, nodes[0].y
    for index in range(1, len(nodes)):
        before, node, last_x, last_y = nodes[index - 1], nodes[index], x, y
        x, y = node.x + share * node.step_x, node.y + share * node.step_y
        value, slope_x, slope_y = _leg(cost, node, x - last_x, y - last_y, barrier)
        before.slope_x, before.slope_y = before.slope_x - slope_x, before.slope_y - slope_y
        before.xx, before.xy, before.yy = before.xx + node.leg_xx, before.xy + node.leg_xy, before.yy + node.leg_yy
        dx, dy = x - node.anchor_x, y - node.anchor_y
        total += value + node.pull * (dx * dx + dy * dy)
        node.slope_x, node.slope_y = slope_x + 2 * node.pull * dx, slope_y + 2 * node.pull * dy
        node.xx, node.xy, node.yy = node.leg_xx + 2 * node.pull, node.leg_xy, node.leg_yy + 2 * node.pull
        for disc in range(before.discs_end, node.discs_end):
            total += _hold(node, x - discs[disc, 0], y - discs[disc, 1], discs[disc, 2], barrier)
    return total


@inlined
def _times(xx: float, xy: float, yy: float, x: float, y: float) -> tuple[float, float]:
    return xx * x + xy * y, xy * x + yy * y


@inlined
def _newton_step(nodes: Records) -> float:
    """Solve for the step by block elimination, and return the decrease that it promises."""
    decrease = nodes[0].xx = nodes[0].xy = nodes[0].yy = 0.0
    for index in range(1, len(nodes)):
        before, node = nodes[index - 1], nodes[index]
        ax, ay = _times(before.xx, before.xy, before.yy, node.leg_xx, node.leg_xy)
        bx, by = _times(before.xx, before.xy, before.yy, node.leg_xy, node.leg_yy)
        ridge = 1e-14 * (node.xx + node.yy)
        xx = node.xx - node.leg_xx * ax - node.leg_xy * ay + ridge
        xy = node.xy - node.leg_xx * bx - node.leg_xy * by
        yy = node.yy - node.leg_xy * bx - node.leg_yy * by + ridge
        determinant = xx * yy - xy * xy
        inverse = 0.0 if node.is_pinned or determinant <= 0 else 1 / determinant
        node.xx, node.xy, node.yy = yy * inverse, -xy * inverse, xx * inverse
        carried_x, carried_y = _times(node.leg_xx, node.leg_xy, node.leg_yy, before.step_x, before.step_y)
        x, y = carried_x - node.slope_x, carried_y - node.slope_y
        node.step_x, node.step_y = _times(node.xx, node.xy, node.yy, x, y)
    for index in range(len(nodes) - 2, 0, -1):
        node, after = nodes[index], nodes[index + 1]
        x, y = _times(after.leg_xx, after.leg_xy, after.leg_yy, after.step_x, after.step_y)
        x, y = _times(node.xx, node.xy, node.yy, x, y)
        node.step_x, node.step_y = node.step_x + x, node.step_y + y
        decrease -= node.slope_x * node.step_x + node.slope_y * node.step_y
    return decrease


@kernel
def centre(nodes: Records, discs: Array, cost: Record, barrier: float) -> None:
    """Move the nodes to the least cost at this barrier. A disc is a row of x, y and radius. Both ends are pinned."""
    value = _assess(nodes, discs, cost, barrier, 0.0)
    for _ in range(_MOST_STEPS):
        decrease, share = _newton_step(nodes), 1.0
        if not decrease > barrier * (0.1 + 1e-3 * len(nodes)):
            return
        tried = _assess(nodes, discs, cost, barrier, share)
        while not tried <= value - 0.05 * share * decrease:
            share *= 0.3
            if share < 1e-9:
                return
            tried = _assess(nodes, discs, cost, barrier, share)
        value = tried
        for index in range(len(nodes)):
            nodes[index].x += share * nodes[index].step_x
            nodes[index].y += share * nodes[index].step_y
