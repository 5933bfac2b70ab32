"""Planning and training candidates, and all that is known of each.

The functions at the end are the units that a worker does, and none reads a file. An expected setback is a result with
a `cause`, and is stored for good. Any other error is tried again on a later call.
"""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields
from statistics import fmean
from typing import Any

from fedflight._core.errors import Infeasible, InputError, NoPlanFound
from fedflight._core.scenario import Scenario
from fedflight._core.schema import Document
from fedflight._core.search import DEFAULT_GAP
from fedflight._core.training_settings import TrainingSettings
from fedflight._files.scenario_file import validate_scenario
from fedflight._missions.learning import federation_for, task_for
from fedflight._missions.loading import score, with_provenance
from fedflight._missions.solution import Solution
from fedflight._studies.design.inputs import Inputs, validation_set
from fedflight._studies.design.space import Candidate, Space
from fedflight._studies.runner import Runner
from fedflight._studies.units import Shared, Unit
from fedflight._training.controls import central_accuracy, closed_form_accuracy
from fedflight._training.data.dataset import Dataset
from fedflight._training.federation import Diverged
from fedflight._training.task import UserModel, probe_set

# With any gap good enough, the planner stops after its quick steps.
_QUICK_GAP = 1.0

# Stacked clients share a step's overhead, which is worth the arithmetic of about this many samples.
_SAMPLES_PER_STEP = 1000
_STEPS_PER_RUN = 100


@dataclass(eq=False)
class Trial:
    """All that is known of one candidate. The reference plan has no `candidate`.

    `result` is a plan file's table of that name, and `decisions` its JSON.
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
        rounds = self.result.get("chosen_rounds", self.scenario.mission.rounds)
        known = {"algorithm": self._training.algorithm, "rounds": rounds}
        return {setting.name: known.get(setting.name) for setting in fields(Candidate)}


class OutOfTime(Exception):
    """The time limit came. The trials keep all that was finished."""


class Evaluator:
    """Plans and trains candidates through the runner, and remembers every one.

    What goes into a batch never depends on the workers or the clock, so neither do the results.
    `work` sums that of all validation runs, whether they were stored or new.
    """

    def __init__(self, inputs: Inputs, space: Space, runner: Runner, seed: int, runs: int) -> None:
        self.trials: dict[Candidate, Trial] = {}
        self.runs = runs
        self.work = 0.0
        self._order = list(range(runs))
        self._inputs, self._space, self._runner, self._seed = inputs, space, runner, seed
        model = None if inputs.model is None else Shared(inputs.model)
        self._training = {"dataset": Shared(inputs.dataset), "model": model, "seed": seed}

    def plan_quickly(self, candidates: Iterable[Candidate]) -> list[Trial]:
        """The trial of each candidate that is allowed, with a quick plan if it has any. The cheapest comes first."""
        allowed = self._space.allowed(candidates)
        fresh = {each: self._unplanned(each) for each in allowed if each not in self.trials}
        self._plan([trial for trial in fresh.values() if not trial.cause], _QUICK_GAP)
        self.trials |= fresh
        return sorted((self.trials[each] for each in allowed), key=lambda trial: trial.cost)

    def plan_in_full(self, trials: Sequence[Trial]) -> list[Trial]:
        """New trials of the same scenarios, planned as `fedflight plan` does."""
        fresh = [Trial(trial.candidate, trial.scenario) for trial in trials]
        self._plan(fresh, DEFAULT_GAP)
        return fresh

    def measure(self, trial: Trial) -> None:
        """Give the trial all the validation runs that it lacks."""
        self._validate(trial, self._lacking(trial))

    def confirm(self, trial: Trial, accuracy: float) -> bool:
        """Whether every run reaches `accuracy`. One goes first and then two at a time, until any does not.

        A hard fold or split is hard for most candidates, so the run that dropped the last one goes first.
        """
        while not trial.cause and trial.low >= accuracy and (lacking := self._lacking(trial)):
            self._validate(trial, lacking[: 2 if trial.accuracies else 1])
            if not trial.cause and trial.low < accuracy:
                self._order.sort(key=lambda run: trial.accuracies.get(run) != trial.low)
        return trial.reaches(accuracy, self.runs)

    def in_one_place(self, *, probe_only: bool) -> list[float]:
        """Each run's accuracy with no federation, by gradient descent or in closed form, whichever is better."""
        common = {"scenario": self._inputs.scenario.to_document(), "probe_only": probe_only, **self._training}
        ways = []
        for closed_form in (False, True):
            options = [{"closed_form": closed_form, "run": run} for run in range(self.runs)]
            found = self._run([Unit(validate_in_one_place, common | each) for each in options])
            if all("accuracy" in each for each in found):
                ways.append([each["accuracy"] for each in found])
        return max(ways, key=fmean, default=[])

    def _lacking(self, trial: Trial) -> list[int]:
        return [] if trial.cause else [run for run in self._order if run not in trial.accuracies]

    def _validate(self, trial: Trial, wanted: Sequence[int]) -> None:
        units = [Unit(validate, trial.plan_inputs() | self._training | {"run": run}) for run in wanted]
        for run, found in zip(wanted, self._run(units), strict=True):
            trial.cause = trial.cause or found.get("cause")
            if not trial.cause:
                trial.accuracies[run] = found["accuracy"]
                self.work += found["work"]

    def _unplanned(self, candidate: Candidate) -> Trial:
        try:
            return Trial(candidate, self._space.scenario(candidate))
        except InputError as error:
            return Trial(candidate, cause=str(error))

    def _plan(self, trials: Sequence[Trial], gap: float) -> None:
        """Plans do not depend on [training], so rules with the same payloads share them."""
        scenarios = [trial.scenario for trial in trials if trial.scenario]
        documents = [scenario.model_copy(update={"training": None}).to_document() for scenario in scenarios]
        units = [Unit(plan_mission, {"scenario": each, "seed": self._seed, "gap": gap}) for each in documents]
        for trial, scenario, found in zip(trials, scenarios, self._run(units), strict=True):
            trial.cause = found.get("cause")
            if trial.cause:
                continue
            try:
                if trial.candidate:
                    trial.scenario = self._space.fitted(scenario, trial.candidate, json.loads(found["decisions"]))
                trial.result, trial.decisions = found["result"], found["decisions"]
            except InputError as error:
                trial.cause = str(error)

    def _run(self, units: Sequence[Unit]) -> list[Document]:
        distinct = {unit.key: unit for unit in units}
        found = {}
        for key, outcome in zip(distinct, self._runner.run(list(distinct.values())), strict=True):
            if outcome is None:
                raise OutOfTime
            found[key] = outcome.value if outcome.ok else {"cause": outcome.error}
        return [found[unit.key] for unit in units]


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


