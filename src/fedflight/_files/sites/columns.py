"""Which column holds what, and what the columns say of each site: its id, and the defaults that it overrides.

Whole names are matched, in any case and spacing, with or without a unit.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache

from fedflight._core import units
from fedflight._core.errors import InputError
from fedflight._core.places import Site
from fedflight._core.schema import Document
from fedflight._core.tables import Cells, TextTable, is_blank, is_number

COORDINATES = {
    "lat": ("lat", "latitude", "gpslat", "gpslatitude", "decimallatitude", "latitud", "breitengrad"),
    "lon": ("lon", "lng", "long", "longitude", "gpslon", "gpslongitude", "decimallongitude", "longitud"),
    "x": ("x", "easting", "east", "xcoord", "xcoordinate", "pointx", "posx", "utmx", "utme", "utmeasting"),
    "y": ("y", "northing", "north", "ycoord", "ycoordinate", "pointy", "posy", "utmy", "utmn", "utmnorthing"),
    "wkt": ("wkt", "geometry", "geom", "thegeom"),
}
PLACE_FORMS = (("lat", "lon"), ("x", "y"), ("wkt",))
_THINGS = ("device", "sensor", "node", "site", "station", "uav", "drone", "target", "point")
# In order of preference: a file may well have both an id and a name.
ID_NAMES = ("id", *(f"{thing}id" for thing in _THINGS), "name", *(f"{thing}name" for thing in _THINGS), "label")

_UNIT_IN_BRACKETS = re.compile(r"(.+?)\s*[(\[]\s*(?:in )?([^()\[\]]*?)\s*[)\]]\W*", re.DOTALL)
_UNIT_AS_WORD = re.compile(r"(.+?)(?:[\s_]in)?[\s_/,]+([^\s_]+)", re.DOTALL)
_UNIT_WORDS = dict.fromkeys(("metres", "meters"), "m") | {"feet": "ft", "mps": "m/s", "dd": "deg", "wgs84": "deg"}
_UNITS = {unit.lower() for dimension in units.DIMENSIONS for unit in (*dimension.scales, *dimension.decibels)}
_TEXT_KEYS = ("modality", "propulsion")
_DBF_NAME_LENGTH = 10


@lru_cache(maxsize=4096)
def name_and_unit(header: str) -> tuple[str, str]:
    """The headers "Max power (dBm)" and "max_power_dBm" both give ("maxpower", "dBm")."""
    name, unit = unicodedata.normalize("NFKC", header[:200]).strip(), ""
    if bracketed := _UNIT_IN_BRACKETS.fullmatch(name):
        name, unit = bracketed.groups()
    elif (worded := _UNIT_AS_WORD.fullmatch(name)) and worded[2].lower() in (*_UNITS, *_UNIT_WORDS):
        name, unit = worded.groups()
    return squeezed(name), _UNIT_WORDS.get(unit.lower(), unit.replace(" ", ""))


def with_units_in_header(table: TextTable) -> TextTable:
    """Loggers and reports often give the units in a second row of the header."""
    written = [cell.strip("()[]") for cell in table.rows[0]] if len(table.rows) > 1 else ["?"]
    if not all(is_blank(unit) or unit.lower() in (*_UNITS, *_UNIT_WORDS) for unit in written):
        return table
    header = [name if is_blank(unit) else f"{name} ({unit})" for name, unit in zip(table.header, written, strict=True)]
    return replace(table, header=header, rows=table.rows[1:], row_numbers=table.row_numbers[1:])


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def matching(header: Cells, key: str, names: Sequence[str], chosen: Mapping[str, str]) -> list[int]:
    """The columns that could hold `key`: the one that the user chose, or else those with one of `names`."""
    if key not in chosen:
        return [index for index, cell in enumerate(header) if name_and_unit(cell)[0] in names]
    if not chosen[key]:
        return []
    exact = [index for index, cell in enumerate(header) if cell.strip() == chosen[key]]
    return exact or [index for index, cell in enumerate(header) if squeezed(cell) == squeezed(chosen[key])]


def find_column(header: Cells, key: str, names: Sequence[str], chosen: Mapping[str, str]) -> int | None:
    found = matching(header, key, names, chosen)
    if len(found) > 1:
        raise InputError(
            f"the columns {listed([header[index] for index in found])} could each be {key}. "
            f"Rename one, or choose with {choice({key: header[found[0]]})}."
        )
    if not found and chosen.get(key):
        raise InputError(f'columns.{key} = "{chosen[key]}" names no column. The columns are {listed(header)}.')
    return found[0] if found else None


def find_id_column(header: Cells, chosen: Mapping[str, str]) -> int | None:
    columns = (find_column(header, "id", [name], chosen) for name in ID_NAMES)
    return next((column for column in columns if column is not None), None)


def place_forms(header: Cells, chosen: Mapping[str, str]) -> list[tuple[str, ...]]:
    """The ways in which this header could give places. Naming a column of one rules out the others."""
    forms = [form for form in PLACE_FORMS if any(map(chosen.get, form))] or PLACE_FORMS
    return [form for form in forms if all(matching(header, key, COORDINATES[key], chosen) for key in form)]


def find_place_columns(header: Cells, chosen: Mapping[str, str]) -> dict[str, int]:
    """The columns of the one form of place that the header has."""
    for key in chosen:
        find_column(header, key, (), chosen)
    forms = place_forms(header, chosen)
    if not forms:
        raise InputError(
            f"no columns give the places. The columns are {listed(header)}. Head two of them lat and lon, or x and y "
            f"for metres, or name them with {choice({'lat': '...', 'lon': '...'})}."
        )
    if len(forms) > 1 and not (len(forms) == 2 and forms[1] == ("wkt",)):
        pairs = [{key: header[matching(header, key, COORDINATES[key], chosen)[0]] for key in form} for form in forms]
        raise InputError(
            f"the places are given both in degrees and in metres. The columns are {listed(header)}. "
            f"Choose with {choice(pairs[0])}, or with {choice(pairs[1])}."
        )
    columns = {key: find_column(header, key, COORDINATES[key], chosen) for key in forms[0]}
    return {key: column for key, column in columns.items() if column is not None}


def choice(columns: Mapping[str, str]) -> str:
    """How to name columns, in a scenario and to `init`."""
    keys = ", ".join(f'{key} = "{header}"' for key, header in columns.items())
    flags = " ".join(f'--column {key}="{header}"' for key, header in columns.items())
    return f"columns = {{ {keys} }} (for init, {flags})"


def listed(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(f'"{name[:60]}"' for name in names[:most]) + ", ..." * (len(names) > most)


def override_keys(site_type: type[Site]) -> list[str]:
    return [field.alias or name for name, field in site_type.model_fields.items() if name not in Site.model_fields]


def read_ids(table: TextTable, chosen: Mapping[str, str], *, are_labels: bool = False) -> list[Document]:
    """`are_labels` is for maps, where a name may repeat and one feature may have many shapes. Those get numbers."""
    column = find_id_column(table.header, chosen)
    if column is None:
        return [{} for _ in table.rows]
    may_repeat = are_labels and not name_and_unit(table.header[column])[0].endswith("id")
    ids: list[Document] = []
    first_row: dict[str, int] = {}
    uses: Counter[str] = Counter()
    for row, written in enumerate(table.column(column)):
        cell = " ".join(unicodedata.normalize("NFC", written).split())
        first = first_row.setdefault(cell, row)
        if cell and table.row_numbers[first] != table.row_numbers[row] and not may_repeat:
            remedy = f"Rename one, or have ids made up with {choice({'id': ''})}."
            raise table.fault(row, column, f"repeats the id of {table.where(first)}. {remedy}")
        uses[cell] += 1
        ids.append({"id": cell if uses[cell] == 1 else f"{cell} ({uses[cell]})"} if cell else {})
    return ids


def read_overrides(table: TextTable, site_type: type[Site], chosen: Mapping[str, str]) -> list[Document]:
    """Each row's own values, as a scenario would write them. A blank cell leaves the default."""
    overrides: list[Document] = [{} for _ in table.rows]
    keys = override_keys(site_type)
    # A shapefile cuts its columns' names short.
    columns = {
        key: find_column(table.header, key, [squeezed(key), squeezed(key[:_DBF_NAME_LENGTH])], chosen) for key in keys
    }
    _refuse_misspelt(table, [key for key in keys if columns[key] is None and key not in chosen], set(columns.values()))
    for key, column in columns.items():
        if column is None:
            continue
        checked = set()
        for row, cell in enumerate(table.column(column)):
            if is_blank(cell):
                continue
            overrides[row][key] = value = cell if key in _TEXT_KEYS else read_value(table, row, column)
            if value not in checked:
                _check(site_type, key, value, f'{table.where(row)}, column "{table.header[column]}"')
                checked.add(value)
    return overrides


