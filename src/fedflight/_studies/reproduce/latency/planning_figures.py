"""Figs. 5 to 11, and one more on what the baselines leave fixed."""

from collections.abc import Iterator
from dataclasses import dataclass

from fedflight._files.overrides import Overrides
from fedflight._report.paper_plots import Panel, Series
from fedflight._studies.reproduce.bench import Bench
from fedflight._studies.reproduce.exhibit import BOUND, FAST, Exhibit, Grid, Row, only
from fedflight._studies.reproduce.race import Dial, Gauge, Race, best_bound, changing, setting
from fedflight._studies.reproduce.runs import PlanRun
from fedflight._studies.units import Unit

T_OPT, SENSING, FLIGHT, BASE = SCHEMES = ("t-opt", "uav-ss-pc", "uav-t-ra", "bs-ra")
USUAL_SHARE = 0.5

_LATENCY = Gauge("latency_s", "latency (s)")


@dataclass(frozen=True)
class _Iterations(Exhibit):
    def units(self, bench: Bench) -> Grid[Unit]:
        return {method: {0: bench.plan(method)} for method in (*SCHEMES, FAST)}

    def rows(self, runs: Grid[PlanRun], bench: Bench) -> Iterator[Row]:
        for method in SCHEMES:
            run = only(runs[method])
            for index, latency_s in enumerate(run.history):
                yield {"method": method, "iteration": index, "latency_s": latency_s, "status": run.status}
        fast = only(runs[FAST])
        yield {"method": FAST, "iteration": None, "latency_s": fast.objective, "status": fast.status}
        yield {"method": BOUND, "iteration": None, "latency_s": best_bound(runs, 0), "status": "proved"}

    def panels(self, runs: Grid[PlanRun], bench: Bench) -> list[Panel]:
        schemes = {method: only(runs[method]) for method in SCHEMES}
        lines = [
            Series(method, range(len(run.history)), run.history, infeasible=[not run.feasible] * len(run.history))
            for method, run in schemes.items()
        ]
        ends = 0, max(len(run.history) for run in schemes.values()) - 1
        fast = Series(FAST, ends, [only(runs[FAST]).objective] * 2, look="curve")
        bound = Series(BOUND, ends, [best_bound(runs, 0)] * 2, look="limit")
        return [Panel("iteration", _LATENCY.label, [*lines, fast, bound])]


@dataclass(frozen=True)
class _PathByIteration(Exhibit):
    def units(self, bench: Bench) -> Grid[Unit]:
        return {T_OPT: {0: bench.plan(T_OPT, bowed=True)}, FAST: {0: bench.plan(FAST)}}

    def rows(self, runs: Grid[PlanRun], bench: Bench) -> Iterator[Row]:
        for series in self._paths(runs):
            for slot, (x, y) in enumerate(zip(series.x, series.y, strict=True)):
                yield {"series": series.label, "slot": slot, "x_m": x, "y_m": y}

    def panels(self, runs: Grid[PlanRun], bench: Bench) -> list[Panel]:
        base = Series("base", [bench.scenario["base"]["x"]], [bench.scenario["base"]["y"]], look="places")
        return [Panel("x (m)", "y (m)", [*self._paths(runs), base], is_map=True)]

    def _paths(self, runs: Grid[PlanRun]) -> Iterator[Series]:
        for index, path_m in enumerate(only(runs[T_OPT]).paths_m[:-1]):
            x, y = zip(*path_m, strict=True)
            yield Series(f"iteration {index}" if index else "start", x, y, look="step")
        x, y = zip(*only(runs[FAST]).paths_m[-1], strict=True)
        yield Series(FAST, x, y, look="limit")


def _system_bandwidth(bench: Bench, megahertz: float) -> Overrides:
    """The base sends on all of it, and the UAVs divide it."""
    uavs = len(bench.scenario["uavs"]["sites"])
    return {"base.bandwidth": f"{megahertz:g} MHz", "uavs.bandwidth": f"{megahertz / uavs:g} MHz"}


def _budget_for_each_round(bench: Bench, joules: float) -> Overrides:
    return {"uavs.energy_budget": f"{joules * bench.scenario['mission']['rounds']:g} J"}


