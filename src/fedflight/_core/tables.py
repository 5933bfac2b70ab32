"""Tables as people save them: any usual delimiter, titles above the header, blank rows, and local number formats."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, Self

import numpy as np

from fedflight._core.arrays import Array
from fedflight._core.errors import InputError, blaming
from fedflight._core.storage import read_spreadsheet_text

Cells = Sequence[str]
NumberedRows = Iterable[tuple[int, Cells]]
HeaderTest = Callable[[Cells], bool]

_DELIMITERS = "\t;|, "
_SAMPLE_ROWS = 200
_HEAD_LINES = 1000
_SAMPLE_CELLS = 100_000
# A row is kept as one string, with this between its cells. That takes a tenth of a list's memory, and NumPy reads it.
_BETWEEN = "\x01"
_END = "\x03"
_NO_VALUE = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "none"))
_SUMMARY = re.compile(
    r"(grand |sub-? ?)?(totals?|totale|sum|summe|gesamt|count|average|avg|mean|mittelwert|moyenne|media|median"
    r"|min(imum)?|max(imum)?|sd|std\.? ?(dev)?|stdev|standard deviation)( ?\(.*\))?[.:]?",
    re.IGNORECASE,
)
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))")
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_DECIMAL_MARK = {
    decimal: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)([{decimal}]\d*)?([eE][-+]?\d+)?")
    for decimal, thousands in (".,", ",.")
}
_SWAP_MARKS = str.maketrans(".,", ",.")


@dataclass(frozen=True, eq=False)
class TextTable:
    """Trimmed text under a header. Every row is as wide as the header, and `row_numbers` count as the file does.

    Errors name the row and the value. The caller adds the file, with `blaming`, and passes on the `remarks`, which
    name each row that was left out although it could have been data. Where a number such as 1,250 has two readings,
    the other cells of its column settle it, and then the `trusted` columns, which are all unless they are named.
    """

    header: Cells
    lines: Sequence[str]
    row_numbers: Sequence[int]
    row_word: str = "row"
    delimiter: str = ","
    remarks: Sequence[str] = ()
    trusted: Collection[int] | None = None

    @classmethod
    def of(cls, header: Cells, rows: Iterable[Cells], row_numbers: Sequence[int], row_word: str) -> Self:
        return cls(header, [_BETWEEN.join(map(_printable, row)) for row in rows], row_numbers, row_word)

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, row: int) -> list[str]:
        return self.lines[row].split(_BETWEEN)

    def cell(self, row: int, column: int) -> str:
        return self.lines[row].split(_BETWEEN, column + 1)[column]

    def column(self, column: int) -> list[str]:
        return [line.split(_BETWEEN, column + 1)[column] for line in self.lines]

    def taken(self, rows: Sequence[int]) -> Self:
        lines, row_numbers = [self.lines[row] for row in rows], [self.row_numbers[row] for row in rows]
        return replace(self, lines=lines, row_numbers=row_numbers)

    def without(self, rows: Collection[int]) -> Self:
        return self.taken(np.delete(np.arange(len(self)), list(rows)).tolist()) if rows else self

    def where(self, row: int) -> str:
        return f"{self.row_word} {self.row_numbers[row]}"

    def fault(self, row: int, column: int, text: str) -> InputError:
        """`text` reads on from the cell's value."""
        return InputError(f'{self.where(row)}: {self.header[column]} = "{self.cell(row, column)[:80]}" {text}')

    def has_numbers(self, column: int) -> bool:
        return column in self._compiled or any(map(is_number, set(self.column(column))))

    def numbers(self, column: int) -> Array:
        """The column as finite floats, with NaN where a cell is blank or says that it has no value."""
        values = self._compiled[column].copy() if column in self._compiled else np.full(len(self), math.inf)
        for row in np.flatnonzero(np.isinf(values)).tolist():
            values[row] = self.number(row, column)
        return values

    def number(self, row: int, column: int) -> float:
        if is_blank(cell := self.cell(row, column)):
            return math.nan
        text = _plain(cell)
        readings = _readings(text)
        if _EITHER_MARK.fullmatch(text):
            mark = self._known_mark(column)
            if mark is None and self._usual_mark not in text:
                choice = " or ".join(f"{value:g}" for value in readings.values())
                remedy = "Save the file without thousands marks, or with more or fewer than three decimals."
                raise self.fault(row, column, f"could mean {choice}. {remedy}")
            return readings[mark or self._usual_mark]
        if not readings:
            raise self.fault(row, column, "is not a finite number. Write it like 12.5.")
        return next(iter(readings.values()))

    @cached_property
    def _compiled(self) -> dict[int, Array]:
        """The columns that start with numbers, by NumPy's reader. It gives infinity for a cell that needs `number`."""
        numeric = [column for column, cells in enumerate(self._sample) if any(map(is_number, cells[:20]))]
        compiled: dict[int, Array] = {}
        for mark in ".,":
            if columns := [column for column in numeric if (self._known_mark(column) or self._usual_mark) == mark]:
                lines = self.lines if mark == "." else [line.translate(_SWAP_MARKS) for line in self.lines]
                compiled.update(zip(columns, _load(lines, columns).T, strict=True))
        return compiled

    @property
    def _usual_mark(self) -> str:
        """Spreadsheets part cells by semicolons where the comma is the decimal mark."""
        return "," if self.delimiter == ";" else "."

    def _known_mark(self, column: int) -> str | None:
        return self._column_marks[column] or self._table_mark

    @cached_property
    def _sample(self) -> list[Cells]:
        """The first cells of each column."""
        rows = min(len(self), max(_SAMPLE_ROWS, _SAMPLE_CELLS // len(self.header)))
        return list(zip(*map(self.row, range(rows)), strict=True))

    @cached_property
    def _column_marks(self) -> list[str | None]:
        """Each column's decimal mark, if the first of its cells that have only one reading agree on it."""
        marks = []
        for cells in self._sample:
            readings = (_readings(_plain(cell)) for cell in cells if "." in cell or "," in cell)
            certain = islice((reading for reading in readings if len(reading) == 1), 50)
            marks.append(_only(set(chain.from_iterable(certain))))
        return marks

    @cached_property
    def _table_mark(self) -> str | None:
        columns = range(len(self.header)) if self.trusted is None else self.trusted
        return _only({mark for column in columns if (mark := self._column_marks[column])})


def read_table(
    path: Path, max_bytes: int, *, is_header: HeaderTest | None = None, max_rows: int | None = None
) -> TextTable:
    """Read delimited text. `is_header` helps to find the header; without it, that is the first full row."""
    text = read_spreadsheet_text(path, max_bytes)
    with blaming(path):
        return parse_table(text, is_header=is_header, max_rows=max_rows)


def parse_table(text: str, *, is_header: HeaderTest | None = None, max_rows: int | None = None) -> TextTable:
    text = text.replace(_BETWEEN, " ").replace("\r\n", "\n").replace("\r", "\n")
    head = "\n".join(text.split("\n", _HEAD_LINES)[:_HEAD_LINES])
    samples = {mark: _sample_rows(head, mark) for mark in _DELIMITERS}
    delimiter = max(samples, key=lambda mark: _fit(samples[mark], mark, is_header))

    def rows_of(part: str) -> TextTable:
        rows = _split(part, delimiter)
        if _has_row_names(samples[delimiter], is_quoted=text.startswith('"')):
            number, header = next(rows)
            rows = chain([(number, ["", *header])], rows)
        return _under_header(rows, is_header, max_rows, delimiter)

    # Most large tables were written by a program, and need no look at each row.
    if max_rows is None and (plain := _plain_lines(text[len(head) + 1 :], delimiter)):
        table = rows_of(head)
        is_regular = set(map(str.count, plain, repeat(_BETWEEN))) == {len(table.header) - 1}
        if is_regular and _BETWEEN.join(table.header) not in plain:
            numbers = [*table.row_numbers, *range(_HEAD_LINES + 1, _HEAD_LINES + 1 + len(plain))]
            return _data_only(replace(table, lines=[*table.lines, *plain], row_numbers=numbers), max_rows)
    return _data_only(rows_of(text), max_rows)


def table_of(rows: NumberedRows, *, is_header: HeaderTest | None = None, max_rows: int | None = None) -> TextTable:
    """The table among `rows`, without its titles, comments, blank rows, repeated headers, summaries and footnotes."""
    return _data_only(_under_header(rows, is_header, max_rows, ","), max_rows)


def is_blank(cell: str) -> bool:
    return cell.lower() in _NO_VALUE


def is_number(cell: str) -> bool:
    return bool(_readings(_plain(cell)))


def _plain_lines(text: str, delimiter: str) -> list[str]:
    """The lines of a table, if none of `text` has quotes, padding, a comment or a blank at its start. Else none."""
    joined = "\n{}\n".format(text.rstrip("\n").replace(delimiter, _BETWEEN))
    signs = ['"', "\t", "\n\n", "\n#", "\n//", f"\n{_BETWEEN}"]
    signs += ["\n ", " \n", f" {_BETWEEN}", f"{_BETWEEN} "] if " " in joined else []
    if not joined.isascii() or delimiter == " " or any(sign in joined for sign in signs):
        return []
    return joined.split("\n")[1:-1]


def _under_header(rows: NumberedRows, is_header: HeaderTest | None, max_rows: int | None, delimiter: str) -> TextTable:
    rest = iter(rows)
    trimmed = ((number, [cell.strip() for cell in cells]) for number, cells in rest)
    head = list(islice((row for row in trimmed if any(row[1])), _SAMPLE_ROWS))
    if not head:
        raise InputError("the table is empty. Give a row of column names, and a row for each entry under it.")
    at = _header_index([cells for _, cells in head], is_header)
    header_number, written = head[at]
    header = _uncommented(written, delimiter)
    lines, row_numbers, remarks = [], [], []
    for number, untrimmed in chain(head[at + 1 :], rest):
        cells = list(map(str.strip, untrimmed))
        if cells == written or not any(cells):
            continue
        if cells[0].startswith(("#", "//")) and _is_comment(cells, header, delimiter):
            if len(cells) >= len(header) and any(map(is_number, cells[1:])):
                remarks.append(f'row {number} ("{cells[0][:40]}") is left out as a comment')
            continue
        if len(cells) != len(header):
            cells = _fitted(cells, len(header))
        if len(cells) > len(header) and _filled(cells) > 1:
            raise InputError(
                f"row {number} has {len(cells)} cells, and the header in row {header_number} has {len(header)}. "
                f"Put quotes around any value that holds {delimiter!r}."
            )
        lines.append(_BETWEEN.join(cells[-len(header) :]).replace("\n", " "))
        row_numbers.append(number)
        if max_rows is not None and len(lines) > max_rows + _SAMPLE_ROWS:
            break
    return TextTable(header, lines, row_numbers, delimiter=delimiter, remarks=remarks)


def _data_only(table: TextTable, max_rows: int | None) -> TextTable:
    if _filled(table.header) > 1:
        table = _without_summaries(table.without(_footnotes(table)))
    if max_rows is not None and len(table) > max_rows:
        raise InputError(f"the table has more than {max_rows} rows, which is the limit. Split it.")
    return table


def _split(text: str, delimiter: str) -> Iterator[tuple[int, Cells]]:
    """Rows, numbered by their first line. A last line of `_END` is added, to show whether a quote swallows it."""
    # StringIO would take four bytes for each character.
    lines = chain(io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8"), [_END])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if cells and cells[-1].endswith(_END):
                if cells == [_END]:
                    return
                break
            yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        pass
    raise InputError(f"row {number} opens a quote that never closes, or has a huge cell. Mend that row.")


def _sample_rows(text: str, delimiter: str) -> list[Cells]:
    sample = []
    try:
        for _, cells in islice(_split(text, delimiter), _SAMPLE_ROWS):
            sample.append(cells)
    except InputError:  # Perhaps only under this delimiter.
        pass
    return sample


def _fit(sample: list[Cells], delimiter: str, is_header: HeaderTest | None) -> tuple[bool, bool, int]:
    """How well a delimiter parts the sample. Spaces also occur within cells, so they are the last resort."""
    widths = Counter(len(cells) for cells in sample if len(cells) > 1)
    regular = max(widths.values(), default=0)
    fewest_cells = 2 if delimiter == " " else 1
    headers = (_uncommented(cells, delimiter) for cells in sample if len(cells) >= fewest_cells)
    has_header = is_header is not None and any(map(is_header, headers))
    parts_most = 2 * widths.total() >= sum(map(any, sample)) - 1
    return has_header, delimiter != " " and parts_most, regular


def _has_row_names(sample: list[Cells], *, is_quoted: bool) -> bool:
    """R starts each row with its name, and gives those no header. It quotes the header, or numbers the rows."""
    rows = [cells for cells in sample[1:] if cells]
    if len(rows) < 2 or len(sample[0]) < 2 or any(len(cells) != len(sample[0]) + 1 for cells in rows):
        return False
    names = [cells[0] for cells in rows]
    is_counted = names == [str(number) for number in range(1, len(rows) + 1)]
    return any(cells[-1] for cells in rows) and (is_counted or (is_quoted and len(set(names)) == len(names)))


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
    if header[0] == "#" and delimiter == " " and len(header) > 1:  # The mark became a cell of its own.
        return list(header[1:])
    return [first or header[0], *header[1:]]


def _is_comment(cells: Cells, header: Cells, delimiter: str) -> bool:
    """An id may start with # too, as #a and # 1 do. A full row is a comment only if words follow a space."""
    if _filled(cells) < min(_filled(header), 3):
        return True
    return bool(re.match(r"(#+|//)\s+(?!\d+\w?$)", f"{cells[0]} " if delimiter == " " else cells[0]))


def _fitted(cells: list[str], width: int) -> list[str]:
    """`cells`, with blanks added or taken off the end until there are `width`, as far as that can be done."""
    while len(cells) > width and not cells[-1]:
        cells.pop()
    return cells + [""] * (width - len(cells))


def _footnotes(table: TextTable) -> range:
    """Notes are lone cells of text at the end, with a blank row before them."""
    start = len(table)
    while start > 1 and _filled(cells := table.row(start - 1)) == 1 and not any(map(is_number, cells)):
        start -= 1
    numbers = table.row_numbers
    apart = (row for row in range(max(start, 1), len(table)) if numbers[row] > numbers[row - 1] + 1)
    return range(next(apart, len(table)), len(table))


def _without_summaries(table: TextTable) -> TextTable:
    """A row that is labelled like a total or a mean is one if its numbers or its blanks bear that out."""
    searched = range(max(len(table) - _SAMPLE_CELLS, 0), len(table))
    labels = {row: table.lines[row].lstrip(_BETWEEN).partition(_BETWEEN)[0] for row in searched}
    labels = {row: label for row, label in labels.items() if _SUMMARY.fullmatch(label)}
    # A label that recurs is a class, unless it is that of subtotals.
    uses = Counter(labels.values())
    labels = {row: label for row, label in labels.items() if uses[label] == 1 or "total" in label.lower()}
    if not labels or len(labels) > _SAMPLE_ROWS or len(labels) == len(table):
        return table
    data = table.without(labels.keys())
    usually_filled = min(_filled(data.row(row)) for row in range(min(len(data), _SAMPLE_ROWS)))
    summaries, remarks, block_start = [], list(table.remarks), 0
    for rank, (row, label) in enumerate(labels.items()):
        cells = table.row(row)
        is_sparse = _filled(cells) + 2 <= usually_filled
        is_summary = is_sparse or _sums_up(cells, data, block=slice(block_start, row - rank))
        verdict = "is left out as a summary" if is_summary else "is kept, as its numbers do not sum up the others"
        remarks.append(f'{table.where(row)} ("{label}") {verdict}')
        if is_summary:
            summaries.append(row)
        block_start = row - rank
    return replace(table.without(summaries), remarks=remarks)


def _sums_up(cells: Cells, data: TextTable, block: slice) -> bool:
    """Whether each number is a statistic of its column, over all `data` or over the `block` above it."""
    numeric = {column: values for column, values in data._compiled.items() if is_number(cells[column])}
    for column, values in numeric.items():
        parts = [part[np.isfinite(part)] for part in (values, values[block])]
        statistics = [value for part in parts if len(part) for value in _statistics(part)]
        decimals = re.search(r"[.,](\d+)$", cells[column])
        rounding = 0.51 * 10.0 ** -len(decimals[1] if decimals else "")
        readings = list(_readings(_plain(cells[column])).values())
        if not np.isclose(np.c_[readings], statistics, rtol=1e-9, atol=rounding).any():
            return False
    return bool(numeric) or _filled(cells) == 1


def _statistics(values: Array) -> list[Any]:
    spreads = [values.std(), values.std(ddof=min(1, len(values) - 1))]
    return [values.sum(), values.mean(), np.median(values), values.min(), values.max(), len(values), *spreads]


def _load(lines: Sequence[str], columns: list[int]) -> Array:
    options: dict[str, Any] = {"delimiter": _BETWEEN, "usecols": columns, "comments": None, "ndmin": 2}
    try:
        return np.loadtxt(lines, **options)
    except ValueError:  # A call for each cell is three times slower, so it is kept for tables that need it.
        return np.loadtxt(lines, converters=_float_or_infinity, **options)


def _float_or_infinity(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan if is_blank(cell) else math.inf


def _printable(cell: str) -> str:
    return cell.replace(_BETWEEN, " ").replace("\n", " ").strip()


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
