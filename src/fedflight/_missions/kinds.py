"""The table of kinds. Each row is a package with the same file names, which are imported only when needed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from fedflight._core.errors import InputError
from fedflight._core.plugins import choices, load_choice
from fedflight._core.scenario import Scenario
from fedflight._core.search import Search
from fedflight._core.timeline import Timeline
from fedflight._core.verdict import Verdict

Method = Callable[[Any, Search[Any]], Any]


@dataclass(frozen=True)
class Kind:
    """`objective` and `unit` say what its plans minimise.

    `trial_stages` is how many of the stages that `fast` announces a remedy gets, to give a plan of a small mission.
    """

    package: str
    objective: str
    unit: str
    trial_stages: int

    def part(self, module: str, name: str) -> Any:
        return getattr(import_module(f"{self.package}.{module}"), name)

    def problem(self, scenario: Scenario) -> Any:
        return self.part("problem", "Problem")(scenario)

    def read_decisions(self, document: Mapping[str, Any], scenario: Scenario) -> Any:
        return self.part("plan", "Decisions").from_document(document, scenario)

    def check(self, problem: Any, decisions: Any) -> Verdict:
        return self.part("check", "check")(problem, decisions)

    def timeline(self, problem: Any, decisions: Any) -> Timeline:
        return self.part("timeline", "timeline")(problem, decisions)

    @property
    def method_names(self) -> list[str]:
        return choices(f"{self.package}.methods")


KINDS = {
    "flying-server": Kind("fedflight._flying_server", "energy", "J", trial_stages=5),
    "fleet on the link clock": Kind("fedflight._fleet.link_clock", "latency", "s", trial_stages=2),
    "fleet on the mission clock": Kind("fedflight._fleet.mission_clock", "mission time", "s", trial_stages=3),
}


def kind_of(scenario: Scenario) -> Kind:
    return KINDS[scenario.variant]


def built_in_method(scenario: Scenario, name: str) -> Method:
    kind = kind_of(scenario)
    if name not in kind.method_names:
        for variant, other in KINDS.items():
            if name in other.method_names:
                raise InputError(
                    f'The method "{name}" serves a {variant}, and this is a {scenario.variant}. '
                    f"Use one of: {', '.join(kind.method_names)}."
                )
    return load_choice(f"{kind.package}.methods", name, "method").solve
