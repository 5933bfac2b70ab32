"""Timelines and data small enough to reason about."""

import numpy as np

from fedflight._core.timeline import Client, Round, Timeline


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
    return Timeline(clients, rounds, rounds[-1].end_s, rounds[-1].energy_j, has_base=bool(modalities))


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