def _at_share(bench: Bench, method: str, share: float) -> Unit:
    return bench.plan(method) if method == FAST or share == USUAL_SHARE else bench.plan(method, share=share)


def _race(name: str, title: str, caption: str, methods: tuple[str, ...], dial: Dial) -> Race:
    return Race(name, title, caption, dial, methods, [_LATENCY])


FIGURES = (
    _Iterations(
        "fig5",
        "Latency by iteration",
        "All four schemes start from the same plan, and stop when an iteration gains under 0.01%.",
    ),
    _race(
        "fig6a",
        "The UAVs' sensing power",
        "Over the paper's range. With the assumed radar, a weak one reaches too few targets for twenty UAVs.",
        (T_OPT, SENSING),
        Dial(
            "max_sensing_power_dbm",
            "most sensing power (dBm)",
            setting("uavs.max_sensing_power", "dBm"),
            full=(5, 10, 15, 20, 22.5, 25),
            quick=(5, 15, 20, 25),
        ),
    ),
    _race(
        "fig6b",
        "The UAVs' clock",
        "Up to the paper's 2 GHz.",
        (T_OPT, FLIGHT),
        Dial("uav_cpu_ghz", "fastest UAV clock (GHz)", setting("uavs.cpu", "GHz"), (0.5, 1, 1.5, 2), (0.5, 1, 2)),
    ),
    _race(
        "fig6c",
        "The UAVs' transmit power",
        "Over the paper's range.",
        (T_OPT, FLIGHT),
        Dial(
            "max_uplink_power_dbm",
            "most uplink power (dBm)",
            setting("uavs.max_power", "dBm"),
            full=(5, 10, 15, 20, 25),
            quick=(5, 15, 25),
        ),
    ),
    _race(
        "fig7a",
        "The base's clock",
        "Up to the paper's 10 GHz.",
        (T_OPT, BASE),
        Dial("base_cpu_ghz", "fastest base clock (GHz)", setting("base.cpu", "GHz"), (2.5, 5, 7.5, 10), (2.5, 5, 10)),
    ),
    _race(
        "fig7b",
        "The base's transmit power",
        "Over the paper's range.",
        (T_OPT, BASE),
        Dial(
            "max_base_power_dbm",
            "most base power (dBm)",
            setting("base.max_power", "dBm"),
            full=(15, 20, 25, 30, 35),
            quick=(15, 25, 35),
        ),
    ),
    _race(
        "fig8",
        "The model's size",
        "The upload and the download grow with it. The paper's text gives no sizes.",
        SCHEMES,
        Dial(
            "model_size_mb",
            "model size (Mb)",
            setting("learning.model_size", "Mb"),
            full=(1.6, 3.2, 4.8, 6.4),
            quick=(1.6, 3.2, 6.4),
        ),
    ),
    _race(
        "fig9",
        "The system's bandwidth",
        "The base sends on all of it, and the UAVs divide it. The paper's text gives only 20 MHz.",
        SCHEMES,
        Dial("bandwidth_mhz", "system bandwidth (MHz)", changing(_system_bandwidth), (10, 20, 30, 40), (10, 20, 40)),
    ),
    _race(
        "fig10",
        "The UAVs' energy budget",
        "A budget spans the mission, and is shown divided by its rounds. The paper's text gives no budgets.",
        SCHEMES,
        Dial(
            "budget_per_round_j",
            "energy budget for each round (J)",
            changing(_budget_for_each_round),
            full=(0.6, 0.8, 1.2, 1.6, 2),
            quick=(0.8, 1.2, 2),
        ),
    ),
    _PathByIteration(
        "fig11",
        "The path by iteration",
        "One UAV in the first round. The usual start of t-opt is already straight, so here it starts from a bow.",
    ),
    _race(
        "shares",
        "What the baselines leave fixed",
        "A baseline holds the powers and clocks that it does not choose at a share of their maxima, from which t-opt "
        "starts too. The paper does not give that share. It is one half in every other figure.",
        SCHEMES,
        Dial("fixed_share", "fixed share of each maximum", _at_share, (0.25, 0.5, 0.75, 1), (0.25, 0.5, 1)),
    ),
)
