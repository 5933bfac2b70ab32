"""Algorithm 1 of "Latency-aware Multimodal Federated Learning over UAV Networks", and its baselines.

T-OPT cycles through three convex sub-problems, and each baseline through one. Variables are in units of their current
values, which keeps every number that the solver sees near one. The three surrogates each touch their true function at
the current point, and err on the safe side.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._core.bisection import bisection
from fedflight._core.errors import InputError
from fedflight._core.search import Search
from fedflight._fleet.link_clock.check import check
from fedflight._fleet.link_clock.evaluate import Evaluation, evaluate
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.scenario import FleetScenario
from fedflight._numerics.matching import bottleneck_matching, cheapest_matching
from fedflight._numerics.sca import descend, solve_convex

MAX_SENSING_SHARES = 100_000
MAX_FLIGHT_SLOTS = 50_000
_MIN_GAIN, _MAX_ITERATIONS = 1e-4, 20
_LEAST_FACTOR, _BISECTIONS = 1e-6, 30
_LEAST_SHARE = 1e-3


def run_scheme(name: str, scenario: FleetScenario, search: Search, *, share: float = 0.5) -> Decisions:
    """Powers and clocks start at `share` of their maxima, and stay there unless a block of the scheme sets them."""
    problem = Problem(scenario)
    _require_small(name, problem)
    start = plain_start(problem, share, search.seed)
    if name == "t-opt" and not check(evaluate(problem, start)).feasible:
        start = _frugal_start(problem, share)
    if not check(evaluate(problem, start)).feasible:
        search.record(name, start)
        search.notes.append(f"{name} needs a feasible start, and no power or clock keeps its start within the budgets.")
        return start
    blocks = [partial(block, problem) for block in BLOCKS[name]]
    descent = descend(
        search, name, start, blocks, decisions=lambda plan: plan, min_gain=_MIN_GAIN, max_iterations=_MAX_ITERATIONS
    )
    search.stop_reason = descent.stop_reason
    return descent.point


def _require_small(name: str, problem: Problem) -> None:
    for block, what, size, most in (
        (improve_sensing, "rounds x pairs of a UAV and a target in range", problem.in_range.sum(), MAX_SENSING_SHARES),
        (improve_flight, "rounds x UAVs x slots", problem.uavs * problem.slots, MAX_FLIGHT_SLOTS),
    ):
        if block in BLOCKS[name] and problem.rounds * size > most:
            raise InputError(
                f'The method "{name}" takes {what} up to {most}, and this fleet has {problem.rounds * size}. '
                'Use the method "fast", or lower mission.rounds.'
            )


def plain_start(problem: Problem, share: float, seed: int) -> Decisions:
    """Random targets in range, the same in all rounds, and a straight flight that reaches the base in the last slot."""
    luck = np.random.default_rng(seed).random(problem.in_range.shape)
    step_m = np.hypot(*(problem.homes_m - problem.base_m).T) / max(problem.slots - 1, 1)
    paths_m = problem.straight_paths_m(np.minimum(step_m, problem.max_step_m))
    return _start(problem, share, np.where(problem.in_range, luck, np.inf), paths_m)


def _frugal_start(problem: Problem, share: float) -> Decisions:
    """The targets and paths that take least energy, for budgets that the plain start cannot keep."""
    return _start(problem, share, problem.least_sample_j() / problem.budget_j[:, None], problem.best_paths_m)


def _least_sensing_power_w(problem: Problem, target: IntArray) -> Array:
    return problem.radar.min_snr / problem.radar_gain(target)


def within_budgets(problem: Problem, lowered: Callable[[Array], Decisions]) -> Decisions:
    """`lowered` at each UAV's largest factor, up to one, that keeps its budget. If none does, the factor is one."""

    def fits(factor: Array) -> BoolArray:
        return evaluate(problem, lowered(factor)).spent_j.sum(axis=0) <= problem.budget_j

    low, high = np.full(problem.uavs, _LEAST_FACTOR), np.ones(problem.uavs)
    low[fits(high) | ~fits(low)] = 1
    return lowered(bisection(fits, good=low, bad=high, steps=_BISECTIONS, geometric=True))


