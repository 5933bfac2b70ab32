"""What a sample says about a share or a quantity, with 95% intervals."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedflight._core.arrays import Array, BoolArray

_Z = 1.959964


@dataclass(frozen=True)
class Share:
    """A share or a chance, and its Wilson interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: Array | BoolArray, tries: Array | float = 1.0) -> Self:
        """From each trial's counts. Tries within a trial may fail together, which widens the interval."""
        tries = np.broadcast_to(tries, hits.shape)
        total = float(tries.sum())
        if not total:
            return cls(0.0, 0.0, 1.0)
        share = float(hits.sum()) / total
        spread = float(np.sum((hits - share * tries) ** 2))
        count = min(total, share * (1 - share) * total**2 / spread) if spread else total
        centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
        half = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
        return cls(share, centre - half if share > 0 else 0.0, centre + half if share < 1 else 1.0)

    def __str__(self) -> str:
        return f"{self.value:.2%} ({self.low:.2%} to {self.high:.2%})"


@dataclass(frozen=True)
class Spread:
    """A quantity over the trials. `mean_low` and `mean_high` bound its mean, and `p5` to `p95` are percentiles."""

    planned: float
    mean: float
    mean_low: float
    mean_high: float
    std: float
    p5: float
    p50: float
    p95: float
    worst: float

    @classmethod
    def of(cls, planned: float, values: Array) -> Self:
        excess = values - planned
        mean, std = planned + float(excess.mean()), float(excess.std(ddof=min(1, len(values) - 1)))
        half = _Z * std / math.sqrt(len(values))
        p5, p50, p95, worst = np.percentile(values, (5, 50, 95, 100)).tolist()
        return cls(planned, mean, mean - half, mean + half, std, p5, p50, p95, worst)
