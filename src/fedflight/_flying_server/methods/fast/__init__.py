"""The default method. docs/flying-server-method.md tells how it works."""

from fedflight._core.errors import NoPlanFound
from fedflight._core.search import Search
from fedflight._flying_server.bounds import Prover
from fedflight._flying_server.methods.fast.workshop import Workshop
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.scenario import FlyingServerScenario


def solve(scenario: FlyingServerScenario, search: Search[Decisions]) -> Decisions:
    problem = Problem(scenario)
    prover = Prover(problem, search)
    prover.start()
    shop = Workshop(problem, search)
    starts = shop.starts(prover.routes()[0].points_m)
    drafts = list(starts.covering()) or list(starts.dealt())
    first = min((shop.polish(shop.score(draft)) for draft in drafts), key=lambda scored: scored.rank)
    shop.hand_in(first)
    size = problem.rounds + problem.devices
    shop.hand_in(shop.anneal(first, 0.05, 30_000 * min(size, 1000)))
    for heat in (0.3, 0.05):
        if search.best is None or not search.finished:
            shop.hand_in(shop.anneal(shop.best, heat, 100_000 * min(size, 1000)))
            prover.advance()
    if search.best is None:
        raise NoPlanFound(f"No plan was found. The nearest miss: {shop.verdict.violations[0]}. One may still exist.")
    search.stop_reason = "gap reached" if search.gap_reached else "work limit"
    return search.best
