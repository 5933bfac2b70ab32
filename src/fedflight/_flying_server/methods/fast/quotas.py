"""How many visits each device is owed in each lap, and how large the accuracy limit wants each round."""

import numpy as np

from fedflight._core.arrays import IntArray
from fedflight._flying_server.methods.fast.model import Model


def wanted_sizes(model: Model, most: int) -> IntArray:
    """Water-filling: with even data, the fewest seats that meet the limit grow as the root of a round's weight."""
    rules, weights = model.rules, model.places["mixing_weight"][1:-1]
    least, root = rules["min_participants"], np.sqrt(weights / weights[-1])
    low, high = 0.0, 30.0 * most
    for _ in range(24):
        middle = (low + high) / 2
        is_met = weights @ (1 / np.clip(np.floor(middle * root), least, most)) <= rules["mixing_limit"] + 1e-12
        low, high = (low, middle) if is_met else (middle, high)
    return np.clip(np.floor(high * root), least, most).astype(np.int64)


def lap_quotas(model: Model, sizes: IntArray) -> IntArray:
    """Visits of shape (lap, device), as even as can be, that meet each device's need and fill rounds of `sizes`."""
    lap, needed = model.places["lap"][1:-1], model.devices["needed_visits"]
    rounds, seats = np.bincount(lap), np.bincount(lap, sizes).astype(np.int64)
    quotas = np.ones((len(rounds), len(needed)), np.int64)
    short = needed - len(rounds)

    def grant(lap: int, count: int, among: IntArray) -> None:
        room = among[quotas[lap, among] < rounds[lap]]
        chosen = room[np.argsort(-short[room], kind="stable")[:count]]
        quotas[lap, chosen] += 1
        short[chosen] -= 1

    for index in range(len(rounds)):
        while (unfilled := seats[index] - quotas[index].sum()) > 0:
            grant(index, unfilled, np.arange(len(needed)))
    while len(owed := np.flatnonzero(short > 0)):
        has_room = (quotas[:, owed] < rounds[:, None]).any(axis=1)
        emptiest = int(np.argmin(np.where(has_room, quotas.sum(axis=1) / rounds, np.inf)))
        grant(emptiest, -(-len(owed) // len(rounds)), owed)
    return quotas
