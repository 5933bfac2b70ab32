"""What the latency paper states about planning."""

import numpy as np

from fedflight._studies.reproduce.claims import LEVEL, Claim, Finding, grade, growth
from fedflight._studies.reproduce.exhibit import FAST, Grid, only
from fedflight._studies.reproduce.latency.planning_figures import BASE, FLIGHT, SENSING, T_OPT
from fedflight._studies.reproduce.race import best_bound
from fedflight._studies.reproduce.race_judges import all_move, is_least, ranks, rises_slowest, saves
from fedflight._studies.reproduce.runs import PlanRun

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


def _savings(figure: str, percents: dict[str, float], depends_on: tuple[str, ...] = _SWEEP) -> list[Claim]:
    """Several savings also imply an order of the baselines."""
    claims = [
        Claim(figure, f"T-OPT takes {percent:.2f}% less than {rival.upper()}", saves(T_OPT, rival, percent), depends_on)
        for rival, percent in percents.items()
    ]
    order = sorted(percents, key=percents.__getitem__)
    ranking = Claim(figure, f"In latency, {' < '.join(order).upper()}", ranks(order), depends_on)
    return claims + [ranking] * (len(order) > 1)


def _falls(figure: str, resource: str) -> Claim:
    return Claim(figure, f"Every scheme's latency falls with more {resource}", all_move(up=False), _SWEEP)


def _always_least(figure: str) -> Claim:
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
