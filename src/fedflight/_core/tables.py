"""Tables as people save them: any usual delimiter, titles above the header, blank rows, and local number formats."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from fedflight._core.arrays import Array
from fedflight._core.errors import InputError, blaming
from fedflight._core.storage import read_text

Cells = Sequence[str]
NumberedRows = Iterable[tuple[int, Cells]]
HeaderTest = Callable[[Cells], bool]

_DELIMITERS = "\t;|, "
_SAMPLE_ROWS = 200
_END = "\N{SYMBOL FOR END OF TEXT}"
_NO_VALUE = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "none"))
_TOTAL = re.compile(r"(grand )?(totals?|sum|average):?", re.IGNORECASE)
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))")
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_DECIMAL_MARK = {
    decimal: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)([{decimal}]\d*)?([eE][-+]?\d+)?")
    for decimal, thousands in (".,", ",.")
}


@dataclass(frozen=True, eq=False)
class TextTable:
    """Trimmed text under a header. Every row is as wide as the header, and `row_numbers` count as the file does.

    Errors name the row and the value. The caller adds the file, with `blaming`.
    """

    header: Cells
    rows: Sequence[Cells]
    row_numbers: Sequence[int]
    row_word: str = "row"
    delimiter: str = ","

    def column(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def where(self, row: int) -> str:
        return f"{self.row_word} {self.row_numbers[row]}"

    def fault(self, row: int, column: int, text: str) -> InputError:
        """`text` reads on from the cell's value."""
        return InputError(f'{self.where(row)}: {self.header[column]} = "{self.rows[row][column][:80]}" {text}')

    def numbers(self, column: int) -> Array:
        """The column as finite floats, with NaN where a cell is blank or says that it has no value."""
        return np.array([self.number(row, column) for row in range(len(self.rows))])

    def number(self, row: int, column: int) -> float:
        if is_blank(self.rows[row][column]):
            return math.nan
        text = _plain(self.rows[row][column])
        readings = _readings(text)
        if _EITHER_MARK.fullmatch(text):
            mark = self._column_marks[column] or self._table_mark or self._usual_mark(text)
            if mark is None:
                choice = " or ".join(f"{value:g}" for value in readings.values())
                remedy = "Save the file without thousands marks, or with more or fewer than three decimals."
                raise self.fault(row, column, f"could mean {choice}. {remedy}")
            return readings[mark]
        if not readings:
            raise self.fault(row, column, "is not a finite number. Write it like 12.5.")
        return next(iter(readings.values()))

    def _usual_mark(self, text: str) -> str | None:
        """Spreadsheets part cells by semicolons where the comma is the decimal mark."""
        usual = "," if self.delimiter == ";" else "."
        return usual if usual in text else None

    @cached_property
    def _column_marks(self) -> list[str | None]:
        """Each column's decimal mark, if its cells that have only one reading agree on it."""
        columns = (self.column(column)[: 10 * _SAMPLE_ROWS] for column in range(len(self.header)))
        readings = ([_readings(_plain(cell)) for cell in cells] for cells in columns)
        return [_only({mark for cell in cells if len(cell) == 1 for mark in cell}) for cells in readings]

    @cached_property
    def _table_mark(self) -> str | None:
        return _only({mark for mark in self._column_marks if mark})


def read_table(
    path: Path, max_bytes: int, *, is_header: HeaderTest | None = None, max_rows: int | None = None
) -> TextTable:
    """Read delimited text. `is_header` helps to find the header; without it, that is the first full row."""
    text = read_text(path, max_bytes)
    with blaming(path):
        return parse_table(text, is_header=is_header, max_rows=max_rows)


def parse_table(text: str, *, is_header: HeaderTest | None = None, max_rows: int | None = None) -> TextTable:
    samples = {mark: [cells for _, cells in islice(_split(text, mark), _SAMPLE_ROWS)] for mark in _DELIMITERS}
    delimiter = max(samples, key=lambda mark: _fit(samples[mark], mark, is_header))
    return table_of(_closed(_split(text, delimiter)), is_header=is_header, max_rows=max_rows, delimiter=delimiter)


def table_of(
    rows: NumberedRows, *, is_header: HeaderTest | None = None, max_rows: int | None = None, delimiter: str = ","
) -> TextTable:
    """The table among `rows`, without its titles, comments, blank rows, repeated headers, total and footnotes."""
    trimmed = ((number, [cell.strip() for cell in cells]) for number, cells in rows)
    filled = list(islice(((number, cells) for number, cells in trimmed if any(cells)), _rows_to_read(max_rows)))
    if not filled:
        raise InputError("the table is empty. Give a row of column names, and a row for each entry under it.")
    at = _header_index([cells for _, cells in filled[:_SAMPLE_ROWS]], is_header)
    header = _uncommented(filled[at][1], delimiter)
    width = len(header)
    body = [row for row in filled[at + 1 :] if row[1] != filled[at][1] and not _is_comment(row[1], header, delimiter)]
    if max_rows is not None and (len(body) > max_rows or len(filled) == _rows_to_read(max_rows)):
        raise InputError(f"the table has more than {max_rows} rows, which is the limit. Split it.")
    body = _without_total(_without_footnotes(body)) if _filled(header) > 1 else body
    for number, cells in body:
        if any(cells[width:]):
            raise InputError(
                f"row {number} has {len(cells)} cells, and the header in row {filled[at][0]} has {width}. "
                f"Put quotes around any value that holds {delimiter!r}."
            )
    padded = [cells[:width] + [""] * (width - len(cells)) for _, cells in body]
    return TextTable(header, padded, [number for number, _ in body], delimiter=delimiter)


