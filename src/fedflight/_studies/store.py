"""Finished units on disk: a small JSON file for each, named by its key and written in one step."""

import json
from dataclasses import asdict
from pathlib import Path

from fedflight._core.errors import blaming
from fedflight._core.storage import write_text
from fedflight._files.scenario_file import require_format
from fedflight._studies.units import Outcome

FORMAT = 1


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> Outcome | None:
        """None if nothing is stored, or if the file is damaged, so that the unit runs again."""
        path = self._path(key)
        try:
            document = json.loads(path.read_bytes())
            known = {"format": document["format"]}
        except (FileNotFoundError, ValueError, TypeError, KeyError, RecursionError):
            return None
        with blaming(path):
            require_format(known, FORMAT)
        try:
            return Outcome(**document["outcome"])
        except (TypeError, KeyError):
            return None

    def put(self, key: str, outcome: Outcome) -> None:
        write_text(self._path(key), json.dumps({"format": FORMAT, "outcome": asdict(outcome)}))

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key}.json"
