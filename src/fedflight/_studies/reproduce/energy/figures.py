"""Figs. 3 to 5."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from fedflight._report.paper_plots import Panel, Series
from fedflight._studies.reproduce.bench import Bench
from fedflight._studies.reproduce.exhibit import FAST, Exhibit, Grid, Row, only
from fedflight._studies.reproduce.race import Dial, Gauge, Race, setting
from fedflight._studies.reproduce.runs import PlanRun
from fedflight._studies.units import Unit

PATHS = ("path-curve", "path-straight", "path-middle", "path-asymptotic")

_MODEL_SIZE = Dial(
    "model_size_mb",
    "model size (Mb)",
    setting("learning.model_size", "Mb"),
    full=(1.42496, 2.81557, 5.50014, 8.065, 10.5133),
    quick=(1.42496, 8.065, 10.5133),
)
# Fig. 3 starts at 8.065 Mb and goes up. No power lets all six devices share the band past 10.52 Mb.
_LARGE_MODEL_SIZE = replace(_MODEL_SIZE, full=(8.065, 9.3, 10.2, 10.45, 10.5133), quick=(8.065, 10.2, 10.5133))
_ENERGY = (
    Gauge("energy_j", "total energy (kJ)", scale=1e-3),
    Gauge("above_floor_j", "above the floor (J)", above_floor=True),
    Gauge("above_floor_j", "the same, up to 2 J", above_floor=True, most=2),
)


@dataclass(frozen=True)
class _Paths(Exhibit):
    def units(self, bench: Bench) -> Grid[Unit]:
        return {method: {0: bench.plan(method)} for method in ("eco", *PATHS, FAST)}

    def rows(self, runs: Grid[PlanRun], bench: Bench) -> Iterator[Row]:
        for method, series in runs.items():
            run = only(series)
            for index, (x, y) in enumerate(run.paths_m[-1] if run.paths_m else ()):
                yield {"series": method, "point": index, "x_m": x, "y_m": y, "status": run.status}
        for index, site in enumerate(bench.scenario["devices"]["sites"]):
            yield {"series": "devices", "point": index, "x_m": site["x"], "y_m": site["y"], "status": ""}

    def panels(self, runs: Grid[PlanRun], bench: Bench) -> list[Panel]:
        places: dict[str, list[Row]] = {}
        for row in self.rows(runs, bench):
            places.setdefault(row["series"], []).append(row)
        series = [
            Series(
                name,
                [row["x_m"] for row in rows],
                [row["y_m"] for row in rows],
                look="places" if name == "devices" else "points",
                infeasible=[row["status"] == "infeasible" for row in rows],
            )
            for name, rows in places.items()
        ]
        # Several paths lie on one line, and differ only in where along it they stop.
        progress = [replace(path, x=range(len(path.x)), y=path.x) for path in series if path.look == "points"]
        return [Panel("x (m)", "y (m)", series, is_map=True), Panel("stop", "x (m)", progress)]


FIGURES = (
    Race(
        "fig3",
        "Who takes part",
        "ECO against every device in every round, and two random devices a round. The floor is what any plan spends: "
        "direct flight, the least hover and the least computation.",
        _LARGE_MODEL_SIZE,
        ("eco", "all-devices", "random-devices"),
        _ENERGY,
    ),
    Race(
        "fig4",
        "Which path is flown",
        "ECO against four fixed paths, along which all else is optimised as in ECO.",
        _MODEL_SIZE,
        ("eco", *PATHS),
        _ENERGY,
    ),
    _Paths(
        "fig5",
        "The paths",
        "Each method's stops for the 8.065 Mb model. The paper only draws its three bent paths, so they are assumed.",
    ),
)