def _start(problem: Problem, share: float, target_cost: Array, paths_m: Array) -> Decisions:
    """Each power and clock at `share` of its maximum or the least that works, lowered for a UAV that overspends."""
    matching = cheapest_matching(target_cost)
    assert matching is not None  # `refute` has seen to that.
    every_round = np.ones((problem.rounds, 1))
    target, positions_m = np.tile(matching, (problem.rounds, 1)), np.repeat(paths_m[None], problem.rounds, axis=0)
    base_w = max(share * problem.base.max_power_w, problem.min_sinr / problem.downlink_gain(paths_m).min())
    least = Decisions(
        target=target,
        sensing_power_w=_least_sensing_power_w(problem, target),
        cpu_hz=np.zeros(target.shape),
        uplink_power_w=problem.min_sinr / problem.uplink_gain(positions_m),
        positions_m=positions_m,
        base_power_w=np.full(problem.rounds, base_w),
        base_cpu_hz=np.full(problem.rounds, share * problem.base.cpu_hz),
    )

    def lowered(factor: Array) -> Decisions:
        return replace(
            least,
            sensing_power_w=np.maximum(least.sensing_power_w, share * factor * problem.max_sensing_power_w),
            cpu_hz=every_round * share * factor * problem.max_cpu_hz,
            uplink_power_w=np.maximum(least.uplink_power_w, (share * factor * problem.max_power_w)[:, None]),
        )

    return within_budgets(problem, lowered)


def improve_sensing(problem: Problem, plan: Decisions) -> Decisions | None:
    """Sub-problem 1: targets and sensing power. If new targets are no better, it tunes the current ones' powers."""
    now = evaluate(problem, plan)
    in_range = np.broadcast_to(problem.in_range, (problem.rounds, *problem.in_range.shape))
    current = plan.target[..., None] == np.arange(problem.targets)
    any_solved = False
    for open_pairs in (in_range, current):
        if (relaxed := _relax(problem, plan, now, open_pairs)) is not None:
            any_solved = True
            if (step := better_of(problem, plan, now, _rounded(problem, plan, now, *relaxed))) is not plan:
                return step
    return plan if any_solved else None


def _relax(problem: Problem, plan: Decisions, now: Evaluation, open_pairs: BoolArray) -> tuple[Array, Array] | None:
    """Program (69cd): the (round, UAV, target) shares, and the powers.

    Each open triple has a share x, a time psi and a rate iota. Time is in units of what the whole target would take.
    """
    n, u, c = np.nonzero(open_pairs)
    shape, sensor = plan.target.shape, n * problem.uavs + u
    snr = problem.radar_gains[u, c] * plan.sensing_power_w[n, u]
    rate_bps = problem.radar.rate_bps(snr)
    share, time, rate = (cp.Variable(len(n), nonneg=True) for _ in range(3))
    power, fade, total = (cp.Variable(shape) for _ in range(3))
    reachable = rate_below(cp.vec(fade, order="C")[sensor], snr)
    constraints = [
        _sums(sensor) @ share == 1,
        _sums(n * problem.targets + c) @ share <= 1,
        product_below(time, rate, (plan.target[n, u] == c).astype(float)) >= share,
        fade >= cp.inv_pos(power),
        reachable >= rate,
        reachable >= cp.multiply(problem.radar.min_rate_bps / rate_bps, share),
        cp.vec(total, order="C") == _sums(sensor) @ cp.multiply(now.radar_rate_bps[n, u] / rate_bps, time),
        cp.multiply(plan.sensing_power_w / problem.max_sensing_power_w, power) <= 1,
        energy_limit(problem, now, now.sensing_j, cp.multiply(now.sensing_j, product_above(power, total))),
    ]
    if not solve_convex(cp.Problem(least_latency(now, now.sensing_s, cp.multiply(now.sensing_s, total)), constraints)):
        return None
    shares = np.zeros(open_pairs.shape)
    shares[n, u, c] = solved(share)
    return shares, plan.sensing_power_w * solved(power)


def _sums(group: IntArray) -> csr_array:
    """The matrix that adds up the entries of each group."""
    rows = np.unique(group, return_inverse=True)[1]
    return csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))))


def _rounded(problem: Problem, plan: Decisions, now: Evaluation, shares: Array, power_w: Array) -> Decisions:
    """The quickest matchings among pairs that have a share, and powers repaired for the least rate and the budgets."""
    most_w = problem.max_sensing_power_w
    snr = np.maximum(problem.radar_gains * np.minimum(power_w, most_w)[..., None], problem.radar.min_snr)
    sensing_s = problem.samples[..., None] / problem.radar.rate_bps(snr)
    is_shared = (shares > _LEAST_SHARE) | (plan.target[..., None] == np.arange(problem.targets))
    busy_s = np.where(is_shared, sensing_s + (now.busy_s - now.sensing_s)[..., None], np.inf)
    target = np.array([_quickest_matching(round_s) for round_s in busy_s])
    least_w = _least_sensing_power_w(problem, target)
    return within_budgets(
        problem, lambda factor: replace(plan, target=target, sensing_power_w=np.clip(factor * power_w, least_w, most_w))
    )


