"""From a scenario or a solved mission to training. Torch is imported only inside the functions that need it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fedflight._core.errors import InputError, require_extra
from fedflight._core.scenario import Scenario
from fedflight._core.training_settings import TrainingSettings
from fedflight._fleet.scenario import FleetScenario
from fedflight._flying_server.scenario import FlyingServerScenario
from fedflight._missions.solution import Solution, timeline_of
from fedflight._training.data.dataset import Dataset
from fedflight._training.data.sources import DataSource, load_dataset
from fedflight._training.task import Task

if TYPE_CHECKING:
    from fedflight._training.federation import Federation


def require_torch(purpose: str = "Training") -> None:
    try:
        for module in ("torch", "safetensors", "pooch"):
            require_extra("train", module, purpose)
    except InputError as error:
        small = "pip install torch --index-url https://download.pytorch.org/whl/cpu"
        raise InputError(f"{error}\nFor a small build of torch with no GPU support, first run: {small}") from None


def settings_of(scenario: Scenario) -> TrainingSettings:
    return scenario.training or TrainingSettings()


def client_ids(scenario: Scenario) -> list[str]:
    assert isinstance(scenario, FleetScenario | FlyingServerScenario)
    return list(scenario.uavs.ids if isinstance(scenario, FleetScenario) else scenario.devices.ids)


def client_modalities(scenario: Scenario) -> list[str | None]:
    if isinstance(scenario, FleetScenario):
        return list(scenario.uavs.each("modality"))
    assert isinstance(scenario, FlyingServerScenario)
    return [None] * len(scenario.devices)


def dataset_for(scenario: Scenario, data: DataSource | None = None, owners: Sequence[Any] | None = None) -> Dataset:
    """The scenario's data, or else `data`. `owners` is a device's id for each training sample."""
    return load_dataset(settings_of(scenario), client_modalities(scenario), data, owners)


def task_for(scenario: Scenario, dataset: Dataset, seed: int, laps: Sequence[int] = (0,)) -> Task:
    """A scenario's task, with no plan. A single round is enough to deal the data and build the model."""
    modalities = client_modalities(scenario)
    steps = scenario.base.steps if isinstance(scenario, FleetScenario) else 0
    return Task.of(settings_of(scenario), dataset, client_modalities=modalities, laps=laps, base_steps=steps, seed=seed)


def federation_for(solution: Solution, dataset: Dataset, **options: Any) -> "Federation":
    """`options` are those of `Federation`. It reads no file."""
    require_torch()
    from fedflight._training.federation import Federation

    return Federation(timeline_of(solution, "trained along"), settings_of(solution.scenario), dataset, **options)
