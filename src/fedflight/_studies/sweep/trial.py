"""One run of a sweep, as a worker does it, and the data that must travel with it."""

from typing import Any

from fedflight._core.scenario import Scenario
from fedflight._core.schema import Document
from fedflight._files.scenario_file import validate_scenario
from fedflight._missions.kinds import Method
from fedflight._missions.learning import client_modalities, dataset_for, federation_for, require_torch, settings_of
from fedflight._missions.solution import timeline_of
from fedflight._studies.units import VERSION, Shared
from fedflight._training.data.dataset import Dataset
from fedflight._training.task import UserModel


def run_trial(
    scenario: Document,
    method: str | Method,
    seed: int,
    gap: float,
    time_limit_s: float | None,
    keep_plan: bool,
    dataset: Dataset | None = None,
    model: UserModel | None = None,
) -> dict[str, Any]:
    """Plan, check and bound, and then train if there is a `dataset`. It reads no file."""
    from fedflight._missions.solve import solve  # Numba is slow to import, and the client does not need it.

    solution = solve(validate_scenario(scenario), method, seed=seed, gap=gap, time_limit_s=time_limit_s)
    found = solution.summary() | {"violations": len(solution.violations), "release": VERSION}
    if not solution.feasible:
        return found | {"cause": str(solution.violations[0])}
    timeline = timeline_of(solution, "measured")
    found |= {"duration_s": timeline.duration_s, "energy_j": timeline.energy_j}
    if keep_plan:
        found["decisions"] = solution.decisions.to_document()
    if dataset is not None:
        score = federation_for(solution, dataset, seed=seed, model=model).final_score()
        found |= {"accuracy": score.accuracy, "loss": score.loss}
    return found


class TrainingInputs:
    """Reads each data set once, on the client, however many runs train on it."""

    def __init__(self, model: UserModel | None) -> None:
        require_torch()
        self._model = None if model is None else Shared(model)
        self._datasets: dict[tuple[Any, ...], Shared] = {}

    def of(self, scenario: Scenario) -> dict[str, Shared | None]:
        settings, sensed = settings_of(scenario), client_modalities(scenario)
        source = (settings.data, settings.label, settings.modalities, settings.split, *dict.fromkeys(sensed))
        if source not in self._datasets:
            self._datasets[source] = Shared(dataset_for(scenario))
        return {"dataset": self._datasets[source], "model": self._model}
