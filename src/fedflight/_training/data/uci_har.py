"""UCI's "Human Activity Recognition Using Smartphones" (Anguita, Ghio, Oneto, Parra and Reyes-Ortiz, 2013)."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fedflight._core.errors import InputError
from fedflight._training.data.dataset import MAX_DATA_BYTES, Arrays

URL = "https://archive.ics.uci.edu/static/public/240/human+activity+recognition+using+smartphones.zip"
SHA256 = "c00b803081a5c797cd5e4b83700a9810b38d53d9d84e01917e090e1fdbc81031"
_NAME = "UCI HAR Dataset"
_SIGNALS = {"acc": "total_acc", "gyro": "body_gyro"}
_ACTIVITIES = ("walking", "upstairs", "downstairs", "sitting", "standing", "lying")

Folder = Path | zipfile.Path


def download() -> Path:
    """The archive, fetched once into the user's cache."""
    import pooch

    try:
        return Path(pooch.retrieve(URL, f"sha256:{SHA256}", fname="uci-har.zip", path=pooch.os_cache("fedflight")))
    except (OSError, ValueError) as error:
        raise InputError(
            f"uci-har could not be downloaded: {error} Fetch {URL} yourself, and set training.data to the zip's path."
        ) from None


def is_uci_har(path: Path) -> bool:
    return path.suffix.lower() == ".zip" or any(
        (path / part).exists() for part in (_NAME, f"{_NAME}.zip", "train/y_train.txt")
    )


def read_uci_har(path: Path) -> tuple[Arrays, Arrays, dict[int, str]]:
    """The training windows, the test windows and each label's name, from either zip or the folder of either."""
    try:
        root = _root(path if path.is_dir() else _opened(path))
        return _part(root, "train"), _part(root, "test"), dict(enumerate(_ACTIVITIES, start=1))
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: this is not the whole UCI HAR data: {error}. Download it again.") from None


def _opened(file: Path | io.BytesIO) -> zipfile.Path:
    archive = zipfile.ZipFile(file)
    if sum(member.file_size for member in archive.infolist()) > MAX_DATA_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_DATA_BYTES / 1e9:g} GB")
    return zipfile.Path(archive)


def _root(folder: Folder) -> Folder:
    if not (folder / _NAME).exists() and (inner := folder / f"{_NAME}.zip").exists():
        folder = _opened(io.BytesIO(inner.read_bytes()))
    return folder / _NAME if (folder / _NAME).exists() else folder


def _part(root: Folder, part: str) -> Arrays:
    def read(name: str, dimensions: Literal[1, 2]) -> Any:
        with (root / part / f"{name}_{part}.txt").open() as file:
            return np.loadtxt(file, dtype=np.float32, ndmin=dimensions)

    signals = {
        modality: np.stack([read(f"Inertial Signals/{signal}_{axis}", 2) for axis in "xyz"], axis=1)
        for modality, signal in _SIGNALS.items()
    }
    return {"y": read("y", 1), "subject": read("subject", 1), **signals}
