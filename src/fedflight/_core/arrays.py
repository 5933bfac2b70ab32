"""Array types, and the reading of arrays that a plan file holds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedflight._core.errors import InputError, did_you_mean

Array = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

LARGEST_DECISION = 1e30


def require_keys(decisions: Mapping[str, Any], required: Sequence[str], optional: Sequence[str] = ()) -> None:
    """Refuse a table of decisions that lacks a required key or has an unknown one."""
    known = [*required, *optional]
    for key in decisions:
        if key not in known:
            raise InputError(f"decisions.{key} is not a decision of this mission. {did_you_mean(str(key), known)}")
    if missing := [key for key in required if key not in decisions]:
        raise InputError(f"decisions.{missing[0]} is missing. A plan needs {', '.join(required)}.")


def read_array(value: Any, name: str, shape: tuple[int | None, ...]) -> Array:
    """The decision `name` as finite floats of `shape`, in which None stands for any length."""
    wanted = " x ".join("n" if size is None else str(size) for size in shape)
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"decisions.{name} has rows of unequal length. It needs {wanted} numbers.") from None
    if array.dtype.kind not in "iuf":
        raise InputError(f"decisions.{name} holds something that is not a number. It needs {wanted} numbers.")
    if array.size == 0 and shape and not shape[0]:
        return np.zeros([size or 0 for size in shape])
    if array.ndim != len(shape) or any(size not in (None, got) for size, got in zip(shape, array.shape, strict=True)):
        got = " x ".join(map(str, array.shape)) or "1"
        raise InputError(f"decisions.{name} has {got} numbers, and this scenario needs {wanted}.")
    if not (np.abs(array) <= LARGEST_DECISION).all():
        raise InputError(f"decisions.{name} holds NaN, infinity or a number past {LARGEST_DECISION:g}.")
    return array.astype(np.float64)


def read_indices(value: Any, name: str, shape: tuple[int | None, ...], count: int) -> IntArray:
    """The decision `name` as zero-based indices into `count` things."""
    array = read_array(value, name, shape)
    wrong = array[(array != np.round(array)) | (array < 0) | (array >= count)]
    if wrong.size:
        raise InputError(f"decisions.{name} holds {wrong[0]:g}. Use whole numbers from 0 to {count - 1}.")
    return array.astype(np.int64)


def read_rows(value: Any, name: str, count: int) -> list[Any]:
    """The decision `name` as `count` rows, whose lengths may differ."""
    if not isinstance(value, list | tuple | np.ndarray) or np.isscalar(value) or len(value) != count:
        raise InputError(f"decisions.{name} needs a list of {count} lists in this scenario.")
    return list(value)
