"""The default method. docs/flying-server-method.md tells how it works."""

from fedflight._core.remedies import NearMiss
from fedflight._core.search import Offer, Search
from fedflight._flying_server.bounds import Prover
from fedflight._flying_server.infeasibility import near_miss
from fedflight._flying_server.methods.fast.strategy import Strategy
from fedflight._flying_server.problem import Problem


def solve(problem: Problem, search: Search) -> Offer:
    prover = Prover(problem, search)
    prover.start()
    strategy = Strategy(problem, search, prover)
    strategy.quick_steps()
    strategy.rescue()
    if search.best is None:
        raise NearMiss(near_miss(problem, strategy.shop.verdict, out_of_time=search.out_of_time))
    strategy.search_on()
    search.stop_reason = "gap reached" if search.gap_reached else "time limit" if search.out_of_time else "work limit"
    return search.best
