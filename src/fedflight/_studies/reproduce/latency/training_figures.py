"""Figs. 3 and 4: accuracy and loss, round by round."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar, Literal

import numpy as np

from fedflight._core.arrays import Array
from fedflight._files.overrides import Overrides
from fedflight._report.paper_plots import Panel, Series
from fedflight._studies.reproduce.bench import Bench
from fedflight._studies.reproduce.exhibit import Exhibit, Grid, Row
from fedflight._studies.reproduce.runs import PlanRun, TrainingRun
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
class _Learning(Exhibit):
    measure: Measure
    split: str

    run_type: ClassVar[type[PlanRun | TrainingRun]] = TrainingRun

    @abstractmethod
    def units_of_seed(self, bench: Bench, seed: int) -> dict[str, Unit]: ...

    def units(self, bench: Bench) -> Grid[Unit]:
        by_seed = {seed: self.units_of_seed(bench, seed) for seed in range(bench.choose(full=3, quick=1))}
        return {case: {seed: units[case] for seed, units in by_seed.items()} for case in by_seed[0]}

    def rows(self, runs: Grid[TrainingRun], bench: Bench) -> Iterator[Row]:
        for name, seeds in runs.items():
            case, probe = name.split(": ")
            for seed, run in seeds.items():
                values = [(case, index, value) for index, value in enumerate(getattr(run, self.measure), start=1)]
                controls = [(control, None, value) for control, value in self._controls(run).items()]
                for series, index, value in values + controls:
                    place = {"series": series, "probe": probe, "seed": seed, "round": index}
                    yield place | {self.measure: value, "data": bench.data_name}

    def panels(self, runs: Grid[TrainingRun], bench: Bench) -> list[Panel]:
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

    def footnote(self, bench: Bench) -> str:
        assert bench.dataset is not None
        data = bench.dataset.value
        seeds = bench.choose(full="Mean and range of three seeds", quick="One seed")
        return f'Data: "{bench.data_name}", {len(data.train):,} training and {len(data.test):,} test samples. {seeds}.'

    def _controls(self, run: TrainingRun) -> dict[str, float]:
        return run.controls if self.measure == "accuracy" else {}


def _fleet(
    bench: Bench, split: str, probe: str, modalities: Sequence[str], algorithm: str = "multimodal", uavs: int = 20
) -> Overrides:
    """The modalities get equal shares of the UAVs. Energy plays no part in learning, so it is made ample."""
    assert bench.dataset is not None
    site = bench.scenario["uavs"]["sites"][0]
    sites = [
        site | {"id": f"u{index + 1}", "modality": modalities[index * len(modalities) // uavs]} for index in range(uavs)
    ]
    training: dict[str, str | int] = {"algorithm": algorithm, "recipe": "paper", "split": split}
    if probe == SMALL:
        training["probe"] = SMALL_PROBE_PER_CLASS * len(bench.dataset.value.labels)
    return {
        "mission.rounds": bench.choose(full=100, quick=20),
        "uavs.energy_budget": "1 kWh",
        "uavs.sites": sites,
        "training": training,
    }


@dataclass(frozen=True)
class _Sensors(_Learning):
    def units_of_seed(self, bench: Bench, seed: int) -> dict[str, Unit]:
        """The probe set's size means nothing without a decoder, nor the split to frozen encoders: those share runs."""
        units = {}
        for probe in PROBES:
            for case, modalities in _WITH_DECODER.items():
                trained, untrained = (_fleet(bench, split, probe, modalities) for split in (self.split, "iid"))
                units[series_name(case, probe)] = bench.train(trained, seed, controls=case == MULTIMODAL)
                units[series_name(frozen(case), probe)] = bench.train(untrained, seed, frozen=True)
            for case, (modalities, algorithm) in _WITHOUT_DECODER.items():
                units[series_name(case, probe)] = bench.train(
                    _fleet(bench, self.split, LARGE, modalities, algorithm), seed
                )
        return units


@dataclass(frozen=True)
class _FleetSizes(_Learning):
    def units_of_seed(self, bench: Bench, seed: int) -> dict[str, Unit]:
        units = {}
        for uavs in FLEET_SIZES:
            fleet = _fleet(bench, self.split, SMALL, MODALITIES, uavs=uavs)
            units[series_name(f"{uavs} UAVs", SMALL)] = bench.train(fleet, seed, samples_each=SAMPLES_EACH)
        # The ceiling is a run of Fig. 3.
        units[series_name(CEILING, SMALL)] = bench.train(
            _fleet(bench, self.split, SMALL, MODALITIES), seed, controls=True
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
