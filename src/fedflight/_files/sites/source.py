"""A file of places, what the user says about how to read it, and the line that says what was read."""

import logging
import math
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from fedflight._core.errors import InputError
from fedflight._core.limits import MAX_SITE_FILE_BYTES
from fedflight._core.places import Name
from fedflight._core.schema import KeyFaultError, Length, LengthOrZero, Table
from fedflight._core.storage import read_spreadsheet_text, read_text, require_file
from fedflight._files.sites import crs as systems
from fedflight._files.sites.columns import listed

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", ".wkt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = TEXT_SUFFIXES + WORKBOOK_SUFFIXES
GIS_SUFFIXES = (".geojson", ".json", ".kml", ".gpx", ".kmz", ".gpkg", ".shp", ".zip")
FENCE_SUFFIXES = (".plan", ".waypoints", ".fen", ".poly", ".air", ".openair")

_OTHER_FORMATS = {
    ".aixm": "AIXM",
    ".xml": "XML, such as AIXM or GML,",
    ".gml": "GML",
    ".dxf": "AutoCAD's DXF",
    ".dwg": "AutoCAD's DWG",
    ".fgb": "FlatGeobuf",
    ".gdb": "An Esri geodatabase",
    ".mif": "MapInfo's MIF",
    ".osm": "OpenStreetMap's XML",
    ".parquet": "Parquet",
    ".topojson": "TopoJSON",
    ".cub": "SeeYou's CUB",
    ".sua": "SUA",
}

_log = logging.getLogger("fedflight.files")


class LocalFile(Table):
    """A table whose `file` names a file on disk."""

    file: str

    @model_validator(mode="after")
    def _is_on_disk(self) -> Self:
        if "://" in self.file:
            raise KeyFaultError("file", "is a URL, and none is ever opened. Download the file, and give its path.")
        return self

    @property
    def path(self) -> Path:
        return Path(self.file)


class Source(LocalFile):
    """`columns` maps a key, such as lat, id or max_power, to the header that holds it, or to "" for none."""

    layer: Name | None = None
    sheet: Name | None = None
    crs: Name | None = None
    columns: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_one_part(self) -> Self:
        if self.layer and self.sheet:
            raise KeyFaultError("sheet", "says the same as layer. Keep one of the two.")
        return self

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def part(self) -> str | None:
        """The sheet, layer or folder to read."""
        return self.layer or self.sheet

    @property
    def crs_code(self) -> str | None:
        return systems.crs_code(self.crs) if self.crs else None

    def require(self, suffixes: tuple[str, ...]) -> None:
        """Refuse a file that is absent, too large or of another type."""
        if self.suffix not in suffixes and self.path.exists():
            name = _OTHER_FORMATS.get(self.suffix, "This type of file")
            raise InputError(
                f"{self.path}: {name} cannot be read here. Convert it, as QGIS can, to one of: {', '.join(suffixes)}."
            )
        require_file(self.path, MAX_SITE_FILE_BYTES)

    def text(self) -> str:
        read = read_text if self.suffix in (".geojson", ".json", ".plan") else read_spreadsheet_text
        try:
            return read(self.path, MAX_SITE_FILE_BYTES)
        except InputError as error:  # The caller names the file.
            raise InputError(str(error).removeprefix(f"{self.path}: ")) from None


class ZoneSource(Source):
    """A file of zones, or of a fence.

    `radius` and `width` serve the points and lines that have none, and `unit` the sizes that are bare numbers.
    `ground` is the height above the sea of the site's highest ground. `skip` names zones to leave out.
    """

    radius_m: Length | None = None
    width_m: Length | None = None
    unit: Name | None = None
    ground_m: LengthOrZero | None = None
    skip: Annotated[tuple[Name, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)] = ()

    @classmethod
    def of(cls, written: Any) -> Self:
        return cls.from_document(written if isinstance(written, dict) else {"file": written})


def tell(path: Path, summary: str, remarks: Sequence[str]) -> None:
    """Say in one line what was read. It is a warning if anything was left out or assumed."""
    _log.log(logging.WARNING if remarks else logging.INFO, "%s: %s.", path.name, "; ".join([summary, *remarks]))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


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
