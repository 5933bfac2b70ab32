"""The sheet of an Excel or OpenDocument workbook that holds a table of places."""

from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from fedflight._core.errors import InputError, blaming
from fedflight._core.limits import MAX_SITES
from fedflight._core.tables import HeaderTest, TextTable, table_of
from fedflight._files.sites.features import as_text, several_parts, unknown_part, unzip

_HEADER_DEPTH = 200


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
        unzip(path, [".xml", ".bin"])  # Refuses a small file that unpacks to a huge one.
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [name for name in book.sheet_names if wanted is None or name.casefold() == wanted.casefold()]
            if not names:
                raise unknown_part("sheet", wanted or "", book.sheet_names)
            cells = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except (CalamineError, OSError) as error:
        raise InputError(f"this is not a readable workbook ({error}). Save it again as .xlsx, or as CSV.") from None
    return {name: [list(map(as_text, row)) for row in rows] for name, rows in cells.items()}
