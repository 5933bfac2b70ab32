"""Two linear programs over every pair of a UAV and a target, for small fleets that the search leaves in doubt."""

import math

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from fedflight._core.arrays import Array, IntArray
from fedflight._fleet.link_clock.solver.duality import RoundEnergy
from fedflight._fleet.link_clock.solver.model import Model

_TRIAL_DEADLINES = np.array([0.3, 0.5, 0.7, 0.85, 0.95, 1.0, 1.05, 1.15, 1.4, 2.0])
_MAX_RELAXED_PAIRS = 2_500
_MAX_WHOLE_PAIRS = 600
_MAX_NODES = 200
_SOLVER_TOLERANCE = 1e-6


def relaxed_worths(model: Model, price_w: Array, round_s: Array) -> Array | None:
    """What joules are worth if each round may blend matchings and trial deadlines. None for a large fleet."""
    if len(model.alike) * model.ranked.size > _MAX_RELAXED_PAIRS:
        return None
    tables, deadlines_s = [], []
    for rounds in model.alike:
        energy = RoundEnergy(model, rounds[0], price_w[rounds[0]])
        for deadline_s in np.append(_TRIAL_DEADLINES * round_s[rounds].mean(), round_s[rounds].max() * (1 + 1e-6)):
            tables.append(len(rounds) * energy.tangents_j(deadline_s, deadline_s)[0])
            deadlines_s.append(len(rounds) * deadline_s)
    of_uav, of_target, budget_share = _pair_matrices(model, np.array(tables))
    trials = sparse.eye_array(len(tables))
    of_round = sparse.kron(sparse.eye_array(len(model.alike)), np.ones((1, len(tables) // len(model.alike))))
    # The last variables are the weights of the trials. A trial's shares are a matching, times its weight.
    at_most = sparse.block_array(
        [[budget_share, None], [of_target, -sparse.kron(trials, np.ones((len(model.pool), 1)))]]
    )
    exactly = sparse.block_array([[None, of_round], [of_uav, -sparse.kron(trials, np.ones((model.uavs, 1)))]])
    solution = linprog(
        np.append(np.zeros(of_uav.shape[1]), deadlines_s),
        A_ub=at_most,
        b_ub=np.arange(at_most.shape[0]) < model.uavs,
        A_eq=exactly,
        b_eq=np.arange(exactly.shape[0]) < len(model.alike),
    )
    return np.maximum(-solution.ineqlin.marginals[: model.uavs], 0) / model.budget_j if solution.success else None


def most_frugal_schedule(model: Model, time_limit_s: float) -> tuple[IntArray | None, float]:
    """A schedule that keeps the largest share of a budget that floors take low, and a bound on that share.

    A large fleet gets neither.
    """
    if model.rounds * model.choices.sum() > _MAX_WHOLE_PAIRS:
        return None, 0.0
    floors_j = np.array([model.floor_j(n) for n in range(model.rounds)])
    of_uav, of_target, budget_share = _pair_matrices(model, floors_j)
    matrix = sparse.block_array([[of_uav, None], [of_target, None], [budget_share, -np.ones((model.uavs, 1))]])
    sizes, is_share = [of_uav.shape[0], of_target.shape[0], model.uavs], np.arange(matrix.shape[1]) == of_uav.shape[1]
    solution = milp(
        is_share,
        integrality=~is_share,
        bounds=Bounds(0, np.where(is_share, math.inf, 1)),
        constraints=LinearConstraint(matrix, np.repeat([1, 0, -math.inf], sizes), np.repeat([1, 1, 0], sizes)),
        options={"node_limit": _MAX_NODES, "time_limit": max(time_limit_s, 0)},
    )
    if solution.x is None:
        return None, 0.0
    target = np.nonzero(np.isfinite(floors_j))[2][solution.x[:-1] > 0.5]
    return target.reshape(model.rounds, model.uavs), solution.mip_dual_bound * (1 - _SOLVER_TOLERANCE)


def _pair_matrices(model: Model, energy_j: Array) -> tuple[sparse.csr_array, sparse.csr_array, sparse.csr_array]:
    """Sums over the finite entries of (table, UAV, pool) energies: by table and UAV, by table and target, and by UAV.

    The first two count entries, and the third adds their shares of the UAV's budget.
    """
    table, u, c = np.nonzero(np.isfinite(energy_j))
    tables, uavs, targets = energy_j.shape

    def summing(values: Array, rows: IntArray, count: int) -> sparse.csr_array:
        return sparse.csr_array((values, (rows, np.arange(len(u)))), shape=(count, len(u)))

    return (
        summing(np.ones(len(u)), table * uavs + u, tables * uavs),
        summing(np.ones(len(u)), table * targets + c, tables * targets),
        summing(energy_j[table, u, c] / model.budget_j[u], u, uavs),
    )
