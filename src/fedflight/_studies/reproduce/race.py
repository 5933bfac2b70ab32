"""The commonest figure: some methods, `fast` and the lower bound, as one setting varies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf, nan

import numpy as np

from fedflight._files.overrides import Overrides
from fedflight._report.paper_plots import Panel, Series
from fedflight._studies.reproduce.bench import Bench
from fedflight._studies.reproduce.exhibit import BOUND, FAST, Exhibit, Grid, Row
from fedflight._studies.reproduce.runs import PlanRun
from fedflight._studies.units import Unit


@dataclass(frozen=True)
class Dial:
    """A setting, with its column in the table, its label on the axis, and its rising values.

    `unit_at` gives a method's run at one value.
    """

    column: str
    label: str
    unit_at: Callable[[Bench, str, float], Unit]
    full: Sequence[float]
    quick: Sequence[float]


@dataclass(frozen=True)
class Gauge:
    """One way to show the objective: a column of the table in SI, and a panel in which it is times `scale`.

    The panel leaves out what is above `most`, so that the rest can be told apart.
    """

    column: str
    label: str
    scale: float = 1.0
    above_floor: bool = False
    most: float = inf


def setting(key: str, unit: str) -> Callable[[Bench, str, float], Unit]:
    """For a dial that is one key of the scenario."""
    return changing(lambda _, value: {key: f"{value:g} {unit}"})


def changing(changes: Callable[[Bench, float], Overrides]) -> Callable[[Bench, str, float], Unit]:
    return lambda bench, method, value: bench.plan(method, changes(bench, value))


def best_bound(runs: Grid[PlanRun], point: float) -> float:
    """Every run at a point bounds the same scenario. It is NaN where none gave a plan."""
    return float(np.fmax.reduce([series[point].lower_bound for series in runs.values()]))


@dataclass(frozen=True)
class Race(Exhibit):
    dial: Dial
    methods: Sequence[str]
    gauges: Sequence[Gauge]

    def units(self, bench: Bench) -> Grid[Unit]:
        values = bench.choose(full=self.dial.full, quick=self.dial.quick)
        return {
            method: {value: self.dial.unit_at(bench, method, value) for value in values}
            for method in (*self.methods, FAST)
        }

    def rows(self, runs: Grid[PlanRun], bench: Bench) -> Iterator[Row]:
        for method, series in _with_bound(runs).items():
            for value, run in series.items():
                readings = {gauge.column: _read(gauge, run) for gauge in self.gauges}
                status = "proved" if method == BOUND and run.feasible else run.status
                ending = {"status": status, "stop_reason": run.stop_reason, "cause": run.cause}
                yield {"method": method, self.dial.column: value, **readings, **ending}

    def panels(self, runs: Grid[PlanRun], bench: Bench) -> list[Panel]:
        impossible = [value for value, run in runs[FAST].items() if run.status == "no plan exists"]
        return [
            Panel(
                self.dial.label,
                gauge.label,
                [
                    Series(
                        method,
                        list(series),
                        [_shown(gauge, run) for run in series.values()],
                        look="limit" if method == BOUND else "points",
                        infeasible=[run.status == "infeasible" for run in series.values()],
                    )
                    for method, series in _with_bound(runs).items()
                ],
                impossible=impossible,
            )
            for gauge in self.gauges
        ]


def _read(gauge: Gauge, run: PlanRun) -> float:
    return run.excess if gauge.above_floor else run.objective


def _shown(gauge: Gauge, run: PlanRun) -> float:
    value = _read(gauge, run)
    return gauge.scale * value if value <= gauge.most else nan


def _with_bound(runs: Grid[PlanRun]) -> Grid[PlanRun]:
    """The lower bound as one more series."""
    bounds = {
        point: PlanRun(run.status, run.cause, best_bound(runs, point) if run.feasible else nan, floor=run.floor)
        for point, run in runs[FAST].items()
    }
    return {**runs, BOUND: bounds}
