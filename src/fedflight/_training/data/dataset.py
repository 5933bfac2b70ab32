"""Labelled samples, and the checks that every source of them passes before training starts."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._core.errors import InputError, blaming
from fedflight._training.data.features import Floats, features_of

Arrays = Mapping[str, Any]
Label = int | str

MAX_DATA_BYTES = 4_000_000_000
MAX_CLASSES = 1_000
# Sums of squares must fit a 32-bit float.
LARGEST_INPUT = 1e15
STRATA = 10
_FOR_A_QUANTITY = 'To predict a quantity, set training.task = "regression".'


@dataclass(frozen=True, eq=False)
class Samples:
    """`inputs` has an array for each modality, and `classes` indexes the data's labels.

    A sample that lacks a modality is NaN throughout it. For regression `values` has the quantity, and `classes` has the
    tenth of the samples that it ranks in, so that splits and probe sets can treat it as they do classes.
    `owners` is the id of the device that the user gave each sample to. `source` is where `take` took these from.
    """

    inputs: Mapping[str, Floats]
    classes: IntArray
    subjects: NDArray[Any] | None = None
    owners: NDArray[np.str_] | None = None
    source: tuple["Samples", IntArray] | None = field(default=None, repr=False)
    values: Array | None = None
    _features: dict[str, Floats] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.classes)

    def __getstate__(self) -> dict[str, Any]:
        """A sweep's key digests this, so it leaves out the features, and `values` that are unset."""
        state: dict[str, Any] = vars(self) | {"_features": {}}
        return {name: value for name, value in state.items() if name != "values" or value is not None}

    @property
    def targets(self) -> NDArray[Any]:
        return self.classes if self.values is None else self.values

    @property
    def gaps(self) -> tuple[str, ...]:
        """The modalities that some samples lack."""
        return tuple(name for name in self.inputs if not self.have(name).all())

    def have(self, *modalities: str) -> BoolArray:
        """Which samples have any of these."""
        firsts = [self.inputs[name].reshape(len(self), math.prod(self.shapes[name]))[:, 0] for name in modalities]
        return np.asarray(~np.isnan(firsts).all(axis=0))

    def having(self, *modalities: str) -> "Samples":
        has = self.have(*modalities)
        return self if has.all() else self.take(np.flatnonzero(has))

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape[1:] for name, array in self.inputs.items()}

    def take(self, rows: IntArray, modalities: Sequence[str] | None = None) -> "Samples":
        inputs = {name: self.inputs[name][rows] for name in modalities or self.inputs}
        optional: list[Any] = [self.subjects, self.owners, self.values]
        subjects, owners, values = (None if array is None else array[rows] for array in optional)
        return Samples(inputs, self.classes[rows], subjects, owners, (self, rows), values)

    def features(self, modality: str) -> Floats:
        """Worked out once, and shared with all that is taken from these samples."""
        if modality not in self._features:
            self._features[modality] = (
                self.source[0].features(modality)[self.source[1]] if self.source else features_of(self.inputs[modality])
            )
        return self._features[modality]


@dataclass(frozen=True, eq=False)
class Dataset:
    """`labels` are the values that the training data uses, in order. `class_names` are the same for people.

    Both are empty for regression. `reading` is a line that says what was made of the user's files.
    `test_rows` is set when the test samples were cut from one table, and says which of its rows they are.
    """

    name: str
    train: Samples
    test: Samples
    labels: tuple[Label, ...]
    class_names: tuple[str, ...]
    test_rows: IntArray | None = None
    reading: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A sweep's key digests this, and no result depends on the `reading`."""
        return {name: value for name, value in vars(self).items() if name != "reading"}

    def arrays(self, samples: Samples) -> dict[str, Any]:
        """The labels and the inputs, as `samples_from` reads them."""
        return {"y": np.array(self.labels)[samples.classes] if self.labels else samples.values, **samples.inputs}


