"""One step of the polish: the best move of every leg at once, on a linear model of the flown schedule."""

from dataclasses import dataclass

import clarabel
import numpy as np
from scipy import sparse

from fedflight._core.arrays import Array
from fedflight._fleet.mission_clock.methods.fast.legs import (
    DOWNLOAD,
    ENERGY,
    HOLD,
    TIME,
    UPLOAD,
    Legs,
    Schedule,
    linearise,
)
from fedflight._fleet.mission_clock.methods.fast.model import Model

# Seconds of mission time that weigh as much as overdrawing a battery by a second of hover.
_OVERDRAFT_WEIGHT = 100.0
# A slight pull toward no move, so that legs which hold nothing up stay as they are.
_INERTIA = 0.01
_SOLVED = (clarabel.SolverStatus.Solved, clarabel.SolverStatus.AlmostSolved)


@dataclass(frozen=True, eq=False)
class Step:
    """`move` is shaped like the vertices. The rest is what the linear model expects, and its price of each battery."""

    move: Array
    duration_s: float
    energy_j: Array
    price_s_per_j: Array


def best_step(
    model: Model, legs: Legs, schedule: Schedule, lowest: Array, highest: Array, budget_j: Array, time_limit_s: float
) -> Step | None:
    """Each value of the vertices moves by `lowest` to `highest`. None if the solver fails.

    The unknowns are the moves, each over its range; then, in units of a round's time, the shifts of the starts of
    sensing, of the last uploads and of the mission's end, and each battery's overdraft as hover.
    """
    rounds, uavs = model.sensing_s.shape
    free, unit_s = highest > lowest, float(schedule.start_s.max()) / (rounds + 1)
    scale, return_s = np.maximum(highest, -lowest)[free], schedule.start_s[-1] + model.landing_s
    measures, slopes, rates = linearise(model, legs, schedule, free)
    leg_of_move, moves, count = legs.leg_of_vertex[np.nonzero(free)[0]], len(scale), len(legs.turn)
    time, energy, upload, download = (
        sparse.csr_array((slopes[free][:, measure] * scale, (leg_of_move, np.arange(moves))), shape=(count, moves))
        for measure in (TIME, ENERGY, UPLOAD, DOWNLOAD)
    )
    arrive, leave = (unit_s * sparse.eye_array(count, k=shift, format="csr") for shift in (0, -uavs))
    due = unit_s * sparse.kron(sparse.eye_array(rounds), np.ones((uavs, 1)), format="csr")
    at_due, at_start, at_end = (sparse.diags_array(rate) for rate in rates[uavs:].T)
    own = sparse.kron(np.ones((1, rounds + 1)), sparse.eye_array(uavs), format="csr")
    hover = sparse.diags_array(model.hover_w)
    begin_s = np.vstack([model.takeoff_s, schedule.start_s[:-1] + model.sensing_s])
    rows = sparse.block_array(
        [
            [own @ energy, hover @ arrive[-uavs:], None, None, -unit_s * hover],
            [time, leave - arrive, None, None, None],
            [-upload[uavs:], at_due @ leave[uavs:], -at_due @ due, None, None],
            [-download[uavs:], (at_end - at_start) @ leave[uavs:] - at_end @ arrive[uavs:], at_start @ due, None, None],
            [None, arrive[-uavs:], None, np.full((uavs, 1), -unit_s), None],
            [None, None, None, None, -sparse.eye_array(uavs)],
            [sparse.eye_array(moves), None, None, None, None],
            [-sparse.eye_array(moves), None, None, None, None],
            [None, None, -sparse.eye_array(rounds), None, None],
        ],
        format="csr",
    )
    room = np.concatenate(
        [
            budget_j - schedule.energy_j,
            (schedule.start_s - begin_s).ravel() - measures[:, TIME],
            np.maximum(measures[uavs:, UPLOAD] - 1, 0),
            np.maximum(measures[uavs:, DOWNLOAD] - 1, 0),
            return_s.max() - return_s,
            np.zeros(uavs),
            highest[free] / scale,
            -lowest[free] / scale,
            schedule.uploaded_s / unit_s,
        ]
    )
    inertia = _INERTIA / uavs * np.median(np.abs(time.data)) / unit_s if moves else 0.0
    # Holds cost a little too, since each is one more item for the autopilot.
    holds = inertia * (np.nonzero(free)[1] == HOLD)
    cost = np.concatenate([holds, np.zeros(count + rounds), [1], np.full(uavs, _OVERDRAFT_WEIGHT)])
    solution = _minimise(np.where(np.arange(len(cost)) < moves, inertia, 0), cost, rows, room, time_limit_s)
    if solution is None:
        return None
    unknowns, prices = solution
    move = np.zeros_like(legs.vertices)
    move[free] = unknowns[:moves] * scale
    energy_j = schedule.energy_j + rows[:uavs, :-uavs] @ unknowns[:-uavs]
    return Step(move, return_s.max() + unit_s * unknowns[-uavs - 1], energy_j, unit_s * prices[:uavs])


def _minimise(
    curvature: Array, cost: Array, rows: sparse.csr_array, room: Array, time_limit_s: float
) -> tuple[Array, Array] | None:
    """The least of a separable quadratic where rows @ x <= room, and the price of each row."""
    size = abs(rows).max(axis=1).toarray().ravel()
    weight = 1 / np.maximum(np.maximum(size, 1e-3 * np.abs(room)), 1e-12)
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.time_limit = False, 1, time_limit_s
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-7
    solution = clarabel.DefaultSolver(
        sparse.csc_matrix(sparse.diags_array(curvature)),
        cost,
        sparse.csc_matrix(sparse.diags_array(weight) @ rows),
        weight * room,
        [clarabel.NonnegativeConeT(len(room))],
        settings,
    ).solve()
    return (np.array(solution.x), weight * np.array(solution.z)) if solution.status in _SOLVED else None
