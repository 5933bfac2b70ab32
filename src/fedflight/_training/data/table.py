"""From CSV files to a dataset: the label, the inputs, the test rows and the owners, and a line that says so."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedflight._core.arrays import Array, BoolArray
from fedflight._core.errors import InputError, blaming
from fedflight._core.training_settings import TrainingSettings
from fedflight._training.data.columns import (
    TELLING_ROWS,
    Coded,
    Columns,
    bookkeeping_by_name,
    bookkeeping_by_values,
    is_owner,
    listed,
)
from fedflight._training.data.dataset import Dataset, dataset_from, with_owners, with_reading
from fedflight._training.data.splits import held_out

_LABEL_COLUMNS = ("label", "class", "target", "y")
_TEST_SHARE = 0.2
_USUAL_CLASSES = 10
_LONE_MODALITY = "columns"


class SampleTable:
    """One CSV file, or a file of training rows and a file of test rows.

    `roles` says what each column is that is neither an input nor `left_out`. That has the reason for each of its own.
    """

    def __init__(self, paths: Sequence[Path], settings: TrainingSettings) -> None:
        self.columns, self.settings = Columns(*paths), settings
        self.source = paths[0] if len(paths) == 1 else paths[0].parent
        self.left_out = {self.columns.named(name, "ignore"): "ignored" for name in settings.ignore or ()}
        self.wanted = [self.columns.named(name, "inputs") for name in settings.inputs or ()]
        self.label = self._label_column()
        self.roles = {self.label: "label"}
        if clash := [name for name in (*self.wanted, self.label) if name in self.left_out]:
            raise InputError(f'training.ignore lists "{clash[0]}", which is the label or an input. Take it out.')
        if self.label in self.wanted:
            raise InputError(f'training.inputs lists the label, "{self.label}". Take it out.')

    def owners(self) -> list[str]:
        """Each row's device."""
        name = self.columns.owner_column(self.settings.device_column)
        self.roles.setdefault(name, "devices")
        return self.columns.cells(name)

    def dataset(self, modalities: Sequence[str] | None, owners: NDArray[np.str_] | None) -> Dataset:
        """`owners` has a device for each row, for each row of the first file, or for each training sample."""
        columns = self.columns
        labels, is_kept = self._labels()
        arrays = {"y": labels}
        if self._claims("subject", "subjects"):
            arrays["subject"], is_known = columns.categories("subject")
            columns.refuse("subject", is_kept & ~is_known, "has no value. Fill it in, or drop the row.")
        is_test = self._test_rows(labels, arrays.get("subject"), is_kept)
        inputs = self._inputs(modalities, is_kept & ~is_test)
        is_kept &= self._rows_with_inputs(inputs, is_kept)
        self._warn_of_leaks(inputs, labels, is_kept)
        is_train, is_test = is_kept & ~is_test, is_kept & is_test
        arrays |= {name: self._filled(own, is_train, is_kept, len(inputs) > 1) for name, own in inputs.items()}
        train, test = ({name: array[part] for name, array in arrays.items()} for part in (is_train, is_test))
        with blaming(self.source):
            name = self.source.name or self.source.resolve().name
            dataset = dataset_from(name, train, test, modalities, is_regression=self.settings.is_regression)
        if len(columns.tables) == 1:
            dataset = replace(dataset, test_rows=np.flatnonzero(is_test))
        if owners is not None:
            is_by_row = len(owners) in (len(columns), len(columns.tables[0]))
            dataset = with_owners(dataset, owners[is_train[: len(owners)]] if is_by_row else owners)
        return with_reading(dataset, self._account(inputs), columns.remarks)

    def _label_column(self) -> str:
        columns = self.columns
        if self.settings.label:
            return columns.named(self.settings.label, "label")
        names = [name for name in columns.written if name not in self.left_out]
        label = next((name for name in _LABEL_COLUMNS if name in names), None)
        axes = [name for name in ("x", "z") if name in columns.written]
        if label == "y" and (len(axes) == 2 or (axes and names[-1] != "y")):
            fault = f'"y" stands beside {" and ".join(axes)}, so it may be an axis and not the label'
        elif label is None:
            fault = 'it has no column "label"'
        else:
            return label
        raise InputError(
            f"{columns.paths[0]}: {fault}. Name the column of labels in training.label. "
            f"The columns are: {listed(columns.written.values())}."
        )

    def _claims(self, name: str, role: str) -> bool:
        """Whether all files have this column, and no setting gives it another use."""
        is_there = all(name in index for index in self.columns.indices)
        if is_free := is_there and name not in (*self.left_out, *self.wanted, self.label):
            self.roles[name] = f"{self.roles[name]} and {role}" if name in self.roles else role
        return is_free

    def _labels(self) -> tuple[NDArray[Any], BoolArray]:
        columns = self.columns
        if self.settings.is_regression:
            labels = columns.quantities(self.label)
            is_known = ~np.isnan(labels)
        else:
            labels, is_known = columns.categories(self.label)
        if not is_known.any():
            columns.refuse(self.label, ~is_known, "has no value, nor has any other label. Fill them in.")
        if not is_known.all():
            columns.remarks.append(f"rows with no label are left out: {columns.count(~is_known)}")
        if self.settings.task is None and labels.dtype.kind == "f":
            self._doubt_classes(labels, is_known)
        if not self.settings.is_regression and len(labels) >= TELLING_ROWS:
            self._warn_of_lone_classes(labels, is_known)
        return labels, is_known

    def _warn_of_lone_classes(self, labels: NDArray[Any], is_known: BoolArray) -> None:
        names, counts = np.unique(labels[is_known], return_counts=True)
        if len(lone := names[counts == 1]):
            rows = self.columns.count(np.isin(labels, lone))
            self.columns.remarks.append(
                f"a label that occurs only once may be a slip, and is a class of its own: {rows}"
            )

    def _doubt_classes(self, labels: Array, is_known: BoolArray) -> None:
        """Classes are few, or numbered from 0 or 1. Other numbers may be a quantity, which only the user can say."""
        remedy = 'Set training.task to "regression" to predict a quantity'
        self.columns.refuse(self.label, is_known & (labels != np.round(labels)), f"is not a class. {remedy}.")
        values = np.unique(labels[is_known])
        if len(values) <= _USUAL_CLASSES or self.label == "class":
            return
        doubt = (
            f"{self.columns.written[self.label]} has {len(values)} whole numbers from {values[0]:g} to {values[-1]:g}"
        )
        remedy += ', or to "classification" if each is a class'
        if values[0] not in (0, 1) or values[-1] > 3 * len(values):
            raise InputError(f"{self.source}: {doubt}, which look like a quantity. {remedy}.")
        self.columns.remarks.append(f"{doubt}, which are learnt as classes. {remedy}")

    def _test_rows(self, labels: NDArray[Any], subjects: NDArray[Any] | None, is_kept: BoolArray) -> BoolArray:
        """With no second file or `split` column they are a fixed share, whatever the seed is."""
        columns = self.columns
        if len(columns.tables) > 1:
            return np.arange(len(columns)) >= len(columns.tables[0])
        if self._claims("split", "test rows"):
            parts = np.strings.lower(columns.cells("split"))
            columns.refuse(
                "split",
                is_kept & ~np.isin(parts, ("train", "test")),
                "is unknown. Write train or test, or list the column in training.ignore.",
            )
            return parts == "test"
        is_test = np.zeros(len(columns), dtype=bool)
        is_test[is_kept] = held_out(int(is_kept.sum()), None if subjects is None else subjects[is_kept], _TEST_SHARE, 0)
        if subjects is None and not self.settings.is_regression:
            is_test &= np.isin(labels, np.unique(labels[is_kept & ~is_test]))  # A rare class must not be all held out.
        return is_test

    def _inputs(self, modalities: Sequence[str] | None, is_train: BoolArray) -> dict[str, dict[str, Coded]]:
        """Each modality's columns. With none asked for, all columns form one."""
        columns, left_out = self.columns, self.left_out
        inputs: dict[str, dict[str, Coded]] = {modality: {} for modality in modalities or [_LONE_MODALITY]}
        for name in [name for name in columns.written if name not in (*self.roles, *left_out)]:
            modality = _modality_of(name, modalities) if modalities else _LONE_MODALITY
            if reason := self._reason_to_skip(name):
                left_out[name] = reason
            elif modality is None:
                left_out[name] = "in no modality"
            elif isinstance(coded := columns.coded(name, is_train), str):
                left_out[name] = coded
            else:
                inputs[modality][name] = coded
        self._require_same_columns()
        for modality, own in inputs.items():
            self._drop_counters(own)
            if not own:
                wanted = f' for the modality "{modality}". Name its columns like {modality}_x' if modalities else ""
                raise InputError(f"{self.source}: it has no column of inputs{wanted}. Left out: {self._omissions()}.")
        if unread := [name for name in self.wanted if name in left_out]:
            raise InputError(f'{self.source}: training.inputs lists "{unread[0]}", which is {left_out[unread[0]]}.')
        return inputs

    def _reason_to_skip(self, name: str) -> str | None:
        if self.wanted:
            return None if name in self.wanted else "not in training.inputs"
        written = self.columns.tables[0].header[self.columns.indices[0][name]]
        if is_owner(written):
            return "an id, which training.device_column can deal the rows by"
        return bookkeeping_by_name(written) if written else "no name"

    def _require_same_columns(self) -> None:
        first, *others = self.columns.indices
        for path, table, index in zip(self.columns.paths[1:], self.columns.tables[1:], others, strict=True):
            for written in (table.header[column] for name, column in index.items() if name not in first):
                if not (self.wanted or bookkeeping_by_name(written)):
                    raise InputError(f'{path}: only this file has the column "{written}". Make the two agree.')

    def _drop_counters(self, own: dict[str, Coded]) -> None:
        """A lone input stays, since a table may well be sorted by it."""
        rows = len(self.columns.tables[0])
        for name, coded in list(own.items()):
            if self.wanted or len(own) == 1 or coded.is_one_hot:
                continue
            if reason := bookkeeping_by_values(values := coded.values[:rows, 0]):
                self.left_out[name] = reason
                del own[name]
            elif rows >= TELLING_ROWS and (np.diff(values) > 0).all():
                self._suspect(name, "rises in every row, as a clock does")

    def _warn_of_leaks(self, inputs: dict[str, dict[str, Coded]], labels: NDArray[Any], is_kept: BoolArray) -> None:
        """An input that pairs off with the labels is most likely the label again, by another name."""
        rows = np.flatnonzero(is_kept)
        rows = rows[:: max(1, len(rows) // 1000)]
        classes = np.unique(labels[rows], return_inverse=True)[1]
        if len(rows) < TELLING_ROWS or 2 * classes.max() > len(rows) or self.wanted:
            return
        for name, coded in (item for own in inputs.values() for item in own.items()):
            values = coded.values[rows].argmax(axis=1) if coded.is_one_hot else coded.values[rows, 0]
            if len(np.unique(values)) == classes.max() + 1 == len(np.unique(np.c_[values, classes], axis=0)):
                self._suspect(name, "gives the label away")

    def _suspect(self, name: str, sign: str) -> None:
        self.columns.remarks.append(
            f"{self.columns.written[name]} {sign}: if it is no input, list it in training.ignore"
        )

    def _rows_with_inputs(self, inputs: dict[str, dict[str, Coded]], is_kept: BoolArray) -> BoolArray:
        is_empty = is_kept.copy()
        for coded in (coded for own in inputs.values() for coded in own.values()):
            is_empty &= coded.is_missing
        if is_empty.any():
            self.columns.remarks.append(f"rows with no inputs are left out: {self.columns.count(is_empty)}")
        return ~is_empty

    def _filled(self, own: dict[str, Coded], is_train: BoolArray, is_kept: BoolArray, may_lack: bool) -> Array:
        """A missing cell gets the mean of its column's training rows. A row that lacks the whole modality is NaN."""
        values = np.hstack([coded.values for coded in own.values()], dtype=float)
        if not any(coded.is_missing.any() for coded in own.values()):
            return values
        is_absent = np.all([coded.is_missing for coded in own.values()], axis=0) & may_lack
        is_gap = np.isnan(values) & (is_kept & ~is_absent)[:, None]
        if is_gap.any():
            values = np.where(is_gap, np.nanmean(values[is_train], axis=0), values)
            gapped = [name for name, coded in own.items() if coded.is_missing.any() and not coded.is_one_hot]
            self.columns.remarks.append(
                f"missing cells of {listed(self.columns.written[name] for name in gapped)} are filled with the mean "
                f"of the training rows: {self.columns.count(is_gap.any(axis=1))}"
            )
        values[is_absent] = np.nan
        return values

    def _account(self, inputs: dict[str, dict[str, Coded]]) -> list[str]:
        written, parts = self.columns.written, []
        for modality, own in inputs.items():
            title = "inputs" if modality == _LONE_MODALITY else f"inputs of {modality}"
            names = (written[name] + f" ({coded.note})" * bool(coded.note) for name, coded in own.items())
            parts.append(f"{title}: {listed(names)}")
        parts += [f"{role}: {written[name]}" for name, role in self.roles.items()]
        return parts + [f"left out: {self._omissions()}"] * bool(self.left_out)

    def _omissions(self) -> str:
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            by_reason.setdefault(reason, []).append(self.columns.written[name])
        return ", ".join(f"{listed(names)} ({reason})" for reason, names in by_reason.items()) or "nothing"


def _modality_of(name: str, modalities: Sequence[str]) -> str | None:
    """A modality such as acc takes the columns named like acc_x. The longest name wins, so acc2_x may be acc2's."""
    fitting = [each for each in modalities if re.match(rf"{re.escape(each.lower())}($|[\W_\d])", name)]
    return max(fitting, key=len, default=None)
