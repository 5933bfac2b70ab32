"""The latency paper's Figs. 3 and 4, with accuracy and loss by round, and its claims about learning."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar, Literal

import numpy as np

from fedflight._core.arrays import Array
from fedflight._files.overrides import Overrides
from fedflight._report.paper_page import Panel, Row, Series
from fedflight._studies.reproduce.claims import LEVEL, Claim, Finding, Judge, Verdict, grade, whether
from fedflight._studies.reproduce.figures import Figure, Grid
from fedflight._studies.reproduce.runs import Evaluator, PlanRun, TrainingRun
from fedflight._studies.units import Unit

Measure = Literal["accuracy", "loss"]

MODALITIES = ("acc", "gyro")
MULTIMODAL, GYROSCOPE, ACCELEROMETER, FEDPROX = "multimodal", "gyroscope", "accelerometer", "accelerometer, FedProx"
FEDAVG = "both sensors, FedAvg"
FLEET_SIZES = (20, 24, 28)
CEILING = "20 UAVs with all the data"

# With the large probe set, the base's decoder learns much without the UAVs. With the small one it needs them.
LARGE, SMALL = PROBES = ("large probe set", "small probe set")
SMALL_PROBE_PER_CLASS = 5
# In Fig. 4 data must be scarce, or more of it could not help.
SAMPLES_EACH = 8

# One sensor goes through the same encoder and decoder as two, so that only the sensors differ.
_WITH_DECODER = {MULTIMODAL: MODALITIES, GYROSCOPE: ("gyro",), ACCELEROMETER: ("acc",)}
_WITHOUT_DECODER = {FEDAVG: (MODALITIES, "fedavg"), FEDPROX: (("acc",), "fedprox")}
_FROZEN = ", frozen encoders"


def frozen(case: str) -> str:
    """The control in which that case's UAVs never train. A case with no decoder at the base has none."""
    return case + _FROZEN if case in _WITH_DECODER else case


def series_name(case: str, probe: str) -> str:
    return f"{case}: {probe}"


def curves(runs: Mapping[float, TrainingRun], measure: Measure) -> Array:
    """The shape is (seed, round)."""
    return np.array([getattr(run, measure) for run in runs.values()])


@dataclass(frozen=True)
class _Learning(Figure[TrainingRun]):
    measure: Measure
    split: str

    run_type: ClassVar[type[PlanRun | TrainingRun]] = TrainingRun

    @abstractmethod
    def units_of_seed(self, evaluator: Evaluator, seed: int) -> dict[str, Unit]: ...

    def units(self, evaluator: Evaluator) -> Grid[Unit]:
        by_seed = {seed: self.units_of_seed(evaluator, seed) for seed in range(evaluator.choose(full=3, quick=1))}
        return {case: {seed: units[case] for seed, units in by_seed.items()} for case in by_seed[0]}

    def rows(self, runs: Grid[TrainingRun], evaluator: Evaluator) -> Iterator[Row]:
        for name, seeds in runs.items():
            case, probe = name.split(": ")
            for seed, run in seeds.items():
                values = [(case, index, value) for index, value in enumerate(getattr(run, self.measure), start=1)]
                controls = [(control, None, value) for control, value in self._controls(run).items()]
                for series, index, value in values + controls:
                    place: Row = {"series": series, "probe": probe, "seed": seed, "round": index}
                    yield place | {self.measure: value, "data": evaluator.data_name}

    def panels(self, runs: Grid[TrainingRun], evaluator: Evaluator) -> list[Panel]:
        by_probe: dict[str, dict[str, Mapping[float, TrainingRun]]] = {}
        for name, seeds in runs.items():
            case, probe = name.split(": ")
            by_probe.setdefault(probe, {})[case] = seeds
        return [self._panel(probe, cases) for probe, cases in by_probe.items()]

    def _panel(self, probe: str, runs: Grid[TrainingRun]) -> Panel:
        scale, label = (100, "test accuracy (%)") if self.measure == "accuracy" else (1, "test loss")
        lines = []
        controls: dict[str, list[float]] = {}
        for case, seeds in runs.items():
            values = scale * curves(seeds, self.measure)
            rounds, mean = range(1, values.shape[1] + 1), values.mean(axis=0)
            if case.endswith(_FROZEN):
                lines.append(Series(case, rounds, mean, look="control"))
            else:
                lines.append(Series(case, rounds, mean, look="curve", band=(values.min(axis=0), values.max(axis=0))))
            for run in seeds.values():
                for name, accuracy in self._controls(run).items():
                    controls.setdefault(name, []).append(scale * accuracy)
        ends = 1, lines[0].x[-1]
        levels = [Series(name, ends, [fmean(values)] * 2, look="limit") for name, values in controls.items()]
        return Panel("round", f"{label}\n{probe}", lines + levels)

    def footnote(self, evaluator: Evaluator) -> str:
        assert evaluator.dataset is not None
        data = evaluator.dataset.value
        seeds = evaluator.choose(full="Mean and range of three seeds", quick="One seed")
        return (
            f'Data: "{evaluator.data_name}", {len(data.train):,} training and {len(data.test):,} test samples. {seeds}.'
        )

    def _controls(self, run: TrainingRun) -> dict[str, float]:
        return run.controls if self.measure == "accuracy" else {}


