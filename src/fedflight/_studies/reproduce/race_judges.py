"""Judges for the runs of a race. Only feasible plans are compared, and an infeasible one never wins."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from fedflight._studies.reproduce.claims import LEVEL, Finding, Judge, by_count, by_size, span, tally
from fedflight._studies.reproduce.exhibit import FAST, Grid
from fedflight._studies.reproduce.runs import PlanRun


def feasible_pairs(runs: Grid[PlanRun], method: str, rival: str) -> dict[float, tuple[PlanRun, PlanRun]]:
    """Both runs, at each point where both are feasible."""
    pairs = {point: (run, runs[rival][point]) for point, run in runs[method].items()}
    return {point: pair for point, pair in pairs.items() if all(run.feasible for run in pair)}


def saves(method: str, rival: str, stated_percent: float) -> Judge:
    """It is judged at the highest point, which is the only one that either paper ever names."""

    def judge(runs: Grid[PlanRun]) -> Finding:
        pairs, highest = feasible_pairs(runs, method, rival), max(runs[method])
        if highest not in pairs:
            return Finding("untested", f"{method} and {rival} are not both feasible at the highest value")
        savings = {point: 1 - own.objective / other.objective for point, (own, other) in pairs.items()}
        extent = span(list(savings.values()), "{:.1%}".format)
        others = f" at the highest value, and {extent} over all" * (len(savings) > 1)
        return Finding(by_size(stated_percent, 100 * savings[highest]), f"{savings[highest]:.1%} less{others}")

    return judge


def is_least(method: str, least_point: float = float("-inf")) -> Judge:
    """No feasible baseline is lower, at any point from `least_point` up at which some scheme is feasible."""

    def judge(runs: Grid[PlanRun]) -> Finding:
        wins, better, infeasible = [], [], []
        for point in (point for point in runs[method] if point >= least_point):
            field = {name: series[point] for name, series in runs.items() if name != FAST}
            if excess := {name: run.excess for name, run in field.items() if run.feasible}:
                best = min(excess, key=excess.__getitem__)
                wins.append(method in excess and excess[method] <= excess[best] * (1 + LEVEL))
                better += [] if wins[-1] else [f"{best} at {point:g}"]
                infeasible += [
                    f"{name} is {'lower but ' * (run.excess < excess[best])}infeasible"
                    for name, run in field.items()
                    if not run.feasible
                ]
        notes = [f"least or level at {tally(wins, 'points')}"]
        notes += [f"beaten by {', '.join(better)}"] * bool(better)
        notes += [f"{fault} at {count}" for fault, count in Counter(infeasible).items()]
        return Finding(by_count(wins), "; ".join(notes))

    return judge


def ranks(order: Sequence[str]) -> Judge:
    """The objective rises along `order`, at each point where all are feasible."""

    def judge(runs: Grid[PlanRun]) -> Finding:
        points = [point for point in runs[order[0]] if all(runs[name][point].feasible for name in order)]
        found = [sorted(order, key=lambda name: runs[name][point].objective) for point in points]
        cases = [ranking == list(order) for ranking in found]
        if len(found) == 1:
            return Finding(by_count(cases), " < ".join(found[0]))
        last = f"; at the last, {' < '.join(found[-1])}" if found else ""
        return Finding(by_count(cases), f"so at {tally(cases, 'points')}{last}")

    return judge


def all_move(*, up: bool) -> Judge:
    """Each scheme ends clearly on that side of where it began, and takes no clear step the other way."""

    def judge(runs: Grid[PlanRun]) -> Finding:
        cases, changes = [], []
        for name, series in runs.items():
            if name != FAST and len(values := _feasible_objectives(series)) > 1:
                rising = values if up else values[::-1]
                steady = all(later >= earlier * (1 - LEVEL) for earlier, later in pairwise(rising))
                cases.append(steady and rising[-1] > rising[0] * (1 + LEVEL))
                changes.append(f"{name} {values[-1] / values[0] - 1:+.1%}" + " (unsteadily)" * (not steady))
        return Finding(by_count(cases), f"from first to last: {', '.join(changes) or 'no scheme has two plans'}")

    return judge


def rises_slowest(method: str) -> Judge:
    def judge(runs: Grid[PlanRun]) -> Finding:
        cases, ratios = [], []
        for rival in (name for name in runs if name not in (method, FAST)):
            if len(pairs := list(feasible_pairs(runs, method, rival).values())) > 1:
                own, other = (last.objective - first.objective for first, last in zip(pairs[0], pairs[-1], strict=True))
                cases.append(own < other * (1 - LEVEL))
                ratios.append(f"by {own:.1f} s against {other:.1f} s for {rival}")
        return Finding(by_count(cases), f"it rises {', '.join(ratios)}" if ratios else "too few feasible plans")

    return judge


def _feasible_objectives(series: Mapping[float, PlanRun]) -> list[float]:
    return [run.objective for run in series.values() if run.feasible]
