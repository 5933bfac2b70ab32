"""What the energy paper states."""

from itertools import pairwise

import numpy as np

from fedflight._studies.reproduce.claims import LEVEL, Claim, Finding, Judge, grade, growth, share, span, tally, whether
from fedflight._studies.reproduce.exhibit import FAST, Grid
from fedflight._studies.reproduce.race_judges import feasible_pairs, is_least
from fedflight._studies.reproduce.runs import PlanRun
from fedflight._training.convergence import energy_convergence_bound


def is_near_eco(rival: str, least_mb: float, most_mb: float) -> Judge:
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
    used = (
        "; it needs at most {:.0f} mW of the {:.0f} mW allowed".format(*np.max(powers_w, axis=0) * 1e3)
        if powers_w
        else ""
    )
    return Finding([whether(case) for case in cases], f"infeasible at {tally(cases, 'sizes')}{used}")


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
    rivals = (name for name in runs if name not in ("eco", FAST))
    return [pair for rival in rivals for pair in feasible_pairs(runs, "eco", rival).values()]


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
