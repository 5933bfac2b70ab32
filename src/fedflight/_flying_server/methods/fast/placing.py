"""Where a stop may be: in its participants' discs, and within broadcast of the next round's."""

import math

from fedflight._flying_server.methods.fast.model import Model
from fedflight._flying_server.methods.fast.scoring import distance_m
from fedflight._flying_server.methods.fast.state import State, device_at, move_stop, round_at
from fedflight._numerics.compiled import inlined, routine

_MOST_PROJECTIONS = 5
_INSIDE = 1 - 1e-9

Point = tuple[float, float]
Disc = tuple[float, float, float]


@inlined
def _farthest_disc(model: Model, state: State, place: int, x: float, y: float) -> tuple[float, Disc]:
    """The disc that the point misses most, and by how much."""
    worst_m, worst = 0.0, (0.0, 0.0, 0.0)
    round_, following = round_at(state, place), round_at(state, place + 1)
    for index in range(round_.size + following.size):
        if index < round_.size:
            device = model.devices[device_at(state, round_, index)]
            reach_m = model.reach_m[model.places[place].payload, round_.size, device.radio]
        else:
            device = model.devices[device_at(state, following, index - round_.size)]
            reach_m = model.places[place + 1].broadcast_reach_m
        square = (device.x - x) ** 2 + (device.y - y) ** 2
        if square > (reach_m + worst_m) ** 2 and reach_m >= 0:
            worst_m, worst = math.sqrt(square) - reach_m, (device.x, device.y, reach_m * _INSIDE)
    state.ledger.work += 1 + round_.size // 2
    return worst_m, worst


@routine
def crossing(one: Disc, other: Disc, x: float, y: float) -> Point:
    """Where two circles cross, on the side of the point. If they do not, a point between them."""
    dx, dy = other[0] - one[0], other[1] - one[1]
    apart_m = distance_m(dx, dy)
    if apart_m < 1e-9:
        return x, y
    along_m = min(max((apart_m**2 + one[2] ** 2 - other[2] ** 2) / (2 * apart_m), -one[2]), apart_m + other[2])
    across_m = math.sqrt(max(one[2] ** 2 - along_m**2, 0.0))
    if dx * (y - one[1]) < dy * (x - one[0]):
        across_m = -across_m
    return one[0] + (along_m * dx - across_m * dy) / apart_m, one[1] + (along_m * dy + across_m * dx) / apart_m


@routine
def place_near(model: Model, state: State, place: int, wish_x: float, wish_y: float) -> None:
    """Move a stop to the allowed point nearest the wish, or as near to allowed as a few projections get."""
    x, y, last = wish_x, wish_y, (wish_x, wish_y, math.inf)
    for _ in range(_MOST_PROJECTIONS):
        miss_m, disc = _farthest_disc(model, state, place, x, y)
        if miss_m == 0:
            break
        share = min(disc[2] / max(distance_m(wish_x - disc[0], wish_y - disc[1]), 1e-12), 1.0)
        x, y = disc[0] + share * (wish_x - disc[0]), disc[1] + share * (wish_y - disc[1])
        if distance_m(x - last[0], y - last[1]) > last[2]:
            x, y = crossing(disc, last, wish_x, wish_y)
        last = disc
    move_stop(state, place, x, y)


@inlined
def nearest_share(ax: float, ay: float, bx: float, by: float, x: float, y: float) -> float:
    """How far from a to b the segment comes nearest the point."""
    dx, dy = bx - ax, by - ay
    return min(max(((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy + 1e-18), 0.0), 1.0)
