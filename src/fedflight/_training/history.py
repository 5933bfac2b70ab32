"""A finished training run, as users hold it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedflight._core.arrays import Array, IntArray
from fedflight._core.errors import InputError
from fedflight._core.storage import write_csv
from fedflight._training.checkpoint import write_tensors
from fedflight._training.data.dataset import samples_from
from fedflight._training.record import RoundRecord, TrainingRecord, write_record
from fedflight._training.rules._rule import Rule
from fedflight._training.tensors import Tensors

_ROUNDS_SHOWN = 6


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """A finished training run. `time_s`, `energy_j`, `loss` and `accuracy` are arrays with a value for each round.

    `time_s` and `energy_j` are running totals at each round's end, which leave out the flight home. The whole mission's
    are `record.mission_time_s` and `record.mission_energy_j`.
    `predictions` has a label for each test sample. `resumed_rounds` came from a checkpoint.
    """

    record: TrainingRecord
    predictions: NDArray[Any]
    resumed_rounds: int
    _rule: Rule
    _state: Tensors
    _test_rows: IntArray | None

    @property
    def time_s(self) -> Array:
        return np.array([entry.time_s for entry in self.record.rounds])

    @property
    def energy_j(self) -> Array:
        return np.array([entry.energy_j for entry in self.record.rounds])

    @property
    def loss(self) -> Array:
        return np.array([entry.loss for entry in self.record.rounds])

    @property
    def accuracy(self) -> Array:
        return np.array([entry.accuracy for entry in self.record.rounds])

    @property
    def weights(self) -> Tensors:
        """What model.safetensors holds."""
        return self._rule.learned(self._state)

    def predict(self, inputs: Any) -> NDArray[Any]:
        """A label for each new sample. `inputs` maps each modality to an array, or is the array of the only one."""
        task = self._rule.task
        if len(task.shapes) == 1 and not isinstance(inputs, Mapping):
            inputs = {next(iter(task.shapes)): np.atleast_2d(inputs)}
        if not isinstance(inputs, Mapping) or not set(task.shapes) <= set(inputs):
            raise InputError(f"predict needs a mapping with an array for each of: {', '.join(task.shapes)}.")
        unknown = [task.labels[0]] * len(inputs[next(iter(task.shapes))])
        samples = samples_from({**inputs, "y": unknown}, task.labels, list(task.shapes))
        if samples.shapes != task.shapes:
            raise InputError(f"These samples have shapes {samples.shapes}, and the model takes {task.shapes}.")
        return np.array(task.labels)[self._rule.scores(self._state, samples).argmax(dim=1).numpy()]

    def __repr__(self) -> str:
        return f"<History: {self._headline}>"

    def _repr_html_(self) -> str:
        record = self.record
        shown = np.unique(np.linspace(0, len(record.rounds) - 1, _ROUNDS_SHOWN).astype(int))
        rows = "".join(
            f"<tr><td>{e.round}<td>{e.time_s:,.0f}<td>{e.energy_j:,.0f}<td>{e.loss:.3f}<td>{e.accuracy:.1%}"
            for e in (record.rounds[index] for index in shown)
        )
        header = "<tr><th>Round<th>Time so far (s)<th>Energy so far (J)<th>Loss<th>Accuracy"
        notes = [f"Control, {name}: {accuracy:.1%}." for name, accuracy in record.controls.items()]
        whole = f"The whole mission takes {record.mission_time_s:,.0f} s and {record.mission_energy_j:,.0f} J."
        footer = escape(" ".join([whole, *notes, record.payload_note or ""]))
        return f"<p>{escape(self._headline)}</p><table>{header}{rows}</table><p>{footer}</p>"

    @property
    def _headline(self) -> str:
        record = self.record
        return (
            f"{record.accuracy:.1%} accuracy on {record.data} after {len(record.rounds)} rounds of {record.algorithm}"
        )


def write_history(folder: Path, history: History) -> None:
    """The record goes last, so a folder that has one is whole."""
    about = json.dumps({"format": 1, "task": history._rule.task.model_dump(mode="json")})
    write_tensors(folder / "model.safetensors", history.weights, {"fedflight": about})
    rounds = (list(entry.model_dump().values()) for entry in history.record.rounds)
    write_csv(folder / "history.csv", list(RoundRecord.model_fields), rounds)
    columns = {"prediction": history.predictions.tolist()}
    if history._test_rows is not None:
        columns["row"] = history._test_rows.tolist()
    write_csv(folder / "predictions.csv", list(columns), zip(*columns.values(), strict=True))
    write_record(folder, history.record)
