"""Judges for the runs of a race. Only feasible plans are compared, and an infeasible one never wins."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from fedflight._studies.reproduce.claims import LEVEL, Finding, Judge, Verdict, grade, growth, share, span, tally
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
            return Finding([], f"{method} and {rival} are not both feasible at the highest value")
        savings = {point: 1 - own.objective / other.objective for point, (own, other) in pairs.items()}
        extent = span(list(savings.values()), "{:.1%}".format)
        others = f" at the highest value, and {extent} over all" * (len(savings) > 1)
        return Finding([grade(savings[highest], stated_percent / 100)], f"{savings[highest]:.1%} less{others}")

    return judge


def is_least(method: str) -> Judge:
    """At each point, `method` is held against the best feasible baseline."""

    def judge(runs: Grid[PlanRun]) -> Finding:
        grades: list[Verdict] = []
        leads: list[float] = []
        faults: Counter[str] = Counter()
        for point, own in runs[method].items():
            field = {name: series[point] for name, series in runs.items() if name != FAST}
            rivals = [run.objective for name, run in field.items() if name != method and run.feasible]
            if rivals and own.feasible:
                leads.append(1 - own.objective / min(rivals))
                grades.append(grade(leads[-1]))
            elif rivals:
                grades.append("fails")
            faults.update(name for name, run in field.items() if run.status == "infeasible")
        notes = [f"least at {tally([lead > 0 for lead in leads], 'points')} where a baseline is feasible too"]
        if leads:
            notes[0] += f", by {span(leads, share)}"
        notes += [f"{name} breaks a limit at {count}" for name, count in faults.items()]
        return Finding(grades, "; ".join(notes))

    return judge


def ranks(order: Sequence[str]) -> Judge:
    """The objective rises along `order`, at each point where all are feasible."""

    def judge(runs: Grid[PlanRun]) -> Finding:
        points = [point for point in runs[order[0]] if all(runs[name][point].feasible for name in order)]
        found = [sorted(order, key=lambda name: runs[name][point].objective) for point in points]
        steps = [pairwise([runs[name][point].objective for name in order]) for point in points]
        grades = [grade(min(1 - lower / higher for lower, higher in step)) for step in steps]
        if len(found) == 1:
            return Finding(grades, " < ".join(found[0]))
        last = f"; at the last, {' < '.join(found[-1])}" if found else ""
        return Finding(grades, f"so at {tally([ranking == list(order) for ranking in found], 'points')}{last}")

    return judge


def all_move(*, up: bool) -> Judge:
    """Each scheme ends on that side of where it began, and takes no clear step the other way."""

    def judge(runs: Grid[PlanRun]) -> Finding:
        grades, changes = [], []
        for name, series in runs.items():
            if name != FAST and len(values := _feasible_objectives(series)) > 1:
                rising = values if up else values[::-1]
                steady = all(later >= earlier * (1 - LEVEL) for earlier, later in pairwise(rising))
                grades.append(grade(rising[-1] / rising[0] - 1) if steady else "fails")
                changes.append(f"{name} {values[-1] / values[0] - 1:+.1%}" + " (unsteadily)" * (not steady))
        return Finding(grades, f"from first to last: {', '.join(changes) or 'no scheme has two plans'}")

    return judge


def rises_slowest(method: str) -> Judge:
    def judge(runs: Grid[PlanRun]) -> Finding:
        grades, ratios = [], []
        for rival in (name for name in runs if name not in (method, FAST)):
            if len(pairs := list(feasible_pairs(runs, method, rival).values())) > 1:
                own, other = (last.objective - first.objective for first, last in zip(pairs[0], pairs[-1], strict=True))
                grades.append(grade(growth(own, other)))
                ratios.append(f"by {own:.1f} s against {other:.1f} s for {rival}")
        return Finding(grades, f"it rises {', '.join(ratios)}" if ratios else "too few feasible plans")

    return judge


def _feasible_objectives(series: Mapping[float, PlanRun]) -> list[float]:
    return [run.objective for run in series.values() if run.feasible]
