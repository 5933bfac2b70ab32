"""Timelines and data small enough to reason about."""

import numpy as np

import fedflight
from fedflight._api.planning import as_result
from fedflight._core.training_settings import TrainingSettings
from fedflight._missions.loading import score
from fedflight._plans.timeline import Client, Round, Timeline
from fedflight._training.data.dataset import Dataset, dataset_from


def timeline_of_groups(groups, *, modalities=None, samples=1000.0, steps=5, laps=1):
    """A round for each list of clients. With `modalities`, one for each client, the server is a base station."""
    count = len(modalities) if modalities else 1 + max(max(group, default=0) for group in groups)
    clients = tuple(Client(f"d{i + 1}", np.zeros(2), modalities[i] if modalities else None) for i in range(count))
    amounts = np.broadcast_to(np.asarray(samples, dtype=float), count)
    rounds = tuple(
        Round(
            participants=np.array(group, dtype=np.int64),
            weights=amounts[group] / amounts[group].sum(),
            local_steps=steps,
            upload_bits=1e6,
            download_bits=1e6,
            end_s=10.0 * (index + 1),
            energy_j=100.0 * (index + 1),
            samples=amounts[group],
            lap=index * laps // len(groups),
        )
        for index, group in enumerate(groups)
    )
    return Timeline(
        clients,
        rounds,
        rounds[-1].end_s,
        rounds[-1].energy_j,
        has_base=bool(modalities),
        base_steps=15 * bool(modalities),
    )


def fleet_timeline(modalities, rounds, **options):
    return timeline_of_groups([list(range(len(modalities)))] * rounds, modalities=modalities, **options)


def waves(modalities=("acc", "gyro"), *, train=360, test=120, classes=4, length=32, seed=0):
    """Noisy windows whose pitch gives their class away, in the form that `train(data=...)` takes."""
    rng = np.random.default_rng(seed)

    def part(count, first_subject):
        y = rng.permutation(count) % classes
        angle = 2 * np.pi * (1 + 3 * y[:, None, None]) * np.arange(length) / length
        inputs = {
            name: np.sin(angle + rng.uniform(0, 7, (count, 2, 1))) + rng.normal(0, 0.7, (count, 2, length))
            for name in modalities
        }
        return {"y": y, "subject": first_subject + rng.integers(8, size=count), **inputs}

    return {"train": part(train, 0), "test": part(test, 100)}


def readings(*, train=400, test=200, seed=0):
    """A pressure near 1,000 hPa, of which the modalities `near` and `far` each give a noisy view."""
    rng = np.random.default_rng(seed)

    def part(count):
        level = rng.normal(size=(count, 1))
        near, far = (offset + level * [1, -2, 3] + rng.normal(0, 0.5, (count, 3)) for offset in (0, 500))
        return {"y": 1000 + 20 * level[:, 0], "near": near, "far": far}

    return {"train": part(train), "test": part(test)}


def dataset_of(arrays, modalities=None, task=None):
    return dataset_from("waves", arrays["train"], arrays["test"], modalities, is_regression=task == "regression")


def federation(timeline, data=None, *, seed=0, model=None, lost=(), together=True, **settings):
    """A federation on `waves`. `model` is a built-in name or the user's own."""
    from fedflight._training.federation import Federation

    if isinstance(model, str):
        settings, model = settings | {"model": model}, None
    dataset = (
        data
        if isinstance(data, Dataset)
        else dataset_of(data or waves(), settings.get("modalities"), settings.get("task"))
    )
    run = Federation(timeline, TrainingSettings(**settings), dataset, seed=seed, model=model, lost=frozenset(lost))
    if not together:
        for network in run.rule.networks.values():
            network.stacked_forward = None
    return run


def largest_difference(first, second):
    assert first.keys() == second.keys()
    return max(float((first[name].double() - second[name].double()).abs().max()) for name in first)


def save_npz_folder(folder, arrays):
    folder.mkdir(parents=True, exist_ok=True)
    for part, contents in arrays.items():
        np.savez(folder / f"{part}.npz", **contents)
    return folder


def small_mission(overrides=None):
    """A feasible plan in which a flying server hovers over four devices and hears two a round, made with no search."""
    sites = [{"x": 10 * index, "y": 0} for index in range(4)]
    document = {
        "format": 1,
        "kind": "flying-server",
        "mission": {"rounds": 8, "start": {"x": 0, "y": 0}},
        "uav": {"altitude": "100 m", "speed": "10 m/s", "propulsion": "zeng-2019", "max_power": "30 dBm"},
        "radio": {
            "carrier": "2.4 GHz",
            "bandwidth": "5 MHz",
            "noise": "-90 dBm",
            "upload_time": "2 s",
            "broadcast_time": "0.5 s",
        },
        "learning": {"model_size": "1 Mb", "min_data": "2 Mb"},
        "devices": {"max_power": "20 dBm", "cpu": "1 GHz", "sites": sites},
    }
    scenario = fedflight.load_scenario(document, overrides)
    rounds = scenario.mission.rounds
    groups = [[0, 1] if index % 2 else [2, 3] for index in range(rounds)]
    return as_result(score(scenario, fedflight.complete(scenario, np.zeros((rounds, 2)), groups)))
