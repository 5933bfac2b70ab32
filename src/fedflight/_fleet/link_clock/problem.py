"""A fleet on the link clock as arrays, with the few questions that checks, methods and bounds ask of it."""

import math
from functools import cached_property

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._core.slack import TOLERANCE
from fedflight._fleet.fleet import Fleet
from fedflight._fleet.scenario import FleetScenario
from fedflight._physics.link import Link


class Problem(Fleet):
    """Problem 1 of the latency paper. A gain here is an SNR per watt sent, before any `snr_gap`."""

    def __init__(self, scenario: FleetScenario) -> None:
        super().__init__(scenario)
        mission = scenario.mission
        assert mission.slots is not None and mission.slot_length_s is not None
        self.slots = mission.slots
        self.max_step_m = self.max_speed_mps * mission.slot_length_s
        self.slot_bits = self.upload_bits / self.slots
        self.budget_j = self.each("energy_budget_j")
        self.min_sinr = self.radio.min_sinr or 0.0
        self.base = scenario.base

    def straight_paths_m(self, step_m: Array) -> Array:
        """(UAV, slot, 2): from home toward the base by `step_m` a slot, and no farther than the base."""
        away_m = self.homes_m - self.base_m
        distance_m = np.hypot(*away_m.T)[:, None]
        flown_m = np.minimum(step_m[:, None] * np.arange(self.slots), distance_m)
        share = np.divide(flown_m, distance_m, out=np.zeros_like(flown_m), where=distance_m > 0)
        return self.homes_m[:, None] - share[..., None] * away_m[:, None]

    @cached_property
    def best_paths_m(self) -> Array:
        """No path is nearer the base in any slot, so none is better."""
        return self.straight_paths_m(self.max_step_m)

    def uplink_gain(self, positions_m: Array) -> Array:
        """(..., UAV, slot), for paths of shape (..., UAV, slot, 2)."""
        return 1 / (self._loss(positions_m) * self.uplink_noise_w[:, None])

    def downlink_gain(self, positions_m: Array) -> Array:
        """(..., UAV): the model comes down where the last slot leaves the UAV."""
        return 1 / (self._loss(positions_m[..., -1:, :])[..., 0] * self.downlink_noise_w)

    def radar_gain(self, target: IntArray) -> Array:
        """The echo's gain, for indices of targets whose last axis runs over the UAVs."""
        offset_m = self.targets_m[target] - self.homes_m
        square_range_m2 = offset_m[..., 0] ** 2 + offset_m[..., 1] ** 2 + self.altitude_m**2
        return self.radar.snr_per_watt(square_range_m2, self.radar_noise_w)

    @cached_property
    def radar_gains(self) -> Array:
        """(UAV, target)."""
        return np.ascontiguousarray(self.radar_gain(np.arange(self.targets)[:, None]).T)

    @cached_property
    def in_range(self) -> BoolArray:
        """(UAV, target): whether full power gives the radar's least rate, as `check` judges it."""
        rate_bps = self.radar.rate_bps(self.radar_gains * self.max_sensing_power_w[:, None])
        return rate_bps >= self.radar.min_rate_bps * (1 - TOLERANCE)

    def least_upload_j(self) -> Array:
        """(UAV,): one upload. A bit costs least at `min_sinr` or, without one, as the power tends to zero."""
        snr = self.min_sinr / self.radio.snr_gap
        waste = snr / math.log1p(snr) if snr else 1.0
        loss = (self.radio.snr_gap / self.uplink_gain(self.best_paths_m)).sum(axis=1)
        return waste * loss * self.slot_bits * math.log(2) / self.bandwidth_hz

    def least_sample_j(self) -> Array:
        """(UAV, target): one sample at the radar's least rate. Infinite for a target that is out of range."""
        least_w = self.radar.min_snr / self.radar_gains
        return np.where(self.in_range, least_w / self.radar.min_rate_bps, np.inf)

    def slot_s(self, snr: Array) -> Array:
        """How long each slot's share of the upload takes, at an SNR of shape (..., UAV, slot)."""
        return duration_s(self.slot_bits, self.radio.rate_bps(self.bandwidth_hz[:, None], snr))

    def download_s(self, snr: Array) -> Array:
        return duration_s(self.download_bits, self.radio.rate_bps(self.base.bandwidth_hz, snr))

    def _loss(self, positions_m: Array) -> Array:
        return Link(self.radio, self.altitude_m[:, None]).loss_between(self.base_m, positions_m)


def duration_s(work: Array | float, rate: Array) -> Array:
    """work / rate. At a rate of zero or less the work never ends."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.where(rate > 0, work / rate, math.inf)
