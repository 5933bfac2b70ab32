"""Lower bounds on a flying server's energy. docs/flying-server-bounds.md proves each."""

from fedflight._core.search import Search
from fedflight._flying_server.bounds.prover import Prover, Route
from fedflight._flying_server.problem import Problem

__all__ = ["Prover", "Route", "certify"]


def certify(problem: Problem, search: Search) -> None:
    """Prove bounds until the gap is reached or the work is spent. Raises Infeasible if they pass a limit."""
    prover = Prover(problem, search)
    prover.start()
    while not search.finished and prover.advance():
        pass
