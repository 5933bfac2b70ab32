"""A fleet on the mission clock as a kind of mission."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from fedflight._fleet.mission_clock.check import check
from fedflight._fleet.mission_clock.evaluate import evaluate
from fedflight._fleet.mission_clock.explain import explain, timeline
from fedflight._fleet.mission_clock.plan import Decisions
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._fleet.mission_clock.simulate import Risks
from fedflight._fleet.scenario import FleetScenario
from fedflight._plans.kind import Kind, Outcome, Solvers


class MissionClock(Kind[Problem, Decisions]):
    objective, unit = "mission time", "s"
    decisions_type = Decisions

    def __init__(self, scenario: FleetScenario) -> None:
        self.scenario = scenario

    def _pose(self) -> Problem:
        return Problem(self.scenario)

    def _read(self, document: Mapping[str, Any]) -> Decisions:
        return Decisions.from_document(document, self.scenario)

    def _evaluate(self, decisions: Decisions) -> Outcome[Decisions]:
        done = evaluate(self.problem, decisions)
        return Outcome(decisions, check(done), partial(timeline, done), partial(explain, done), partial(Risks, done))

    def floor(self) -> float:
        """The take-off, sensing, training and landing of the slowest UAV, and the base's training."""
        problem = self.problem
        rounds_s = (problem.least_sensing_s + problem.least_training_s + problem.least_base_s).sum(axis=0)
        return float((problem.takeoff_s + rounds_s + problem.landing_s).max())

    def options(self) -> Mapping[str, str]:
        scenario = self.scenario
        options = {
            "radio.channel": (not scenario.radio.channel.is_free_space, "free space"),
            "radio.fading.outage": (scenario.radio.outage, "links that do not fade"),
            "wind": (scenario.wind and scenario.wind.speed_mps, "still air"),
            "airspace.no_fly": (scenario.airspace.no_fly, "open airspace"),
            "airspace.fence": (scenario.airspace.fence, "open airspace"),
            "airspace.sight": (scenario.airspace.sight, "open airspace"),
            "terrain": (scenario.terrain, "flat ground"),
            "uavs.autopilot": (self.problem.has_autopilot.any(), 'an "ideal" one, which changes speed at once'),
            "mission.cover_targets": (scenario.mission.cover_targets, "that a target may go unsensed"),
        }
        return {key: assumed for key, (is_used, assumed) in options.items() if is_used}

    @staticmethod
    def solvers() -> Solvers[Problem]:
        from fedflight._fleet.mission_clock.methods import SOLVERS

        return SOLVERS
