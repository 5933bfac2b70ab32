"""Turns a change to a paper's scenario into a unit. Figures that ask for the same run get the same unit."""

from dataclasses import dataclass
from typing import Any, TypeVar

from fedflight._core.schema import Document
from fedflight._files.overrides import Overrides, apply_overrides
from fedflight._studies.reproduce.runs import run_plan, run_training
from fedflight._studies.units import Shared, Unit

T = TypeVar("T")


@dataclass(frozen=True)
class Bench:
    """`scenario` is the default point. `dataset` is there if a figure trains."""

    scenario: Document
    quick: bool
    dataset: Shared | None = None

    @property
    def data_name(self) -> str | None:
        return self.dataset.value.name if self.dataset else None

    def choose(self, *, full: T, quick: T) -> T:
        return quick if self.quick else full

    def plan(self, method: str, changes: Overrides | None = None, **options: Any) -> Unit:
        return Unit(run_plan, {"scenario": apply_overrides(self.scenario, changes or {}), "method": method, **options})

    def train(
        self,
        changes: Overrides,
        seed: int,
        *,
        samples_each: int | None = None,
        frozen: bool = False,
        controls: bool = False,
    ) -> Unit:
        options = {"seed": seed, "samples_each": samples_each, "frozen": frozen, "controls": controls}
        return Unit(
            run_training, {"scenario": apply_overrides(self.scenario, changes), "dataset": self.dataset, **options}
        )
