"""The latency paper's Figs. 5 to 11, one more on what the baselines leave fixed, and its claims about planning."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedflight._files.overrides import Overrides
from fedflight._report.paper_page import Panel, Row, Series
from fedflight._studies.reproduce.claims import (
    LEVEL,
    Claim,
    Finding,
    all_move,
    grade,
    growth,
    is_least,
    ranks,
    rises_slowest,
    saves,
)
from fedflight._studies.reproduce.figures import (
    BOUND,
    FAST,
    Axis,
    Comparison,
    Figure,
    Grid,
    Metric,
    best_bound,
    changing,
    only,
    setting,
)
from fedflight._studies.reproduce.runs import Evaluator, PlanRun
from fedflight._studies.units import Unit

T_OPT, SENSING, FLIGHT, BASE = SCHEMES = ("t-opt", "uav-ss-pc", "uav-t-ra", "bs-ra")
USUAL_SHARE = 0.5

_LATENCY = Metric("latency_s", "latency (s)")


@dataclass(frozen=True)
class _Iterations(Figure[PlanRun]):
    def units(self, evaluator: Evaluator) -> Grid[Unit]:
        return {method: {0: evaluator.plan(method)} for method in (*SCHEMES, FAST)}

    def rows(self, runs: Grid[PlanRun], evaluator: Evaluator) -> Iterator[Row]:
        for method in SCHEMES:
            run = only(runs[method])
            for index, latency_s in enumerate(run.history):
                yield {"method": method, "iteration": index, "latency_s": latency_s, "status": run.status}
        fast = only(runs[FAST])
        yield {"method": FAST, "iteration": None, "latency_s": fast.objective, "status": fast.status}
        yield {"method": BOUND, "iteration": None, "latency_s": best_bound(runs, 0), "status": "proved"}

    def panels(self, runs: Grid[PlanRun], evaluator: Evaluator) -> list[Panel]:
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
class _PathByIteration(Figure[PlanRun]):
    def units(self, evaluator: Evaluator) -> Grid[Unit]:
        return {T_OPT: {0: evaluator.plan(T_OPT, bowed=True)}, FAST: {0: evaluator.plan(FAST)}}

    def rows(self, runs: Grid[PlanRun], evaluator: Evaluator) -> Iterator[Row]:
        for series in self._paths(runs):
            for slot, (x, y) in enumerate(zip(series.x, series.y, strict=True)):
                yield {"series": series.label, "slot": slot, "x_m": x, "y_m": y}

    def panels(self, runs: Grid[PlanRun], evaluator: Evaluator) -> list[Panel]:
        base = Series("base", [evaluator.scenario["base"]["x"]], [evaluator.scenario["base"]["y"]], look="places")
        return [Panel("x (m)", "y (m)", [*self._paths(runs), base], is_map=True)]

    def _paths(self, runs: Grid[PlanRun]) -> Iterator[Series]:
        for index, path_m in enumerate(only(runs[T_OPT]).paths_m[:-1]):
            x, y = zip(*path_m, strict=True)
            yield Series(f"iteration {index}" if index else "start", x, y, look="step")
        x, y = zip(*only(runs[FAST]).paths_m[-1], strict=True)
        yield Series(FAST, x, y, look="limit")


def _system_bandwidth(evaluator: Evaluator, megahertz: float) -> Overrides:
    """The base sends on all of it, and the UAVs divide it."""
    uavs = len(evaluator.scenario["uavs"]["sites"])
    return {"base.bandwidth": f"{megahertz:g} MHz", "uavs.bandwidth": f"{megahertz / uavs:g} MHz"}


def _budget_for_each_round(evaluator: Evaluator, joules: float) -> Overrides:
    return {"uavs.energy_budget": f"{joules * evaluator.scenario['mission']['rounds']:g} J"}


def _at_share(evaluator: Evaluator, method: str, share: float) -> Unit:
    return evaluator.plan(method) if method == FAST or share == USUAL_SHARE else evaluator.plan(method, share=share)


def _comparison(name: str, title: str, caption: str, methods: tuple[str, ...], axis: Axis) -> Comparison:
    return Comparison(name, title, caption, axis, methods, [_LATENCY])


FIGURES = (
    _Iterations(
        "fig5",
        "Latency by iteration",
        "All four schemes start from the same plan, and stop when an iteration gains under 0.01%.",
    ),
    _comparison(
        "fig6a",
        "The UAVs' sensing power",
        "Over the paper's range. With the assumed radar, a weak one reaches too few targets for twenty UAVs.",
        (T_OPT, SENSING),
        Axis(
            "max_sensing_power_dbm",
            "most sensing power (dBm)",
            setting("uavs.max_sensing_power", "dBm"),
            full=(5, 10, 15, 20, 22.5, 25),
            quick=(5, 15, 20, 25),
        ),
    ),
    _comparison(
        "fig6b",
        "The UAVs' clock",
        "Up to the paper's 2 GHz.",
        (T_OPT, FLIGHT),
        Axis("uav_cpu_ghz", "fastest UAV clock (GHz)", setting("uavs.cpu", "GHz"), (0.5, 1, 1.5, 2), (0.5, 1, 2)),
    ),
    _comparison(
        "fig6c",
        "The UAVs' transmit power",
        "Over the paper's range.",
        (T_OPT, FLIGHT),
        Axis(
            "max_uplink_power_dbm",
            "most uplink power (dBm)",
            setting("uavs.max_power", "dBm"),
            full=(5, 10, 15, 20, 25),
            quick=(5, 15, 25),
        ),
    ),
    _comparison(
        "fig7a",
        "The base's clock",
        "Up to the paper's 10 GHz.",
        (T_OPT, BASE),
        Axis("base_cpu_ghz", "fastest base clock (GHz)", setting("base.cpu", "GHz"), (2.5, 5, 7.5, 10), (2.5, 5, 10)),
    ),
    _comparison(
        "fig7b",
        "The base's transmit power",
        "Over the paper's range.",
        (T_OPT, BASE),
        Axis(
            "max_base_power_dbm",
            "most base power (dBm)",
            setting("base.max_power", "dBm"),
            full=(15, 20, 25, 30, 35),
            quick=(15, 25, 35),
        ),
    ),
    _comparison(
        "fig8",
        "The model's size",
        "The upload and the download grow with it. The paper's text gives no sizes.",
        SCHEMES,
        Axis(
            "model_size_mb",
            "model size (Mb)",
            setting("learning.model_size", "Mb"),
            full=(1.6, 3.2, 4.8, 6.4),
            quick=(1.6, 3.2, 6.4),
        ),
    ),
    _comparison(
        "fig9",
        "The system's bandwidth",
        "The base sends on all of it, and the UAVs divide it. The paper's text gives only 20 MHz.",
        SCHEMES,
        Axis("bandwidth_mhz", "system bandwidth (MHz)", changing(_system_bandwidth), (10, 20, 30, 40), (10, 20, 40)),
    ),
    _comparison(
        "fig10",
        "The UAVs' energy budget",
        "A budget spans the mission, and is shown divided by its rounds. The paper's text gives no budgets.",
        SCHEMES,
        Axis(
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
    _comparison(
        "shares",
        "What the baselines leave fixed",
        "A baseline holds the powers and clocks that it does not choose at a share of their maxima, from which t-opt "
        "starts too. The paper does not give that share. It is one half in every other figure.",
        SCHEMES,
        Axis("fixed_share", "fixed share of each maximum", _at_share, (0.25, 0.5, 0.75, 1), (0.25, 0.5, 1)),
    ),
)


_STATED_ITERATIONS = 5
_SCENARIO = ("radar", "targets", "link", "flight", "payload", "workload", "budget")
_SCHEME = (*_SCENARIO, "start", "fixed share")
_SWEEP = (*_SCHEME, "swept values")


def settles_early(runs: Grid[PlanRun]) -> Finding:
    history = only(runs[T_OPT]).history
    above = min(history[: _STATED_ITERATIONS + 1]) / min(history) - 1
    measured = f"it is then {above:.2%} above where it stops, after {len(history) - 1} iterations"
    return Finding([grade(above, 0)], measured)


def is_optimal(runs: Grid[PlanRun]) -> Finding:
    """Only the bound can prove it, and only a better plan can refute it."""
    own, fast, bound_s = only(runs[T_OPT]), only(runs[FAST]), best_bound(runs, 0)
    measured = f"{own.objective:.2f} s, where fast takes {fast.objective:.2f} s and the lower bound is {bound_s:.2f} s"
    if own.feasible and own.objective <= bound_s * (1 + LEVEL):
        return Finding(["holds"], measured)
    beaten = not own.feasible or (fast.feasible and own.objective > fast.objective * (1 + LEVEL))
    return Finding(["fails" if beaten else "untested"], measured)


def time_to_solve(runs: Grid[PlanRun]) -> Finding:
    run = only(runs[T_OPT])
    iteration_s = run.solve_seconds / max(len(run.history) - 1, 1)
    return Finding([], f"{iteration_s:.1f} s an iteration, with Clarabel on this machine and at this size")


def straightens(runs: Grid[PlanRun]) -> Finding:
    """From the first path to the last, it strays less far from the line to the base."""
    paths_m = np.array(only(runs[T_OPT]).paths_m[:-1]) @ np.array([1, 1j])  # The base is at the origin.
    heading = paths_m[0, 0] / abs(paths_m[0, 0])
    strays_m = np.abs((paths_m / heading).imag).max(axis=1)
    measured = (
        f"from the start on, it strays {', '.join(f'{stray_m:.0f}' for stray_m in strays_m)} m from the straight line"
    )
    return Finding([grade(growth(strays_m[-1], strays_m[0]))], measured)


def _savings(figure: str, percents: dict[str, float], depends_on: tuple[str, ...] = _SWEEP) -> list[Claim[PlanRun]]:
    """Several savings also imply an order of the baselines."""
    claims = [
        Claim(figure, f"T-OPT takes {percent:.2f}% less than {rival.upper()}", saves(T_OPT, rival, percent), depends_on)
        for rival, percent in percents.items()
    ]
    order = sorted(percents, key=percents.__getitem__)
    ranking = Claim(figure, f"In latency, {' < '.join(order).upper()}", ranks(order), depends_on)
    return [*claims, ranking] if len(order) > 1 else claims


def _falls(figure: str, resource: str) -> Claim[PlanRun]:
    return Claim(figure, f"Every scheme's latency falls with more {resource}", all_move(up=False), _SWEEP)


def _always_least(figure: str) -> Claim[PlanRun]:
    return Claim(figure, "T-OPT has the least latency throughout", is_least(T_OPT), _SWEEP)


CLAIMS = (
    *_savings("fig5", {SENSING: 29.39, FLIGHT: 11.96, BASE: 42.49}, _SCHEME),
    Claim("fig5", "T-OPT is steady after the fifth iteration", settles_early, _SCHEME),
    Claim("fig5", "Algorithm 1 finds optimal solutions", is_optimal, _SCHEME, "Conclusion"),
    Claim("fig5", "An iteration takes about 13 s with MOSEK", time_to_solve, ("flight", "workload"), "Section IV"),
    *_savings("fig6a", {SENSING: 14.33}),
    _falls("fig6a", "sensing power"),
    *_savings("fig6b", {FLIGHT: 19.17}),
    _falls("fig6b", "UAV clock speed"),
    *_savings("fig6c", {FLIGHT: 15.94}),
    _falls("fig6c", "uplink power"),
    *_savings("fig7a", {BASE: 20.49}),
    *_savings("fig7b", {BASE: 14.46}),
    *_savings("fig8", {FLIGHT: 10.73, SENSING: 19.55, BASE: 22.12}),
    Claim("fig8", "Every scheme's latency rises with the model's size", all_move(up=True), _SWEEP),
    Claim("fig8", "T-OPT's latency rises the slowest", rises_slowest(T_OPT), _SWEEP),
    *_savings("fig9", {FLIGHT: 5.07, SENSING: 12.30, BASE: 19.25}),
    _falls("fig9", "bandwidth"),
    _always_least("fig9"),
    *_savings("fig10", {FLIGHT: 6.79, SENSING: 12.93}),
    _falls("fig10", "energy"),
    _always_least("fig10"),
    Claim("fig11", "The path grows straighter over seven iterations", straightens, _SCHEME),
)
