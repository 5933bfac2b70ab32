"""What is left to choose once paths and the base are fixed at their best, in the form that the search needs."""

import math
from functools import cached_property

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._core.slack import LENIENCE
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.link_clock.solver import response


class ReducedProblem:
    """The choice of targets, powers and clocks.

    A schedule is a (round, UAV) array of indices into `pool`, the targets that are worth sensing.
    Among U UAVs, one that senses beyond its U nearest targets can move to a free one of those, and lose nothing.
    So each chooses from those that are in range: `ranked[u, :choices[u]]`, nearest first. `gain` is (UAV, pool), and
    zero outside that choice. Rounds with the same samples are `alike`, and share their matchings and bounds.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.rounds, self.uavs, self.budget_j = problem.rounds, problem.uavs, problem.budget_j
        # Near the least energy, the joules that `check` forgives buy much time. So bounds count them in.
        self.lenient_budget_j = problem.budget_j * LENIENCE
        self.everyone = np.arange(self.uavs)
        self.base_s = self.rounds * problem.base_cycles / problem.base.cpu_hz
        self.parts = parts = _parts(problem)

        nearest = np.argsort(-problem.radar_gains, axis=1, kind="stable")[:, : self.uavs]
        chosen = np.zeros_like(problem.in_range)
        np.put_along_axis(chosen, nearest, True, axis=1)
        chosen &= problem.in_range
        self.pool = np.flatnonzero(chosen.any(axis=0))
        self.gain = np.ascontiguousarray(np.where(chosen, problem.radar_gains, 0.0)[:, self.pool])
        self.choices = chosen.sum(axis=1)
        self.ranked = np.ascontiguousarray(np.argsort(-self.gain, axis=1, kind="stable")[:, : self.choices.max()])

        with np.errstate(divide="ignore"):
            self.sensing_slowness = 1 / np.log1p(self.gain * parts.max_sensing_power_w[:, None])
        upload_s = parts.slot_work_s * (1 / np.log1p(parts.uplink_gain * parts.max_power_w[:, None])).sum(axis=1)
        self.after_sensing_s = parts.cycles / parts.max_cpu_hz + upload_s + parts.download_s
        self.least_upload_j = problem.least_upload_j()
        self.least_sample_j = np.where(chosen, problem.least_sample_j(), np.inf)[:, self.pool]

        alike: dict[bytes, list[int]] = {}
        for n, samples in enumerate(problem.samples):
            alike.setdefault(samples.tobytes(), []).append(n)
        self.alike = list(alike.values())

    @cached_property
    def ranked_gain(self) -> Array:
        return np.take_along_axis(self.gain, self.ranked, axis=1)

    @cached_property
    def twins(self) -> IntArray:
        """(UAV,): a label that UAVs share if nothing but their names tells them apart."""
        problem = self.problem
        traits = [problem.homes_m, problem.altitude_m, problem.max_step_m, problem.bandwidth_hz, problem.max_power_w]
        traits += [problem.max_sensing_power_w, problem.max_cpu_hz, problem.capacitance, problem.budget_j]
        rows = np.column_stack([*traits, problem.samples.T, problem.cycles.T])
        labels: dict[bytes, int] = {}
        return np.array([labels.setdefault(row.tobytes(), len(labels)) for row in rows])

    def mean_of_twins(self, values: Array) -> Array:
        """Each UAV's entry of a (UAV,) array, replaced by the mean over its twins."""
        return (np.bincount(self.twins, values) / np.bincount(self.twins))[self.twins]

    def of(self, table: Array, schedule: IntArray) -> Array:
        """The entries of a (UAV, pool) table that a schedule, or one round of it, picks."""
        return table[self.everyone, schedule]

    def shortest_s(self, n: int) -> Array:
        """(UAV, pool): round n with everything at its maximum. Infinite outside a UAV's choice."""
        return self.after_sensing_s[n, :, None] + self.parts.sensing_work_s[n, :, None] * self.sensing_slowness

    def shortest_rounds_s(self, schedule: IntArray) -> Array:
        return (self.after_sensing_s + self.parts.sensing_work_s * self.of(self.sensing_slowness, schedule)).max(axis=1)

    def least_round_j(self, n: int) -> Array:
        """(UAV, pool): the least energy of round n."""
        return self.least_upload_j[:, None] + self.problem.samples[n, :, None] * self.least_sample_j

    def least_total_j(self, schedule: IntArray) -> Array:
        """(UAV,): the least energy of all rounds."""
        sensing_j = (self.problem.samples * self.of(self.least_sample_j, schedule)).sum(axis=0)
        return self.rounds * self.least_upload_j + sensing_j

    def budget_share(self, schedule: IntArray) -> float:
        """The largest share of a UAV's budget that it must spend. The schedule can be flown if this is below one."""
        return float((self.least_total_j(schedule) / self.budget_j).max())

    def decisions(self, schedule: IntArray, penalty_w: Array) -> Decisions:
        problem = self.problem
        sensing_w, cpu_hz = np.empty_like(penalty_w), np.empty_like(penalty_w)
        uplink_w = np.empty((*penalty_w.shape, problem.slots))
        response.set_controls(self.parts, self.of(self.gain, schedule), penalty_w, sensing_w, cpu_hz, uplink_w)
        return Decisions(
            target=self.pool[schedule],
            sensing_power_w=sensing_w,
            cpu_hz=cpu_hz,
            uplink_power_w=uplink_w,
            positions_m=np.repeat(problem.best_paths_m[None], self.rounds, axis=0),
            base_power_w=np.full(self.rounds, problem.base.max_power_w),
            base_cpu_hz=np.full(self.rounds, problem.base.cpu_hz),
        )


def _parts(problem: Problem) -> response.Parts:
    gain = problem.uplink_gain(problem.best_paths_m) / problem.radio.snr_gap
    snr = gain * problem.max_power_w[:, None]
    radio_top_w = (((1 + snr) * np.log1p(snr) - snr) / gain).max(axis=1)
    return response.Parts(
        sensing_work_s=np.ascontiguousarray(problem.samples * math.log(2) / problem.radar.symbol_rate_hz),
        min_echo_snr=problem.radar.min_snr,
        max_sensing_power_w=problem.max_sensing_power_w,
        cycles=np.ascontiguousarray(problem.cycles),
        capacitance=problem.capacitance,
        max_cpu_hz=problem.max_cpu_hz,
        slot_work_s=problem.slot_bits * math.log(2) / problem.bandwidth_hz,
        uplink_gain=np.ascontiguousarray(gain),
        min_uplink_snr=problem.min_sinr / problem.radio.snr_gap,
        max_power_w=problem.max_power_w,
        download_s=problem.download_s(problem.downlink_gain(problem.best_paths_m) * problem.base.max_power_w),
        top_penalty_w=np.maximum(radio_top_w, 2 * problem.capacitance * problem.max_cpu_hz**3),
    )
