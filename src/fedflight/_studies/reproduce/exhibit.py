"""What every figure says of itself: the runs that it needs, and the table and the picture that they give."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from fedflight._report.paper_plots import Panel
from fedflight._studies.reproduce.bench import Bench
from fedflight._studies.reproduce.runs import PlanRun, TrainingRun
from fedflight._studies.units import Unit

T = TypeVar("T")

# By series, and then by point: a method and a value on the x axis, or a way of training and a seed.
Grid = Mapping[str, Mapping[float, T]]
Row = dict[str, Any]

FAST, BOUND = "fast", "lower bound"


@dataclass(frozen=True)
class Exhibit(ABC):
    """`name` is that of its files, like "fig6a"."""

    name: str
    title: str
    caption: str

    run_type: ClassVar[type[PlanRun | TrainingRun]] = PlanRun

    @property
    def label(self) -> str:
        return self.name.replace("fig", "Fig. ") if self.name.startswith("fig") else "Extra"

    @abstractmethod
    def units(self, bench: Bench) -> Grid[Unit]: ...

    @abstractmethod
    def rows(self, runs: Grid[Any], bench: Bench) -> Iterator[Row]: ...

    @abstractmethod
    def panels(self, runs: Grid[Any], bench: Bench) -> list[Panel]: ...

    def footnote(self, bench: Bench) -> str:
        """What a reader must know who sees the picture alone."""
        return "Some constants are assumed, as the paper does not give them."


def only(runs: Mapping[float, T]) -> T:
    """The run of a series that has one point."""
    (run,) = runs.values()
    return run