def dataset_from(
    name: str,
    train: Arrays,
    test: Arrays,
    modalities: Sequence[str] | None,
    names: Mapping[Any, str] | None = None,
    *,
    is_regression: bool = False,
) -> Dataset:
    """Check both parts, and keep only `modalities` if those are given. `names` has a name for each label."""
    with blaming("the training data"):
        labels = () if is_regression else tuple(np.unique(_read_labels(train)).tolist())
        if not is_regression and not 2 <= len(labels) <= MAX_CLASSES:
            hint = f" {_FOR_A_QUANTITY}" * (len(labels) > MAX_CLASSES)
            raise InputError(f"it has {len(labels)} distinct labels, and a classifier takes 2 to {MAX_CLASSES}.{hint}")
        training = samples_from(train, labels, modalities)
        if not np.ptp(training.targets):
            raise InputError(f"every label is {training.targets[0]:g}, so there is nothing to learn. Name another.")
        if absent := [modality for modality in training.inputs if not training.have(modality).any()]:
            raise InputError(f"{absent[0]} is NaN in every sample. Leave it out of training.modalities.")
    with blaming("the test data"):
        testing = samples_from(test, labels, list(training.inputs))
        for modality, shape in testing.shapes.items():
            if shape != (wanted := training.shapes[modality]):
                raise InputError(
                    f"a sample of {modality} has shape {shape}, and {wanted} in training. Make them agree."
                )
    return Dataset(name, training, testing, labels, tuple((names or {}).get(label, str(label)) for label in labels))


def with_owners(dataset: Dataset, owners: NDArray[np.str_]) -> Dataset:
    if len(owners) != len(dataset.train):
        raise InputError(f"The split assigns {len(owners)} samples, and there are {len(dataset.train)} to train on.")
    return replace(dataset, train=replace(dataset.train, owners=owners))


def with_reading(dataset: Dataset, account: Sequence[str], remarks: Sequence[str]) -> Dataset:
    """Say in one line what was read. It is a warning if there are `remarks`, or samples that no device holds."""
    train, test = dataset.train, dataset.test
    task = f"in {len(dataset.labels)} classes" if dataset.labels else "for regression"
    parts = [f"{len(train):,} training and {len(test):,} test samples, {task}", *account]
    for name in train.inputs:
        if lacking := sum(int((~part.have(name)).sum()) for part in (train, test)):
            parts.append(f"{name} is missing from {lacking:,} of the samples")
    if train.owners is not None and (unowned := int((train.owners == "").sum())):
        remarks = [*remarks, f"no device holds {unowned:,} of the training samples, whose device is blank"]
    line = f"{dataset.name}: {'; '.join([*parts, *remarks])}."
    logging.getLogger("fedflight.files").log(logging.WARNING if remarks else logging.INFO, "%s", line)
    return replace(dataset, reading=line)


def samples_from(arrays: Arrays, labels: Sequence[Label], modalities: Sequence[str] | None = None) -> Samples:
    """From `y`, perhaps `subject`, and an array for each modality. With no `labels`, y is a quantity."""
    values = None if labels else _read_values(arrays)
    classes = _read_classes(arrays, labels) if values is None else _strata(values)
    offered = sorted(name for name in arrays if name not in ("y", "subject") and _array(arrays, name).ndim > 1)
    if not offered:
        raise InputError("it has no inputs. Add an array of two or more dimensions, with a row for each sample.")
    if missing := [name for name in modalities or () if name not in offered]:
        raise InputError(f'no array holds the modality "{missing[0]}". Add one, or use these: {", ".join(offered)}.')
    inputs = {name: _read_inputs(arrays, name) for name in modalities or offered}
    subjects = _read_column(arrays, "subject") if "subject" in arrays else None
    for name, array in {**inputs, "subject": subjects}.items():
        if array is not None and len(array) != len(classes):
            raise InputError(
                f"{name} has {len(array)} rows and y has {len(classes)}. Give each a row for every sample."
            )
    samples = Samples(inputs, classes, subjects, values=values)
    if not (has_any := samples.have(*inputs)).all():
        raise InputError(f"sample {has_any.argmin()} is NaN in all of: {', '.join(inputs)}. Drop such samples.")
    return samples


