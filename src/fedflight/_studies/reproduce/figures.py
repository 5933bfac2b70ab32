"""What every figure says of itself, and the commonest one: some methods, as one setting varies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf, nan
from typing import ClassVar, Generic, TypeVar

import numpy as np

from fedflight._files.overrides import Overrides
from fedflight._report.paper_page import Panel, Row, Series
from fedflight._studies.reproduce.runs import Evaluator, PlanRun, Run, TrainingRun
from fedflight._studies.units import Unit

T = TypeVar("T")

# By series, and then by point: a method and a value on the x axis, or a way of training and a seed.
Grid = Mapping[str, Mapping[float, T]]

FAST, BOUND = "fast", "lower bound"


@dataclass(frozen=True)
class Figure(ABC, Generic[Run]):
    """The runs that a figure needs, and the table and the picture that they give. `name` is like "fig6a"."""

    name: str
    title: str
    caption: str

    run_type: ClassVar[type[PlanRun | TrainingRun]] = PlanRun

    @property
    def label(self) -> str:
        return self.name.replace("fig", "Fig. ") if self.name.startswith("fig") else "Extra"

    @abstractmethod
    def units(self, evaluator: Evaluator) -> Grid[Unit]: ...

    @abstractmethod
    def rows(self, runs: Grid[Run], evaluator: Evaluator) -> Iterator[Row]: ...

    @abstractmethod
    def panels(self, runs: Grid[Run], evaluator: Evaluator) -> list[Panel]: ...

    def footnote(self, evaluator: Evaluator) -> str:
        """What a reader must know who sees the picture alone."""
        return "Some constants are assumed, as the paper does not give them."


AnyFigure = Figure[PlanRun] | Figure[TrainingRun]


def only(runs: Mapping[float, T]) -> T:
    """The run of a series that has one point."""
    (run,) = runs.values()
    return run


@dataclass(frozen=True)
class Axis:
    """A setting, with its column in the table, its label on the axis, and its rising values.

    `unit_at` gives a method's run at one value.
    """

    column: str
    label: str
    unit_at: Callable[[Evaluator, str, float], Unit]
    full: Sequence[float]
    quick: Sequence[float]


@dataclass(frozen=True)
class Metric:
    """One way to show the objective: a column of the table in SI, and a panel in which it is times `scale`.

    The panel leaves out what is above `most`, so that the rest can be told apart.
    """

    column: str
    label: str
    scale: float = 1.0
    above_floor: bool = False
    most: float = inf

    def of(self, run: PlanRun) -> float:
        return run.objective - run.floor if self.above_floor else run.objective


def setting(key: str, unit: str) -> Callable[[Evaluator, str, float], Unit]:
    """For an axis that is one key of the scenario."""
    return changing(lambda _, value: {key: f"{value:g} {unit}"})


def changing(changes: Callable[[Evaluator, float], Overrides]) -> Callable[[Evaluator, str, float], Unit]:
    return lambda evaluator, method, value: evaluator.plan(method, changes(evaluator, value))


def best_bound(runs: Grid[PlanRun], point: float) -> float:
    """Every run at a point bounds the same scenario. It is NaN where none gave a plan."""
    return float(np.fmax.reduce([series[point].lower_bound for series in runs.values()]))


@dataclass(frozen=True)
class Comparison(Figure[PlanRun]):
    """Some methods, `fast` and the lower bound, along one axis."""

    axis: Axis
    methods: Sequence[str]
    metrics: Sequence[Metric]

    def units(self, evaluator: Evaluator) -> Grid[Unit]:
        values = evaluator.choose(full=self.axis.full, quick=self.axis.quick)
        return {
            method: {value: self.axis.unit_at(evaluator, method, value) for value in values}
            for method in (*self.methods, FAST)
        }

    def rows(self, runs: Grid[PlanRun], evaluator: Evaluator) -> Iterator[Row]:
        for method, series in _with_bound(runs).items():
            for value, run in series.items():
                readings = {metric.column: metric.of(run) for metric in self.metrics}
                status = "proved" if method == BOUND and run.feasible else run.status
                ending = {"status": status, "stop_reason": run.stop_reason, "cause": run.cause}
                yield {"method": method, self.axis.column: value, **readings, **ending}

    def panels(self, runs: Grid[PlanRun], evaluator: Evaluator) -> list[Panel]:
        impossible = [value for value, run in runs[FAST].items() if run.status == "infeasible"]
        return [
            Panel(self.axis.label, metric.label, list(_lines(runs, metric)), impossible=impossible)
            for metric in self.metrics
        ]


def _lines(runs: Grid[PlanRun], metric: Metric) -> Iterator[Series]:
    for method, series in _with_bound(runs).items():
        values = [metric.of(run) for run in series.values()]
        yield Series(
            method,
            list(series),
            [metric.scale * value if value <= metric.most else nan for value in values],
            look="limit" if method == BOUND else "points",
            infeasible=[run.status == "infeasible plan" for run in series.values()],
        )


def _with_bound(runs: Grid[PlanRun]) -> Grid[PlanRun]:
    """The lower bound as one more series."""
    bounds = {
        point: PlanRun(run.status, run.cause, best_bound(runs, point) if run.feasible else nan, floor=run.floor)
        for point, run in runs[FAST].items()
    }
    return {**runs, BOUND: bounds}
