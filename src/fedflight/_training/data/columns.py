"""The columns of a table of samples: which of them only keep the books, and how the others become numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedflight._core.arrays import Array, BoolArray
from fedflight._core.errors import InputError, blaming, did_you_mean
from fedflight._core.tables import TextTable, is_blank, is_number, read_table

MAX_TABLE_BYTES = 100_000_000
MAX_CATEGORIES = 100
# In fewer rows than this, a column may rise throughout, or never repeat, by chance.
TELLING_ROWS = 20
_FEW_VALUES = 10
_UNIX_TIME_OF_2001 = 1e9

_OWNER = "device|client|node"
# These match a whole name, once it is in lower case with a space between its words.
_BOOKKEEPING = {
    "a row number": r"|unnamed \d+( \d+)?|level 0|index|idx|row ?(names?)?|frame|seq|sequence"
    r"|(row|line|record|sample|frame|seq|serial|packet) ?(number|num|no|nr|index|idx)",
    "a time": r"(.* )?(time ?stamp|date ?time|date|utc)( .*)?|millis|micros|(created|updated|recorded) at"
    r"|((unix|epoch|gps|local|elapsed|start|end) ?)?(time|epoch|uptime)( ([mnuµμ]?s|secs?|seconds))?",
    "an id": rf"(.* )?(id|uuid|guid)|id .*|({_OWNER}|user|subject|participant|session|trial|row|sample) ?(id)?"
    r"|fold|split|file ?(name)?",
}
_DATE = re.compile(r"\d[-/.]\d\d?[-/.]\d|\d:\d\d|\d[ -][a-z]{3,9}[ -]\d\d|[a-z]{3} \d\d?, \d{4}", re.IGNORECASE)
_WITH_UNIT = re.compile(r"([$€£¥]?)\s*([-+]?[\d.,]*\d)\s*(\D*)")
_SWITCHES = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
# Among words, "none", "null" and "-" may be categories.
_NO_WORD = ("", "?", "na", "n/a", "#n/a", "nan")


@dataclass(frozen=True, eq=False)
class Coded:
    """A column as inputs of shape (row, input): a number each, or a switch for each category. `note` says how."""

    values: NDArray[Any]
    note: str = ""

    @property
    def is_one_hot(self) -> bool:
        return self.values.dtype == bool

    @cached_property
    def is_missing(self) -> BoolArray:
        return np.asarray(~self.values.any(axis=1) if self.is_one_hot else np.isnan(self.values[:, 0]))


class Columns:
    """The columns of one table, or of several whose rows follow on. Names are kept in lower case.

    `written` has each name as the first file spells it. `remarks` gathers what a user should be warned of.
    """

    def __init__(self, *paths: Path) -> None:
        self.paths, self.tables = paths, [read_table(path, MAX_TABLE_BYTES) for path in paths]
        self.indices = [_index(path, table) for path, table in zip(paths, self.tables, strict=True)]
        header = self.tables[0].header
        self.written = {name: header[column] or f"column {column + 1}" for name, column in self.indices[0].items()}
        self.remarks = [remark for table in self.tables for remark in table.remarks]
        self._last_read: dict[str, list[str]] = {}

    def __len__(self) -> int:
        return sum(map(len, self.tables))

    def named(self, name: str, key: str) -> str:
        """The column that the setting `key` calls `name`."""
        for known, written in self.written.items():
            if name.strip().lower() == written.lower():
                return known
        hint = did_you_mean(name, list(self.written.values()))
        raise InputError(f'{self.paths[0]}: it has no column "{name}", which training.{key} names. {hint}')

    def owner_column(self, name: str | None) -> str:
        """The column of device ids: `name`, or else the only one that is headed like that."""
        if name or "device" in self.written:
            return self.named(name or "device", "device_column")
        found = [known for known, written in self.written.items() if is_owner(written)]
        if len(found) != 1:
            raise InputError(
                f'{self.paths[0]}: it has no column "device", only: {listed(self.written.values())}. '
                "Name the one with each row's device in training.device_column."
            )
        return found[0]

    def cells(self, name: str) -> list[str]:
        """The last column that was asked for is kept, since splitting it off takes a pass over every row."""
        if name not in self._last_read:
            self._last_read = {name: [cell for _, table, column in self._parts(name) for cell in table.column(column)]}
        return self._last_read[name]

    def numbers(self, name: str, cells: Sequence[str] | None = None) -> Array:
        """With NaN for a blank. `cells` stand in for the column's own."""
        parts, start = [], 0
        for path, table, column in self._parts(name):
            own = cells[start : start + len(table)] if cells else None
            # The table's quick reader passes over a column that starts with blanks, as a missing modality's may.
            if own is None and all(is_blank(table.cell(row, column)) for row in range(min(len(table), TELLING_ROWS))):
                own = self.cells(name)[start : start + len(table)]
            with blaming(path):
                parts.append(table.numbers(column) if own is None else _numbers_in(own, table, column))
            start += len(table)
        return np.concatenate(parts)

    def quantities(self, name: str) -> Array:
        """The same, where a question mark is a blank too, as in UCI's and Weka's files."""
        cells = self.cells(name)
        return self.numbers(name, ["" if cell == "?" else cell for cell in cells] if "?" in cells else None)

    def categories(self, name: str) -> tuple[NDArray[Any], BoolArray]:
        """The values, and which rows have one. They are numbers if all cells are, so that 1 and 1.0 are the same."""
        cells = self.cells(name)
        if all(is_number(cell) or _is_missing(cell) for cell in set(cells)):
            values = self.quantities(name)
            return values, ~np.isnan(values)
        words = np.array(self._as_usually_spelt(name, cells))
        return words, ~np.isin(words, [cell for cell in set(cells) if cell.lower() in _NO_WORD])

    def coded(self, name: str, is_training: BoolArray) -> Coded | str:
        """The column as inputs, or else why it cannot be any. Its categories are those of the training rows."""
        coded = self._coded(name, is_training)
        return "empty" if isinstance(coded, Coded) and coded.is_missing[is_training].all() else coded

    def _coded(self, name: str, is_training: BoolArray) -> Coded | str:
        with suppress(InputError):  # If it is more than numbers and blanks, its cells are looked at below.
            return Coded(self.numbers(name)[:, None])
        cells = self.cells(name)
        filled = [cell for cell in dict.fromkeys(cells) if not _is_missing(cell)]
        if filled and all(cell.lower() in _SWITCHES for cell in filled):
            values = np.array([_SWITCHES.get(cell.lower(), np.nan) for cell in cells])
            return Coded(values[:, None], "as 1 and 0")
        if filled and all(_DATE.search(cell) for cell in filled[:TELLING_ROWS]):
            return "a time"
        if unit := _shared_unit(filled):
            bare = [match[2] if (match := _WITH_UNIT.fullmatch(cell)) else "" for cell in cells]
            return Coded(self.numbers(name, bare)[:, None], f"in {unit}")
        if all(map(is_number, filled)):
            return Coded(self.quantities(name)[:, None])
        self._refuse_stray_text(name, cells, filled)
        return self._one_hot(name, is_training)

    def where(self, row: int) -> str:
        part, row = self._locate(row)
        return self.tables[part].where(row) + f" of {self.paths[part].name}" * (len(self.paths) > 1)

    def refuse(self, name: str, is_wrong: BoolArray, text: str) -> None:
        """`text` reads on from the first wrong cell's value."""
        if is_wrong.any():
            part, row = self._locate(int(is_wrong.argmax()))
            with blaming(self.paths[part]):
                raise self.tables[part].fault(row, self.indices[part][name], text)

    def _locate(self, row: int) -> tuple[int, int]:
        part = 0
        while row >= len(self.tables[part]):
            row, part = row - len(self.tables[part]), part + 1
        return part, row

    def _parts(self, name: str) -> list[tuple[Path, TextTable, int]]:
        parts = list(zip(self.paths, self.tables, self.indices, strict=True))
        if lacking := [path for path, _, index in parts if name not in index]:
            raise InputError(
                f'{lacking[0]}: it has no column "{self.written[name]}", and {self.paths[0].name} has. Make them agree.'
            )
        return [(path, table, index[name]) for path, table, index in parts]

    def _refuse_stray_text(self, name: str, cells: Sequence[str], filled: Sequence[str]) -> None:
        """A word among measurements must not turn them into categories. Codes such as 2, 3, 4 and "more" may be."""
        sample = filled[: 10 * MAX_CATEGORIES]
        measured = sum(is_number(cell) or bool(_WITH_UNIT.fullmatch(cell)) for cell in sample)
        if 2 * measured < len(sample):
            return
        words = {cell for cell in filled if not is_number(cell)}
        is_word = np.array([cell in words for cell in cells])
        if len(filled) > _FEW_VALUES or is_word.sum() < max(2, len(cells) / TELLING_ROWS):
            remedy = "Write a plain number, leave the cell empty, or list the column in training.ignore."
            self.refuse(name, is_word, f"is not a number, in a column of numbers. {remedy}")

    def _one_hot(self, name: str, is_training: BoolArray) -> Coded | str:
        distinct = len(set(self.cells(name)))
        if distinct > 10 * MAX_CATEGORIES or distinct > max(len(self) / 2, _FEW_VALUES):
            return f"free text, with {distinct:,} values"
        words, is_known = self.categories(name)
        seen = np.unique(words[is_known & is_training])
        if not 0 < len(seen) <= MAX_CATEGORIES:
            return f"text with {len(seen)} categories, and the limit is {MAX_CATEGORIES}" if len(seen) else "empty"
        values = words[:, None] == seen
        if (odd := ~values.any(axis=1)).any():
            self.remarks.append(
                f"{self.written[name]} is 0 in every category where it is missing or new to the test rows: "
                f"{self.count(odd)}"
            )
        return Coded(values, f"a 0 or 1 for each of {listed(seen.tolist(), '/')}")

    def count(self, rows: BoolArray) -> str:
        """How many of the rows these are, and the first."""
        return f"{rows.sum():,} of {len(self):,} rows, first {self.where(int(rows.argmax()))}"

    def _as_usually_spelt(self, name: str, cells: Sequence[str]) -> list[str]:
        """Words that differ only in case or Unicode form are one. Single letters may be classes in either case."""
        usual: dict[str, str] = {}
        spelling = {
            text: usual.setdefault(unicodedata.normalize("NFKC", text).casefold() if len(text) > 1 else text, text)
            for text, _ in Counter(cells).most_common()
        }
        if changed := [f'"{text}" as "{kept}"' for text, kept in spelling.items() if text != kept]:
            self.remarks.append(f"{self.written[name]} reads {listed(changed)}")
        return [spelling[cell] for cell in cells]


