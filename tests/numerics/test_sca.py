import cvxpy as cp
import numpy as np
import pytest

from fedflight._core.search import Search
from fedflight._core.verdict import Verdict
from fedflight._numerics.sca import descend, solve_convex


def run(blocks, search=None, **options):
    """Points, decisions and objectives are all the same number."""
    search = search or Search(lambda value: Verdict(value, "J", ()))
    options = {"decisions": float, "min_gain": 0.01, "max_iterations": 20, **options}
    descent = descend(search, "only", 9.0, blocks, **options)
    return descent, [iteration.objective for iteration in search.iterations]


def halfway_to_one(value):
    return (value + 1) / 2


def test_it_converges_when_the_gain_is_small_and_records_every_iteration():
    descent, history = run([halfway_to_one], min_gain=0.25)
    assert history == [9, 5, 3, 2, 1.5, 1.25]
    assert (descent.point, descent.stop_reason) == (1.25, "converged")


def test_running_out_of_iterations_is_not_convergence():
    descent, history = run([halfway_to_one, halfway_to_one], max_iterations=2)
    assert history == [9, 3, 1.5]
    assert descent.stop_reason == "work limit"


def test_a_worse_point_is_recorded_and_dropped():
    descent, history = run([lambda value: value + 1])
    assert (descent.point, history) == (9, [9, 10])


def test_other_blocks_go_on_past_a_failed_one_but_cannot_converge():
    descent, _ = run([lambda _: None, halfway_to_one])
    assert descent.point < 1.02
    assert descent.stop_reason == "solver failed"


def test_a_start_of_unknown_cost_is_kept_if_its_first_program_fails():
    descent, history = run([lambda _: None], cost=lambda _: np.inf)
    assert (descent.point, descent.stop_reason, history) == (9, "solver failed", [9])


def test_a_cost_of_its_own_steers_the_loop_while_the_history_stays_exact():
    descent, history = run([halfway_to_one], decisions=lambda value: 1e6 + value, cost=float, min_gain=0.6)
    assert history == [1e6 + 9, 1e6 + 5, 1e6 + 3, 1e6 + 2]
    assert descent.cost == 2


def test_the_time_limit_stops_it_between_blocks():
    spent = []

    def one_second(value):
        spent.append(1)
        return value - 1

    search = Search(lambda value: Verdict(value, "J", ()), time_limit_s=3, clock=lambda: len(spent))
    descent, history = run([one_second, one_second], search)
    assert (history, descent.stop_reason) == ([9, 7, 6], "time limit")


def test_only_a_solved_program_counts():
    x = cp.Variable()
    assert not solve_convex(cp.Problem(cp.Minimize(x)))
    assert not solve_convex(cp.Problem(cp.Minimize(x), [x >= 1, x <= 0]))
    assert not solve_convex(cp.Problem(cp.Minimize(cp.exp(x) - 2 * x)), max_iter=1)
    assert solve_convex(cp.Problem(cp.Minimize(cp.exp(x) - 2 * x)))
    assert x.value == pytest.approx(np.log(2), abs=1e-3)


@pytest.mark.parametrize(("iterations", "counts"), [(1, False), (12, True)])
def test_an_inaccurate_solution_counts_only_if_it_meets_the_constraints(iterations, counts):
    x = cp.Variable(2)
    program = cp.Problem(cp.Maximize(cp.sum(x)), [cp.sum(cp.exp(x)) <= 0.01])
    loose = dict.fromkeys(["reduced_tol_gap_abs", "reduced_tol_gap_rel", "reduced_tol_feas"], 1e3)
    assert solve_convex(program, max_iter=iterations, tol_feas=0.0, **loose) == counts
    assert program.status == cp.OPTIMAL_INACCURATE
