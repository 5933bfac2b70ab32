"""CSV files of samples with a label column, and of the devices that samples belong to."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedflight._core.arrays import Array, BoolArray
from fedflight._core.errors import InputError, blaming
from fedflight._core.tables import is_blank, is_number, read_table

MAX_TABLE_BYTES = 100_000_000
_LABEL_COLUMNS = ("label", "class", "target", "y")
# These say something about a sample, and are no inputs. A column with no name is a data frame's index.
BOOKKEEPING = ("subject", "device", "split", "id", "")


class Columns:
    """A table's columns by name, which is matched in any case."""

    def __init__(self, path: Path) -> None:
        self.path, self.table = path, read_table(path, MAX_TABLE_BYTES)
        names = [name.lower() for name in self.table.header]
        self.index = {name: column for column, name in enumerate(names)}
        if twice := [name for column, name in enumerate(names) if name and self.index[name] != column]:
            raise InputError(f'{path}: two columns are named "{twice[0]}". Rename one.')
        for remark in self.table.remarks:
            logging.getLogger("fedflight.files").warning("%s: %s.", path.name, remark)
        if not len(self.table):
            raise InputError(f"{path}: it has column names only. Add a row for each sample.")

    def __len__(self) -> int:
        return len(self.table)

    def follow(self, other: "Columns") -> None:
        """Take the order of `other`'s columns."""
        self.index = {name: self.index[name] for name in (*other.index, *self.index) if name in self.index}

    def cells(self, name: str) -> list[str]:
        if name not in self.index:
            raise InputError(f'{self.path}: it has no column "{name}", only: {", ".join(self.table.header[:20])}.')
        return self.table.column(self.index[name])

    def numbers(self, name: str) -> Array:
        if name not in self.index or not self.table.has_numbers(self.index[name]):
            cells, remedy = self.cells(name), "Delete the column, or code its values as numbers."
            self._refuse(name, ~np.vectorize(is_blank)(cells), f"is text, and inputs are numbers. {remedy}")
        with blaming(self.path):
            values = self.table.numbers(self.index[name])
        self._refuse(name, np.isnan(values), "has no value. Fill it in, or drop the row.")
        return values

    def categories(self, name: str) -> NDArray[Any]:
        """Numbers if all cells are, so that 1 and 1.0 are the same. Otherwise texts, of which "none" may be one."""
        cells = self.cells(name)
        if all(is_number(cell) or is_blank(cell) for cell in set(cells)):
            return self.numbers(name)
        self._refuse(name, np.array(cells) == "", "has no value. Fill it in, or drop the row.")
        return np.array(_as_usually_spelt(cells))

    def marked_as_test(self) -> BoolArray:
        parts = np.strings.lower(self.cells("split"))
        self._refuse("split", ~np.isin(parts, ("train", "test")), "is unknown. Write train or test.")
        return parts == "test"

    def arrays(self, label: str | None, modalities: Sequence[str] | None) -> dict[str, NDArray[Any]]:
        """A modality such as acc takes the columns named like acc_x. With none asked for, all columns form one."""
        label = label.strip().lower() if label else next((name for name in _LABEL_COLUMNS if name in self.index), None)
        if label is None:
            raise InputError(f'{self.path}: it has no column "label". Name the one with labels in training.label.')
        arrays = {"y": self.categories(label)}
        if "subject" in self.index:
            arrays["subject"] = self.categories("subject")
        inputs = [name for name in self.index if name not in (label, *BOOKKEEPING)]
        for modality in modalities or ["columns"]:
            prefix = rf"{re.escape(modality.lower())}($|[\W_\d])" if modalities else ""
            if not (own := [name for name in inputs if re.match(prefix, name)]):
                wanted = f' for the modality "{modality}". Name its columns like {modality}_x' if modalities else ""
                raise InputError(f"{self.path}: it has no column of inputs{wanted}.")
            arrays[modality] = np.column_stack([self.numbers(name) for name in own])
        return arrays

    def _refuse(self, name: str, is_wrong: BoolArray, text: str) -> None:
        if is_wrong.any():
            with blaming(self.path):
                raise self.table.fault(int(is_wrong.argmax()), self.index[name], text)


def _as_usually_spelt(cells: Sequence[str]) -> list[str]:
    """Words that differ only in case or Unicode form are one. Single letters may be classes in either case."""
    usual: dict[str, str] = {}
    spelling = {
        text: usual.setdefault(unicodedata.normalize("NFKC", text).casefold() if len(text) > 1 else text, text)
        for text, _ in Counter(cells).most_common()
    }
    return [spelling[cell] for cell in cells]
