"""What a training run measured, as plain data. Reading it needs no torch."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from fedflight._core.errors import InputError
from fedflight._core.storage import read_text, write_text

RECORD_FILE = "training.json"
_MAX_RECORD_BYTES = 50_000_000


class RoundRecord(BaseModel):
    """One round's results. `loss` and `accuracy` are on the test samples.

    `time_s` and `energy_j` are running totals at the round's end, so even the last leaves out the flight home.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    round: int
    time_s: float
    energy_j: float
    loss: float
    accuracy: float


class TrainingRecord(BaseModel):
    """`confusion[true][predicted]` counts test samples, in the order of `class_names`.

    `controls` has the test accuracy of "centralised" training and, for a fleet, of the "probe set alone".
    `mission_time_s` and `mission_energy_j` are the whole mission's, to the landing. An older record lacks them.
    `payload_note` is set when what the rule really sends differs from what the plan assumes.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: Literal[1] = 1
    algorithm: str
    model: str
    data: str
    split: str
    seed: int
    class_names: tuple[str, ...]
    rounds: tuple[RoundRecord, ...]
    confusion: tuple[tuple[int, ...], ...]
    controls: dict[str, float]
    uploads: int
    lost_uploads: int
    payload_note: str | None
    mission_time_s: float | None = None
    mission_energy_j: float | None = None

    @property
    def accuracy(self) -> float:
        return self.rounds[-1].accuracy


def write_record(folder: Path, record: TrainingRecord) -> None:
    write_text(folder / RECORD_FILE, record.model_dump_json() + "\n")


def read_record(folder: Path) -> TrainingRecord:
    path = folder / RECORD_FILE
    try:
        record = TrainingRecord.model_validate_json(read_text(path, _MAX_RECORD_BYTES))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "its text"
        remedy = "Upgrade fedflight, or train again" if place == "format" else "Train again"
        raise InputError(f"{path}: this is not a training record, at {place}: {fault['msg']}. {remedy}.") from None
    if not record.rounds or {len(record.confusion), *map(len, record.confusion)} != {len(record.class_names)}:
        raise InputError(f"{path}: it has no rounds, or its confusion matrix does not fit its classes. Train again.")
    return record
