"""The page that compares a sweep's methods."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from statistics import fmean, median
from typing import Any

from fedflight._report import wording
from fedflight._report.page import render
from fedflight._report.sweep_charts import Measure, Sample, comparison_chart

Row = Mapping[str, Any]

_MOST_PANELS = 12
_MOST_CAUSES = 30
_TIE = 1e-6


class Comparison:
    """`rows` are in the grid's order. The first of `axes` that varies runs along each chart; the rest make panels."""

    def __init__(self, rows: Sequence[Row], axes: Mapping[str, Sequence[Any]], objective: str, unit: str) -> None:
        self._rows, self._objective, self._unit = rows, objective, unit
        self._axes = {key: labels for key, labels in axes.items() if len(labels) > 1}
        self._methods = list(dict.fromkeys(row["method"] for row in rows))
        self._feasible = [row for row in rows if row["status"] == "feasible"]
        self._cells: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
        for row in rows:
            self._cells[(*(row[key] for key in self._axes), row["method"])].append(row)

    def page(self) -> str:
        panels = math.prod(len(labels) for labels in list(self._axes.values())[1:])
        causes = Counter((row["method"], row["status"], row["cause"]) for row in self._rows if row["cause"])
        return render(
            "sweep.html",
            **self._table(),
            runs=len(self._rows),
            feasible=len(self._feasible),
            points=len(self._cells) // len(self._methods),
            seeds=len({row["seed"] for row in self._rows}),
            sections={measure.title: list(self._panels(measure)) for measure in self._measures()},
            panels_left_out=max(panels - _MOST_PANELS, 0),
            causes=causes.most_common(_MOST_CAUSES),
            causes_left_out=max(len(causes) - _MOST_CAUSES, 0),
        )

    def card(self) -> str:
        """The table of methods alone, for a notebook."""
        return render("sweep_table.html", **self._table())

    def _table(self) -> dict[str, Any]:
        wins = Counter(self._winners())
        standings = [self._standing(name) | {"wins": wins[name]} for name in self._methods]
        return {"standings": standings, "trained": "accuracy" in self._rows[0], "objective": self._objective}

    def _standing(self, method: str) -> dict[str, Any]:
        rows = [row for row in self._feasible if row["method"] == method]
        gaps, accuracies, seconds = (_values(rows, column) for column in ("gap", "accuracy", "solve_seconds"))
        return {
            "method": method,
            "feasible": f"{len(rows)} of {len(self._rows) // len(self._methods)}",
            "gap": wording.percent(fmean(gaps)) if gaps else "",
            "accuracy": f"{fmean(accuracies):.1%}" if accuracies else "",
            "time": wording.amount(median(seconds), "s", 2) if seconds else "",
        }

    def _winners(self) -> Iterator[str]:
        """For each point and seed, the methods whose feasible plan no other method beat."""
        for start in range(0, len(self._rows), len(self._methods)):
            race = [row for row in self._rows[start : start + len(self._methods)] if row["status"] == "feasible"]
            least = min((row["objective"] for row in race), default=0.0)
            yield from (row["method"] for row in race if row["objective"] <= least * (1 + _TIE))

    def _measures(self) -> list[Measure]:
        scale, unit = (1e-3, "kJ") if self._unit == "J" else (1.0, self._unit)
        measures = [
            Measure("objective", self._objective.capitalize(), f"{self._objective} ({unit})", scale),
            Measure("gap", "Gap to the lower bound", "gap (%)", 100, (0, 100)),
            Measure("accuracy", "Test accuracy", "accuracy (%)", 100, (0, 100)),
            Measure(
                "solve_seconds", "Time to plan and bound", "geometric mean (s)", 1, (1e-5, 1e5), is_logarithmic=True
            ),
        ]
        return [measure for measure in measures if _values(self._feasible, measure.column)]

    def _panels(self, measure: Measure) -> Iterator[tuple[str, Any]]:
        axis, others = next(iter(self._axes), None), list(self._axes)[1:]
        labels = self._axes[axis] if axis else [None]
        for rest in islice(product(*(self._axes[key] for key in others)), _MOST_PANELS):
            points = [(label, *rest) if axis else () for label in labels]
            samples = {name: [self._sample(measure, (*point, name)) for point in points] for name in self._methods}
            caption = ", ".join(f"{key} = {value}" for key, value in zip(others, rest, strict=True))
            drawn = any(sample.values for series in samples.values() for sample in series)
            yield caption, comparison_chart(measure, axis, labels, samples) if drawn else None

    def _sample(self, measure: Measure, cell: tuple[Any, ...]) -> Sample:
        rows = self._cells[cell]
        return Sample(_values([row for row in rows if row["status"] == "feasible"], measure.column), len(rows))


def _values(rows: Sequence[Row], column: str) -> list[float]:
    return [row[column] for row in rows if row.get(column) is not None]