def _quickest_matching(busy_s: Array) -> IntArray | None:
    """Among the matchings whose slowest UAV is quickest, the one with the least time in all."""
    slowest_s = busy_s[np.arange(len(busy_s)), bottleneck_matching(busy_s)].max()
    return cheapest_matching(np.where(busy_s <= slowest_s, busy_s, np.inf))


def improve_flight(problem: Problem, plan: Decisions) -> Decisions | None:
    """Sub-problem 2, (69cfcr): each UAV's path, uplink power and CPU clock.

    Each slot has a time g, a rate z, an SNR gamma and a loss alpha. These variables have a row for each round and
    UAV, and a column for each slot.
    """
    now, paths, gap = evaluate(problem, plan), _Paths(problem, plan), problem.radio.snr_gap
    snr_now, power_now_w = _rows(now.uplink_snr), _rows(plan.uplink_power_w)
    slot_now_s = _rows(problem.slot_s(now.uplink_snr))
    time, rate, snr, loss, power = (cp.Variable(snr_now.shape) for _ in range(5))
    clock = cp.Variable(plan.cpu_hz.shape)

    def by_uav(values: cp.Expression) -> cp.Expression:
        return cp.reshape(values, clock.shape, order="C")

    last_loss = by_uav(loss[:, -1])
    new_s = (
        cp.multiply(now.training_s, cp.inv_pos(clock))
        + by_uav(cp.sum(cp.multiply(slot_now_s, time), axis=1))
        + cp.multiply(now.download_s, cp.inv_pos(rate_below(last_loss, now.downlink_snr / gap)))
    )
    slot_j = cp.multiply(slot_now_s * power_now_w, product_above(time, power))
    new_j = cp.multiply(now.training_j, cp.square(clock)) + by_uav(cp.sum(slot_j, axis=1))
    constraints = [
        product_below(time, rate) >= 1,
        rate_below(cp.inv_pos(snr), snr_now / gap) >= rate,
        product_above(loss, snr) <= power,
        paths.loss <= loss,
        *paths.limits,
        cp.multiply(_rows(plan.uplink_power_w / problem.max_power_w[:, None]), power) <= 1,
        cp.multiply(plan.cpu_hz / problem.max_cpu_hz, clock) <= 1,
        energy_limit(problem, now, now.training_j + now.upload_j, new_j),
    ]
    if problem.min_sinr:
        constraints += [
            snr >= problem.min_sinr / snr_now,
            cp.multiply(problem.min_sinr / now.downlink_snr, last_loss) <= 1,
        ]
    objective = least_latency(now, now.training_s + now.upload_s + now.download_s, new_s)
    if not solve_convex(cp.Problem(objective, constraints)):
        return None
    power_w = (power_now_w * solved(power)).reshape(plan.uplink_power_w.shape)
    step = replace(
        plan,
        positions_m=paths.solved_m(),
        uplink_power_w=np.minimum(power_w, problem.max_power_w[:, None]),
        cpu_hz=np.minimum(plan.cpu_hz * solved(clock), problem.max_cpu_hz),
    )
    return better_of(problem, plan, now, step)


class _Paths:
    """Positions about the base, each in units of its current slant range. `loss` is over its current value."""

    def __init__(self, problem: Problem, plan: Decisions) -> None:
        self._problem, self._shape = problem, plan.positions_m.shape
        square_altitude_m2 = problem.altitude_m[:, None] ** 2
        square_range_m2 = ((plan.positions_m - problem.base_m) ** 2).sum(axis=3) + square_altitude_m2
        range_m = _rows(np.sqrt(square_range_m2))
        east, north = cp.Variable(range_m.shape), cp.Variable(range_m.shape)
        self._offsets_m = [cp.multiply(range_m, axis) for axis in (east, north)]
        self.loss = cp.square(east) + cp.square(north) + _rows(square_altitude_m2 / square_range_m2)
        home = np.tile(problem.homes_m - problem.base_m, (problem.rounds, 1)) / range_m[:, :1]
        self.limits = [east[:, 0] == home[:, 0], north[:, 0] == home[:, 1]]
        if problem.slots > 1:
            max_step_m = np.tile(problem.max_step_m, problem.rounds)[:, None]
            steps = [cp.vec(cp.diff(axis_m, axis=1) / max_step_m, order="C") for axis_m in self._offsets_m]
            self.limits.append(cp.norm(cp.vstack(steps), axis=0) <= 1)

    def solved_m(self) -> Array:
        """The solver keeps equalities only to its tolerance, so each path is moved to start exactly at home."""
        offset_m = np.stack([solved(axis_m) for axis_m in self._offsets_m], axis=-1).reshape(self._shape)
        return self._problem.homes_m[:, None] + (offset_m - offset_m[:, :, :1])


