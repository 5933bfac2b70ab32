"""The default method. docs/flying-server-method.md tells how it works."""

from fedflight._core.errors import NoPlanFound
from fedflight._core.search import Search
from fedflight._flying_server.bounds import Prover
from fedflight._flying_server.methods.fast.strategy import Strategy
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.scenario import FlyingServerScenario

_VIOLATIONS_NAMED = 3


def solve(scenario: FlyingServerScenario, search: Search[Decisions]) -> Decisions:
    problem = Problem(scenario)
    prover = Prover(problem, search)
    prover.start()
    strategy = Strategy(problem, search, prover)
    strategy.quick_steps()
    strategy.rescue()
    if search.best is None:
        violations = strategy.shop.verdict.violations
        named = "; ".join(map(str, violations[:_VIOLATIONS_NAMED]))
        more = f"; and {len(violations) - _VIOLATIONS_NAMED} more" * (len(violations) > _VIOLATIONS_NAMED)
        when = " before the time limit" * search.out_of_time
        raise NoPlanFound(f"No plan was found{when}, though one may exist. The nearest miss broke: {named}{more}.")
    strategy.search_on()
    search.stop_reason = "gap reached" if search.gap_reached else "time limit" if search.out_of_time else "work limit"
    return search.best
