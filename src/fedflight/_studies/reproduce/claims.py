"""What a paper states, and the rules that turn measurements into a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fedflight._studies.reproduce.exhibit import Grid

Verdict = Literal["holds", "partly", "fails", "untested"]

# Two results are level, and a difference is small, within this share.
LEVEL = 0.01
# A stated percentage is matched within this share of itself.
MATCH = 0.2

RULES = (
    f"A stated percentage holds if the measured one is within {MATCH:.0%} of it, and holds partly if only its sign is "
    "right. A ranking or trend holds if it does so at every point, and partly if at some. "
    f"Results within {LEVEL:.0%} are level. A claim is untested if the runs cannot decide it."
)


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    measured: str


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


def by_size(stated_percent: float, measured_percent: float) -> Verdict:
    if abs(measured_percent - stated_percent) <= MATCH * stated_percent:
        return "holds"
    return "partly" if measured_percent > 0 else "fails"


def by_count(cases: Sequence[bool]) -> Verdict:
    if not cases:
        return "untested"
    return "holds" if all(cases) else "partly" if any(cases) else "fails"


def tally(cases: Sequence[bool], noun: str) -> str:
    return f"{sum(cases)} of {len(cases)} {noun}"


def span(values: Sequence[float], form: Callable[[float], str]) -> str:
    """The least and the most, or one value if they read the same."""
    return " to ".join(dict.fromkeys(form(value) for value in (min(values), max(values))))
