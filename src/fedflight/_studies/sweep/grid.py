"""The points of a sweep's grid, and the scenario at each."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from fedflight._core.errors import InputError, blaming
from fedflight._core.scenario import Scenario
from fedflight._core.schema import Document, Table
from fedflight._files.overrides import Overrides, apply_overrides
from fedflight._files.references import anchor_paths
from fedflight._files.scenario_file import read_toml, resolve_document
from fedflight._missions.loading import open_scenario
from fedflight._studies.sweep.random_sites import RandomSites
from fedflight._studies.sweep.settings import SweepSettings

# A point has an index into each axis, and then one into the scenarios.
Point = tuple[int, ...]


class _Placement(Table):
    random_sites: RandomSites


@dataclass(frozen=True)
class _Base:
    name: str
    document: Document
    folder: Path
    is_resolved: bool = False


class Grid:
    """Paths in the settings start from `folder`. `overrides` win over the settings' own fixed values."""

    def __init__(self, settings: SweepSettings, folder: Path, overrides: Overrides, model: Any) -> None:
        if varied := settings.grid.keys() & overrides.keys():
            raise InputError(f"{min(varied)} cannot be set, as the grid varies it. Remove one of the two.")
        self._settings, self._model = settings, model
        self._bases = [_open(source, number, folder) for number, source in enumerate(settings.scenario, 1)]
        if len({base.name for base in self._bases}) < len(self._bases):
            raise InputError("scenario names one file twice. Remove one.")
        self._fixed = {key: _anchored(key, value, folder) for key, value in settings.fixed.items()} | dict(overrides)
        self._axes = {key: [_anchored(key, v, folder) for v in values] for key, values in settings.grid.items()}
        self._last: tuple[Point, Document, RandomSites] | None = None
        self.labels = {key: [_label(value) for value in values] for key, values in settings.grid.items()}
        if len(self._bases) > 1:
            self.labels["scenario"] = [base.name for base in self._bases]

    def points(self) -> Iterator[Point]:
        return product(*(range(len(values)) for values in (*self._axes.values(), self._bases)))

    def coordinates(self, point: Point) -> dict[str, Any]:
        """The point's value on each axis, as the user wrote it."""
        return {key: labels[index] for (key, labels), index in zip(self.labels.items(), point, strict=False)}

    def scenario(self, point: Point, seed: int) -> Scenario:
        if self._last is None or self._last[0] != point:
            self._last = point, *self._resolve(point)
        _, document, random_sites = self._last
        return open_scenario(random_sites.placed_in(document, seed), model=self._model)

    def samples(self) -> Iterator[Scenario]:
        """Scenarios that between them use every value of every axis.

        A value that is refused wherever it stands is a slip, and raises. One that only clashes with some others is not.
        """
        accepted: set[tuple[int, int]] = set()
        faults: dict[tuple[int, int], InputError] = {}
        for point in self.points():
            if untried := set(enumerate(point)) - accepted:
                try:
                    with blaming(self._bases[point[-1]].name):
                        scenario = self.scenario(point, self._settings.seeds[0])
                except InputError as fault:
                    faults = dict.fromkeys(untried, fault) | faults
                else:
                    accepted |= untried
                    yield scenario
        if refused := faults.keys() - accepted:
            raise faults[min(refused)]

    def _resolve(self, point: Point) -> tuple[Document, RandomSites]:
        base = self._bases[point[-1]]
        changes = self._fixed | {key: values[i] for (key, values), i in zip(self._axes.items(), point, strict=False)}
        of_sites = {key: changes.pop(key) for key in list(changes) if key.partition(".")[0] == "random_sites"}
        placement = _Placement.from_document(apply_overrides({"random_sites": self._settings.random_sites}, of_sites))
        return resolve_document(base.document, base.folder, changes, stored=base.is_resolved), placement.random_sites


def _open(source: Any, number: int, folder: Path) -> _Base:
    if isinstance(source, Scenario):
        return _Base(f"scenario {number}", source.to_document(), folder, is_resolved=True)
    if isinstance(source, Mapping):
        return _Base(f"scenario {number}", dict(source), folder)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f'scenario = {source!r} must name a scenario file, like "farm.toml".')
    return _Base(os.fspath(source), read_toml(folder / source), (folder / source).parent)


def _anchored(key: str, value: Any, folder: Path) -> Any:
    """`value`, with any path in it made to start from the sweep file's folder. Empty text removes the key."""
    if value is None or value == "":
        return None
    node: Any = apply_overrides({}, {key: value})
    anchor_paths(node, folder)
    for name in key.split("."):
        node = node[name]
    return node


def _label(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else json.dumps(value, default=str, ensure_ascii=False)
