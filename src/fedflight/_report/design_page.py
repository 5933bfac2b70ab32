"""The page of a design: accuracy against cost for every candidate."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fedflight._report import charts, wording
from fedflight._report.design_wording import DesignWords, Row, settings, spread
from fedflight._report.page import render

# The close-up holds the candidates that cost at most this many times as much as the chosen one.
_NEAR_RATIO = 1.15


class TradeOff:
    def __init__(self, words: DesignWords) -> None:
        self.words = words
        self._measured = [row for row in words.rows if row["runs"]]
        rules = dict.fromkeys(sorted(row["algorithm"] for row in words.candidates))
        self._colours = dict(zip(rules, charts.PALETTE, strict=False))
        self._scale, self._unit = (1e-3, "kJ") if words.kind.unit == "J" else (1.0, words.kind.unit)

    def page(self) -> str:
        words = self.words
        return render(
            "design.html",
            words=words,
            overview=self._svg(self._measured),
            close_up=self._svg(self._near()),
            gap=wording.percent(words.plan.gap or 0) if words.plan else None,
            settings=settings,
            spread=spread,
        )

    def card(self) -> str:
        """The findings and the chart, with no style that would leak into a notebook."""
        return render("design_card.html", words=self.words, overview=self._svg(self._measured))

    def save_chart(self, path: Path) -> None:
        with self._chart(self._measured) as figure:
            charts.save_figure(figure, path)

    def _near(self) -> list[Row]:
        chosen = self.words.chosen
        near: list[Row] = [
            row for row in self._measured if chosen and row["objective"] <= _NEAR_RATIO * chosen["objective"]
        ]
        return near if 1 < len(near) < len(self._measured) else []

    def _svg(self, rows: Sequence[Row]) -> Markup | None:
        if not rows:
            return None
        with self._chart(rows) as figure:
            return charts.inline_svg(figure, f"Validation accuracy against {self.words.kind.objective}")

    @contextmanager
    def _chart(self, rows: Sequence[Row]) -> Iterator[Figure]:
        words = self.words
        with charts.chart(4.1) as figure:
            axes = figure.subplots()
            for rule, colour in self._colours.items():
                self._draw_rule(
                    axes, [r for r in rows if r["algorithm"] == rule and r["status"] != "reference"], colour
                )
            for row in rows:
                if row["status"] == "reference":
                    self._draw(axes, [row], charts.INK, marker="s", label=words.reference_name)
                elif row["status"] == "chosen":
                    place = row["objective"] * self._scale, row["accuracy"]
                    axes.plot(*place, "o", color=charts.INK, markersize=13, fillstyle="none", zorder=4, label="chosen")
            axes.axhline(words.target, color=charts.INK, linewidth=1, label="target")
            if words.centralised_accuracy:
                axes.axhline(
                    words.centralised_accuracy, color=charts.GREY, linewidth=1, dashes=(4, 3), label="centralised"
                )
            axes.set(xlabel=f"{words.kind.objective} ({self._unit})", ylabel="validation accuracy")
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.grid()
            charts.legend_below(figure)
            yield figure

    def _draw_rule(self, axes: Axes, rows: Sequence[Row], colour: str) -> None:
        if not rows:
            return
        axes.plot([], [], "o", color=colour, markersize=5, label=rows[0]["algorithm"])
        self._draw(axes, [row for row in rows if row["status"] in ("chosen", "reached")], colour, zorder=3)
        self._draw(axes, [row for row in rows if row["status"] not in ("chosen", "reached")], colour, mfc="white")

    def _draw(self, axes: Axes, rows: Sequence[Row], colour: str, **style: Any) -> None:
        costs = [row["objective"] * self._scale for row in rows]
        lows, highs = [row["accuracy_low"] for row in rows], [row["accuracy_high"] for row in rows]
        axes.vlines(costs, lows, highs, color=colour, linewidth=1, alpha=0.6)
        style = {"marker": "o", "markersize": 5, "linestyle": "none", **style}
        axes.plot(costs, [row["accuracy"] for row in rows], color=colour, **style)
