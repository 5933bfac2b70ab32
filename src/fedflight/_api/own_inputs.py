"""The user's own model, data and split: a name or a path is a scenario value, and anything else stays an object."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedflight._core.errors import InputError
from fedflight._core.scenario import Scenario
from fedflight._missions.learning import client_ids


def named_inputs(**given: Any) -> tuple[dict[str, str], tuple[Any, ...]]:
    """Overrides for those that are names or paths, and then the others, with None in the place of each of those."""
    named = {key: os.fspath(value) for key, value in given.items() if isinstance(value, str | os.PathLike)}
    objects = tuple(None if key in named else value for key, value in given.items())
    return {f"training.{key}": value for key, value in named.items()}, objects


def owner_ids(split: Any, scenario: Scenario) -> Sequence[str] | None:
    """`split` has, for each training sample, its device's id or zero-based index."""
    if split is None:
        return None
    owners, ids = np.asarray(split), client_ids(scenario)
    if owners.dtype.kind not in "iu":
        return owners.tolist()
    if (wrong := owners[(owners < 0) | (owners >= len(ids))]).size:
        raise InputError(f"split holds {wrong[0]}. Use device ids, or indices from 0 to {len(ids) - 1}.")
    return np.array(ids)[owners].tolist()
