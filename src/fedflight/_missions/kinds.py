"""The table of kinds."""

from collections.abc import Callable

from fedflight._core.errors import InputError, did_you_mean
from fedflight._core.scenario import Scenario
from fedflight._core.search import Offer, Search
from fedflight._fleet.link_clock.kind import LinkClock
from fedflight._fleet.link_clock.plan import Decisions as LinkClockDecisions
from fedflight._fleet.mission_clock.kind import MissionClock
from fedflight._fleet.mission_clock.plan import Decisions as MissionClockDecisions
from fedflight._fleet.scenario import FleetScenario
from fedflight._flying_server.kind import FlyingServer
from fedflight._flying_server.plan import Decisions as FlyingServerDecisions
from fedflight._flying_server.scenario import FlyingServerScenario
from fedflight._plans.kind import Outcome

AnyKind = FlyingServer | LinkClock | MissionClock
AnyDecisions = FlyingServerDecisions | LinkClockDecisions | MissionClockDecisions
AnyOutcome = Outcome[FlyingServerDecisions] | Outcome[LinkClockDecisions] | Outcome[MissionClockDecisions]

# A user's own method. It may name the one kind of scenario that it serves.
Method = (
    Callable[[Scenario, Search], Offer | None]
    | Callable[[FlyingServerScenario, Search], Offer | None]
    | Callable[[FleetScenario, Search], Offer | None]
)

_BY_VARIANT: dict[str, type[AnyKind]] = {
    "flying-server": FlyingServer,
    "fleet on the link clock": LinkClock,
    "fleet on the mission clock": MissionClock,
}


def kind_of(scenario: Scenario) -> AnyKind:
    if isinstance(scenario, FlyingServerScenario):
        return FlyingServer(scenario)
    assert isinstance(scenario, FleetScenario)
    return LinkClock(scenario) if scenario.mission.clock == "link" else MissionClock(scenario)


def require_method(scenario: Scenario, name: str) -> None:
    """Refuse a name that is no built-in method of the scenario's kind."""
    known = sorted(kind_of(scenario).solvers().methods)
    if name in known:
        return
    for variant, other in _BY_VARIANT.items():
        if name in other.solvers().methods:
            raise InputError(
                f'The method "{name}" serves a {variant}, and this is a {scenario.variant}. '
                f"Use one of: {', '.join(known)}."
            )
    raise InputError(f'"{name}" is not a known method. {did_you_mean(name, known)}')
