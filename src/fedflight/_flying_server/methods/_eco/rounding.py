"""From Phase I's relaxed data to participants: (61), repaired so that the limits on learning hold."""

import numpy as np

from fedflight._core.arrays import Array, BoolArray
from fedflight._flying_server.methods._eco import surrogates
from fedflight._flying_server.methods._eco.model import Model, Point


def round_off(model: Model, point: Point) -> Point:
    """The start of Phase II. Each round keeps its top devices, and gains more while a limit asks for them."""
    problem, data = model.problem, point.links.spread(point.data)
    rank = np.argsort(np.argsort(-data, axis=1, kind="stable"), axis=1)
    largest_group = np.isfinite(model.need_by_size_w[1:]).sum()
    schedule = (surrogates.participation(data) >= 0.5) & (rank < largest_group) | (rank < problem.min_participants)
    losses = model.losses(point.stops_m)
    _add_visits(model, schedule, losses)
    _add_mixing(model, schedule, losses)
    return model.start(point.stops_m, schedule)


def _add_visits(model: Model, schedule: BoolArray, losses: Array) -> None:
    """Give each device, in its cheapest rounds, the visits that (26) needs under `max_data`."""
    for device, missing in enumerate(model.least_visits - schedule.sum(axis=0)):
        if missing > 0:
            cheapest = np.argsort(_joining_price(model, schedule, losses)[:, device], kind="stable")
            schedule[cheapest[~schedule[cheapest, device]][: int(missing)], device] = True


def _add_mixing(model: Model, schedule: BoolArray, losses: Array) -> None:
    """Add the visit that lowers the left side of (25) most for its price, until (25) holds or none lowers it."""
    while True:
        mixing, mixing_after = _mixing(model, schedule)
        if mixing <= model.problem.mixing_limit:
            return
        worth = (mixing - mixing_after) / _joining_price(model, schedule, losses)
        if worth.max() <= 0:
            return
        schedule.flat[np.argmax(worth)] = True


def _mixing(model: Model, schedule: BoolArray) -> tuple[float, Array]:
    """The left side of (25) with the least data: as it is, and after each (round, device) visit is added."""
    problem, visits = model.problem, schedule.sum(axis=0)
    now = schedule * problem.min_data_bits / np.maximum(visits, 1)
    total, squares = now.sum(axis=1, keepdims=True), np.sum(now**2, axis=1, keepdims=True)
    # One more visit thins a device's data in every round that it already has.
    thinned = problem.min_data_bits / (visits + 1)
    with_device = (squares - now**2 + thinned**2) / (total - now + thinned) ** 2
    change = problem.mixing_weights[:, None] * (with_device - squares / total**2)
    mixing = float(problem.mixing_weights @ (squares / total**2)[:, 0])
    return mixing, mixing + np.sum(change * schedule, axis=0) + change


def _joining_price(model: Model, schedule: BoolArray, losses: Array) -> Array:
    """The radio energy that each (round, device) visit would add, and a high price on any power past its limit."""
    problem, sizes = model.problem, schedule.sum(axis=1)
    need_w, next_need_w = model.need_by_size_w[sizes, None], model.need_by_size_w[sizes + 1, None]
    group_loss = np.sum(losses * schedule, axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        price_j = problem.radio.upload_time_s * (next_need_w * (group_loss + losses) - need_w * group_loss)
    broadcast_w = np.vstack([np.zeros(problem.devices), model.broadcast_need_w * losses[:-1]])
    rise_w = np.maximum(broadcast_w - np.max(broadcast_w * schedule, axis=1, keepdims=True), 0)
    price_j += problem.radio.broadcast_time_s * rise_w
    strain = losses / problem.max_power_w
    strain = next_need_w * np.maximum(strain, np.max(strain * schedule, axis=1, keepdims=True))
    overload = np.maximum(np.maximum(strain, broadcast_w / problem.scenario.uav.max_power_w) - 1, 0)
    price_j += overload * model.flight_power_w * problem.rounds
    return np.where(schedule | np.isnan(price_j), np.inf, price_j)
