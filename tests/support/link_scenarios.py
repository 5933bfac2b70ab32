"""Seeded fleets on the link clock, as documents for `fedflight.load_scenario`."""

import tomllib

import numpy as np

from support import CASES


def paper_document():
    return tomllib.loads((CASES / "fleet" / "paper-20.toml").read_text(encoding="utf-8"))


def random_fleet(seed, *, uavs=None, targets=None, rounds=None, options=True):
    """A small fleet with the paper's radio, whose budgets run from ample to too low.

    Without `options` it keeps to the paper's model: no `min_sinr`, `snr_gap`, noise density or upload size.
    """
    random, document = np.random.default_rng(seed), paper_document()
    uavs = uavs or int(random.integers(1, 10))
    targets = targets or uavs + int(random.integers(0, 5))
    rounds = rounds or int(random.integers(1, 6))
    document["mission"] |= {"rounds": rounds, "slots": int(random.integers(1, 6)), "slot_length": "20 s"}
    centre, spread_m = np.array([random.uniform(0, 1800), 0]), random.choice([0, 150])
    document["base"] |= {"x": random.uniform(-50, 50), "y": random.uniform(-50, 50)}
    document["targets"]["sites"] = [_place(centre + random.uniform(-190, 190, 2)) for _ in range(targets)]
    round_j, variety = random.choice([0.25, 0.6, 1.0, 1.5, 20.0]), random.choice([0, 0.03, 0.4])
    document["uavs"]["sites"] = [
        _place(centre + spread_m * random.uniform(-1, 1, 2)) | _equipment(random, rounds, round_j, variety)
        for _ in range(uavs)
    ]
    if options:
        for table, key, value in (
            ("radio", "min_sinr", f"{random.uniform(-25, -8)} dB"),
            ("radio", "snr_gap", f"{random.uniform(0, 3)} dB"),
            ("radio", "noise", "-142 dBm/Hz"),
            ("radar", "min_rate", f"{random.uniform(20, 300)} bit/s"),
            ("learning", "upload_size", "2 Mb"),
            ("uavs", "capacitance", float(random.choice([0, 1e-30, 1e-27]))),
        ):
            if random.random() < 0.35:
                document[table][key] = value
    return document


def _place(position_m):
    return {"x": float(position_m[0]), "y": float(position_m[1])}


def _equipment(random, rounds, round_j, variety):
    def about(value):
        return float(value * (1 + variety * random.uniform(-1, 1)))

    return {
        "altitude": f"{about(100)} m",
        "max_speed": f"{about(25)} m/s",
        "bandwidth": f"{about(1)} MHz",
        "cpu": f"{about(2)} GHz",
        "max_power": f"{about(0.3)} W",
        "max_sensing_power": f"{about(0.3)} W",
        "energy_budget": f"{about(rounds * round_j)} J",
        "samples": [about(400) for _ in range(rounds)],
    }
