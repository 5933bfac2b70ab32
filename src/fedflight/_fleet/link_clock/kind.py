"""A fleet on the link clock as a kind of mission."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from fedflight._fleet.link_clock.check import check
from fedflight._fleet.link_clock.evaluate import evaluate
from fedflight._fleet.link_clock.explain import explain, timeline
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.scenario import FleetScenario
from fedflight._plans.kind import Kind, Outcome, Solvers


class LinkClock(Kind[Problem, Decisions]):
    objective, unit = "latency", "s"
    decisions_type = Decisions

    def __init__(self, scenario: FleetScenario) -> None:
        self.scenario = scenario

    def _pose(self) -> Problem:
        return Problem(self.scenario)

    def _read(self, document: Mapping[str, Any]) -> Decisions:
        return Decisions.from_document(document, self.scenario)

    def _evaluate(self, decisions: Decisions) -> Outcome[Decisions]:
        done = evaluate(self.problem, decisions)
        return Outcome(decisions, check(done), partial(timeline, done), partial(explain, done), risks=None)

    def floor(self) -> float:
        """The training of the slowest UAV and of the base, at their fastest clocks."""
        problem = self.problem
        base_s = problem.base_cycles / problem.base.cpu_hz
        return float(((problem.cycles / problem.max_cpu_hz).max(axis=1) + base_s).sum())

    def options(self) -> Mapping[str, str]:
        return {}

    @staticmethod
    def solvers() -> Solvers[Problem]:
        from fedflight._fleet.link_clock.methods import SOLVERS

        return SOLVERS
