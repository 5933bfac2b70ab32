"""A paper's figures as plain data, which needs no Matplotlib, and the page that shows them with the verdicts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup

from fedflight._report.page import render

Row = dict[str, str | float | None]

# Measured points on a line, a dense curve, its control, a bound or level, a step of a sequence, and places on a map.
Look = Literal["points", "curve", "control", "limit", "step", "places"]


@dataclass(frozen=True)
class Series:
    """`y` is NaN where there is no result. `infeasible` marks points, and `band` is the least and most over seeds."""

    label: str
    x: Sequence[float]
    y: Sequence[float]
    look: Look = "points"
    infeasible: Sequence[bool] = ()
    band: tuple[Sequence[float], Sequence[float]] | None = None


@dataclass(frozen=True)
class Panel:
    """`impossible` are the values of x at which it is proved that no plan exists. A map's axes have one scale."""

    x_label: str
    y_label: str
    series: Sequence[Series]
    impossible: Sequence[float] = ()
    is_map: bool = False


@dataclass(frozen=True)
class FigureData:
    """A figure's picture and table. `name` is that of its files, and `shortfalls` say why plans are missing from it."""

    name: str
    title: str
    panels: Sequence[Panel]
    footnote: str
    caption: str
    rows: Sequence[Row]
    shortfalls: Sequence[str]


@dataclass(frozen=True)
class PaperPage:
    """`claims` and `assumptions` are rows of their tables. `rules` say how a verdict is reached."""

    title: str
    authors: str
    quick: bool
    figures: Sequence[tuple[FigureData, Markup]]
    claims: Sequence[Row]
    assumptions: Sequence[Row]
    rules: str

    def page(self) -> str:
        return self._render("paper.html")

    def card(self) -> str:
        """The figures and the claims alone, for a notebook."""
        return self._render("paper_card.html")

    def _render(self, template: str) -> str:
        return render(template, **vars(self), verdicts=Counter(claim["verdict"] for claim in self.claims))
