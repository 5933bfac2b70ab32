"""The figures that fit each template to its site. Each comes from a simple plan that works, with room to spare."""

import math

import numpy as np

from fedflight._core.arrays import Array
from fedflight._files.starters.ground import Ground, inline_sites

_SPARE = 1.5
_DRONE_POWER_W = 550.0
_USABLE_SHARE = 0.8
_VERTICAL_S_PER_M = 1.0

_MIN_ROUNDS = 20
_DEVICES_A_ROUND = 4
# With the template's radio, this many devices can upload together from this far.
_GROUP_SIZE, _GROUP_RADIUS_M = 8, 165.0
_SERVER_ALTITUDE_M, _SERVER_SPEED_MPS, _STOP_S = 50.0, 10.0, 2.0
_BROADCAST_DBM, _BROADCAST_REACH_M = 20, 3000.0

_FLEET_ROUNDS = 5
_FLEET_SPEED_MPS = 12.0
_FLEET = (("acc", 60), ("gyro", 70), ("acc", 80), ("gyro", 90))
_HOME_SPACING_M = 15.0
_UPLOAD_BITS, _UPLINK_HZ, _SNR_AT_ONE_METRE, _WORK_S = 4.8e6, 1e6, 3e6, 5.0


def flying_server_figures(ground: Ground) -> dict[str, object]:
    devices = len(ground.positions_m)
    stops_m = _covering_stops_m(ground.positions_m)
    rounds = max(_MIN_ROUNDS, math.ceil(devices / _DEVICES_A_ROUND), min(devices, math.ceil(1.1 * len(stops_m))))
    flight_s = _tour_length_m(ground.home_m, stops_m) / _SERVER_SPEED_MPS
    duration_s = flight_s + rounds * _STOP_S + _SERVER_ALTITUDE_M * _VERTICAL_S_PER_M
    extra_db = 20 * math.log10(max((ground.span_m + 2 * _GROUP_RADIUS_M) / _BROADCAST_REACH_M, 1))
    return {
        "rounds": rounds,
        "max_duration_min": 5 * math.ceil(_SPARE * duration_s / 300),
        "home": ground.place(ground.home_m),
        "uav_power_dbm": _BROADCAST_DBM + math.ceil(extra_db),
        "battery_wh": _battery_wh(duration_s),
    }


def fleet_figures(ground: Ground) -> dict[str, object]:
    """The simple plan: each UAV flies to one of the nearest targets, and hovers there until the last round ends."""
    fleet = _FLEET[: len(ground.positions_m)]
    highest_m = fleet[-1][1]
    distances_m = np.sort(np.hypot(*(ground.positions_m - ground.home_m).T))
    farthest_m = distances_m[len(fleet) - 1] + len(fleet) * _HOME_SPACING_M
    upload_s = _UPLOAD_BITS / (_UPLINK_HZ * math.log2(1 + _SNR_AT_ONE_METRE / (farthest_m**2 + highest_m**2)))
    duration_s = (
        2 * farthest_m / _FLEET_SPEED_MPS + _FLEET_ROUNDS * (upload_s + _WORK_S) + highest_m * _VERTICAL_S_PER_M
    )
    uavs = []
    for number, (modality, altitude_m) in enumerate(fleet, 1):
        home = ground.place(ground.home_m + np.array([number * _HOME_SPACING_M, 0]))
        uavs.append(f'id = "u{number}", {home}, modality = "{modality}", altitude = "{altitude_m} m"')
    return {
        "rounds": _FLEET_ROUNDS,
        "base": ground.place(ground.home_m, "\n"),
        "battery_wh": _battery_wh(_SPARE * duration_s),
        "uavs": inline_sites(uavs),
    }


def _battery_wh(duration_s: float) -> int:
    return max(100, 10 * math.ceil(duration_s * _DRONE_POWER_W / _USABLE_SHARE / 36_000))


def _covering_stops_m(positions_m: Array) -> Array:
    """Stops that serve every device: each is over the westernmost device left, and takes its nearest neighbours."""
    waiting_m = positions_m[np.argsort(positions_m[:, 0], kind="stable")]
    is_served = np.zeros(len(waiting_m), dtype=bool)
    stops_m = []
    for first, stop_m in enumerate(waiting_m):
        if is_served[first]:
            continue
        end = np.searchsorted(waiting_m[:, 0], stop_m[0] + _GROUP_RADIUS_M, side="right")
        near = first + np.flatnonzero(~is_served[first:end])
        distance_m = np.hypot(*(waiting_m[near] - stop_m).T)
        nearest = np.argsort(distance_m, kind="stable")[:_GROUP_SIZE]
        is_served[near[nearest[distance_m[nearest] <= _GROUP_RADIUS_M]]] = True
        stops_m.append(stop_m)
    return np.array(stops_m)


def _tour_length_m(home_m: Array, stops_m: Array) -> float:
    """From home to the nearest stop left, again and again, and back."""
    home, waiting = complex(*home_m), stops_m @ (1, 1j)
    here, length_m = home, 0.0
    while waiting.size:
        nearest = np.argmin(np.abs(waiting - here))
        length_m, here = length_m + abs(waiting[nearest] - here), waiting[nearest]
        waiting[nearest] = waiting[-1]
        waiting = waiting[:-1]
    return length_m + abs(here - home)
