"""What a site file says about each site besides its place: its id, and the defaults that it overrides."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches

from fedflight._core.errors import InputError
from fedflight._core.places import Site
from fedflight._core.schema import Document
from fedflight._core.tables import TextTable, is_blank, is_number
from fedflight._files.sites.columns import choice, find_column, find_id_column, name_and_unit, squeezed

_TEXT_KEYS = ("modality", "propulsion")
_DBF_NAME_LENGTH = 10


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
