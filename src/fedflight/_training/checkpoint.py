"""A run's state after some rounds, in safetensors, so that a run that was stopped can go on."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from fedflight._core.errors import InputError
from fedflight._core.storage import replacing
from fedflight._training.federation import Federation
from fedflight._training.tensors import Tensors

CHECKPOINT_FILE = "checkpoint.safetensors"
FORMAT = "1"
_SCORES = "history"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """`scores` has the loss and the accuracy after each round that is done."""

    state: Tensors
    scores: list[tuple[float, float]]


def write_tensors(path: Path, tensors: Tensors, metadata: Mapping[str, str]) -> None:
    with replacing(path) as scratch:
        apart = {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}
        scratch.write_bytes(save(apart, dict(metadata)))


def write_checkpoint(path: Path, checkpoint: Checkpoint, run: str) -> None:
    tensors = checkpoint.state | {_SCORES: torch.tensor(checkpoint.scores, dtype=torch.float64)}
    write_tensors(path, tensors, {"format": FORMAT, "run": run, "rounds_done": str(len(checkpoint.scores))})


def read_checkpoint(path: Path, run: str) -> Checkpoint | None:
    """None if there is no checkpoint, or it is another run's."""
    if not path.is_file():
        return None
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise InputError(
                    f"{path}: its format is {metadata.get('format')}, and this fedflight reads {FORMAT}. "
                    "Upgrade fedflight, or delete the file to start again."
                )
            if metadata.get("run") != run:
                return None
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"{path}: this checkpoint is damaged ({error}). Delete it to start again.") from None
    return Checkpoint(tensors, [(loss, accuracy) for loss, accuracy in tensors.pop(_SCORES).tolist()])


def run_digest(federation: Federation) -> str:
    """It changes with any input of the run, and not with the release or the machine.

    The code of a user's own model shows in its scores for a few samples.
    """
    dataset = federation.dataset
    networks = [network for network in federation.rule.networks.values() if network.kind == "own"]
    ids = [client.id for client in federation.timeline.clients]
    plan = federation.task.model_dump_json(exclude_defaults=True), ids, federation.visits, sorted(federation.lost)
    digest = hashlib.sha256(repr(plan).encode())
    for samples in (dataset.train, dataset.test):
        for array in (*samples.inputs.values(), samples.classes, samples.subjects, samples.owners):
            digest.update(b"" if array is None else np.ascontiguousarray(array).view(np.uint8).data)
    for network in networks:
        _, scores = network.run(network.initial, network.inputs(dataset.train, slice(4)))
        digest.update(save(network.initial | {"scores": scores}))
    return digest.hexdigest()
