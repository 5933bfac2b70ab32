"""What training along a plan measured."""

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from fedflight._report import charts
from fedflight._training.record import TrainingRecord

_AXES = {"round": ("round", ""), "time_s": ("time so far", "s"), "energy_j": ("energy so far", "J")}
_MOST_CLASSES_WRITTEN = 12


def learning_charts(record: TrainingRecord) -> dict[str, Markup]:
    """Accuracy and loss against rounds, seconds and joules, then the confusion matrix, by their titles."""
    curves = {f"By {label}": _curves(record, field) for field, (label, _) in _AXES.items()}
    return curves | {"Confusion matrix": _confusion(record)}


def _curves(record: TrainingRecord, field: str) -> Markup:
    label, unit = _AXES[field]
    along = [getattr(entry, field) for entry in record.rounds]
    style = {"drawstyle": "steps-post", "marker": "." if len(along) <= 30 else None}
    with charts.chart(3.9) as figure:
        accuracy, loss = figure.subplots(2, sharex=True, height_ratios=[2, 1])
        accuracy.plot(along, [entry.accuracy for entry in record.rounds], label="along the plan", **style)
        for (name, level), colour in zip(record.controls.items(), charts.PALETTE[1:], strict=False):
            accuracy.axhline(level, color=colour, linestyle="--", linewidth=1.1, label=name)
        accuracy.set(ylabel="test accuracy")
        accuracy.yaxis.set_major_formatter(PercentFormatter(1))
        loss.plot(along, [entry.loss for entry in record.rounds], **style)
        loss.set(xlabel=label, ylabel="test loss")
        loss.xaxis.set_major_locator(MaxNLocator(5, integer=not unit))
        if unit == "J":
            loss.xaxis.set_major_formatter(EngFormatter(unit))
        elif unit:
            loss.set(xlabel=f"{label} ({unit})")
        accuracy.grid()
        loss.grid()
        charts.legend_below(figure)
        return charts.inline_svg(figure, f"Accuracy and loss by {label}")


def _confusion(record: TrainingRecord) -> Markup:
    counts = np.array(record.confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    with charts.chart(4.2) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        charts.name_rows(axes, record.class_names)
        names = [label.get_text() for label in axes.get_yticklabels()]
        axes.set_xticks(axes.get_yticks(), names, rotation=40, ha="right", rotation_mode="anchor", fontsize=8.5)
        axes.set(xlabel="predicted", ylabel="true")
        if len(counts) <= _MOST_CLASSES_WRITTEN:
            for row, column in np.argwhere(counts):
                ink = "white" if shares[row, column] > 0.6 else charts.INK
                axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=ink, fontsize=8.5)
        return charts.inline_svg(figure, "Confusion matrix of the test samples")
