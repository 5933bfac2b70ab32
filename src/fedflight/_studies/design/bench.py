"""Plans and trains candidates through the runner, and remembers every one."""

import json
from collections.abc import Iterable, Sequence
from statistics import fmean

from fedflight._core.errors import InputError
from fedflight._core.schema import Document
from fedflight._core.search import DEFAULT_GAP
from fedflight._studies.design import runs
from fedflight._studies.design.candidates import Candidate
from fedflight._studies.design.material import Material
from fedflight._studies.design.space import Space
from fedflight._studies.design.trials import Trial
from fedflight._studies.runner import Runner
from fedflight._studies.units import Shared, Unit

# With any gap good enough, the planner stops after its quick steps.
_QUICK_GAP = 1.0


class OutOfTime(Exception):
    """The time limit came. The trials keep all that was finished."""


class Bench:
    """What goes into a batch never depends on the workers or the clock, so neither do the results.

    `work` sums that of all validation runs, whether they were stored or new.
    """

    def __init__(self, material: Material, space: Space, runner: Runner, seed: int, runs: int) -> None:
        self.trials: dict[Candidate, Trial] = {}
        self.runs = runs
        self.work = 0.0
        self._order = list(range(runs))
        self._material, self._space, self._runner, self._seed = material, space, runner, seed
        model = None if material.model is None else Shared(material.model)
        self._training = {"dataset": Shared(material.dataset), "model": model, "seed": seed}

    def price(self, candidates: Iterable[Candidate]) -> list[Trial]:
        """The trial of each candidate that is allowed, with a quick plan if it has any. The cheapest comes first."""
        allowed = self._space.allowed(candidates)
        fresh = {each: self._drafted(each) for each in allowed if each not in self.trials}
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
        inputs = {"scenario": self._material.scenario.to_document(), "probe_only": probe_only, **self._training}
        ways = []
        for closed_form in (False, True):
            options = [{"closed_form": closed_form, "run": run} for run in range(self.runs)]
            found = self._run([Unit(runs.validate_in_one_place, inputs | each) for each in options])
            if all("accuracy" in each for each in found):
                ways.append([each["accuracy"] for each in found])
        return max(ways, key=fmean, default=[])

    def _lacking(self, trial: Trial) -> list[int]:
        return [] if trial.cause else [run for run in self._order if run not in trial.accuracies]

    def _validate(self, trial: Trial, wanted: Sequence[int]) -> None:
        units = [Unit(runs.validate, trial.plan_inputs() | self._training | {"run": run}) for run in wanted]
        for run, found in zip(wanted, self._run(units), strict=True):
            trial.cause = trial.cause or found.get("cause")
            if not trial.cause:
                trial.accuracies[run] = found["accuracy"]
                self.work += found["work"]

    def _drafted(self, candidate: Candidate) -> Trial:
        try:
            return Trial(candidate, self._space.scenario(candidate))
        except InputError as error:
            return Trial(candidate, cause=str(error))

    def _plan(self, trials: Sequence[Trial], gap: float) -> None:
        """Plans do not depend on [training], so rules with the same payloads share them."""
        scenarios = [trial.scenario for trial in trials if trial.scenario]
        documents = [scenario.model_copy(update={"training": None}).to_document() for scenario in scenarios]
        units = [Unit(runs.plan_mission, {"scenario": each, "seed": self._seed, "gap": gap}) for each in documents]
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
