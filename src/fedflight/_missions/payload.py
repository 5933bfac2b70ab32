"""What a learning rule really sends and computes, as scenario values."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fedflight._core.scenario import Scenario
from fedflight._core.training_settings import TrainingSettings
from fedflight._fleet.scenario import FleetScenario
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.scenario import FlyingServerScenario
from fedflight._missions.learning import dataset_for, require_torch, settings_of, task_for
from fedflight._training.data.dataset import Dataset
from fedflight._training.data.sources import DataSource

if TYPE_CHECKING:
    from fedflight._training.rules._rule import Cost


def measured_payload(scenario: Scenario, model: Any = None, data: Dataset | DataSource | None = None) -> dict[str, Any]:
    """Overrides that give each round the sizes and the local steps of the scenario's rule, model and data."""
    require_torch('learning.model_size = "auto"')
    from fedflight._training.rules._rule import rule_for

    if isinstance(model, str):
        settings = TrainingSettings.from_document(settings_of(scenario).to_document() | {"model": model})
        named = scenario.model_copy(update={"training": settings})
        return measured_payload(named, None, data) | {"training.model": settings.model}
    if isinstance(scenario, FlyingServerScenario):
        problem = Problem(scenario)
        laps, steps = problem.lap_of_round.tolist(), problem.local_steps.astype(int).tolist()
    else:
        assert isinstance(scenario, FleetScenario)
        laps, steps = [0] * scenario.mission.rounds, [scenario.learning.local_steps] * scenario.mission.rounds
    dataset = data if isinstance(data, Dataset) else dataset_for(scenario, data)
    costs = rule_for(task_for(scenario, dataset, 0, laps), model).costs(steps)
    if isinstance(scenario, FlyingServerScenario):
        return _for_a_flying_server(costs, has_one_step_count=scenario.learning.bound is not None)
    return _for_a_fleet(costs)


def _for_a_flying_server(costs: Sequence["Cost"], *, has_one_step_count: bool) -> dict[str, Any]:
    steps = [cost.local_steps for cost in costs]
    return {
        "learning.model_size": _bits(max(max(cost.upload_bits, cost.download_bits) for cost in costs)),
        "learning.upload_size": _per_round([_bits(cost.upload_bits) for cost in costs]),
        "learning.broadcast_size": _per_round([_bits(cost.download_bits) for cost in costs]),
        "learning.local_steps": max(steps) if has_one_step_count else _per_round(steps),
    }


def _for_a_fleet(costs: Sequence["Cost"]) -> dict[str, Any]:
    return {
        "learning.model_size": _bits(max(1, *(cost.download_bits for cost in costs))),
        "learning.upload_size": _bits(max(cost.upload_bits - cost.embedding_bits for cost in costs)),
        "learning.embedding_size": _bits(max(cost.embedding_bits for cost in costs)),
        "learning.local_steps": max(cost.local_steps for cost in costs),
    }


def _bits(count: int) -> str:
    return f"{count} bit"


def _per_round(values: list[Any]) -> Any:
    return values[0] if len(set(values)) == 1 else values
