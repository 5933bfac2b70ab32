"""The table of places in a file of delimited text, or in an Excel or OpenDocument workbook."""

import re
from itertools import islice
from pathlib import Path

from fedflight._core.errors import InputError, blaming
from fedflight._core.limits import MAX_FILE_ZONES, MAX_SITES
from fedflight._core.tables import Cells, HeaderTest, TextTable, parse_table, table_of
from fedflight._files.sites.columns import names_places, with_units_in_header
from fedflight._files.sites.source import WORKBOOK_SUFFIXES, Source, as_text, several_parts, unknown_part, unzip

_HEADER_DEPTH = 200
_MAX_CELLS = 5_000_000
_BARE_WKT = re.compile(r"\s*(SRID=\d+;)?(MULTI)?(POINT|LINESTRING|POLYGON|GEOMETRYCOLLECTION)( ?Z)? ?\([-\d( \nPLM]")
_BETWEEN_SHAPES = re.compile(r"(?<=\))\s*\n\s*(?=[A-Z])")
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')


def read_sheet(source: Source, noun: str) -> TextTable:
    """The table, which has a row for each `noun`: a "site" or a "zone"."""
    max_rows = MAX_SITES if noun == "site" else MAX_FILE_ZONES

    def is_header(cells: Cells) -> bool:
        return names_places(cells, source.columns)

    if source.suffix in WORKBOOK_SUFFIXES:
        table = _read_workbook(source.path, source.part, is_header, max_rows)
    elif source.part:
        raise InputError(f'a text file has no sheet or layer "{source.part}". Leave that out.')
    elif _BARE_WKT.match(text := source.text()):
        rows = [(number, [line]) for number, line in enumerate(_BETWEEN_SHAPES.split(text.strip()), 1)]
        table = table_of([(0, ["wkt"]), *rows], max_rows=max_rows)
    else:
        table = parse_table(text, is_header=is_header, max_rows=max_rows)
    if not len(table):
        raise InputError(f"there is a header, but no {noun} under it. Add a row for each.")
    return with_units_in_header(table)


def _read_workbook(path: Path, sheet: str | None, is_header: HeaderTest, max_rows: int) -> TextTable:
    sheets = _sheets(path, sheet)
    fitting = [name for name, rows in sheets.items() if any(map(is_header, islice(rows, _HEADER_DEPTH)))]
    if len(fitting) > 1:
        raise several_parts("sheet", fitting)
    name = fitting[0] if fitting else max(sheets, key=lambda name: len(sheets[name]))
    with blaming(f'sheet "{name}"'):
        return table_of(enumerate(sheets[name], 1), is_header=is_header, max_rows=max_rows)


def _sheets(path: Path, wanted: str | None) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    if path.suffix.lower() != ".xls":
        for content in unzip(path, [".xml", ".bin"]).values():
            _require_compact(content)
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
            names = [sheet.name for sheet in sheets if sheet.name.casefold() == wanted.casefold()] if wanted else shown
            if not names:
                raise unknown_part("sheet", wanted or "", book.sheet_names)
            cells = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except (CalamineError, OSError) as error:
        raise InputError(f"this is not a readable workbook ({error}). Save it again as .xlsx, or as CSV.") from None
    return {name: [list(map(as_text, row)) for row in rows] for name, rows in cells.items()}


def _require_compact(sheet: bytes) -> None:
    """A sheet is loaded as a full grid, so one stray cell far from the table could exhaust the memory."""
    if cells := _FILLED_CELL.findall(sheet):
        last_column = max((letters for letters, _ in cells), key=lambda letters: (len(letters), letters))
        last_row = max(int(row) for _, row in cells)
        width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(last_column)))
        if width * last_row > _MAX_CELLS:
            raise InputError(
                f"a sheet reaches to {last_column.decode()}{last_row}, and the limit is {_MAX_CELLS:,} cells. "
                "Delete any stray cells, or copy the table of sites to a new workbook."
            )
