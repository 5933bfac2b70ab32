"""What a paper states and leaves open, the one rule for verdicts, and the judges that both papers use."""

import tomllib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import pairwise
from typing import Generic, Literal, get_args

import numpy as np

from fedflight._core.schema import Document
from fedflight._files.overrides import Overrides, apply_overrides
from fedflight._studies.reproduce.figures import FAST, AnyFigure, Grid
from fedflight._studies.reproduce.runs import PlanRun, Run, TrainingRun

Verdict = Literal["holds", "partly", "sign only", "fails", "untested"]

# Two results are level within this share.
LEVEL = 0.01
# A stated percentage is matched within this share of itself, and partly matched within this factor.
MATCH, NEAR = 0.2, 2

RULES = (
    "Each comparison is a relative change in what the paper plots. "
    f"It holds if it is within {MATCH:.0%} of the stated size, or over {LEVEL:.0%} where only a direction is stated, "
    f"or within {LEVEL:.0%} where no change is. It holds partly within a factor of {NEAR} of the stated size. "
    'Any other change in the stated direction is "sign only". '
    "A claim holds if all its comparisons do. If not, it gets the best lower verdict that half of the decided ones "
    "reach. It is untested if the runs decide none."
)


def grade(change: float, stated: float | None = None, noise: float = 0.0) -> Verdict:
    """The verdict on one relative `change`, which is positive in the direction that the paper states.

    `stated` is the paper's size: None if it gives only a direction, and zero if it says that nothing changes.
    `noise` is how far chance alone could move the change.
    """
    if noise > LEVEL and abs(change) <= noise:
        return "untested"
    if stated == 0:
        return whether(abs(change) <= LEVEL)
    if change <= noise:
        return "fails"
    if stated is None:
        return "holds" if change > LEVEL else "sign only"
    if abs(change - stated) <= MATCH * stated:
        return "holds"
    return "partly" if stated / NEAR <= change <= stated * NEAR else "sign only"


def whether(is_so: bool) -> Verdict:
    """The verdict on a statement that has no size."""
    return "holds" if is_so else "fails"


