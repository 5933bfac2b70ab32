"""What the latency paper states about learning."""

from typing import Literal

import numpy as np

from fedflight._studies.reproduce.claims import LEVEL, Claim, Finding, Judge, by_count, by_size
from fedflight._studies.reproduce.exhibit import Grid
from fedflight._studies.reproduce.latency.training_figures import (
    ACCELEROMETER,
    FEDPROX,
    GYROSCOPE,
    MULTIMODAL,
    Measure,
    curves,
)
from fedflight._studies.reproduce.runs import TrainingRun

Change = Literal["rise", "level", "fall"]

_RIVALS = (GYROSCOPE, ACCELEROMETER, FEDPROX)


def betters(rival: str, measure: Measure, stated_percent: float) -> Judge:
    """The paper's percentages are relative, since one of them is above 100."""

    def judge(runs: Grid[TrainingRun]) -> Finding:
        own, other = (_final(runs, case, measure) for case in (MULTIMODAL, rival))
        if not other:
            return Finding("untested", f"the {measure} of {rival} is zero")
        change = own / other - 1
        values = f"{own:.1%} against {other:.1%}" if measure == "accuracy" else f"{own:.3f} against {other:.3f}"
        verdict = by_size(stated_percent, 100 * (change if measure == "accuracy" else -change))
        return Finding(verdict, f"{abs(change):.1%} {'higher' if change > 0 else 'lower'}: {values}")

    return judge


def has_least_loss(runs: Grid[TrainingRun]) -> Finding:
    own, others = _final(runs, MULTIMODAL, "loss"), [_final(runs, rival, "loss") for rival in _RIVALS]
    measured = f"{own:.3f} against {', '.join(f'{loss:.3f}' for loss in others)}"
    return Finding(by_count([own < loss * (1 - LEVEL) for loss in others]), measured)


def with_more_uavs(fewer: int, more: int, stated: Change, *, last_round: bool) -> Judge:
    """How the last accuracy changes, or else its mean over all rounds, which rises with the speed of convergence.

    These changes are as small as those between seeds, so one seed decides nothing.
    """

    def judge(runs: Grid[TrainingRun]) -> Finding:
        accuracies = np.array([curves(runs[f"{uavs} UAVs"], "accuracy") for uavs in (fewer, more)])
        by_seed = accuracies[..., -1] if last_round else accuracies.mean(axis=-1)
        (before, after), spread = by_seed.mean(axis=1), np.ptp(by_seed, axis=1).max()
        measured = f"the {'last' if last_round else 'mean'} accuracy goes from {before:.1%} to {after:.1%}"
        if by_seed.shape[1] == 1:
            return Finding("untested", f"{measured} on one seed")
        change = "level" if abs(after - before) <= LEVEL * before else "rise" if after > before else "fall"
        decided = change == "level" or abs(after - before) > spread
        measured += f", and seeds differ by up to {100 * spread:.1f} points"
        return Finding(by_count([change == stated] * int(decided)), measured)

    return judge


def theorem(_: Grid[TrainingRun]) -> Finding:
    """All UAVs have the loss w^2 / 2 and exact gradients, so L = 1. docs/convergence.md explains it."""
    uavs, rounds, rate, first_model = 20, 10, 2.5, 1.0
    diversity = 1 / uavs  # By (15).
    condition_39 = -rate / 2 + diversity * (uavs + 1) * rate**3 / uavs + diversity * rate**2 / 2
    square_gradient = np.mean((first_model * (1 - rate) ** np.arange(rounds)) ** 2)
    bound = first_model**2 / (rate * rounds)
    measured = (
        f"at a rate that meets (39), a mean squared gradient of {square_gradient:.0f} against a bound of {bound:g}"
    )
    return Finding(by_count([square_gradient <= bound] if condition_39 <= 0 else []), measured)


def _final(runs: Grid[TrainingRun], case: str, measure: Measure) -> float:
    return float(curves(runs[case], measure)[:, -1].mean())


def _margins(figure: str, measure: Measure, percents: tuple[float, ...], depends_on: tuple[str, ...]) -> list[Claim]:
    side = "higher" if measure == "accuracy" else "lower"
    return [
        Claim(
            figure,
            f"Multimodal {measure} is {percent}% {side} than {rival}",
            betters(rival, measure, percent),
            depends_on,
        )
        for rival, percent in zip(_RIVALS, percents, strict=True)
    ]


_IID = ("model", "protocol")
_SKEWED = (*_IID, "non-IID split")
_FLEETS = (*_SKEWED, "data per UAV")

CLAIMS = (
    Claim(None, "The mean squared gradient is at most (23)", theorem, source="Theorem 1"),
    *_margins("fig3a", "accuracy", (67.99, 11.98, 10.87), _IID),
    *_margins("fig3b", "loss", (75.13, 62.54, 42.86), _IID),
    *_margins("fig3c", "accuracy", (101.68, 31.61, 13.43), _SKEWED),
    Claim("fig3d", "Multimodal loss is lower than the other three", has_least_loss, _SKEWED),
    Claim(
        "fig4",
        "24 UAVs end substantially more accurate than 20",
        with_more_uavs(20, 24, "rise", last_round=True),
        _FLEETS,
    ),
    Claim("fig4", "24 UAVs converge faster than 20", with_more_uavs(20, 24, "rise", last_round=False), _FLEETS),
    Claim(
        "fig4", "28 UAVs end little more accurate than 24", with_more_uavs(24, 28, "level", last_round=True), _FLEETS
    ),
    Claim("fig4", "28 UAVs converge faster than 24", with_more_uavs(24, 28, "rise", last_round=False), _FLEETS),
)
