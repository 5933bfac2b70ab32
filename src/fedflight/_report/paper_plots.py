"""What a paper's figure shows, as plain data. Describing one needs no Matplotlib."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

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
class Plot:
    title: str
    panels: Sequence[Panel]
    footnote: str


@dataclass(frozen=True)
class Sheet:
    """A figure with its data. `name` is that of its files, and `shortfalls` say why plans are missing from it."""

    name: str
    plot: Plot
    caption: str
    rows: Sequence[Mapping[str, Any]]
    shortfalls: Sequence[str]
