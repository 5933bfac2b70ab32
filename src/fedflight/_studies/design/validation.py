"""Cross-validation inside the training data: a run holds out one fold, and folds are dealt again when used up."""

from dataclasses import replace

import numpy as np

from fedflight._core.arrays import IntArray
from fedflight._training.data.dataset import Dataset, Samples
from fedflight._training.randomness import Purpose, stream

_FOLDS = 5
_NEVER_HELD_OUT = -1


def validation_set(dataset: Dataset, seed: int, run: int) -> Dataset:
    """A dataset whose test part is the fold of the training data that `run` holds out."""
    train = dataset.train
    dealing, fold = divmod(run, fold_count(train))
    is_held = _folds(train, stream(seed, Purpose.HOLD_OUT, dealing)) == fold
    return replace(dataset, train=train.take(np.flatnonzero(~is_held)), test=train.take(np.flatnonzero(is_held)))


def fold_count(samples: Samples) -> int:
    if holds_out_subjects(samples):
        return min(_FOLDS, len(np.unique(np.asarray(samples.subjects))))
    return int(np.clip(len(samples) - _owners(samples).max() - 1, 1, _FOLDS))


def holds_out_subjects(samples: Samples) -> bool:
    """Whole subjects go, unless that could leave a device of the user's own split with no data."""
    if samples.subjects is None:
        return False
    names, subject = np.unique(samples.subjects, return_inverse=True)
    subjects_of_owner = np.bincount(np.unique(_owners(samples) * len(names) + subject) // len(names))
    return bool(subjects_of_owner.min() > -(-len(names) // _FOLDS))


def _folds(samples: Samples, rng: np.random.Generator) -> IntArray:
    count = fold_count(samples)
    if holds_out_subjects(samples):
        names, subject = np.unique(np.asarray(samples.subjects), return_inverse=True)
        return rng.permutation(len(names))[subject] % count
    owners = _owners(samples)
    order = np.lexsort((rng.random(len(samples)), owners))
    # Each owner keeps a sample in every fold's training data.
    is_spare = (np.diff(owners[order], prepend=-1) == 0) | (samples.owners is None)
    folds = np.full(len(samples), _NEVER_HELD_OUT)
    folds[order[is_spare]] = np.arange(is_spare.sum()) % count
    return folds


def _owners(samples: Samples) -> IntArray:
    if samples.owners is None:
        return np.zeros(len(samples), dtype=np.int64)
    return np.unique(samples.owners, return_inverse=True)[1]
