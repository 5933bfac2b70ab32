"""Dividing samples: among devices, into the base's probe set, and into a table's test part."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedflight._core.arrays import BoolArray, IntArray
from fedflight._core.errors import InputError
from fedflight._core.training_settings import TrainingSettings
from fedflight._training.data.dataset import Samples
from fedflight._training.randomness import Purpose, stream


def held_out(count: int, subjects: NDArray[Any] | None, share: float, seed: int) -> BoolArray:
    groups = subjects if subjects is not None and len(np.unique(subjects)) > 1 else np.arange(count)
    names = stream(seed, Purpose.HOLD_OUT).permutation(np.unique(groups))
    return np.isin(groups, names[: np.clip(round(share * len(names)), 1, len(names) - 1)])


def probe_rows(classes: IntArray, size: int, seed: int) -> IntArray:
    """A random `size` samples, with each class in its true proportion."""
    shuffled = stream(seed, Purpose.PROBE).permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    return np.sort(by_class[np.linspace(0, len(classes) - 1, size).round().astype(int)])


def deal(samples: Samples, ids: Sequence[str], settings: TrainingSettings, rng: np.random.Generator) -> list[IntArray]:
    """The rows that each of the devices `ids` holds."""
    devices = len(ids)
    if samples.owners is not None:
        return [np.flatnonzero(samples.owners == name) for name in ids]
    if settings.split == "two-classes":
        holder = _among_holders(samples.classes, _class_pairs(np.unique(samples.classes), devices, rng), rng)
    elif settings.split == "by-subject":
        holder = _by_subject(samples, devices, rng)
    elif settings.split == "dirichlet":
        holder = _dirichlet(samples.classes, devices, settings.alpha or 1, rng)
    else:
        holder = rng.permutation(len(samples)) % devices
    return [np.flatnonzero(holder == device) for device in range(devices)]


def _class_pairs(classes: IntArray, devices: int, rng: np.random.Generator) -> IntArray:
    """Dealt from one shuffled deck of the classes after another, so that all are held about equally often."""
    cards: list[int] = []
    while len(cards) < 2 * devices:
        deck = rng.permutation(classes).tolist()
        cards += deck[::-1] if cards and deck[0] == cards[-1] else deck
    return rng.permutation(np.reshape(cards[: 2 * devices], (devices, 2)))


def _by_subject(samples: Samples, devices: int, rng: np.random.Generator) -> IntArray:
    """A device has several whole subjects, or shares one where there are more devices than subjects."""
    if samples.subjects is None:
        raise InputError('training.split = "by-subject" needs a subject for each sample. Add them, or split otherwise.')
    names, subject = np.unique(samples.subjects, return_inverse=True)
    subject = rng.permutation(len(names))[subject]
    if devices <= len(names):
        return subject % devices
    return _among_holders(subject, (np.arange(devices) % len(names))[:, None], rng)


def _among_holders(groups: IntArray, held: IntArray, rng: np.random.Generator) -> IntArray:
    """Each group's samples go evenly to the devices whose row of `held` lists it, or else to nobody."""
    holder = np.full(len(groups), -1)
    for group in np.unique(held):
        rows = rng.permutation(np.flatnonzero(groups == group))
        holder[rows] = np.resize(np.flatnonzero((held == group).any(axis=1)), len(rows))
    return holder


def _dirichlet(classes: IntArray, devices: int, alpha: float, rng: np.random.Generator) -> IntArray:
    holder = np.empty(len(classes), dtype=np.int64)
    for group in np.unique(classes):
        rows = np.flatnonzero(classes == group)
        holder[rows] = rng.choice(devices, len(rows), p=rng.dirichlet(np.full(devices, alpha)))
    # A small alpha leaves some devices with nothing, so each takes a sample from the richest.
    for device in np.setdiff1d(np.arange(devices), holder):
        holder[rng.choice(np.flatnonzero(holder == np.bincount(holder).argmax()))] = device
    return holder
