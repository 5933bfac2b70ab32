"""The two kinds of run that the figures are made of: how a figure asks for one, and how a worker does it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from math import nan
from typing import TypeVar

import numpy as np

from fedflight._core.errors import Infeasible, NoPlanFound
from fedflight._core.scenario import Scenario
from fedflight._core.schema import Document
from fedflight._files.overrides import Overrides, apply_overrides
from fedflight._files.scenario_file import validate_scenario
from fedflight._fleet.link_clock.plan import Decisions as LinkClockDecisions
from fedflight._flying_server.plan import Decisions as ServerDecisions
from fedflight._missions.kinds import Method
from fedflight._missions.learning import client_ids, client_modalities, federation_for, settings_of
from fedflight._missions.solution import Solution
from fedflight._studies.units import STATUS_OF_ERROR, Shared, Status, Unit
from fedflight._training.data.dataset import Dataset
from fedflight._training.task import Task, share_out


@dataclass(frozen=True)
class PlanRun:
    """What one method made of one scenario. `cause` says why it is not feasible. A fleet has no `floor`.

    `history` has the objective at the start and after each iteration. `paths_m` ends with the plan's own path; for
    a fleet it is that of the first UAV in the first round, and those of `history` come before it. `limits` has each
    limit's tightest value, and what is allowed.
    """

    status: Status
    cause: str = ""
    objective: float = nan
    lower_bound: float = nan
    floor: float = 0.0
    solve_seconds: float = nan
    stop_reason: str | None = None
    history: list[float] = field(default_factory=list)
    paths_m: list[Sequence[Sequence[float]]] = field(default_factory=list)
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def feasible(self) -> bool:
        return self.status == "feasible"


@dataclass(frozen=True)
class TrainingRun:
    """The test accuracy and loss after each round, and the accuracy of each control."""

    accuracy: list[float]
    loss: list[float]
    controls: dict[str, float] = field(default_factory=dict)


Run = TypeVar("Run", PlanRun, TrainingRun)
T = TypeVar("T")


def run_plan(scenario: Document, method: str, share: float | None = None, bowed: bool = False) -> Document:
    """`share` and `bowed` give a scheme of the latency paper another fixed share, or a bowed start."""
    return asdict(_plan(scenario, _variant(method, share, bowed)))


def run_training(
    scenario: Document, dataset: Dataset, seed: int, samples_each: int | None, frozen: bool, controls: bool
) -> Document:
    """Each UAV keeps at most `samples_each` of its samples. If `frozen`, no UAV trains."""
    from fedflight._missions.solve import solve
    from fedflight._training import run
    from fedflight._training.rules.multimodal import FrozenEncoders

    fleet = validate_scenario(scenario)
    # Every UAV trains in every round, so any feasible plan learns the same.
    federation = federation_for(solve(fleet, gap=1), _sensed_by(fleet, dataset), seed=seed)
    if frozen:
        federation.rule = FrozenEncoders(federation.task)
    if samples_each:
        rng = np.random.default_rng(seed)
        for client, held in federation.holdings.items():
            federation.holdings[client] = held.take(rng.permutation(len(held))[:samples_each])
    history = run.run_training(federation, controls=controls)
    return asdict(TrainingRun(history.accuracy.tolist(), history.loss.tolist(), history.record.controls))


def _plan(scenario: Document, method: str | Method) -> PlanRun:
    from fedflight._missions.solve import solve  # Numba is slow to import, and the client does not need it.

    try:
        solution = solve(validate_scenario(scenario), method)
    except (Infeasible, NoPlanFound) as error:
        cause = error.cause if isinstance(error, Infeasible) else str(error)
        return PlanRun(STATUS_OF_ERROR[type(error).__name__], cause)
    assert solution.lower_bound is not None and solution.solve_seconds is not None
    is_fleet = solution.scenario.kind == "fleet"
    return PlanRun(
        status="feasible" if solution.feasible else "infeasible plan",
        cause="" if solution.feasible else str(solution.violations[0]),
        objective=solution.objective,
        lower_bound=solution.lower_bound,
        floor=0.0 if is_fleet else solution.floor,
        solve_seconds=solution.solve_seconds,
        stop_reason=solution.stop_reason,
        history=[iteration.objective for iteration in solution.iterations],
        paths_m=_paths_m(solution),
        limits={use.key: (use.value, use.allowed) for use in solution.verdict.limits},
    )


def _variant(method: str, share: float | None, bowed: bool) -> str | Method:
    if share is None and not bowed:
        return method
    from fedflight._fleet.link_clock.methods.algorithm1 import run_scheme
    from fedflight._studies.reproduce.bowed_start import run_from_bowed_path

    return partial(run_from_bowed_path, method) if share is None else partial(run_scheme, method, share=share)


def _paths_m(solution: Solution) -> list[Sequence[Sequence[float]]]:
    if isinstance(solution.decisions, ServerDecisions):
        return [solution.decisions.waypoints_m.tolist()]
    plans = [*(iteration.decisions for iteration in solution.iterations), solution.decisions]
    return [plan.positions_m[0, 0].tolist() for plan in plans if isinstance(plan, LinkClockDecisions)]


def require_trainable(scenario: Document, dataset: Dataset, seed: int) -> None:
    """Refuse data that `run_training` could not share out. This takes a moment, and no torch."""
    fleet = validate_scenario(scenario)
    dataset, modalities = _sensed_by(fleet, dataset), client_modalities(fleet)
    task = Task.of(settings_of(fleet), dataset, client_modalities=modalities, laps=[0], base_steps=1, seed=seed)
    share_out(task, dataset.train, client_ids(fleet))


def _sensed_by(fleet: Scenario, dataset: Dataset) -> Dataset:
    """The data of the modalities that the fleet senses."""
    sensed = sorted({modality for modality in client_modalities(fleet) if modality})
    train, test = (part.take(np.arange(len(part)), sensed) for part in (dataset.train, dataset.test))
    return replace(dataset, train=train, test=test)


@dataclass(frozen=True)
class Evaluator:
    """Turns a change to the paper's `scenario` into a unit. Figures that ask for the same run get the same unit.

    `dataset` is there if a figure trains.
    """

    scenario: Document
    quick: bool
    dataset: Shared | None = None

    @property
    def data_name(self) -> str | None:
        return self.dataset.value.name if self.dataset else None

    def choose(self, *, full: T, quick: T) -> T:
        return quick if self.quick else full

    def plan(self, method: str, changes: Overrides | None = None, **options: float | bool) -> Unit:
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
