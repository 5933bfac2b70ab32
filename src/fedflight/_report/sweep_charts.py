"""A measure against one axis of a sweep: each method's mean over the seeds, with its confidence interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from scipy.special import stdtrit

from fedflight._core.arrays import Array
from fedflight._report import charts

_MARKERS = "osD^vP<X>"
_MOST_TICKS = 7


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


def comparison_chart(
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