@dataclass(frozen=True)
class Finding:
    """The verdict on each of a claim's comparisons, and what was measured in words."""

    grades: Sequence[Verdict]
    measured: str

    @property
    def verdict(self) -> Verdict:
        decided = sorted((each for each in self.grades if each != "untested"), key=get_args(Verdict).index)
        if not decided:
            return "untested"
        if all(each == "holds" for each in self.grades):
            return "holds"
        median = decided[(len(decided) - 1) // 2]
        return "partly" if median == "holds" else median


Judge = Callable[[Grid[Run]], Finding]


@dataclass(frozen=True)
class Claim(Generic[Run]):
    """`judge` gets the runs of `figure`, or none if there is no figure. `depends_on` names assumptions.

    `source` is where the paper says it, if that is not at the figure.
    """

    figure: str | None
    statement: str
    judge: Judge[Run]
    depends_on: Sequence[str] = ()
    source: str | None = None


def growth(before: float, after: float) -> float:
    """The change as a share of the larger value, for differences, which may be zero or below."""
    return (after - before) / (max(abs(before), abs(after)) or 1)


def share(value: float) -> str:
    """As a percentage with two significant digits, however small."""
    return f"{np.format_float_positional(100 * value, precision=2, fractional=False, trim='-')}%"


def tally(cases: Sequence[bool], noun: str) -> str:
    return f"{sum(cases)} of {len(cases)} {noun}"


def span(values: Sequence[float], form: Callable[[float], str]) -> str:
    """The least and the most, or one value if they read the same."""
    return " to ".join(dict.fromkeys(form(value) for value in (min(values), max(values))))


@dataclass(frozen=True)
class Assumption:
    """Something that the paper does not give: some `keys` of the scenario, or a choice in `words`."""

    name: str
    keys: Sequence[str] = ()
    words: str = ""

    def as_in(self, scenario: Document) -> str:
        values = ", ".join(f"{key} = {_look_up(scenario, key)}" for key in self.keys)
        return ". ".join(part for part in (values, self.words) if part)


@dataclass(frozen=True)
class Paper:
    """`name` is also that of its scenario's file. `quick_changes` make that scenario smaller."""

    name: str
    title: str
    authors: str
    figures: Sequence[AnyFigure]
    claims: Sequence[Claim[PlanRun] | Claim[TrainingRun]]
    assumptions: Sequence[Assumption]
    quick_changes: Overrides = field(default_factory=dict)

    def scenario(self, *, quick: bool) -> Document:
        text = (files(__package__) / f"{self.name}.toml").read_text(encoding="utf-8")
        return apply_overrides(tomllib.loads(text), self.quick_changes if quick else {})


def _look_up(table: Document, key: str) -> object:
    name, _, rest = key.partition(".")
    return _look_up(table[name], rest) if rest else table[name]


def baselines(runs: Grid[PlanRun], method: str) -> list[str]:
    return [name for name in runs if name not in (method, FAST)]


def feasible_pairs(runs: Grid[PlanRun], method: str, rival: str) -> dict[float, tuple[PlanRun, PlanRun]]:
    """Both runs, at each point where both are feasible. The judges compare no other plans."""
    pairs = {point: (run, runs[rival][point]) for point, run in runs[method].items()}
    return {point: pair for point, pair in pairs.items() if all(run.feasible for run in pair)}


def saves(method: str, rival: str, stated_percent: float) -> Judge[PlanRun]:
    """It is judged at the highest point, which is the only one that either paper ever names."""

    def judge(runs: Grid[PlanRun]) -> Finding:
        pairs, highest = feasible_pairs(runs, method, rival), max(runs[method])
        if highest not in pairs:
            return Finding([], f"{method} and {rival} are not both feasible at the highest value")
        savings = {point: 1 - own.objective / other.objective for point, (own, other) in pairs.items()}
        extent = span(list(savings.values()), "{:.1%}".format)
        others = f" at the highest value, and {extent} over all" if len(savings) > 1 else ""
        return Finding([grade(savings[highest], stated_percent / 100)], f"{savings[highest]:.1%} less{others}")

    return judge


def is_least(method: str) -> Judge[PlanRun]:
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
            faults.update(name for name, run in field.items() if run.status == "infeasible plan")
        notes = [f"least at {tally([lead > 0 for lead in leads], 'points')} where a baseline is feasible too"]
        if leads:
            notes[0] += f", by {span(leads, share)}"
        notes += [f"{name} breaks a limit at {count}" for name, count in faults.items()]
        return Finding(grades, "; ".join(notes))

    return judge


def ranks(order: Sequence[str]) -> Judge[PlanRun]:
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


def all_move(*, up: bool) -> Judge[PlanRun]:
    """Each scheme ends on that side of where it began, and takes no clear step the other way."""

    def judge(runs: Grid[PlanRun]) -> Finding:
        grades, changes = [], []
        for name, series in runs.items():
            values = [run.objective for run in series.values() if run.feasible]
            if name == FAST or len(values) < 2:
                continue
            rising = values if up else values[::-1]
            steady = all(later >= earlier * (1 - LEVEL) for earlier, later in pairwise(rising))
            grades.append(grade(rising[-1] / rising[0] - 1) if steady else "fails")
            changes.append(f"{name} {values[-1] / values[0] - 1:+.1%}{'' if steady else ' (unsteadily)'}")
        return Finding(grades, f"from first to last: {', '.join(changes) or 'no scheme has two plans'}")

    return judge


def rises_slowest(method: str) -> Judge[PlanRun]:
    def judge(runs: Grid[PlanRun]) -> Finding:
        grades, ratios = [], []
        for rival in baselines(runs, method):
            pairs = list(feasible_pairs(runs, method, rival).values())
            if len(pairs) > 1:
                own, other = (last.objective - first.objective for first, last in zip(pairs[0], pairs[-1], strict=True))
                grades.append(grade(growth(own, other)))
                ratios.append(f"by {own:.1f} s against {other:.1f} s for {rival}")
        return Finding(grades, f"it rises {', '.join(ratios)}" if ratios else "too few feasible plans")

    return judge
