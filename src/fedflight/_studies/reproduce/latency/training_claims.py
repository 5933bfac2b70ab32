"""What the latency paper states about learning."""

import math

import numpy as np

from fedflight._core.arrays import Array
from fedflight._studies.reproduce.claims import LEVEL, Claim, Finding, Judge, Verdict, grade, whether
from fedflight._studies.reproduce.exhibit import Grid
from fedflight._studies.reproduce.latency.training_figures import (
    ACCELEROMETER,
    CEILING,
    FEDPROX,
    GYROSCOPE,
    MULTIMODAL,
    PROBES,
    SMALL,
    Measure,
    curves,
    frozen,
    series_name,
)
from fedflight._studies.reproduce.runs import TrainingRun

_RIVALS = (GYROSCOPE, ACCELEROMETER, FEDPROX)


def betters(rival: str, measure: Measure, stated_percent: float) -> Judge:
    """One comparison for each probe set. The paper's percentages are relative, since one of them is above 100."""
    sign, form = (1, ".1%") if measure == "accuracy" else (-1, ".3f")

    def judge(runs: Grid[TrainingRun]) -> Finding:
        grades, notes = [], []
        for probe in PROBES:
            own, other = (_last(runs, case, probe, measure) for case in (MULTIMODAL, rival))
            change, noise = _change(other, own)
            control, _ = _change(*(_last(runs, frozen(case), probe, measure) for case in (rival, MULTIMODAL)))
            grades.append(grade(sign * change, stated_percent / 100, noise))
            notes.append(
                f"{probe}: {change:+.1%} ({own.mean():{form}} against {other.mean():{form}}), "
                f"and {control:+.1%} with frozen encoders"
            )
        return Finding(grades, "; ".join(notes))

    return judge


def has_least_loss(runs: Grid[TrainingRun]) -> Finding:
    grades, notes = [], []
    for probe in PROBES:
        own = _last(runs, MULTIMODAL, probe, "loss")
        best = min((_last(runs, rival, probe, "loss") for rival in _RIVALS), key=np.mean)
        change, noise = _change(best, own)
        grades.append(grade(-change, noise=noise))
        notes.append(f"{probe}: {own.mean():.3f} against {best.mean():.3f} or more")
    return Finding(grades, "; ".join(notes))


def with_more_uavs(fewer: int, more: int, *, last_round: bool, stated: float | None = None) -> Judge:
    """How the last accuracy changes, or else its mean over all rounds, which rises with the speed of convergence.

    Nothing is decided if the smaller fleet is level with one that has all the data, as no larger one could then gain.
    """

    def judge(runs: Grid[TrainingRun]) -> Finding:
        cases = f"{fewer} UAVs", f"{more} UAVs", CEILING
        accuracies = np.array([curves(runs[series_name(case, SMALL)], "accuracy") for case in cases])
        before, after, ceiling = accuracies[..., -1] if last_round else accuracies.mean(axis=-1)
        (change, noise), (headroom, _) = _change(before, after), _change(before, ceiling)
        grades: list[Verdict] = [grade(change, stated, noise)] if headroom > LEVEL else []
        doubt = f"± {noise:.1%}" if math.isfinite(noise) else "on one seed"
        measured = (
            f"the {'last' if last_round else 'mean'} accuracy goes from {before.mean():.1%} to {after.mean():.1%} "
            f"({change:+.1%} {doubt}), where all the data gives {ceiling.mean():.1%}"
        )
        return Finding(grades, measured)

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
    return Finding([whether(square_gradient <= bound)] if condition_39 <= 0 else [], measured)


def _last(runs: Grid[TrainingRun], case: str, probe: str, measure: Measure) -> Array:
    """Each seed's value at the last round."""
    return curves(runs[series_name(case, probe)], measure)[:, -1]


def _change(before: Array, after: Array) -> tuple[float, float]:
    """The relative change of the mean over seeds, and two standard errors of it. One seed decides nothing."""
    if not before.any():
        return 0.0, math.inf
    changes = (after - before) / before.mean()
    noise = 2 * changes.std(ddof=1) / math.sqrt(len(changes)) if len(changes) > 1 else math.inf
    return float(changes.mean()), float(noise)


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
        with_more_uavs(20, 24, last_round=True),
        _FLEETS,
    ),
    Claim("fig4", "24 UAVs converge faster than 20", with_more_uavs(20, 24, last_round=False), _FLEETS),
    Claim(
        "fig4", "28 UAVs end little more accurate than 24", with_more_uavs(24, 28, last_round=True, stated=0), _FLEETS
    ),
    Claim("fig4", "28 UAVs converge faster than 24", with_more_uavs(24, 28, last_round=False), _FLEETS),
)
