"""Labelled samples, and the checks that every source of them passes before training starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedflight._core.arrays import IntArray
from fedflight._core.errors import InputError, blaming
from fedflight._training.data.features import Floats, features_of

Arrays = Mapping[str, Any]
Label = int | str

MAX_DATA_BYTES = 4_000_000_000
MAX_CLASSES = 1_000
# Sums of squares must fit a 32-bit float.
LARGEST_INPUT = 1e15


@dataclass(frozen=True, eq=False)
class Samples:
    """`inputs` has an array for each modality, and `classes` indexes the data's labels.

    `owners` is the id of the device that the user gave each sample to. `source` is where `take` took these from.
    """

    inputs: Mapping[str, Floats]
    classes: IntArray
    subjects: NDArray[Any] | None = None
    owners: NDArray[np.str_] | None = None
    source: tuple["Samples", IntArray] | None = field(default=None, repr=False)
    _features: dict[str, Floats] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.classes)

    def __getstate__(self) -> dict[str, Any]:
        """A copy for another process is the same whether or not features were worked out."""
        return vars(self) | {"_features": {}}

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape[1:] for name, array in self.inputs.items()}

    def take(self, rows: IntArray, modalities: Sequence[str] | None = None) -> "Samples":
        inputs = {name: self.inputs[name][rows] for name in modalities or self.inputs}
        subjects, owners = (None if array is None else array[rows] for array in (self.subjects, self.owners))
        return Samples(inputs, self.classes[rows], subjects, owners, (self, rows))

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

    `test_rows` is set when the test samples were cut from one table, and says which of its rows they are.
    """

    name: str
    train: Samples
    test: Samples
    labels: tuple[Label, ...]
    class_names: tuple[str, ...]
    test_rows: IntArray | None = None


def dataset_from(
    name: str, train: Arrays, test: Arrays, modalities: Sequence[str] | None, names: Mapping[Any, str] | None = None
) -> Dataset:
    """Check both parts, and keep only `modalities` if those are given. `names` has a name for each label."""
    with blaming("the training data"):
        labels = tuple(np.unique(_read_labels(train)).tolist())
        if not 2 <= len(labels) <= MAX_CLASSES:
            raise InputError(f"it has {len(labels)} distinct labels, and a classifier takes 2 to {MAX_CLASSES}.")
        training = samples_from(train, labels, modalities)
    with blaming("the test data"):
        testing = samples_from(test, labels, list(training.inputs))
        for modality, shape in testing.shapes.items():
            if shape != (wanted := training.shapes[modality]):
                raise InputError(
                    f"a sample of {modality} has shape {shape}, and {wanted} in training. Make them agree."
                )
    return Dataset(name, training, testing, labels, tuple((names or {}).get(label, str(label)) for label in labels))


def samples_from(arrays: Arrays, labels: Sequence[Label], modalities: Sequence[str] | None = None) -> Samples:
    """From `y`, perhaps `subject`, and an array for each modality. Other one-dimensional arrays are ignored."""
    index = {str(label): position for position, label in enumerate(labels)}
    found = _read_labels(arrays).astype(str).tolist()
    if unseen := sorted(set(found) - set(index)):
        raise InputError(f"no training sample has the label {unseen[0]}. Correct it, or add training samples of it.")
    offered = sorted(name for name in arrays if name not in ("y", "subject") and _array(arrays, name).ndim > 1)
    if not offered:
        raise InputError("it has no inputs. Add an array of two or more dimensions, with a row for each sample.")
    if missing := [name for name in modalities or () if name not in offered]:
        raise InputError(f'no array holds the modality "{missing[0]}". Add one, or use these: {", ".join(offered)}.')
    inputs = {name: _read_inputs(arrays, name) for name in modalities or offered}
    subjects = _read_column(arrays, "subject") if "subject" in arrays else None
    for name, array in {**inputs, "subject": subjects}.items():
        if array is not None and len(array) != len(found):
            raise InputError(f"{name} has {len(array)} rows and y has {len(found)}. Give each a row for every sample.")
    return Samples(inputs, np.array([index[label] for label in found], dtype=np.int64), subjects)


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


def _read_labels(arrays: Arrays) -> NDArray[Any]:
    if "y" not in arrays:
        raise InputError(f"it has no array y of labels, only: {', '.join(map(str, arrays))}. Name the labels y.")
    labels = _read_column(arrays, "y")
    if labels.dtype.kind == "f" and (wrong := labels[(labels != np.round(labels)) | (np.abs(labels) > 2**53)]).size:
        raise InputError(f"the label {wrong[0]:g} is not a class. Use whole numbers or texts.")
    return labels if labels.dtype.kind == "U" else labels.astype(np.int64)


def _read_inputs(arrays: Arrays, name: str) -> Floats:
    array = _array(arrays, name)
    if array.dtype.kind not in "biuf" or not array.size:
        raise InputError(f"{name} holds {'no' if not array.size else 'other things than'} numbers. Give it numbers.")
    with np.errstate(over="ignore"):
        inputs = np.ascontiguousarray(array, dtype=np.float32)
    if not (sound := (np.abs(inputs) <= LARGEST_INPUT).reshape(len(inputs), -1).all(axis=1)).all():
        raise InputError(
            f"{name} holds NaN, infinity or a number past {LARGEST_INPUT:g}, first in sample {sound.argmin()}. "
            "Fill in such values, or drop their samples."
        )
    return inputs
