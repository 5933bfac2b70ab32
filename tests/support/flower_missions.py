"""Small plans on small data for the Flower tests, and the comparison with `train`."""

import csv
import tomllib

import numpy as np
import torch
from safetensors.torch import load_file

import fedflight
from fedflight._api.planning import as_result
from fedflight._missions.loading import score
from support import CASES, ROOT
from support.training import waves

EXAMPLE = ROOT / "examples" / "flower"
GROUPS = [[0, 1], [0, 1, 2], [1, 2], [0, 2], [0, 1], [1, 2]]


def save_waves(folder):
    folder.mkdir(exist_ok=True)
    for part, arrays in waves().items():
        np.savez(folder / part, **arrays)
    return str(folder)


def flying_plan(data, rounds=6, overrides=None):
    """The devices north, middle and south, in the turns of `GROUPS`."""
    changes = {
        "mission.rounds": rounds,
        "training.data": data,
        "learning.min_data": "0.5 Mb",
        "devices.max_power": "1 W",
    }
    document = tomllib.loads((EXAMPLE / "mission.toml").read_text())
    scenario = fedflight.load_scenario(document, changes | (overrides or {}))
    bits = np.array([3e5, 5e5, 4e5]) * 2
    return as_result(score(scenario, fedflight.complete(scenario, [[300, 0]] * rounds, GROUPS[:rounds], bits)))


def fleet_plan(data, overrides=None):
    """Two rounds of u1 and u2 with accelerometers, and u3 with a gyroscope."""
    changes = {"training.data": data} | (overrides or {})
    return fedflight.plan(fedflight.load_scenario(CASES / "fleet" / "tiny-3.toml", changes), gap=1)


def events_in(folder):
    with (folder / "events.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_same_as_train(folder, plan, **options):
    expected = fedflight.train(plan, controls=False, **options)
    torch.testing.assert_close(load_file(folder / "model.safetensors"), expected.weights, rtol=0, atol=1e-5)
    losses = np.genfromtxt(folder / "history.csv", delimiter=",", names=True)["loss"]
    np.testing.assert_allclose(losses, expected.loss, atol=1e-4)