def _rows(by_slot: Array) -> Array:
    return by_slot.reshape(-1, by_slot.shape[-1])


def improve_base(problem: Problem, plan: Decisions) -> Decisions | None:
    """Sub-problem 3, (69cfcv): the base's power and CPU clock. Each download's `time` is the paper's Theta."""
    now, base = evaluate(problem, plan), problem.base
    power, clock, time = cp.Variable(problem.rounds), cp.Variable(problem.rounds), cp.Variable(plan.cpu_hz.shape)

    def for_each_uav(by_round: cp.Expression) -> cp.Expression:
        return cp.outer(by_round, np.ones(problem.uavs))

    new_s = cp.multiply(now.base_training_s, for_each_uav(cp.inv_pos(clock))) + cp.multiply(now.download_s, time)
    constraints = [
        cp.inv_pos(time) <= rate_below(for_each_uav(cp.inv_pos(power)), now.downlink_snr / problem.radio.snr_gap),
        power >= problem.min_sinr / now.downlink_snr.min(axis=1),
        cp.multiply(plan.base_power_w / base.max_power_w, power) <= 1,
        cp.multiply(plan.base_cpu_hz / base.cpu_hz, clock) <= 1,
    ]
    if not solve_convex(cp.Problem(least_latency(now, now.base_training_s + now.download_s, new_s), constraints)):
        return None
    step = replace(
        plan,
        base_power_w=np.minimum(plan.base_power_w * solved(power), base.max_power_w),
        base_cpu_hz=np.minimum(plan.base_cpu_hz * solved(clock), base.cpu_hz),
    )
    return better_of(problem, plan, now, step)


def least_latency(now: Evaluation, replaced_s: Array, new_s: cp.Expression) -> cp.Minimize:
    """The sum of the rounds, once the (round, UAV) times `replaced_s` become `new_s`, over the current latency."""
    return cp.Minimize(
        cp.sum(cp.max((now.busy_s - replaced_s + new_s) / now.round_s.mean(), axis=1)) / len(now.round_s)
    )


def energy_limit(problem: Problem, now: Evaluation, replaced_j: Array, new_j: cp.Expression) -> cp.Constraint:
    """(64j), once the (round, UAV) energies `replaced_j` become `new_j`. The current point always meets it."""
    limit_j = np.maximum(problem.budget_j, now.spent_j.sum(axis=0))
    return cp.sum(now.spent_j - replaced_j + new_j, axis=0) / limit_j <= 1


def solved(expression: cp.Expression) -> Array:
    return np.asarray(expression.value, dtype=float)


def better_of(problem: Problem, plan: Decisions, now: Evaluation, step: Decisions) -> Decisions:
    verdict = check(evaluate(problem, step))
    return step if verdict.feasible and verdict.objective <= now.latency_s else plan


def product_below(x: cp.Expression, y: cp.Expression, x_now: Array | float = 1.0) -> cp.Expression:
    """Concave and at most x y, and equal at (`x_now`, 1): (69bt) and (69cfci), with a tangent for (x + y)^2."""
    total_now = x_now + 1
    return (2 * cp.multiply(total_now, x + y) - total_now**2 - cp.square(x - y)) / 4


def product_above(x: cp.Expression, y: cp.Expression) -> cp.Expression:
    """Convex and at least x y, and equal at (1, 1): (69cb), (69cfcl) and (69cfcp)."""
    return (cp.square(x) + cp.square(y)) / 2


def rate_below(fade: cp.Expression, snr_now: Array) -> cp.Expression:
    """At most ln(1 + snr) / ln(1 + `snr_now`), where `fade` is `snr_now` / snr, and equal where that is one: (69bu)."""
    return 1 + cp.multiply(snr_now / (1 + snr_now) / np.log1p(snr_now), 1 - fade)


BLOCKS = {
    "t-opt": (improve_sensing, improve_flight, improve_base),
    "uav-ss-pc": (improve_sensing,),
    "uav-t-ra": (improve_flight,),
    "bs-ra": (improve_base,),
}
