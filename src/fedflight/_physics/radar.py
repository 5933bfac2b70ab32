"""The [radar] table, and the rate at which a radar learns about a target."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from fedflight._core.arrays import Array
from fedflight._core.schema import DataRate, Duration, Frequency, Positive, Table


class Radar(Table):
    """The constants of (44) in the latency paper. A sample is one bit of radar information, as in its (47)."""

    duty: Annotated[Positive, Field(le=1)]
    pulse_s: Duration
    bandwidth_hz: Frequency
    waveform_factor: Positive
    delay_spread_s: Duration
    path_gain: Positive
    reflectivity: Positive
    min_rate_bps: DataRate

    @property
    def symbol_rate_hz(self) -> float:
        """duty / (2 pulse): it stands where a link has its bandwidth."""
        return self.duty / (2 * self.pulse_s)

    @property
    def min_snr(self) -> float:
        """The echo's SNR at `min_rate`."""
        return math.expm1(min(self.min_rate_bps / self.symbol_rate_hz * math.log(2), 700))

    def snr_per_watt(self, square_range_m2: Array, noise_w: float) -> Array:
        """The echo goes there and back, so it falls with the fourth power of the slant range."""
        waveform = 2 * self.delay_spread_s**2 * self.waveform_factor * self.bandwidth_hz**3 * self.pulse_s
        return waveform * self.reflectivity * self.path_gain**2 / (noise_w * square_range_m2**2)

    def rate_bps(self, snr: Array) -> Array:
        return self.symbol_rate_hz * np.log1p(np.maximum(snr, 0)) / math.log(2)
