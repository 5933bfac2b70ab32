"""The exact latency and energy of a plan, part by part: (44) to (63) of the latency paper."""

from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import Array
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem, duration_s


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Arrays have shape (round, UAV), except `uplink_snr`, which is (round, UAV, slot).

    The first five are the parts of latency, in order. A part with no power or clock lasts for ever, for free.
    """

    problem: Problem
    decisions: Decisions
    sensing_s: Array
    training_s: Array
    upload_s: Array
    base_training_s: Array
    download_s: Array
    sensing_j: Array
    training_j: Array
    upload_j: Array
    radar_rate_bps: Array
    uplink_snr: Array
    downlink_snr: Array

    @property
    def busy_s(self) -> Array:
        return self.sensing_s + self.training_s + self.upload_s + self.base_training_s + self.download_s

    @property
    def round_s(self) -> Array:
        """(round,): the slowest UAV's time."""
        return self.busy_s.max(axis=1)

    @property
    def latency_s(self) -> float:
        return float(self.round_s.sum())

    @property
    def spent_j(self) -> Array:
        return self.sensing_j + self.training_j + self.upload_j


def evaluate(problem: Problem, decisions: Decisions) -> Evaluation:
    radar_rate_bps = problem.radar.rate_bps(problem.radar_gain(decisions.target) * decisions.sensing_power_w)
    sensing_s = duration_s(problem.samples, radar_rate_bps)
    uplink_snr = problem.uplink_gain(decisions.positions_m) * decisions.uplink_power_w
    slot_s = problem.slot_s(uplink_snr)
    downlink_snr = problem.downlink_gain(decisions.positions_m) * decisions.base_power_w[:, None]
    return Evaluation(
        problem,
        decisions,
        sensing_s=sensing_s,
        training_s=duration_s(problem.cycles, decisions.cpu_hz),
        upload_s=slot_s.sum(axis=2),
        base_training_s=np.broadcast_to(
            duration_s(problem.base_cycles, decisions.base_cpu_hz[:, None]), sensing_s.shape
        ),
        download_s=problem.download_s(downlink_snr),
        sensing_j=_energy_j(decisions.sensing_power_w, sensing_s),
        training_j=problem.capacitance * problem.cycles * np.maximum(decisions.cpu_hz, 0) ** 2,
        upload_j=_energy_j(decisions.uplink_power_w, slot_s).sum(axis=2),
        radar_rate_bps=radar_rate_bps,
        uplink_snr=uplink_snr,
        downlink_snr=downlink_snr,
    )


def _energy_j(power_w: Array, time_s: Array) -> Array:
    return np.multiply(power_w, time_s, out=np.zeros_like(time_s), where=power_w > 0)
