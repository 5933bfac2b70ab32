"""The sheet of an Excel or OpenDocument workbook that holds a table of places."""

import re
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fedflight._core.errors import InputError, blaming
from fedflight._core.limits import MAX_SITES
from fedflight._core.tables import HeaderTest, TextTable, table_of
from fedflight._files.sites.source import as_text, several_parts, unknown_part, unzip

_HEADER_DEPTH = 200
_MAX_CELLS = 5_000_000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')


def read_workbook(path: Path, sheet: str | None, is_header: HeaderTest) -> TextTable:
    sheets = _sheets(path, sheet)
    fitting = [name for name, rows in sheets.items() if any(map(is_header, islice(rows, _HEADER_DEPTH)))]
    if len(fitting) > 1:
        raise several_parts("sheet", fitting)
    name = fitting[0] if fitting else max(sheets, key=lambda name: len(sheets[name]))
    with blaming(f'sheet "{name}"'):
        return table_of(enumerate(sheets[name], 1), is_header=is_header, max_rows=MAX_SITES)


def _sheets(path: Path, wanted: str | None) -> dict[str, list[list[str]]]:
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
