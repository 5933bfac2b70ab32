"""From command-line arguments to the library's objects."""

from pathlib import Path

from fedflight._api.planning import load_plan
from fedflight._api.result import Result
from fedflight._core.scenario import Scenario
from fedflight._files.overrides import parse_assignments
from fedflight._missions.kinds import Method
from fedflight._missions.loading import load_scenario
from fedflight._missions.user_code import import_callable
from fedflight._training.task import UserModel


def scenario_from(path: Path, assignments: list[str] | None, model: str | UserModel | None = None) -> Scenario:
    return load_scenario(path, parse_assignments(assignments or []), model=model)


def plan_from(path: Path, scenario: Path | None, assignments: list[str] | None) -> Result:
    return load_plan(path, scenario, parse_assignments(assignments or []))


def method_from(name: str) -> str | Method:
    return import_callable(name) if ":" in name else name.lower()


def model_from(name: str | None) -> str | UserModel | None:
    return import_callable(name) if name and ":" in name else name
