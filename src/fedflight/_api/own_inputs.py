"""The user's own model, data and split: a name or a path is a scenario value, and anything else stays an object."""

import os
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from fedflight._core.errors import InputError
from fedflight._core.scenario import Scenario
from fedflight._core.storage import StrPath
from fedflight._missions.learning import client_ids

Own = TypeVar("Own")


def named_inputs(**given: object) -> dict[str, str]:
    """Overrides of [training] for those that are names or paths."""
    return {f"training.{key}": os.fspath(value) for key, value in given.items() if isinstance(value, str | os.PathLike)}


def unless_named(value: StrPath | Own | None) -> Own | None:
    """The user's own object, or None for a name or a path."""
    return None if isinstance(value, str | os.PathLike) else value


def owner_ids(split: Sequence[str | int] | None, scenario: Scenario) -> Sequence[str] | None:
    """`split` has, for each training sample, its device's id or zero-based index."""
    if split is None:
        return None
    owners, ids = np.asarray(split), client_ids(scenario)
    if owners.dtype.kind not in "iu":
        return owners.tolist()
    if (wrong := owners[(owners < 0) | (owners >= len(ids))]).size:
        raise InputError(f"split holds {wrong[0]}. Use device ids, or indices from 0 to {len(ids) - 1}.")
    return np.array(ids)[owners].tolist()
