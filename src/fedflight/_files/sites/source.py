"""A file of places, and what the user says about how to read it."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from fedflight._core.errors import InputError
from fedflight._core.limits import MAX_SITE_FILE_BYTES
from fedflight._core.places import Name
from fedflight._core.schema import KeyFaultError, Table
from fedflight._core.storage import read_text, require_file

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
