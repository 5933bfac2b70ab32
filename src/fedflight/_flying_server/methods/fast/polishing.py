"""The best stops for a draft's participants, as a convex chain that is exact near the stops it has."""

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._flying_server.methods.fast.chain import LEG_COST, NODE, STRAY_PRICE, centre
from fedflight._flying_server.methods.fast.draft import Draft
from fedflight._flying_server.methods.fast.model import Model
from fedflight._flying_server.plan import Visits
from fedflight._flying_server.problem import Problem
from fedflight._numerics.compiled import Record, Records, records
from fedflight._physics.router import Router

_BARRIER_STEP = 0.1


def polished(problem: Problem, model: Model, router: Router, draft: Draft, precision_m: float) -> Draft:
    """The corners of detours stay as they are, and so does any stop that would move into closed airspace."""
    points_m, indices = router.path_m(model.waypoints_m(draft.stops_m))
    stops = indices[1:-1]
    nodes = records(NODE, len(points_m), is_pinned=1)
    nodes["is_pinned"][stops] = 0
    cost = _price_legs(model, nodes, points_m, indices, draft.compute_s(problem))
    _add_radio(model, nodes, stops, problem.positions_m, draft)
    discs, owners = _discs(model, problem.positions_m, draft.visits)
    nodes["discs_end"] = np.searchsorted(stops[owners], np.arange(len(nodes)), side="right")

    stray_m = np.maximum(np.hypot(*(discs[:, :2] - draft.stops_m[owners]).T) - discs[:, 2], 0).sum()
    length_m = np.hypot(*np.diff(points_m, axis=0).T).sum()
    roughness_m = max((0.01 * length_m + 0.1 * STRAY_PRICE * stray_m) / len(nodes), precision_m)
    for _ in range(3):
        nodes["x"], nodes["y"] = points_m.T
        barrier_m = roughness_m
        while barrier_m >= precision_m * _BARRIER_STEP:
            centre(nodes, discs, cost, barrier_m)
            barrier_m *= _BARRIER_STEP
        moved_m = np.column_stack([nodes["x"][stops], nodes["y"][stops]])
        stops_m = router.nearest_open(moved_m)
        is_closed: BoolArray = (stops_m != moved_m).any(axis=1)
        if not is_closed.any():
            break
        nodes["is_pinned"][stops[is_closed]] = 1
    return draft._replace(stops_m=stops_m)


def _price_legs(model: Model, nodes: Records, points_m: Array, indices: IntArray, compute_s: Array) -> Record:
    """Fit the chain's three slopes to the table of waiting powers, and give each straight leg its computation."""
    rules, waiting = model.rules, model.waiting_w / model.rules["flight_w"]
    scaled = {name: rules[name] * rules["cruise_mps"] for name in LEG_COST.names or () if name in rules.dtype.names}
    cheapest = int(np.argmin(waiting))
    share = cheapest / (len(waiting) - 1)
    base = 0.0 if cheapest else min(waiting[-1] - waiting[0], 0.9)
    hover = (waiting[0] - waiting[cheapest]) / share if cheapest else 0.0

    is_straight = np.diff(indices) == 1
    ends, compute_m = indices[1:][is_straight], compute_s[is_straight] * rules["cruise_mps"]
    nodes["free"][ends] = compute_m * (waiting[cheapest] if cheapest else 1.0)
    stretch = np.array([[scaled["stretch_xx"], scaled["stretch_xy"]], [scaled["stretch_xy"], scaled["stretch_yy"]]])
    stretched = (points_m[ends] - points_m[ends - 1]) @ stretch
    norm = np.hypot(*stretched.T)
    heading = stretched @ stretch / np.maximum(norm, 1e-9)[:, None] + [scaled["drift_x"], scaled["drift_y"]]
    nodes["heading_x"][ends], nodes["heading_y"][ends] = heading.T
    nodes["wanted"][ends] = compute_m * share
    return records(LEG_COST, 1, base=base, hover=hover, **scaled)[0]


def _add_radio(model: Model, nodes: Records, stops: IntArray, positions_m: Array, draft: Draft) -> None:
    """Each transmission's energy, as a pull towards its device that has the right slope at the present stop."""
    rules, visits, places = model.rules, draft.visits, model.places[1:-1]
    sites_m, senders = positions_m[visits.device], np.maximum(visits.round - 1, 0)
    heard_m = np.hypot(*(sites_m - draft.stops_m[senders]).T)
    is_farthest = heard_m == visits.max_by_round(heard_m)[visits.round]
    broadcast_j = places["broadcast_j"] / visits.sum_by_round(is_farthest.astype(float))
    owners = np.append(visits.round, senders[is_farthest])
    anchors_m = np.concatenate([sites_m, sites_m[is_farthest]])
    per_loss_j = np.append(
        model.uplink_j[places["payload"], visits.sizes][visits.round], broadcast_j[visits.round[is_farthest]]
    )
    away_m = np.hypot(*(anchors_m - draft.stops_m[owners]).T)
    cell = np.minimum(away_m / rules["loss_step_m"], len(model.loss) - 2).astype(int)
    loss_per_m2 = (model.loss[cell + 1] - model.loss[cell]) / ((2 * cell + 1) * rules["loss_step_m"] ** 2)
    pulls = per_loss_j * loss_per_m2 * rules["cruise_mps"] / rules["flight_w"] + 1e-30
    nodes["pull"][stops] = total = np.bincount(owners, pulls)
    nodes["anchor_x"][stops], nodes["anchor_y"][stops] = (np.bincount(owners, pulls * a) / total for a in anchors_m.T)


def _discs(model: Model, positions_m: Array, visits: Visits) -> tuple[Array, IntArray]:
    """The discs that could hold a stop back, in the order of the rounds whose stops they hold."""
    places = model.places[visits.round + 1]
    uplink_m = model.reach_m[places["payload"], visits.sizes[visits.round], model.devices["radio"][visits.device]]
    radii_m, owners = np.append(uplink_m, places["broadcast_reach_m"]), np.append(visits.round, visits.round - 1)
    matter = np.flatnonzero((radii_m >= 0) & (radii_m < 2 * model.rules["extent_m"]))
    matter = matter[np.argsort(owners[matter], kind="stable")]
    return np.column_stack([positions_m[np.tile(visits.device, 2)[matter]], radii_m[matter]]), owners[matter]