def with_absent(arrays: Arrays, shapes: Mapping[str, tuple[int, ...]], count: int) -> Arrays:
    """Those of the modalities in `shapes` that have no array are missing from all `count` samples."""
    return {**{name: np.full((count, *shape), np.nan, np.float32) for name, shape in shapes.items()}, **arrays}


def _array(arrays: Arrays, name: str) -> NDArray[Any]:
    try:
        return np.asarray(arrays[name])
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} is not an array with rows of equal length: {error}") from None


def _read_column(arrays: Arrays, name: str) -> NDArray[Any]:
    column = _array(arrays, name)
    column = column[:, 0] if column.shape[1:] == (1,) else column
    column = np.array(column.tolist()) if column.dtype.kind == "O" else column
    if column.ndim != 1 or not len(column):
        raise InputError(f"{name} has shape {column.shape}. It needs one value for each sample, and a sample at least.")
    if column.dtype.kind not in "biufUS" or (column.dtype.kind == "f" and not np.isfinite(column).all()):
        raise InputError(f"{name} holds NaN or another missing value. Give a number or a text for every sample.")
    return np.strings.decode(column, "utf-8", "replace") if column.dtype.kind == "S" else column


def _read_y(arrays: Arrays) -> NDArray[Any]:
    if "y" not in arrays:
        raise InputError(f"it has no array y of labels, only: {', '.join(map(str, arrays))}. Name the labels y.")
    return _read_column(arrays, "y")


def _read_labels(arrays: Arrays) -> NDArray[Any]:
    labels = _read_y(arrays)
    if labels.dtype.kind == "f" and (wrong := labels[(labels != np.round(labels)) | (np.abs(labels) > 2**53)]).size:
        raise InputError(f"the label {wrong[0]:g} is not a class. Use whole numbers or texts. {_FOR_A_QUANTITY}")
    return labels if labels.dtype.kind == "U" else labels.astype(np.int64)


def _read_classes(arrays: Arrays, labels: Sequence[Label]) -> IntArray:
    index = {str(label): position for position, label in enumerate(labels)}
    found = _read_labels(arrays).astype(str).tolist()
    if unseen := sorted(set(found) - set(index)):
        raise InputError(f"no training sample has the label {unseen[0]}. Correct it, or add training samples of it.")
    return np.array([index[label] for label in found], dtype=np.int64)


def _read_values(arrays: Arrays) -> Array:
    values = _read_y(arrays)
    if values.dtype.kind == "U" or np.abs(values).max() > LARGEST_INPUT:
        raise InputError(
            f"regression needs labels that are numbers, up to {LARGEST_INPUT:g}. Check y and training.task."
        )
    return values.astype(np.float64)


def _strata(values: Array) -> IntArray:
    return np.argsort(np.argsort(values, kind="stable")) * STRATA // len(values)


def _read_inputs(arrays: Arrays, name: str) -> Floats:
    array = _array(arrays, name)
    if array.dtype.kind not in "biuf" or not array.size:
        raise InputError(f"{name} holds {'no' if not array.size else 'other things than'} numbers. Give it numbers.")
    with np.errstate(over="ignore"):
        inputs = np.ascontiguousarray(array, dtype=np.float32)
    flat = inputs.reshape(len(inputs), -1)
    if not (sound := (np.abs(flat) <= LARGEST_INPUT).all(axis=1) | np.isnan(flat).all(axis=1)).all():
        raise InputError(
            f"{name} holds NaN, infinity or a number past {LARGEST_INPUT:g}, first in sample {sound.argmin()}. "
            "Fill in such values, or make the sample NaN throughout if it lacks this modality."
        )
    return inputs
