"""All that is known of one candidate."""

import json
import math
from dataclasses import asdict, dataclass, field, fields
from statistics import fmean
from typing import Any

from fedflight._core.scenario import Scenario
from fedflight._core.schema import Document
from fedflight._core.training_settings import TrainingSettings
from fedflight._missions.loading import score, with_provenance
from fedflight._missions.solution import Solution
from fedflight._studies.design.candidates import Candidate


@dataclass(eq=False)
class Trial:
    """`result` is a plan file's table of that name, and `decisions` its JSON. The reference plan has no `candidate`.

    `accuracies` has that of each validation run so far. `cause` says why there is no plan, or no more runs.
    """

    candidate: Candidate | None
    scenario: Scenario | None = None
    result: Document = field(default_factory=dict)
    decisions: str = ""
    accuracies: dict[int, float] = field(default_factory=dict)
    cause: str | None = None

    @property
    def has_plan(self) -> bool:
        return bool(self.decisions)

    @property
    def cost(self) -> float:
        return self.result.get("objective", math.inf)

    @property
    def lower_bound(self) -> float:
        return self.result.get("lower_bound") or 0.0

    @property
    def low(self) -> float:
        """The lower end of the spread. It can only fall with more runs, so a trial can be dropped at once."""
        return 0.0 if self.cause else min(self.accuracies.values(), default=1.0)

    def reaches(self, accuracy: float, runs: int) -> bool:
        return len(self.accuracies) == runs and self.low >= accuracy

    def plan_inputs(self) -> Document:
        """What a unit needs to train along this plan."""
        assert self.scenario is not None
        return {"scenario": self.scenario.to_document(), "decisions": self.decisions}

    def solution(self) -> Solution:
        assert self.scenario is not None
        return with_provenance(score(self.scenario, json.loads(self.decisions)), self.result)

    def row(self, status: str) -> dict[str, Any]:
        """A line of `candidates.csv`."""
        settings = asdict(self.candidate) if self.candidate else self._own_settings()
        if self.candidate and self.candidate.descends and self.has_plan:
            settings["samples"] = self._training.batch_size
        accuracies = self.accuracies.values()
        return {
            "status": status,
            **settings,
            "objective": self.result.get("objective"),
            "unit": self.result.get("unit"),
            "lower_bound": self.result.get("lower_bound"),
            "runs": len(self.accuracies),
            "accuracy": fmean(accuracies) if accuracies else None,
            "accuracy_low": min(accuracies, default=None),
            "accuracy_high": max(accuracies, default=None),
            "cause": self.cause,
        }

    @property
    def _training(self) -> TrainingSettings:
        assert self.scenario is not None and self.scenario.training is not None
        return self.scenario.training

    def _own_settings(self) -> dict[str, Any]:
        assert self.scenario is not None
        known = {"algorithm": self._training.algorithm, "rounds": self.scenario.mission.rounds}
        return {setting.name: known.get(setting.name) for setting in fields(Candidate)}
