"""Reading files within a size limit, and writing them so that a failure leaves the old file whole."""

import csv
import io
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from fedflight._core.errors import InputError

StrPath = str | os.PathLike[str]


def require_file(path: Path, max_bytes: int) -> None:
    """Refuse a path that is no regular file, or is larger than `max_bytes`."""
    if not path.is_file():
        raise InputError(f"{path}: {'this is not a file' if path.exists() else 'there is no such file'}.")
    if (size := path.stat().st_size) > max_bytes:
        raise InputError(f"{path}: the file has {size / 1e6:.0f} MB, and the limit is {max_bytes / 1e6:.0f} MB.")


def require_folder(path: Path) -> None:
    """Refuse an output folder that cannot be one, before any long work."""
    existing = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    if not existing.is_dir():
        raise InputError(f"{path}: this cannot be a folder, as {existing.name} is a file. Name another.")


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text, in whichever encoding an editor or spreadsheet saved it."""
    require_file(path, max_bytes)
    readings = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0)
    # Bytes that are valid UTF-8 are so on purpose, however rare their characters.
    match = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    if match is None:
        raise InputError(f"{path}: this is not a text file. Save it as UTF-8.")
    return str(match)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path`, in one step, if the block ends well."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: this is not a regular file, so it cannot be written. Name another.")
    target = path.resolve()
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}.") from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table in which text that a spreadsheet would run as a formula stays text."""
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows([_inert(cell) for cell in row] for row in (header, *rows))
    write_text(path, table.getvalue())


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell
