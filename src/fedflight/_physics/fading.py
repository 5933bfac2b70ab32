"""Rician fading: the margin that one link needs, and the true outage when interferers fade as well."""

import math
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field

from fedflight._core import units
from fedflight._core.arrays import Array, IntArray
from fedflight._core.bisection import bisection
from fedflight._core.schema import Number, Table, quantity


class Fading(Table):
    """Each transfer's gain is its mean times an independent Rician power of mean one.

    `k_factor` is the steady over the scattered power; zero is Rayleigh. A plan keeps each transfer's chance of
    failure at or under `outage`. With no `outage`, plans use the mean gain and only `simulate` fades it.
    """

    k_factor: Annotated[float, quantity(units.GAIN, zero=True), Field(le=1000)]
    outage: Annotated[Number, Field(ge=1e-6, le=0.5)] | None = None

    def margin(self) -> float:
        """The factor by which a lone link's mean power must pass its need: the inverse of the outage quantile."""
        if self.outage is None:
            return 1.0
        from scipy.special import chndtrix  # SciPy is slow to import, and most plans have no fading.

        return float(2 * (self.k_factor + 1) / chndtrix(self.outage, 2, 2 * self.k_factor))

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.noncentral_chisquare(2, 2 * self.k_factor, shape) / (2 * (self.k_factor + 1))


def shared_band_outage(snr: Array, *, sinr: float, k_factor: float) -> Array:
    """The chance that each of the devices that share a band falls short of `sinr`.

    `snr` is each one's mean received power over the noise, with shape (device,).
    """
    logs, level_of, counts = np.unique(np.round(np.log(snr), 10), return_inverse=True, return_counts=True)
    levels = np.exp(logs).astype(np.float64)
    others = counts - np.eye(len(levels), dtype=np.int64)
    outages = [_outage(level, levels, row, sinr, k_factor) for level, row in zip(levels, others, strict=True)]
    return np.array(outages)[level_of]


def outage_floor(uploaders: int, *, sinr: float, k_factor: float) -> float:
    """The outage that remains at any power, when `uploaders` share a band."""
    return _equal_outage(1e30, uploaders, sinr, k_factor)


@lru_cache(maxsize=4096)
def shared_band_snr(uploaders: int, *, sinr: float, k_factor: float, outage: float) -> float:
    """The least mean SNR at which all `uploaders` meet `outage`, or infinity if the floor is above it.

    Equal received powers are the least: the power that each needs is a standard interference function of the
    others', so its fixed point is unique, lies under every feasible point, and is symmetric.
    """

    def meets(log_power: float) -> bool:
        return _equal_outage(math.exp(log_power), uploaders, sinr, k_factor) <= outage

    low, high = math.log(sinr) - 5, math.log(sinr) + 40
    return math.exp(bisection(meets, good=high, bad=low, steps=48)) if meets(high) else math.inf


def _equal_outage(snr: float, uploaders: int, sinr: float, k_factor: float) -> float:
    return _outage(snr, np.array([snr]), np.array([uploaders - 1]), sinr, k_factor)


def _outage(snr: float, interferers: Array, counts: IntArray, sinr: float, k_factor: float) -> float:
    """The outage of a signal among `counts[i]` interferers of mean SNR `interferers[i]`.

    A Rician power is under t exactly as often as a Poisson count of mean (K + 1) t exceeds one of mean K.
    With t random, the first count's generating function is t's Laplace transform, which has a closed form,
    so one FFT gives its probabilities. The circle is shrunk to damp aliasing.
    """
    terms = int(k_factor + 10 * math.sqrt(k_factor) + 30)
    points = 8 * terms
    radius = 1e-16 ** (1 / points)
    rate = sinr / snr * (1 - radius * np.exp(2j * np.pi * np.arange(points) / points))
    scaled = np.outer(interferers, rate)
    log_transform = -(k_factor + 1) * rate - counts @ (np.log1p(scaled) + k_factor * scaled / (1 + scaled))
    first = np.fft.fft(np.exp(log_transform))[:terms].real / points / radius ** np.arange(terms)
    log_steps = np.log(max(k_factor, 1e-300) / np.arange(1, terms))
    second = np.exp(np.concatenate([[0.0], np.cumsum(log_steps)]) - k_factor)
    return float(np.clip(1 - second @ np.cumsum(first), 0, 1))