def bookkeeping_by_name(written: str) -> str | None:
    """What a column holds, if its name shows that it is no measurement."""
    words = _words(written)
    return next((what for what, pattern in _BOOKKEEPING.items() if re.fullmatch(pattern, words)), None)


def bookkeeping_by_values(values: Array) -> str | None:
    """What a column holds, if it rises as a counter or a clock does. Sorted measurements have ties or fractions."""
    if len(values) < TELLING_ROWS or not (np.diff(values[:TELLING_ROWS]) >= 0).all():
        return None
    steps = np.diff(values)
    if values[0] >= _UNIX_TIME_OF_2001 and (steps >= 0).all() and steps.any():
        return "a time"
    return "it only counts up" if (steps > 0).all() and (values == np.round(values)).all() else None


def is_owner(written: str) -> bool:
    return bool(re.fullmatch(rf"({_OWNER}) ?(id)?", _words(written)))


def listed(names: Iterable[str], between: str = ", ", most: int = 20) -> str:
    items = list(names)
    return between.join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)


def _index(path: Path, table: TextTable) -> dict[str, int]:
    """A column with no name gets the one that pandas would give it."""
    names = [name.lower() or f"unnamed {column}" for column, name in enumerate(table.header)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        cause = " Its first row must hold names, not samples." if is_number(twice[0]) else " Rename one."
        raise InputError(f'{path}: two columns are named "{twice[0]}".{cause}')
    if not len(table):
        raise InputError(f"{path}: it has column names only. Add a row for each sample.")
    return {name: column for column, name in enumerate(names)}


def _numbers_in(cells: Sequence[str], table: TextTable, column: int) -> Array:
    """`cells`, read as if they were this column of the table."""
    values, rows = np.full(len(cells), np.nan), [row for row, cell in enumerate(cells) if not is_blank(cell)]
    if rows:
        values[rows] = replace(table, header=[table.header[column]], lines=cells).taken(rows).numbers(0)
    return values


def _words(written: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", written))).lower()


def _is_missing(cell: str) -> bool:
    return cell == "?" or is_blank(cell)


def _shared_unit(cells: Sequence[str]) -> str:
    """The unit that every cell has, as in 12 kg, 45% or $3. It is empty if there is none."""
    units = set()
    for cell in cells:
        if not (match := _WITH_UNIT.fullmatch(cell)):
            return ""
        units.add(match[1] + match[3])
    return units.pop() if len(units) == 1 else ""
