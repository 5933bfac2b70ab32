"""What a search works with. It holds no test sample, so no choice can depend on one."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fedflight._core.arrays import IntArray
from fedflight._core.errors import blaming
from fedflight._core.scenario import Scenario
from fedflight._missions.learning import client_ids, task_for
from fedflight._missions.payload import measured_payload
from fedflight._studies.design.validation import validation_set
from fedflight._training.data.dataset import Dataset
from fedflight._training.task import Task, share_out


@dataclass(frozen=True, eq=False)
class Material:
    """`held` is the most samples that each device has. `model` is the user's own, if any. `scenario` names its rule."""

    scenario: Scenario
    dataset: Dataset
    model: Any
    task: Task
    held: IntArray

    @classmethod
    def of(cls, scenario: Scenario, dataset: Dataset, model: Any, seed: int) -> Self:
        """Refuses a model, a rule or a split that training would refuse."""
        dataset = replace(dataset, test=dataset.train.take(np.arange(0)), test_rows=None)
        measured_payload(scenario, model, dataset)
        task, ids = task_for(scenario, dataset, seed), client_ids(scenario)
        sizes = {client: len(samples) for client, samples in share_out(task, dataset.train, ids).items()}
        with blaming("With a part of the training data held out for validation"):
            rest = validation_set(dataset, seed, 0)
            share_out(task_for(scenario, rest, seed), rest.train, ids)
        # Only the user's own split stays the same from seed to seed. Under another, any device may draw the most.
        known = sizes if dataset.train.owners is not None else {}
        held = np.array([known.get(client, max(sizes.values())) for client in range(len(ids))])
        settings = task.settings.model_copy(update={"algorithm": task.algorithm})
        return cls(scenario.model_copy(update={"training": settings}), dataset, model, task, held)
