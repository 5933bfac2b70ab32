"""The paper "Energy-efficient Federated Learning for UAV Communications" (Fu and Ku): Figs. 3 to 5, and its claims."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fedflight._core.convergence import energy_convergence_bound
from fedflight._report.paper_page import Panel, Row, Series
from fedflight._studies.reproduce.claims import (
    LEVEL,
    Assumption,
    Claim,
    Finding,
    Judge,
    Paper,
    baselines,
    feasible_pairs,
    grade,
    growth,
    is_least,
    share,
    span,
    tally,
    whether,
)
from fedflight._studies.reproduce.figures import FAST, Axis, Comparison, Figure, Grid, Metric, only, setting
from fedflight._studies.reproduce.runs import Evaluator, PlanRun
from fedflight._studies.units import Unit

PATHS = ("path-curve", "path-straight", "path-middle", "path-asymptotic")

_MODEL_SIZE = Axis(
    "model_size_mb",
    "model size (Mb)",
    setting("learning.model_size", "Mb"),
    full=(1.42496, 2.81557, 5.50014, 8.065, 10.5133),
    quick=(1.42496, 8.065, 10.5133),
)
# Fig. 3 starts at 8.065 Mb and goes up. No power lets all six devices share the band past 10.52 Mb.
_LARGE_MODEL_SIZE = replace(_MODEL_SIZE, full=(8.065, 9.3, 10.2, 10.45, 10.5133), quick=(8.065, 10.2, 10.5133))
_ENERGY = (
    Metric("energy_j", "total energy (kJ)", scale=1e-3),
    Metric("above_floor_j", "above the floor (J)", above_floor=True),
    Metric("above_floor_j", "the same, up to 2 J", above_floor=True, most=2),
)


@dataclass(frozen=True)
class _Paths(Figure[PlanRun]):
    def units(self, evaluator: Evaluator) -> Grid[Unit]:
        return {method: {0: evaluator.plan(method)} for method in ("eco", *PATHS, FAST)}

    def rows(self, runs: Grid[PlanRun], evaluator: Evaluator) -> Iterator[Row]:
        for method, series in runs.items():
            run = only(series)
            for index, (x, y) in enumerate(run.paths_m[-1] if run.paths_m else ()):
                yield {"series": method, "point": index, "x_m": x, "y_m": y, "status": run.status}
        for index, site in enumerate(evaluator.scenario["devices"]["sites"]):
            yield {"series": "devices", "point": index, "x_m": site["x"], "y_m": site["y"], "status": ""}

    def panels(self, runs: Grid[PlanRun], evaluator: Evaluator) -> list[Panel]:
        paths = []
        for method, series in runs.items():
            if (run := only(series)).paths_m:
                x, y = zip(*run.paths_m[-1], strict=True)
                paths.append(Series(method, x, y, infeasible=[not run.feasible] * len(x)))
        sites = evaluator.scenario["devices"]["sites"]
        devices = Series("devices", [site["x"] for site in sites], [site["y"] for site in sites], look="places")
        # Several paths lie on one line, and differ only in where along it they stop.
        progress = [replace(path, x=range(len(path.x)), y=path.x) for path in paths]
        return [Panel("x (m)", "y (m)", [*paths, devices], is_map=True), Panel("stop", "x (m)", progress)]


FIGURES = (
    Comparison(
        "fig3",
        "Who takes part",
        "ECO against every device in every round, and two random devices a round. The floor is what any plan spends: "
        "direct flight, the least hover and the least computation.",
        _LARGE_MODEL_SIZE,
        ("eco", "all-devices", "random-devices"),
        _ENERGY,
    ),
    Comparison(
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


def is_near_eco(rival: str, least_mb: float, most_mb: float) -> Judge[PlanRun]:
    def judge(runs: Grid[PlanRun]) -> Finding:
        sizes = [size for size in runs["eco"] if least_mb <= size <= most_mb]
        pairs = feasible_pairs(runs, "eco", rival)
        gaps_j = {size: pairs[size][1].objective - pairs[size][0].objective for size in sizes if size in pairs}
        grades = [grade(gaps_j[size] / pairs[size][0].objective, 0) if size in gaps_j else "fails" for size in sizes]
        if not gaps_j:
            return Finding(grades, f"{rival} and eco are not both feasible")
        total_kj = max(pairs[size][0].objective for size in gaps_j) / 1e3
        extent = span(list(gaps_j.values()), "{:.2g} J".format)
        return Finding(grades, f"it spends {extent} more than ECO's {total_kj:.2f} kJ")

    return judge


def gain_grows(runs: Grid[PlanRun]) -> Finding:
    pairs = feasible_pairs(runs, "eco", "all-devices")
    gains_j = {size: rival.objective - eco.objective for size, (eco, rival) in pairs.items()}
    listed = ", ".join(f"{gain_j:.3g} J at {size:.4g} Mb" for size, gain_j in gains_j.items())
    grades = [grade(growth(earlier, later)) for earlier, later in pairwise(gains_j.values())]
    return Finding(grades, f"against all-devices it is {listed or 'nothing that can be compared'}")


def saves_much(runs: Grid[PlanRun]) -> Finding:
    """Against each feasible baseline at each size."""
    savings = [1 - eco.objective / rival.objective for eco, rival in _all_pairs(runs)]
    cases = [saving > LEVEL for saving in savings]
    extent = f"; the savings are {span(savings, share)}" if savings else ""
    return Finding(
        [grade(saving) for saving in savings], f"over {LEVEL:.0%} of the total in {tally(cases, 'comparisons')}{extent}"
    )


def converges_better(runs: Grid[PlanRun]) -> Finding:
    """The paper trains no model, so this goes by its bound (25), which rises with the mixing that `check` reports."""
    mixings = [[run.limits["learning.bound"][0] for run in pair] for pair in _all_pairs(runs)]
    gains = [1 - eco / rival for eco, rival in mixings]
    lower = tally([gain > 0 for gain in gains], "comparisons")
    return Finding([grade(gain) for gain in gains], f"its bound (25) is the lower in {lower}")


def straight_is_infeasible(runs: Grid[PlanRun]) -> Finding:
    large = [run for size, run in runs["path-straight"].items() if size >= 5.5]
    cases = [not run.feasible for run in large]
    powers_w = [run.limits["devices.max_power"] for run in large if run.feasible]
    measured = f"infeasible at {tally(cases, 'sizes')}"
    if powers_w:
        needed_mw, allowed_mw = 1e3 * np.max(powers_w, axis=0)
        measured += f"; it needs at most {needed_mw:.0f} mW of the {allowed_mw:.0f} mW allowed"
    return Finding([whether(case) for case in cases], measured)


def theorem(_: Grid[PlanRun]) -> Finding:
    """Six devices have the losses (w - c)^2 / 2, and only the first two train. docs/convergence.md explains it."""
    centres, weights = np.array([1.0, 1, 1, -1, -1, -1]), np.array([0.5, 0.5, 0, 0, 0, 0])
    rounds, steps, rate, model = 1000, 5, 1e-3, 0.0
    for _round in range(rounds):
        model = weights @ (centres + (model - centres) * (1 - rate) ** steps)
    excess_loss = np.mean((model - centres) ** 2 - centres**2) / 2
    bound = energy_convergence_bound(
        np.tile(weights, (rounds, 1)),
        local_steps=steps,
        learning_rate=rate,
        smoothness=1,
        convexity=1,
        gradient_variance=0,
        gradient_square_norm=4,
        optimum_square_spread=1,
        initial_square_distance=0,
    )
    measured = f"with two of six devices training, a loss of {excess_loss:.3f} against a bound of {bound:.3f}"
    return Finding([whether(excess_loss <= bound)], measured)


def _all_pairs(runs: Grid[PlanRun]) -> list[tuple[PlanRun, PlanRun]]:
    return [pair for rival in baselines(runs, "eco") for pair in feasible_pairs(runs, "eco", rival).values()]


_PLAN = ("rotor", "local steps", "loss constants")
_SIZES = (*_PLAN, "model sizes")
_PATH = (*_PLAN, "path shapes")

CLAIMS = (
    Claim(None, "The expected excess loss is at most (24), whoever takes part", theorem, source="Theorem 1"),
    Claim("fig3", "At 8.065 Mb, fixed participation is close to ECO", is_near_eco("all-devices", 8.065, 8.065), _PLAN),
    Claim("fig3", "From that size up, ECO spends less than both baselines", is_least("eco"), _SIZES),
    Claim("fig3", "The gain from choosing participants grows with the model", gain_grows, _SIZES),
    Claim("fig4", "ECO spends the least at every model size", is_least("eco"), _PATH),
    Claim("fig4", "At 1.42 and 2.82 Mb, the straight path is close to ECO", is_near_eco("path-straight", 0, 3), _PLAN),
    Claim("fig4", "From 5.50 to 10.51 Mb, the straight path is infeasible", straight_is_infeasible, _PLAN[1:]),
    Claim(
        "fig3",
        "ECO spends significantly less than the other designs of participation",
        saves_much,
        _SIZES,
        "Conclusion",
    ),
    Claim("fig4", "ECO spends significantly less than the fixed paths", saves_much, _PATH, "Conclusion"),
    Claim(
        "fig3",
        "ECO's model converges better than the other designs of participation",
        converges_better,
        _PLAN[1:],
        "Conclusion",
    ),
)


_LOSS_CONSTANTS = (
    "smoothness",
    "convexity",
    "learning_rate",
    "gradient_variance",
    "gradient_square_norm",
    "optimum_square_spread",
    "initial_square_distance",
)

PAPER = Paper(
    "energy",
    "Energy-efficient Federated Learning for UAV Communications",
    "Fu and Ku",
    FIGURES,
    CLAIMS,
    [
        Assumption("rotor", ["uav.propulsion"]),
        Assumption("local steps", ["learning.local_steps"]),
        Assumption(
            "loss constants",
            [f"learning.bound.{name}" for name in _LOSS_CONSTANTS],
            "The last was chosen so that (25) binds, which two devices a round then break.",
        ),
        Assumption("model sizes", words="Fig. 3 starts at the paper's 8.065 Mb, and ends at Fig. 4's largest size."),
        Assumption("path shapes", words="The curve, middle and asymptotic paths pass through the devices' centre."),
    ],
)