def _fleet(
    evaluator: Evaluator,
    split: str,
    probe: str,
    modalities: Sequence[str],
    algorithm: str = "multimodal",
    uavs: int = 20,
) -> Overrides:
    """The modalities get equal shares of the UAVs. Energy plays no part in learning, so it is made ample."""
    assert evaluator.dataset is not None
    site = evaluator.scenario["uavs"]["sites"][0]
    sites = [
        site | {"id": f"u{index + 1}", "modality": modalities[index * len(modalities) // uavs]} for index in range(uavs)
    ]
    training: dict[str, str | int] = {"algorithm": algorithm, "recipe": "paper", "split": split}
    if probe == SMALL:
        training["probe"] = SMALL_PROBE_PER_CLASS * len(evaluator.dataset.value.labels)
    return {
        "mission.rounds": evaluator.choose(full=100, quick=20),
        "uavs.energy_budget": "1 kWh",
        "uavs.sites": sites,
        "training": training,
    }


@dataclass(frozen=True)
class _Sensors(_Learning):
    def units_of_seed(self, evaluator: Evaluator, seed: int) -> dict[str, Unit]:
        """The probe set's size means nothing without a decoder, nor the split to frozen encoders: those share runs."""
        units = {}
        for probe in PROBES:
            for case, modalities in _WITH_DECODER.items():
                trained, untrained = (_fleet(evaluator, split, probe, modalities) for split in (self.split, "iid"))
                units[series_name(case, probe)] = evaluator.train(trained, seed, controls=case == MULTIMODAL)
                units[series_name(frozen(case), probe)] = evaluator.train(untrained, seed, frozen=True)
            for case, (modalities, algorithm) in _WITHOUT_DECODER.items():
                units[series_name(case, probe)] = evaluator.train(
                    _fleet(evaluator, self.split, LARGE, modalities, algorithm), seed
                )
        return units


@dataclass(frozen=True)
class _FleetSizes(_Learning):
    def units_of_seed(self, evaluator: Evaluator, seed: int) -> dict[str, Unit]:
        units = {}
        for uavs in FLEET_SIZES:
            fleet = _fleet(evaluator, self.split, SMALL, MODALITIES, uavs=uavs)
            units[series_name(f"{uavs} UAVs", SMALL)] = evaluator.train(fleet, seed, samples_each=SAMPLES_EACH)
        # The ceiling is a run of Fig. 3.
        units[series_name(CEILING, SMALL)] = evaluator.train(
            _fleet(evaluator, self.split, SMALL, MODALITIES), seed, controls=True
        )
        return units


_CONTROLS = (
    "With frozen encoders the UAVs never train, and only the base's decoder does. FedAvg and FedProx have no decoder. "
    "The level lines train in one place, on both sensors and with the tuned recipe."
)
_IID = "Each UAV holds an equal, random share of the samples."
_SKEWED = "Each UAV holds two classes."

FIGURES = (
    _Sensors("fig3a", "Accuracy, IID", f"{_IID} {_CONTROLS}", "accuracy", "iid"),
    _Sensors("fig3b", "Loss, IID", _IID, "loss", "iid"),
    _Sensors("fig3c", "Accuracy, non-IID", f"{_SKEWED} {_CONTROLS}", "accuracy", "two-classes"),
    _Sensors("fig3d", "Loss, non-IID", _SKEWED, "loss", "two-classes"),
    _FleetSizes(
        "fig4",
        "Accuracy with more UAVs",
        f"{_SKEWED} The paper credits its gain to more data, so each UAV brings {SAMPLES_EACH} samples of its own. "
        "The run with all the data shows how much more of it could give.",
        "accuracy",
        "two-classes",
    ),
)


_RIVALS = (GYROSCOPE, ACCELEROMETER, FEDPROX)


def betters(rival: str, measure: Measure, stated_percent: float) -> Judge[TrainingRun]:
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


def with_more_uavs(fewer: int, more: int, *, last_round: bool, stated: float | None = None) -> Judge[TrainingRun]:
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


def _margins(
    figure: str, measure: Measure, percents: tuple[float, ...], depends_on: tuple[str, ...]
) -> list[Claim[TrainingRun]]:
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


_PROTOCOL = ("model", "protocol")
_SPLIT = (*_PROTOCOL, "non-IID split")
_FLEETS = (*_SPLIT, "data per UAV")

CLAIMS = (
    Claim(None, "The mean squared gradient is at most (23)", theorem, source="Theorem 1"),
    *_margins("fig3a", "accuracy", (67.99, 11.98, 10.87), _PROTOCOL),
    *_margins("fig3b", "loss", (75.13, 62.54, 42.86), _PROTOCOL),
    *_margins("fig3c", "accuracy", (101.68, 31.61, 13.43), _SPLIT),
    Claim("fig3d", "Multimodal loss is lower than the other three", has_least_loss, _SPLIT),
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