def is_blank(cell: str) -> bool:
    return cell.lower() in _NO_VALUE


def is_number(cell: str) -> bool:
    return bool(_readings(_plain(cell)))


def _split(text: str, delimiter: str) -> Iterator[tuple[int, Cells]]:
    """Rows by their first line. A last row of `_END` follows them, unless an open quote swallows it."""
    reader = csv.reader(io.StringIO(f"{text}\n{_END}", newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        yield line, [f'"{_END}']


def _closed(rows: Iterator[tuple[int, Cells]]) -> Iterator[tuple[int, Cells]]:
    for number, cells in rows:
        if cells == [_END]:
            return
        if cells and cells[-1].endswith(_END):
            raise InputError(f"row {number} opens a quote that never closes, or has a huge cell. Mend that row.")
        yield number, cells


def _fit(sample: list[Cells], delimiter: str, is_header: HeaderTest | None) -> tuple[bool, bool, int]:
    """How well a delimiter parts the sample. Spaces also occur within cells, so they are the last resort."""
    widths = Counter(len(cells) for cells in sample if len(cells) > 1)
    regular = max(widths.values(), default=0)
    fewest_cells = 2 if delimiter == " " else 1
    headers = (_uncommented(cells, delimiter) for cells in sample if len(cells) >= fewest_cells)
    has_header = is_header is not None and any(map(is_header, headers))
    parts_most = 2 * widths.total() >= sum(map(any, sample)) - 1
    return has_header, delimiter != " " and parts_most, regular


def _header_index(sample: list[list[str]], is_header: HeaderTest | None) -> int:
    for index, cells in enumerate(sample):
        if is_header and is_header(_uncommented(cells, "")):
            return index
    usual = Counter(map(_filled, sample[::-1])).most_common(1)[0][0]
    # An index column has no name, so a header may have one cell fewer than its rows.
    return next(index for index, cells in enumerate(sample) if _filled(cells) + (not cells[0]) >= usual)


def _uncommented(header: Cells, delimiter: str) -> list[str]:
    """NumPy and gnuplot write the header as a comment."""
    first = header[0].removeprefix("#").strip()
    if not first and delimiter == " ":  # The mark became a cell of its own.
        return list(header[1:])
    return [first or header[0], *header[1:]]


def _is_comment(cells: Cells, header: Cells, delimiter: str) -> bool:
    """An id may start with # too, so a full row is kept unless a space follows the mark."""
    mark = re.match(r"(#|//)(\s?)", f"{cells[0]} " if delimiter == " " else cells[0])
    is_short = _filled(cells) < min(_filled(header), 3)
    return mark is not None and (bool(mark[2]) or is_short)


def _without_footnotes(body: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Notes are lone cells of text at the end, with a blank row before them."""
    start = len(body)
    while start > 1 and _filled(body[start - 1][1]) == 1 and not any(map(is_number, body[start - 1][1])):
        start -= 1
    apart = (index for index in range(max(start, 1), len(body)) if body[index][0] > body[index - 1][0] + 1)
    return body[: next(apart, len(body))]


def _without_total(body: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    labels = [bool(_TOTAL.fullmatch(next(filter(None, cells)))) for _, cells in body]
    return body[:-1] if labels[-1:] == [True] and not any(labels[:-1]) else body


def _rows_to_read(max_rows: int | None) -> int | None:
    return None if max_rows is None else 2 * max_rows + _SAMPLE_ROWS


def _filled(cells: Cells) -> int:
    return sum(map(bool, cells))


def _plain(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell)
    return _SPACED_THOUSANDS.sub("", text.replace("\N{MINUS SIGN}", "-").removeprefix("'"))


def _readings(text: str) -> dict[str, float]:
    """The number that `text` is under each decimal mark that fits it."""
    readings: dict[str, float] = {}
    for decimal, thousands in (".,", ",."):
        if re.match(r"[-+]?[.,]?\d", text) and _WITH_DECIMAL_MARK[decimal].fullmatch(text):
            value = float(text.replace(thousands, "").replace(decimal, "."))
            readings |= {decimal: value} if math.isfinite(value) else {}
    return readings


def _only(marks: set[str]) -> str | None:
    return marks.pop() if len(marks) == 1 else None
