"""All that the server needs to go on after a stop, in one file that is replaced whole after each round."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open

from fedflight._core.errors import InputError, blaming
from fedflight._files.scenario_file import require_format
from fedflight._training.checkpoint import write_tensors
from fedflight._training.tensors import Tensors
from fedflight.flower._events import Event

CHECKPOINT_FILE = "server.safetensors"
FORMAT = 1


@dataclass
class Checkpoint:
    """`scores` has the loss and the accuracy after each finished round. `mission` is a digest of what is trained."""

    mission: str
    state: Tensors
    scores: list[tuple[float, float]] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    uploads_used: int = 0

    @property
    def next_round(self) -> int:
        return len(self.scores)


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    notes = {name: value for name, value in vars(checkpoint).items() if name != "state"}
    write_tensors(path, checkpoint.state, {"checkpoint": json.dumps({"format": FORMAT, **notes})})


def read_checkpoint(path: Path, mission: str) -> Checkpoint:
    remedy = "Remove it to start afresh, or choose another output folder."
    with blaming(path):
        try:
            with safe_open(path, "pt") as file:
                notes = json.loads(file.metadata()["checkpoint"])
                state = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (SafetensorError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"this is no checkpoint, or it is damaged: {error}. {remedy}") from None
        require_format(notes, FORMAT)
        if notes["mission"] != mission:
            raise InputError(f"this checkpoint is of another plan, seed, model or data. {remedy}")
    scores, events = list(map(tuple, notes["scores"])), [Event(*row) for row in notes["events"]]
    return Checkpoint(mission, state, scores, events, notes["uploads_used"])
