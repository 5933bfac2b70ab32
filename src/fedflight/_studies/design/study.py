"""A design from start to end: the search, what to compare it with, and the one look at the test set."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fedflight._core.errors import FedflightError
from fedflight._studies.design import runs
from fedflight._studies.design.bench import Bench, OutOfTime
from fedflight._studies.design.material import Material
from fedflight._studies.design.search import Designer
from fedflight._studies.design.space import space_of
from fedflight._studies.design.trials import Trial
from fedflight._studies.runner import OnProgress, Runner
from fedflight._studies.units import Shared, Unit
from fedflight._training.data.dataset import Dataset


@dataclass(eq=False)
class Findings:
    """`reference` is the cheapest plan of the scenario as it was given. The two controls have each run's accuracy.

    Any of these may be missing when the time limit left the search not `finished`.
    """

    target: float
    runs: int
    trials: list[Trial] = field(default_factory=list)
    chosen: Trial | None = None
    most_accurate: Trial | None = None
    reference: Trial | None = None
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
    material: Material,
    runner: Runner,
    *,
    target: float,
    algorithms: Sequence[str],
    seed: int,
    runs: int,
    on_progress: OnProgress | None,
) -> Findings:
    """With no `algorithms`, it tries those that suit the kind. `on_progress` counts stages, and is told their names."""
    space, findings = space_of(material), Findings(target, runs)
    first, *others = space.rules(algorithms)
    bench = Bench(material, space, runner, seed, runs)
    designer = Designer(space, bench, target)

    def measure_controls() -> None:
        findings.centralised = bench.in_one_place(probe_only=False)
        findings.probe_alone = bench.in_one_place(probe_only=True) if material.task.probe_size else []

    def measure_reference() -> None:
        (findings.reference,) = bench.plan_in_full([Trial(None, material.scenario)])
        bench.measure(findings.reference)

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
    findings.trials = list(bench.trials.values())
    findings.chosen, findings.most_accurate = designer.best, designer.most_accurate
    return findings


def score_on_test_set(chosen: Trial, dataset: Dataset, model: Any, seed: int, runner: Runner) -> float:
    """The accuracy that `fedflight train` gives for this plan and seed."""
    shared = {"dataset": Shared(dataset), "model": None if model is None else Shared(model)}
    (outcome,) = runner.run([Unit(runs.train_and_score, chosen.plan_inputs() | shared | {"seed": seed})])
    assert outcome is not None
    if not outcome.ok:
        raise FedflightError(f"The chosen design failed when it was trained on all the data: {outcome.error}")
    return outcome.value["accuracy"]