def validate(
    scenario: Document, decisions: str, dataset: Dataset, model: UserModel | None, seed: int, run: int
) -> Document:
    """Each run has its own held-out fold, split among devices, first weights and batches."""
    try:
        return train_and_score(scenario, decisions, validation_set(dataset, seed, run), model, seed + run)
    except Diverged as error:
        return {"cause": str(error)}


def train_and_score(
    scenario: Document, decisions: str, dataset: Dataset, model: UserModel | None, seed: int
) -> Document:
    """`work` is roughly proportional to the run's time, in gradient steps on a small batch."""
    federation = federation_for(
        score(validate_scenario(scenario), json.loads(decisions)), dataset, seed=seed, model=model
    )
    share = federation.task.settings.batch_size / _SAMPLES_PER_STEP
    work = _STEPS_PER_RUN + sum(visits[0].steps * (1 + share * len(visits)) for visits in federation.visits if visits)
    final = federation.final_score()
    return {"accuracy": final.accuracy, "metrics": final.metrics, "work": work}


def validate_in_one_place(
    scenario: Document,
    dataset: Dataset,
    model: UserModel | None,
    seed: int,
    run: int,
    closed_form: bool,
    probe_only: bool,
) -> Document:
    fold = validation_set(dataset, seed, run)
    task = task_for(validate_scenario(scenario), fold, seed + run)
    train = probe_set(task, fold.train) if probe_only else fold.train
    assert train is not None
    try:
        return {"accuracy": (closed_form_accuracy if closed_form else central_accuracy)(task, train, fold.test, model)}
    except Diverged as error:
        return {"cause": str(error)}
