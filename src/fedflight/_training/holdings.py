"""Who holds which training samples."""

from collections.abc import Sequence

import numpy as np

from fedflight._core.errors import InputError
from fedflight._training.data.dataset import Samples
from fedflight._training.data.splits import deal, probe_rows
from fedflight._training.randomness import Purpose, stream
from fedflight._training.task import Task


def share_out(task: Task, samples: Samples, ids: Sequence[str]) -> tuple[Samples | None, dict[int, Samples]]:
    """The base's probe set, if there is a base, and each client's samples.

    The clients of each view divide all the other samples among them, and hold only that view's modalities.
    """
    if samples.owners is not None and (unknown := sorted(set(samples.owners.tolist()) - {"", *ids})):
        raise InputError(f'The split gives samples to "{unknown[0]}", which is no device. Use ids such as "{ids[0]}".')
    probe = None
    if task.probe_size:
        rows = probe_rows(samples.classes, task.probe_size, task.seed)
        probe, samples = samples.take(rows), samples.take(np.delete(np.arange(len(samples)), rows))
    holdings = {}
    for index, (view, modalities) in enumerate(task.views.items()):
        clients = [client for client, own in enumerate(task.client_views) if own == view]
        dealt = deal(
            samples, [ids[client] for client in clients], task.settings, stream(task.seed, Purpose.SPLIT, index)
        )
        for client, rows in zip(clients, dealt, strict=True):
            if not len(rows):
                raise InputError(
                    f"Device {ids[client]} has no samples: the split deals {len(samples)} to {len(clients)} devices. "
                    "Give it some, add data, or choose another training.split."
                )
            holdings[client] = samples.take(rows, modalities)
    return probe, holdings