def read_value(table: TextTable, row: int, column: int) -> str | float:
    """A number takes the header's unit. A cell with a unit of its own stays as it is."""
    cell, unit = table.rows[row][column], name_and_unit(table.header[column])[1]
    if not is_number(cell):
        return float(cell[:-1].replace(",", ".")) / 100 if cell.endswith("%") and is_number(cell[:-1]) else cell
    number = table.number(row, column)
    if unit == "%":
        return number / 100
    return f"{number!r} {unit}" if unit else number


def _check(site_type: type[Site], key: str, value: str | float, where: str) -> None:
    try:
        site_type.from_document({"id": "any", "x": 0, "y": 0, key: value})
    except InputError as error:
        raise InputError(
            f"{where}: {error} A unit may also stand in the header, in brackets. "
            f"If this column means something else, ignore it with {choice({key: ''})}."
        ) from None


def _refuse_misspelt(table: TextTable, absent: list[str], used: set[int | None]) -> None:
    """Other columns are ignored, so a slip in a header would silently leave every site at the default."""
    keys = {squeezed(key): key for key in absent}
    for column, header in enumerate(table.header):
        name, unit = name_and_unit(header)
        if unit and column not in used and (close := get_close_matches(name, keys, n=1, cutoff=0.85)):
            key = keys[close[0]]
            raise InputError(
                f'the column "{header}" looks like {key}. Rename it to that, or ignore it with {choice({key: ""})}.'
            )
