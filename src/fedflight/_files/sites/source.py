"""A file of places, and what the user says about how to read it."""

import math
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import Field, model_validator

from fedflight._core.errors import InputError
from fedflight._core.limits import MAX_SITE_FILE_BYTES
from fedflight._core.places import Name
from fedflight._core.schema import KeyFaultError, Table
from fedflight._core.storage import read_text, require_file
from fedflight._files.sites.columns import listed

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_GIS_TEXT_SUFFIXES = (".geojson", ".json", ".kml", ".gpx")
GIS_SUFFIXES = (*_GIS_TEXT_SUFFIXES, ".kmz", ".gpkg", ".shp", ".zip")


class Source(Table):
    """`columns` maps a key, such as lat, id or max_power, to the header that holds it, or to "" for none."""

    file: str
    layer: Name | None = None
    sheet: Name | None = None
    crs: Name | None = None
    columns: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_one_part(self) -> Self:
        if self.layer and self.sheet:
            raise KeyFaultError("sheet", "says the same as layer. Keep one of the two.")
        if "://" in self.file:
            raise KeyFaultError("file", "is a URL, and none is ever opened. Download the file, and give its path.")
        return self

    @property
    def path(self) -> Path:
        return Path(self.file)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def part(self) -> str | None:
        """The sheet, layer or folder to read."""
        return self.layer or self.sheet

    def open(self, suffixes: tuple[str, ...]) -> str:
        """Refuse a file that is absent, too large or of another type. Gives its text, if its format is text."""
        require_file(self.path, MAX_SITE_FILE_BYTES)
        if self.suffix not in suffixes:
            raise InputError(f"{self.path}: this type of file cannot be read here. Use one of: {', '.join(suffixes)}.")
        return read_text(self.path, MAX_SITE_FILE_BYTES) if self.suffix in TEXT_SUFFIXES + _GIS_TEXT_SUFFIXES else ""


def as_text(value: object) -> str:
    """A typed cell as a table of text would hold it. Whole numbers lose their point, so ids read as they were typed."""
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    return "" if value is None else str(value)


def unknown_part(word: str, wanted: str, names: Sequence[str]) -> InputError:
    known = f"Use one of: {listed(names)}." if names else "This file has none, so leave that out."
    return InputError(f'there is no {word} "{wanted}". {known}')


def several_parts(word: str, names: Sequence[str]) -> InputError:
    return InputError(
        f'the {word}s {listed(names)} could each be meant. Choose with {word} = "{names[0]}" (for init, --layer).'
    )


def unzip(path: Path, suffixes: Sequence[str]) -> dict[PurePosixPath, bytes]:
    """The archive's files that end in one of `suffixes`, without the hidden copies that macOS adds."""
    try:
        with zipfile.ZipFile(path) as archive:
            listing = {PurePosixPath(member.filename): member for member in archive.infolist()}
            names = [name for name in listing if name.suffix.lower() in suffixes and not name.name.startswith(".")]
            _require_unpacked_size(sum(listing[name].file_size for name in names))
            return {name: archive.read(listing[name]) for name in names}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, UnicodeError) as error:
        raise InputError(f"this is not a readable zip archive ({error}). Export it again.") from None


def _require_unpacked_size(size: int) -> None:
    if size > MAX_SITE_FILE_BYTES:
        raise InputError(
            f"the file unpacks to {size / 1e6:.0f} MB, and the limit is {MAX_SITE_FILE_BYTES / 1e6:.0f} MB."
        )
