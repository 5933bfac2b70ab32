"""A design from start to end: which candidates are tried and in what order. Work is counted, never timed."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from fedflight._core.errors import FedflightError
from fedflight._core.search import DEFAULT_GAP
from fedflight._studies.design.evaluator import Evaluator, OutOfTime, Trial, train_and_score
from fedflight._studies.design.inputs import Inputs, guessing
from fedflight._studies.design.space import Candidate, Space, leaner, space_of, stronger
from fedflight._studies.runner import OnProgress, Runner
from fedflight._studies.units import Shared, Unit
from fedflight._training.data.dataset import Dataset
from fedflight._training.task import UserModel

# A rule climbs on up to this many times the best cost, which draws its trade-off and leaves room for trimming.
_CLIMB_RATIO = 2.0
# A miss or a rival rule is worked on only if it could save this share, since learning enough costs something too.
_WORTHWHILE = 0.02
# In the units of `Evaluator.work`: each is about a minute of one core for the built-in MLP.
_TUNING_WORK, _TRIMMING_WORK = 60_000, 100_000
# A rule that cannot win gets only enough to sketch its trade-off.
_SKETCHING_WORK = 6_000
_MOST_TRIMS, _MOST_TUNINGS = 24, 5
_FINALISTS = 3


@dataclass(eq=False)
class Findings:
    """`reference` is the cheapest plan of the scenario as it was given. The controls have each run's accuracy.

    For regression, every accuracy in a design is R squared.
    Any of these may be missing when the time limit left the search not `finished`.
    """

    target: float
    runs: int
    trials: list[Trial] = field(default_factory=list)
    chosen: Trial | None = None
    most_accurate: Trial | None = None
    reference: Trial | None = None
    guessing: list[float] = field(default_factory=list)
    centralised: list[float] = field(default_factory=list)
    probe_alone: list[float] = field(default_factory=list)
    finished: bool = False

    def rows(self) -> list[dict[str, Any]]:
        """The reference, and then every candidate in order of cost."""
        rows = [self.reference.row("reference")] if self.reference else []
        return rows + [trial.row(self._status(trial)) for trial in sorted(self.trials, key=lambda trial: trial.cost)]

    def _status(self, trial: Trial) -> str:
        if trial is self.chosen:
            return "chosen"
        if trial.cause:
            return "failed" if trial.has_plan else "no plan"
        if trial.reaches(self.target, self.runs):
            return "reached"
        return "missed" if trial.low < self.target else "not measured"


def explore(
    inputs: Inputs,
    runner: Runner,
    *,
    target: float,
    algorithms: Sequence[str],
    seed: int,
    runs: int,
    on_progress: OnProgress | None,
) -> Findings:
    """With no `algorithms`, it tries those that suit the kind. `on_progress` counts stages, and is told their names."""
    space, findings = space_of(inputs), Findings(target, runs, guessing=guessing(inputs.dataset, seed, runs))
    first, *others = space.rules(algorithms)
    evaluator = Evaluator(inputs, space, runner, seed, runs)
    designer = Designer(space, evaluator, target)

    def measure_controls() -> None:
        findings.centralised = evaluator.in_one_place(probe_only=False)
        findings.probe_alone = evaluator.in_one_place(probe_only=True) if inputs.task.probe_size else []

    def measure_reference() -> None:
        (findings.reference,) = evaluator.plan_in_full([Trial(None, inputs.scenario)])
        evaluator.measure(findings.reference)

    # What a user would miss most under a time limit comes first.
    stages: list[tuple[str, Callable[[], None]]] = [
        (f"trying {first}", partial(designer.climb, first)),
        (f"trimming {first}", designer.trim),
        ("training in one place", measure_controls),
        *((f"trying {algorithm}", partial(designer.climb, algorithm)) for algorithm in others),
        ("tuning the nearest misses", designer.tune),
        ("trimming the successes", designer.trim),
        ("planning the finalists in full", designer.polish),
        ("measuring the scenario's own plan", measure_reference),
    ]
    with suppress(OutOfTime):
        for done, (name, stage) in enumerate(stages):
            if on_progress:
                on_progress(done, len(stages), name)
            stage()
        findings.finished = True
    findings.trials = list(evaluator.trials.values())
    findings.chosen, findings.most_accurate = designer.best, designer.most_accurate
    return findings


def score_on_test_set(
    chosen: Trial, dataset: Dataset, model: UserModel | None, seed: int, runner: Runner
) -> dict[str, float]:
    """The metrics that `fedflight train` gives for this plan and seed."""
    shared = {"dataset": Shared(dataset), "model": None if model is None else Shared(model)}
    (outcome,) = runner.run([Unit(train_and_score, chosen.plan_inputs() | shared | {"seed": seed})])
    assert outcome is not None
    if not outcome.ok:
        raise FedflightError(f"The chosen design failed when it was trained on all the data: {outcome.error}")
    return outcome.value["metrics"]


class Designer:
    """The local search, a public method for each stage. `best` is always sound, so it may be stopped at any time."""

    def __init__(self, space: Space, evaluator: Evaluator, target: float) -> None:
        self._space, self._evaluator, self._target = space, evaluator, target

    @property
    def best(self) -> Trial | None:
        """The cheapest trial whose every run reaches the target."""
        return next(iter(self._reaching()), None)

    @property
    def most_accurate(self) -> Trial | None:
        """Among the trials with the most runs, the one whose worst run is best."""
        return max(self._trained(), key=lambda trial: (len(trial.accuracies), trial.low, -trial.cost), default=None)

    def climb(self, algorithm: str) -> None:
        """Lengthen the rule's mission, always trying the cheapest rung next, until one reaches the target."""
        openings = (self._rung(candidate) for candidate in self._space.openings(algorithm))
        rungs = next((rung for rung in openings if rung), [])
        most_work = math.inf if rungs and self._could_win(rungs[0]) else self._evaluator.work + _SKETCHING_WORK
        while rungs and self._evaluator.work < most_work:
            trial = min(rungs, key=lambda rung: rung.cost)
            if trial.cost > _CLIMB_RATIO * self._best_cost or self._evaluator.confirm(trial, self._target):
                return
            rungs.remove(trial)
            longer = self._space.allowed(self._space.longer(_candidate(trial)))
            rungs += [rung for each in longer if each not in self._evaluator.trials for rung in self._rung(each)]

    def tune(self) -> None:
        """Strengthen each rule's nearest miss among those that are cheaper than the best, most promising first."""
        most_work = self._evaluator.work + _TUNING_WORK
        misses = [trial for trial in self._trained() if trial.cost < self._best_cost * (1 - _WORTHWHILE)]
        for trial in _first_of_each_rule(sorted(misses, key=lambda trial: -trial.low)):
            if trial.cost < self._best_cost and self._evaluator.work < most_work:
                self._strengthen(trial, most_work)

    def trim(self) -> None:
        """Slim down each rule's cheapest success, if that rule could win."""
        most_work = self._evaluator.work + _TRIMMING_WORK
        for trial in _first_of_each_rule(self._reaching()):
            if self._could_win(trial):
                self._slim(trial, most_work)

    def polish(self) -> None:
        """Plan in full the few trials whose bounds leave room to win. A new plan must earn its accuracy anew."""
        if self.best is None:
            return
        evaluator, most_bound = self._evaluator, self._best_cost * (1 - DEFAULT_GAP)
        hopeful = [
            each for each in evaluator.trials.values() if each.low >= self._target and each.lower_bound < most_bound
        ]
        finalists = sorted(hopeful, key=lambda trial: trial.cost)[:_FINALISTS]
        pairs = zip(finalists, evaluator.plan_in_full(finalists), strict=True)
        for quick, full in sorted(pairs, key=lambda pair: pair[1].cost):
            if full.cost <= self._best_cost and evaluator.confirm(full, self._target):
                evaluator.trials[_candidate(full)] = full
            elif full.lower_bound > quick.lower_bound:
                quick.result |= {name: full.result[name] for name in ("lower_bound", "bound")}

    @property
    def _best_cost(self) -> float:
        return best.cost if (best := self.best) else math.inf

    def _trained(self) -> list[Trial]:
        return [trial for trial in self._evaluator.trials.values() if trial.accuracies and not trial.cause]

    def _reaching(self) -> list[Trial]:
        trials = [
            trial for trial in self._evaluator.trials.values() if trial.reaches(self._target, self._evaluator.runs)
        ]
        return sorted(trials, key=lambda trial: (trial.cost, -trial.low))

    def _could_win(self, trial: Trial) -> bool:
        """Whether it leads, or its rule's leanest mission would be notably cheaper than the best."""
        if (best := self.best) is None or best is trial:
            return True
        leanest = self._space.leanest(_candidate(trial), _candidate(best))
        return bool(self._cheaper(leanest, best.cost * (1 - _WORTHWHILE)))

    def _rung(self, candidate: Candidate) -> list[Trial]:
        """Its trial, if it has a plan. Equal visits help learning, but some sites allow none."""
        return self._planned([candidate]) or self._planned([replace(candidate, equal_visits=False)])

    def _strengthen(self, leader: Trial, most_work: float) -> None:
        """Move to the neighbour whose worst run is best, for as long as that improves and misses."""
        evaluator = self._evaluator
        evaluator.measure(leader)
        for _ in range(_MOST_TUNINGS):
            start = leader
            for rival in self._cheaper(stronger(_candidate(start)), self._best_cost):
                if leader.low >= self._target or evaluator.work >= most_work:
                    return
                if evaluator.confirm(rival, leader.low) and rival.low > leader.low:
                    leader = rival
            if leader is start:
                return

    def _slim(self, trial: Trial, most_work: float) -> None:
        """Move to the cheapest neighbour that still reaches the target, for as long as there is one."""
        for _ in range(_MOST_TRIMS):
            candidate = _candidate(trial)
            for rival in self._cheaper([*leaner(candidate), *self._space.regrouped(candidate)], trial.cost):
                if self._evaluator.work >= most_work:
                    return
                if self._evaluator.confirm(rival, self._target):
                    trial = rival
                    break
            else:
                return

    def _cheaper(self, candidates: Iterable[Candidate], cost: float) -> list[Trial]:
        """A saving within the usual gap is none."""
        return [trial for trial in self._planned(candidates) if trial.cost < cost * (1 - DEFAULT_GAP)]

    def _planned(self, candidates: Iterable[Candidate]) -> list[Trial]:
        return [trial for trial in self._evaluator.plan_quickly(candidates) if trial.has_plan]


def _first_of_each_rule(trials: Iterable[Trial]) -> list[Trial]:
    firsts: dict[str, Trial] = {}
    for trial in trials:
        firsts.setdefault(_candidate(trial).algorithm, trial)
    return list(firsts.values())


def _candidate(trial: Trial) -> Candidate:
    assert trial.candidate is not None
    return trial.candidate
