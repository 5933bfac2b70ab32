"""The page that compares a sweep's methods: each one's mean over the seeds, with its confidence interval."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice, product
from statistics import fmean, median
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from scipy.special import stdtrit

from fedflight._core.arrays import Array
from fedflight._report import charts
from fedflight._report.page import amount, percent, render
from fedflight._training.metrics import TITLES, shown

Row = Mapping[str, Any]

_MARKERS = "osD^vP<X>"
_MOST_TICKS = 7
_MOST_PANELS = 12
_MOST_CAUSES = 30
_TIE = 1e-6


@dataclass(frozen=True)
class Measure:
    """A column of the results, and how to show it. No interval is drawn outside `limits`, in shown units."""

    column: str
    title: str
    label: str
    scale: float = 1.0
    limits: tuple[float, float] = (0.0, np.inf)
    is_logarithmic: bool = False


@dataclass(frozen=True)
class Sample:
    """The values that one method gave at one point, and of how many runs."""

    values: list[float]
    runs: int


def mean_and_margin(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of Student's 95% interval for it. NaN where there are too few values."""
    if (count := len(values)) < 2:
        return (values[0] if values else np.nan), np.nan
    return float(np.mean(values)), float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(count))


def _comparison_chart(
    measure: Measure, axis: str | None, labels: Sequence[Any], samples: Mapping[str, Sequence[Sample]]
) -> Markup:
    """`samples` has, for each method, one for each of `labels`. With no axis, the methods stand side by side."""
    numbers = _positions(labels)
    with charts.chart(2.9 + 0.2 * -(-len(samples) // 3)) as figure:
        axes = figure.subplots()
        places = np.arange(len(labels), dtype=float) if numbers is None else numbers
        is_wide = numbers is not None and 0 < 30 * numbers.min() < numbers.max()
        places = np.log10(places) if is_wide else places
        step = np.diff(np.sort(places)).min() if len(places) > 1 else 1.0
        # Methods often tie, so each is drawn a little to the side.
        room = min(0.12 * step, 0.012 * np.ptp(places)) if numbers is not None else 0.6 / len(samples)
        looks = zip(samples.items(), cycle(charts.PALETTE), cycle(_MARKERS))
        for index, ((name, series), colour, marker) in enumerate(looks):
            style = {"color": colour, "marker": marker, "label": _legend_text(name)}
            shifted = places + room * (index - (len(samples) - 1) / 2)
            _draw_series(axes, measure, shifted, series, style, joined=numbers is not None)
        _label_axis(axes, axis, labels, places, is_scale=numbers is not None)
        axes.set_ylabel(measure.label)
        if measure.is_logarithmic:
            _use_plain_log_scale(axes)
        axes.grid(axis="y")
        charts.legend_below(figure, columns=2 if max(map(len, samples)) > 16 else 3)
        return charts.inline_svg(figure, f"{measure.title} of each method")


def _estimate(measure: Measure, values: Sequence[float]) -> Array:
    """The mean and the ends of its interval, as shown. On a logarithmic axis the mean is geometric."""
    mean, margin = mean_and_margin(np.log(values).tolist() if measure.is_logarithmic else values)
    estimate = np.array([mean, mean - margin, mean + margin])
    return np.clip(measure.scale * (np.exp(estimate) if measure.is_logarithmic else estimate), *measure.limits)


def _draw_series(
    axes: Axes, measure: Measure, places: Array, series: Sequence[Sample], style: dict[str, Any], joined: bool
) -> None:
    order = np.argsort(places)
    x, complete = places[order], np.array([len(series[i].values) == series[i].runs for i in order])
    means, lows, highs = np.array([_estimate(measure, series[i].values) for i in order]).T
    axes.plot(x, means, linestyle="-" if joined else "", linewidth=1.2, markersize=5, **style)
    axes.vlines(x, lows, highs, color=style["color"], linewidth=1.2, alpha=0.7)
    axes.plot(x[~complete], means[~complete], style["marker"], markersize=5, color=style["color"], mfc="white")


def _use_plain_log_scale(axes: Axes) -> None:
    """The usual labels are formulas, which these charts do not typeset."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:g}" if high < 12 * low else "")


def _label_axis(axes: Axes, axis: str | None, labels: Sequence[Any], places: Array, is_scale: bool) -> None:
    if axis is None:
        axes.set(xticks=[], xlim=(-0.5, 0.5))
        return
    apart = np.ptp(places) / (_MOST_TICKS + 1 if is_scale else 3 * _MOST_TICKS)
    shown: list[int] = []
    for index in np.argsort(places):
        if not shown or places[index] - places[shown[-1]] >= apart:
            shown.append(index)
    texts = [charts.shortened(str(labels[index]), 24) for index in shown]
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if max(map(len, texts)) * len(texts) > 50 else {}
    axes.set_xticks(places[shown], texts, **slant)
    margin = 0.07 * np.ptp(places) if is_scale else 0.5
    axes.set(xlabel=axis, xlim=(places.min() - margin, places.max() + margin))


def _positions(labels: Sequence[Any]) -> Array | None:
    """The labels as distinct numbers, if they are numbers in one unit. Otherwise they are spaced evenly."""
    parts = [str(label).partition(" ") for label in labels]
    try:
        numbers = np.array([float(number) for number, _, _ in parts])
    except ValueError:
        return None
    is_scale = len({unit for *_, unit in parts}) == 1 and len(set(numbers)) == len(labels) > 1
    return numbers if is_scale and np.isfinite(numbers).all() else None


def _legend_text(name: str) -> str:
    """Matplotlib leaves out a label that starts with an underscore."""
    return charts.shortened(name.lstrip("_"), 30)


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
        return {
            "standings": standings,
            "metrics": [TITLES[name] for name in self._metrics],
            "objective": self._objective,
        }

    @property
    def _metrics(self) -> list[str]:
        return [name for name in ("accuracy", "balanced_accuracy", "r2", "rmse") if name in self._rows[0]]

    def _standing(self, method: str) -> dict[str, Any]:
        rows = [row for row in self._feasible if row["method"] == method]
        gaps, seconds = (_values(rows, column) for column in ("gap", "solve_seconds"))
        return {
            "method": method,
            "feasible": f"{len(rows)} of {len(self._rows) // len(self._methods)}",
            "gap": percent(fmean(gaps)) if gaps else "",
            "metrics": [shown(name, fmean(found)) if (found := _values(rows, name)) else "" for name in self._metrics],
            "time": amount(median(seconds), "s", 2) if seconds else "",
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
            Measure("balanced_accuracy", "Balanced test accuracy", "balanced accuracy (%)", 100, (0, 100)),
            Measure("rmse", "Test error", "RMSE, in the label's unit", 1),
            Measure(
                "solve_seconds", "Time to plan and bound", "geometric mean (s)", 1, (1e-5, 1e5), is_logarithmic=True
            ),
        ]
        return [measure for measure in measures if _values(self._feasible, measure.column)]

    def _panels(self, measure: Measure) -> Iterator[tuple[str, Markup | None]]:
        axis, others = next(iter(self._axes), None), list(self._axes)[1:]
        labels = self._axes[axis] if axis else [None]
        for rest in islice(product(*(self._axes[key] for key in others)), _MOST_PANELS):
            points = [(label, *rest) if axis else () for label in labels]
            samples = {name: [self._sample(measure, (*point, name)) for point in points] for name in self._methods}
            caption = ", ".join(f"{key} = {value}" for key, value in zip(others, rest, strict=True))
            drawn = any(sample.values for series in samples.values() for sample in series)
            yield caption, _comparison_chart(measure, axis, labels, samples) if drawn else None

    def _sample(self, measure: Measure, cell: tuple[Any, ...]) -> Sample:
        rows = self._cells[cell]
        return Sample(_values([row for row in rows if row["status"] == "feasible"], measure.column), len(rows))


def _values(rows: Sequence[Row], column: str) -> list[float]:
    return [row[column] for row in rows if row.get(column) is not None]
