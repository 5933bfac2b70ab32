"""The least energy that a UAV can spend, however long it takes. Its CPU's share tends to zero."""

import math

import numpy as np

from fedflight._core.arrays import Array
from fedflight._fleet.link_clock.problem import Problem


def upload_floor_j(problem: Problem) -> Array:
    """(UAV,), for one round. A bit costs least at `min_sinr` or, without one, as the power tends to zero."""
    snr = problem.min_sinr / problem.radio.snr_gap
    waste = snr / math.log1p(snr) if snr else 1.0
    loss = (problem.radio.snr_gap / problem.uplink_gain(problem.best_paths_m)).sum(axis=1)
    return waste * loss * problem.slot_bits * math.log(2) / problem.bandwidth_hz


def sample_floor_j(problem: Problem) -> Array:
    """(UAV, target): one sample at the radar's least rate. Infinite for a target that is out of range."""
    least_w = problem.radar.min_snr / problem.radar_gains
    return np.where(problem.in_range, least_w / problem.radar.min_rate_bps, np.inf)
