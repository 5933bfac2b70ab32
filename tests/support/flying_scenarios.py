"""Seeded random flying-server scenarios, as documents. Most have a plan, and some do not."""

import math

import numpy as np

ALTITUDE_M = 60.0
NOISE_W = 1e-11
GAIN_AT_ONE_METRE = (299_792_458.0 / (4 * math.pi * 2.4e9)) ** 2


def random_scenario(seed, *, base_only=False, devices=None, rounds=None, airspace=False):
    """With `base_only`, the scenario keeps to the energy paper's model. Otherwise each option is drawn by chance.

    With `airspace`, there is always a no-fly zone.
    """
    rng = np.random.default_rng(seed)
    devices = devices or int(rng.integers(2, 9))
    rounds = rounds or int(rng.integers(devices, 2 * devices + 3))
    side_m = float(rng.choice([300, 800, 2000]))
    document = _base(rng, devices, rounds, side_m)
    if not base_only:
        for option in (_drone, _wind, _channel, _schedule, _overrides):
            option(rng, document, side_m)
        _airspace(rng, document, side_m, airspace)
    return document


def _place(rng, side_m):
    x, y = rng.uniform(0, side_m, 2).round(1).tolist()
    return {"x": x, "y": y}


def _power(reach_m, model_mb):
    """The power with which a lone device sends the model over `reach_m` of free space."""
    return f"{(2 ** (model_mb / 40) - 1) * NOISE_W * (reach_m**2 + ALTITUDE_M**2) / GAIN_AT_ONE_METRE:.6g} W"


def _base(rng, devices, rounds, side_m):
    least = min(int(rng.choice([1, 1, 2, 2, 3])), devices)
    model_mb = float(rng.choice([1, 4, 8]))
    reach_m = side_m * rng.uniform(*{1: (0.1, 0.6), 2: (0.35, 0.8), 3: (0.5, 1.2)}[least])
    start = _place(rng, side_m)
    learning = {
        "model_size": f"{model_mb} Mb",
        "local_steps": int(rng.integers(1, 6)),
        "cycles_per_bit": int(rng.choice([1, 10, 10, 200])),
        "aggregation_time": "0.5 s",
        "min_participants": least,
        "min_data": f"{rng.choice([1, 50])} Mb",
    }
    if rng.random() < 0.4:
        learning["effective_participants"] = round(rng.uniform(1, min(least + 0.8, devices)), 3)
        learning["memory"] = float(rng.choice([0.7, 0.95, 1]))
    if rng.random() < 0.2:
        learning["max_data"] = "30 Mb"
    return {
        "format": 1,
        "kind": "flying-server",
        "mission": {
            "rounds": rounds,
            "max_duration": f"{rounds * 3 + side_m * rng.choice([0.35, 2, 20]):.0f} s",
            "start": start,
            "end": start if rng.random() < 0.4 else _place(rng, side_m),
            "charge_idle_hover": bool(rng.random() < 0.5),
        },
        "uav": {
            "altitude": f"{ALTITUDE_M} m",
            "speed": f"{rng.choice([10, 10, 14, 25])} m/s",
            "propulsion": "zeng-2019",
            "max_power": _power(side_m * rng.choice([1, 3, 10]), 4 * model_mb),
        },
        "radio": {
            "carrier": "2.4 GHz",
            "bandwidth": "20 MHz",
            "noise": "-80 dBm",
            "upload_time": "2 s",
            "broadcast_time": "0.5 s",
        },
        "learning": learning,
        "devices": {
            "max_power": _power(reach_m, model_mb),
            "cpu": "1 GHz",
            "capacitance": float(rng.choice([1e-28, 1e-25])),
            "sites": [
                {"id": f"d{number + 1}", **_place(rng, side_m), "cpu": f"{rng.uniform(0.5, 2):.2f} GHz"}
                | ({"max_power": _power(reach_m * rng.uniform(0.7, 1.5), model_mb)} if rng.random() < 0.3 else {})
                for number in range(devices)
            ],
        },
    }


def _drone(rng, document, side_m):
    uav = document["uav"]
    if rng.random() < 0.25:
        uav.update(propulsion="matrice-100", speed="10 m/s")
    if rng.random() < 0.3:
        uav["speed"] = "best"
    if rng.random() < 0.25:
        uav["battery"] = f"{rng.choice([30, 100, 500])} Wh"
    if rng.random() < 0.3:
        document["mission"]["takeoff_and_landing"] = True
    if rng.random() < 0.2:
        del document["mission"]["max_duration"]


def _wind(rng, document, side_m):
    if rng.random() < 0.35:
        document["wind"] = {"speed": f"{rng.uniform(1, 7):.1f} m/s", "from": f"{rng.uniform(0, 360):.0f} deg"}


def _channel(rng, document, side_m):
    radio = document["radio"]
    if rng.random() < 0.3:
        models = [{"model": "log-distance", "exponent": 2.1}, {"model": "al-hourani", "environment": "suburban"}]
        radio["channel"] = models[rng.integers(2)]
    if rng.random() < 0.35:
        radio["access"] = str(rng.choice(["fdma", "tdma"]))
    if rng.random() < 0.2:
        radio["fading"] = {"k_factor": "15 dB", "outage": 0.1}
    if rng.random() < 0.1:
        radio["min_sinr"] = "-12 dB"
    if rng.random() < 0.1:
        radio["snr_gap"] = "1 dB"
    if "channel" in radio or "fading" in radio:
        radio["noise"] = "-86 dBm"


def _schedule(rng, document, side_m):
    learning, rounds = document["learning"], document["mission"]["rounds"]
    model_mb = float(learning["model_size"].split()[0])
    if rng.random() < 0.25:
        learning["laps"] = min(int(rng.integers(2, 4)), rounds)
    if rng.random() < 0.2:
        learning["equal_visits"] = True
    if rng.random() < 0.2:
        learning["upload_size"] = [f"{model_mb * share} Mb" for share in rng.choice([0.25, 1], rounds)]
    if rng.random() < 0.2:
        learning["broadcast_size"] = [f"{model_mb * share} Mb" for share in rng.choice([0, 0.5, 1], rounds)]
    if rng.random() < 0.2:
        learning["local_steps"] = rng.integers(1, 6, rounds).tolist()


def _overrides(rng, document, side_m):
    for site in document["devices"]["sites"]:
        if rng.random() < 0.1:
            site["min_data"] = f"{rng.choice([0.5, 20])} Mb"
        if rng.random() < 0.05:
            site["max_data"] = "40 Mb"
        if rng.random() < 0.1:
            site["cycles_per_bit"] = 40


def _airspace(rng, document, side_m, has_zones):
    airspace = {}
    if rng.random() < 0.3 or has_zones:
        zones = range(rng.integers(1, 4))
        airspace["no_fly"] = [
            {"centre": _place(rng, side_m), "radius": f"{side_m * rng.uniform(0.03, 0.15):.0f} m"} for _ in zones
        ]
    if rng.random() < 0.15:
        low, high = -0.05 * side_m, 1.05 * side_m
        notched = [(low, low), (high, low), (high, high), (side_m / 2, 0.8 * side_m), (low, high)]
        airspace["fence"] = [{"x": x, "y": y} for x, y in notched]
    if airspace:
        document["airspace"] = airspace | {"margin": f"{rng.choice([0, 5])} m"}
