"""What every GIS format comes down to: shapes with text attributes, in named layers."""

import math
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from shapely import Geometry

from fedflight._core.errors import InputError
from fedflight._core.limits import MAX_SITE_FILE_BYTES
from fedflight._core.tables import TextTable
from fedflight._files.sites.columns import listed


@dataclass(frozen=True, eq=False)
class Feature:
    """`number` counts from one in the file's order. `shape` is None where the file has no geometry."""

    number: int
    shape: Geometry | None
    attributes: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Layer:
    """`crs` is None where the file states none."""

    name: str
    features: Sequence[Feature]
    crs: str | None


def attribute_table(features: Sequence[Feature]) -> TextTable:
    header = list(dict.fromkeys(name for feature in features for name in feature.attributes))
    rows = [[feature.attributes.get(name, "").strip() for name in header] for feature in features]
    return TextTable(header, rows, [feature.number for feature in features], row_word="feature")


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
