"""The settings that a design may choose, and the steps from one choice to the next."""

import math
from dataclasses import dataclass, replace
from typing import Any

CLOSED_FORM = "closed-form"
LAST_LAP_REFIT = "last-lap-refit"

COARSEST_BITS = 4


@dataclass(frozen=True)
class Candidate:
    """`samples` is the data of one visit, or for the closed form all that a device passes over.

    A setting that the rule or the model has no use for is None, and keeps the scenario's value.
    """

    algorithm: str
    rounds: int
    samples: int
    laps: int = 1
    equal_visits: bool = False
    local_steps: int = 1
    upload_precision: int | None = None
    width: int | None = None
    learning_rate: float | None = None
    ridge: float | None = None

    @property
    def descends(self) -> bool:
        """Whether the rule takes gradient steps."""
        return self.algorithm != CLOSED_FORM

    def scaled(self, **factors: float) -> "Candidate":
        """With each named setting multiplied, unless it is None. A count is rounded, and is one at least."""
        changes: dict[str, Any] = {}
        for name, factor in factors.items():
            if (value := getattr(self, name)) is not None:
                changes[name] = max(1, round(value * factor)) if isinstance(value, int) else value * factor
        return replace(self, **changes)

    def with_laps(self, laps: int) -> "Candidate":
        """Each lap keeps its rounds."""
        return replace(self, laps=laps, rounds=math.ceil(self.rounds * laps / self.laps))


def leaner(candidate: Candidate) -> list[Candidate]:
    """Steps that may cost less: one setting falls, alone or with another that rises to make up for it."""
    shorter = [replace(candidate, rounds=candidate.rounds - 1), *(candidate.scaled(rounds=f) for f in (0.5, 0.75))]
    moves = [*shorter, *(candidate.scaled(samples=f) for f in (0.25, 0.5, 0.75)), candidate.scaled(width=0.5)]
    if not candidate.descends:
        return [*moves, candidate.scaled(samples=0.5, ridge=10)]
    fewer_laps = [candidate.with_laps(laps) for laps in (candidate.laps - 1, candidate.laps // 2)]
    for cut in (shorter[2] if candidate.rounds > 2 else shorter[0], fewer_laps[0]):
        if cut.laps and cut.rounds:
            moves += [cut.scaled(local_steps=2), cut.scaled(learning_rate=2), cut.scaled(samples=2)]
    return [
        *moves,
        *fewer_laps,
        replace(candidate, laps=candidate.laps - 1),
        replace(candidate, equal_visits=False),
        replace(candidate, upload_precision=min(candidate.upload_precision or COARSEST_BITS, COARSEST_BITS)),
        candidate.scaled(local_steps=0.5),
        candidate.scaled(local_steps=0.5, learning_rate=2),
    ]


def stronger(candidate: Candidate) -> list[Candidate]:
    """Steps that may learn better in the same rounds."""
    moves = [candidate.scaled(samples=4 if candidate.descends else 2), candidate.scaled(width=2)]
    moves += [candidate.scaled(ridge=factor) for factor in (0.1, 10)]
    if candidate.descends:
        moves += [candidate.scaled(learning_rate=factor) for factor in (0.25, 3)]
        moves += [candidate.scaled(local_steps=4), replace(candidate, upload_precision=32)]
    return moves
