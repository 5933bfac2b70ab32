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
FLEET_SIZES = (20, 24, 28)

# One sensor goes through the same encoder and decoder as two, so that only the sensors differ.
_CASES = {
    MULTIMODAL: (MODALITIES, "multimodal"),
    GYROSCOPE: (("gyro",), "multimodal"),
    ACCELEROMETER: (("acc",), "multimodal"),
    FEDPROX: (("acc",), "fedprox"),
}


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
        for case, seeds in runs.items():
            for seed, run in seeds.items():
                values = [(case, index, value) for index, value in enumerate(getattr(run, self.measure), start=1)]
                controls = [(name, None, value) for name, value in self._controls(run).items()]
                for series, index, value in values + controls:
                    yield {"series": series, "seed": seed, "round": index, self.measure: value, "data": bench.data_name}

    def panels(self, runs: Grid[TrainingRun], bench: Bench) -> list[Panel]:
        scale, label = (100, "test accuracy (%)") if self.measure == "accuracy" else (1, "test loss")
        lines = []
        controls: dict[str, list[float]] = {}
        for case, seeds in runs.items():
            values = scale * curves(seeds, self.measure)
            rounds, band = range(1, values.shape[1] + 1), (values.min(axis=0), values.max(axis=0))
            lines.append(Series(case, rounds, values.mean(axis=0), look="curve", band=band))
            for run in seeds.values():
                for name, accuracy in self._controls(run).items():
                    controls.setdefault(name, []).append(scale * accuracy)
        ends = 1, lines[0].x[-1]
        levels = [Series(name, ends, [fmean(values)] * 2, look="limit") for name, values in controls.items()]
        return [Panel("round", label, lines + levels)]

    def footnote(self, bench: Bench) -> str:
        assert bench.dataset is not None
        data = bench.dataset.value
        seeds = bench.choose(full="Mean and range of three seeds", quick="One seed")
        return f'Data: "{bench.data_name}", {len(data.train):,} training and {len(data.test):,} test samples. {seeds}.'

    def _controls(self, run: TrainingRun) -> dict[str, float]:
        return run.controls if self.measure == "accuracy" else {}

    def _fleet(self, bench: Bench, uavs: int, modalities: Sequence[str], algorithm: str) -> Overrides:
        """The modalities get equal shares of the UAVs. Energy plays no part in learning, so it is made ample."""
        site = bench.scenario["uavs"]["sites"][0]
        sites = [
            site | {"id": f"u{index + 1}", "modality": modalities[index * len(modalities) // uavs]}
            for index in range(uavs)
        ]
        return {
            "mission.rounds": bench.choose(full=100, quick=20),
            "uavs.energy_budget": "1 kWh",
            "uavs.sites": sites,
            "training": {"algorithm": algorithm, "recipe": "paper", "split": self.split},
        }


@dataclass(frozen=True)
class _Sensors(_Learning):
    def units_of_seed(self, bench: Bench, seed: int) -> dict[str, Unit]:
        return {
            case: bench.train(self._fleet(bench, FLEET_SIZES[0], *recipe), seed, controls=case == MULTIMODAL)
            for case, recipe in _CASES.items()
        }


@dataclass(frozen=True)
class _FleetSizes(_Learning):
    def units_of_seed(self, bench: Bench, seed: int) -> dict[str, Unit]:
        return {
            f"{uavs} UAVs": bench.train(
                self._fleet(bench, uavs, *_CASES[MULTIMODAL]), seed, data_share=uavs / FLEET_SIZES[-1]
            )
            for uavs in FLEET_SIZES
        }


_CONTROLS = (
    "FedProx has no decoder at the base. The controls train in one place, on both sensors and with the tuned recipe: "
    "on all the data, and on the base's probe set alone."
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
        f"{_SKEWED} The paper credits its gain to more data, so each UAV brings its own, and only 28 hold all of it.",
        "accuracy",
        "two-classes",
    ),
)
