"""Data or a split that was given as Python objects, written out so that the designed scenario can name it."""

from pathlib import Path
from typing import Any

import numpy as np

from fedflight._core.storage import replacing, write_csv
from fedflight._training.data.dataset import Dataset

FOLDER = "design-data"


def save_data(dataset: Dataset, folder: Path) -> dict[str, Any]:
    """Gives the overrides that name the copy."""
    for part, samples in {"train": dataset.train, "test": dataset.test}.items():
        arrays: dict[str, Any] = {"y": np.array(dataset.labels)[samples.classes], **samples.inputs}
        if samples.subjects is not None:
            arrays["subject"] = samples.subjects
        with replacing(folder / FOLDER / f"{part}.npz") as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)
    return {"training.data": folder.absolute() / FOLDER}


def save_split(dataset: Dataset, folder: Path) -> dict[str, Any]:
    """Gives the overrides that name the copy."""
    assert dataset.train.owners is not None
    path = folder.absolute() / FOLDER / "split.csv"
    write_csv(path, ("sample", "device"), enumerate(dataset.train.owners.tolist()))
    return {"training.split": path}
