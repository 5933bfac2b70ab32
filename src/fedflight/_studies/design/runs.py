"""The units of a design, as a worker does them. None reads a file.

An expected setback is a result with a `cause`, and is stored for good. Any other error is tried again on a later call.
"""

import json
from typing import Any

from fedflight._core.errors import Infeasible, NoPlanFound
from fedflight._core.schema import Document
from fedflight._files.scenario_file import validate_scenario
from fedflight._missions.learning import federation_for, task_for
from fedflight._missions.loading import score
from fedflight._studies.design.validation import validation_set
from fedflight._training.controls import central_accuracy, closed_form_accuracy
from fedflight._training.data.dataset import Dataset
from fedflight._training.federation import Diverged
from fedflight._training.task import probe_set

# Stacked clients share a step's overhead, which is worth the arithmetic of about this many samples.
_SAMPLES_PER_STEP = 1000
_STEPS_PER_RUN = 100


def plan_mission(scenario: Document, seed: int, gap: float) -> Document:
    """The decisions come back as JSON text, which is quick to digest and to send on."""
    from fedflight._missions.solve import solve  # The client of a cluster does not need the solvers.

    try:
        solution = solve(validate_scenario(scenario), seed=seed, gap=gap)
    except (Infeasible, NoPlanFound) as error:
        return {"cause": str(error)}
    if not solution.feasible:
        return {"cause": f"No plan was found. The nearest miss broke: {solution.violations[0]}."}
    return {"result": solution.summary(), "decisions": json.dumps(solution.decisions.to_document())}


def validate(scenario: Document, decisions: str, dataset: Dataset, model: Any, seed: int, run: int) -> Document:
    """Each run has its own held-out fold, split among devices, first weights and batches."""
    try:
        return train_and_score(scenario, decisions, validation_set(dataset, seed, run), model, seed + run)
    except Diverged as error:
        return {"cause": str(error)}


def train_and_score(scenario: Document, decisions: str, dataset: Dataset, model: Any, seed: int) -> Document:
    """`work` is roughly proportional to the run's time, in gradient steps on a small batch."""
    federation = federation_for(
        score(validate_scenario(scenario), json.loads(decisions)), dataset, seed=seed, model=model
    )
    share = federation.task.settings.batch_size / _SAMPLES_PER_STEP
    work = _STEPS_PER_RUN + sum(visits[0].steps * (1 + share * len(visits)) for visits in federation.visits if visits)
    return {"accuracy": federation.final_score().accuracy, "work": work}


def validate_in_one_place(
    scenario: Document, dataset: Dataset, model: Any, seed: int, run: int, closed_form: bool, probe_only: bool
) -> Document:
    fold = validation_set(dataset, seed, run)
    task = task_for(validate_scenario(scenario), fold, seed + run)
    train = probe_set(task, fold.train) if probe_only else fold.train
    assert train is not None
    try:
        return {"accuracy": (closed_form_accuracy if closed_form else central_accuracy)(task, train, fold.test, model)}
    except Diverged as error:
        return {"cause": str(error)}
