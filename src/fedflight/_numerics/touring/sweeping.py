"""A bound for crowded discs, from the area that a path must sweep.

If a path meets the disc (c, r), every point within w - r of c is within w of the path. The points within w of a
path of length L cover an area of 2 w L + pi w^2 at most.
"""

import math

import numpy as np

from fedflight._core.arrays import Array
from fedflight._numerics.compiled import strict_kernel

_STRIPS = 2000


def swept_bound(discs: Array) -> float:
    """No path that meets the `discs` of a `Frame` is shorter."""
    usual_radius, spacing = float(np.median(discs[:, 2])), len(discs) ** -0.5
    widths = usual_radius + spacing * np.geomspace(0.1, 1.5, 12)
    return max(0.0, *((_area(discs, width) - math.pi * width**2) / (2 * width) for width in widths))


def _area(discs: Array, width: float) -> float:
    """At most the area of the points that must be within `width` of the path."""
    pads = np.column_stack([discs[:, :2], width - discs[:, 2]])[discs[:, 2] < width]
    pads = pads[np.argsort(pads[:, 0])]
    low, high = (pads[:, 1] - pads[:, 2]).min(), (pads[:, 1] + pads[:, 2]).max()
    return _area_of_strips(pads, low, (high - low) / _STRIPS)


@strict_kernel
def _area_of_strips(discs: Array, low: float, height: float) -> float:
    """The union of the rectangles that each disc holds in each level strip. `discs` run from left to right.

    A rectangle counts only where it passes all those before it, which may undercount and never overcounts.
    """
    covered_to, area = np.full(_STRIPS, -np.inf), 0.0
    for disc in range(len(discs)):
        x, y, radius = discs[disc, 0], discs[disc, 1] - low, discs[disc, 2]
        for strip in range(max(int((y - radius) / height), 0), min(int((y + radius) / height) + 1, _STRIPS)):
            square = radius**2 - (abs((strip + 0.5) * height - y) + height / 2) ** 2
            if square > 0 and x + math.sqrt(square) > covered_to[strip]:
                area += height * (x + math.sqrt(square) - max(x - math.sqrt(square), covered_to[strip]))
                covered_to[strip] = x + math.sqrt(square)
    return area
