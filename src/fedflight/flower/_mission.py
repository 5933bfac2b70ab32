"""A plan and its data, as the server needs them, and as a rehearsal shares them out."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from fedflight._core.storage import StrPath, replacing
from fedflight._missions.learning import dataset_for, settings_of
from fedflight._missions.loading import ScenarioSource, open_plan
from fedflight._missions.solution import Solution, timeline_of
from fedflight._outputs.formats import SAMPLES
from fedflight._outputs.guard import writing
from fedflight._training.data.sources import DataSource
from fedflight._training.data.splits import probe_rows
from fedflight._training.holdings import share_out
from fedflight._training.task import Task, visits_along
from fedflight._training.tensors import Tensors

PlanSource = StrPath | Mapping[str, Any] | Solution


class Mission:
    """The training samples give the server the labels and shapes, and a base station its probe set."""

    def __init__(
        self, plan: PlanSource, data: DataSource | None, seed: int, scenario: ScenarioSource | None = None
    ) -> None:
        self.solution = open_plan(plan, scenario)
        self.timeline = timeline_of(self.solution, "trained along")
        self.ids = [client.id for client in self.timeline.clients]
        self.dataset = dataset_for(self.solution.scenario, data)
        self.task = Task.along(self.timeline, settings_of(self.solution.scenario), self.dataset, seed)
        self.visits = visits_along(self.timeline, self.task)
        train, size = self.dataset.train, self.task.probe_size
        self.probe = train.take(probe_rows(train.classes, size, seed)) if size else None

    def digest(self, first_state: Tensors) -> str:
        """It changes with anything that would make a checkpoint wrong, and not with where the files lie."""
        task = self.task.model_dump_json(exclude={"settings": {"data", "split"}}, exclude_defaults=True)
        parts: list[Any] = [task.encode(), repr((self.ids, self.visits)).encode()]
        parts += [tensor.numpy().tobytes() for _, tensor in sorted(first_state.items())]
        for samples in filter(None, (self.probe, self.dataset.test)):
            parts += [samples.classes.tobytes(), *(array.tobytes() for array in samples.inputs.values())]
        return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def split_data(
    plan: PlanSource,
    output: StrPath,
    *,
    data: DataSource | None = None,
    seed: int = 0,
    scenario: ScenarioSource | None = None,
    force: bool = False,
) -> dict[str, Path]:
    """For a rehearsal: write the samples that `fedflight.train` would give each device, and return each id's file."""
    with writing(output, force) as outputs:
        mission = Mission(plan, data, seed, scenario)
        _, holdings = share_out(mission.task, mission.dataset.train, mission.ids)
        # The number keeps apart ids that differ only in case, or past the cut.
        paths = {k: Path(output) / f"{k + 1}-{quote(mission.ids[k], safe='')[:60]}.npz" for k in sorted(holdings)}
        for path in paths.values():
            outputs.claim(path, SAMPLES)
    for client, path in paths.items():
        samples = holdings[client]
        arrays: dict[str, Any] = {"y": np.array(mission.task.labels)[samples.classes], **samples.inputs}
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)
    return {mission.ids[client]: path for client, path in paths.items()}
