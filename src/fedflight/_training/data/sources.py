"""From `training.data`, or arrays in Python, to a checked dataset."""

import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fedflight._core.errors import InputError, blaming, did_you_mean
from fedflight._core.storage import StrPath, require_file
from fedflight._core.training_settings import BUILT_IN_DATA, BUILT_IN_SPLITS, TrainingSettings
from fedflight._training.data import uci_har
from fedflight._training.data.dataset import MAX_DATA_BYTES, Arrays, Dataset, dataset_from
from fedflight._training.data.splits import held_out
from fedflight._training.data.table import BOOKKEEPING, Columns
from fedflight._training.data.watch import read_watch

# A name or a path, or arrays as {"train": {"y": ..., "acc": ...}, "test": {...}}.
DataSource = StrPath | Mapping[str, Arrays]

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_TEST_SHARE = 0.2


def load_dataset(
    settings: TrainingSettings,
    client_modalities: Sequence[str | None],
    data: DataSource | None = None,
    owners: Sequence[Any] | None = None,
) -> Dataset:
    """The data that `settings` name, or else `data`, with the modalities that these clients will use.

    `owners` is a device's id for each training sample, and takes the place of `settings.split`.
    """
    named = list(dict.fromkeys(client_modalities))
    modalities = settings.modalities or (None if None in named else [name for name in named if name])
    dataset = _read(settings.data if data is None else data, settings.label, modalities)
    if owners is None and settings.split not in BUILT_IN_SPLITS:
        owners = _read_owners(Path(settings.split))
    return dataset if owners is None else _with_owners(dataset, np.ravel(owners).astype(str))


def read_npz(path: Path) -> Arrays:
    require_file(path, MAX_DATA_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_DATA_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_DATA_BYTES / 1e9:g} GB")
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot read it: {error}. Save arrays of numbers or texts with np.savez.") from None


def _read(source: DataSource, label: str | None, modalities: Sequence[str] | None) -> Dataset:
    if not isinstance(source, str | os.PathLike):
        if not isinstance(source, Mapping) or not all(isinstance(source.get(p), Mapping) for p in ("train", "test")):
            raise InputError('data needs a path, or the form {"train": {"y": labels, "x": inputs}, "test": {...}}.')
        return dataset_from("arrays", source["train"], source["test"], modalities)
    path, names = Path(source).expanduser(), None
    if source == "watch":
        train, test, names = read_watch()
    elif source == "uci-har":
        train, test, names = uci_har.read_uci_har(uci_har.download())
    elif not path.exists():
        raise InputError(f'training.data = "{source}" is no file or folder. {did_you_mean(path.name, BUILT_IN_DATA)}')
    elif (path / "train.npz").exists():
        train, test = read_npz(path / "train.npz"), read_npz(path / "test.npz")
    elif (path / "train.csv").exists():
        train, test = _read_tables(path, label, modalities)
    elif uci_har.is_uci_har(path):
        train, test, names = uci_har.read_uci_har(path)
    elif path.suffix.lower() in _TABLE_SUFFIXES:
        return _read_one_table(path, label, modalities)
    else:
        raise InputError(f"{path}: name a CSV file, UCI HAR's zip, or a folder with train.npz and test.npz.")
    with blaming(source):
        return dataset_from(path.name or path.resolve().name, train, test, modalities, names)


def _read_tables(folder: Path, label: str | None, modalities: Sequence[str] | None) -> tuple[Arrays, Arrays]:
    train, test = Columns(folder / "train.csv"), Columns(folder / "test.csv")
    if odd := sorted((train.index.keys() ^ test.index.keys()) - set(BOOKKEEPING)):
        raise InputError(f'{folder}: only one of train.csv and test.csv has the column "{odd[0]}". Make them agree.')
    test.follow(train)
    return train.arrays(label, modalities), test.arrays(label, modalities)


def _read_one_table(path: Path, label: str | None, modalities: Sequence[str] | None) -> Dataset:
    """With no `split` column, the test rows are a fixed share, chosen with no regard to labels or the seed."""
    table = Columns(path)
    arrays = table.arrays(label, modalities)
    if "split" in table.index:
        is_test = table.marked_as_test()
    else:
        is_test = held_out(len(table), arrays.get("subject"), _TEST_SHARE, seed=0)
    train, test = ({name: array[part] for name, array in arrays.items()} for part in (~is_test, is_test))
    with blaming(path):
        return replace(dataset_from(path.name, train, test, modalities), test_rows=np.flatnonzero(is_test))


def _read_owners(path: Path) -> Sequence[str]:
    if not path.exists():
        raise InputError(
            f'training.split = "{path}" is no split and no file. {did_you_mean(path.name, BUILT_IN_SPLITS)}'
        )
    return Columns(path).cells("device")


def _with_owners(dataset: Dataset, owners: Any) -> Dataset:
    if dataset.test_rows is not None and len(owners) == len(dataset.train) + len(dataset.test):
        owners = np.delete(owners, dataset.test_rows)
    if len(owners) != len(dataset.train):
        raise InputError(f"The split assigns {len(owners)} samples, and there are {len(dataset.train)} to train on.")
    return replace(dataset, train=replace(dataset.train, owners=owners))
