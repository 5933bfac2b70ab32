"""Where the iteration begins: as in the paper, or on a tour of the devices."""

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._flying_server.methods._eco import paths
from fedflight._flying_server.methods._eco.model import Model, Point
from fedflight._numerics.touring import shortest_tour


def all_devices_start(model: Model, shape: paths.Shape = paths.straight) -> Point:
    """The paper's start, in which every device takes part in every round."""
    problem = model.problem
    return model.start(paths.stops_along(problem, shape), np.ones((problem.rounds, problem.devices), dtype=bool))


def tour_start(model: Model, seed: int) -> Point:
    """The rounds take the devices in the order of a short tour, and each stop lies amid its group.

    A round's own devices are joined by their nearest neighbours: enough for (27), and for (25) where power allows.
    """
    problem, order = model.problem, _tour_order(model, seed)
    turns = np.repeat(order, model.least_visits[order].clip(max=problem.rounds).astype(int))
    schedule = np.zeros((problem.rounds, problem.devices), dtype=bool)
    stops_m = np.zeros((problem.rounds, 2))
    for n in range(problem.rounds):
        first = n * len(turns) // problem.rounds
        own = np.unique(turns[first : max((n + 1) * len(turns) // problem.rounds, first + 1)])
        group = _with_neighbours(model, own)
        schedule[n, group] = True
        stops_m[n] = _amid(model, group)
    return model.start(stops_m, schedule)


def _tour_order(model: Model, seed: int) -> IntArray:
    problem = model.problem
    tour = shortest_tour(problem.start_m, problem.end_m, problem.positions_m, np.zeros(problem.devices), seed=seed)
    # A device on the line between two corners is no corner itself. It goes where it adds the least length.
    points_m = np.vstack([problem.start_m, tour.points_m, problem.end_m])
    away_m = np.linalg.norm(problem.positions_m[:, None] - points_m, axis=-1)
    leg = np.argmin(away_m[:, :-1] + away_m[:, 1:] - np.hypot(*np.diff(points_m, axis=0).T), axis=1)
    return np.lexsort((away_m[np.arange(problem.devices), leg], leg))


def _with_neighbours(model: Model, own: IntArray) -> IntArray:
    problem = model.problem
    away_m = np.hypot(*(problem.positions_m - _amid(model, own)).T)
    away_m[own] = -1
    nearest, size = np.argsort(away_m, kind="stable"), max(len(own), problem.min_participants)
    while (
        size < problem.devices and size * problem.mixing_limit < 1 + 1 / size and _in_reach(model, nearest[: size + 1])
    ):
        size += 1
    return nearest[:size]


def _amid(model: Model, group: IntArray) -> Array:
    positions_m = model.problem.positions_m[group]
    return (positions_m.min(axis=0) + positions_m.max(axis=0)) / 2


def _in_reach(model: Model, group: IntArray) -> bool:
    power_w = model.need_by_size_w[len(group)] * model.losses(_amid(model, group)[None])[0]
    return bool(np.all(power_w[group] <= model.problem.max_power_w[group]))
