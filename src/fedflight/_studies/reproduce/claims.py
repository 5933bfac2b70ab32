"""What a paper states, and the one rule that turns measurements into a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from fedflight._studies.reproduce.exhibit import Grid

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
    "A claim holds if all its comparisons do. If not, it gets the best lower verdict that half of them reach. "
    "Comparisons that the runs cannot decide are left out, and a claim with none left is untested."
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
        if decided[-1] == "holds":
            return "holds"
        median = decided[(len(decided) - 1) // 2]
        return "partly" if median == "holds" else median


Judge = Callable[[Grid[Any]], Finding]


@dataclass(frozen=True)
class Claim:
    """`judge` gets the runs of `figure`, or none if there is no figure. `depends_on` names assumptions.

    `source` is where the paper says it, if that is not at the figure.
    """

    figure: str | None
    statement: str
    judge: Judge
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
