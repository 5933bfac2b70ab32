"""The coordinates in which the kernels work, and the tours that come out of them."""

from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import Array, IntArray

# The barrier needs an inside, so a point is a disc this small a share of the site.
_LEAST_RADIUS = 1e-10


@dataclass(frozen=True, eq=False)
class Tour:
    """A path that turns at `points_m[i]`, in the disc `corners[i]`. No path is shorter than `lower_bound_m`.

    The start and the end are not listed. Lengths are |stretch d|, summed over the legs d.
    """

    corners: IntArray
    points_m: Array
    length_m: float
    lower_bound_m: float


class Frame:
    """Turns and scales a site into a box with a diagonal of one, where a leg is hypot(aspect dx, dy) long.

    Clamping a path to the box lengthens no leg and moves no point away from a centre. So the shortest path stays in
    the box, and a radius of one is as good as any larger.
    """

    def __init__(self, places_m: Array, stretch: Array | None) -> None:
        stretch = np.eye(2) if stretch is None else stretch
        _, (longer, shorter), self._axes = np.linalg.svd(stretch)
        turned_m = places_m @ self._axes.T
        self._middle_m = (turned_m.min(axis=0) + turned_m.max(axis=0)) / 2
        self._diagonal_m = max(float(np.hypot(*np.ptp(turned_m, axis=0))), 1e-3)
        self.aspect = float(longer / shorter)
        self.unit_length_m = float(shorter) * self._diagonal_m

    def points(self, points_m: Array) -> Array:
        return (points_m @ self._axes.T - self._middle_m) / self._diagonal_m

    def discs(self, centres_m: Array, radii_m: Array) -> Array:
        """Rows of x, y and radius."""
        return np.column_stack([self.points(centres_m), np.clip(radii_m / self._diagonal_m, _LEAST_RADIUS, 1)])

    def place(self, point_m: Array | None) -> Array:
        """One disc: the point, or the whole box for None."""
        return np.array([[0.0, 0.0, 1.0]]) if point_m is None else self.discs(point_m[None], np.zeros(1))

    def points_m(self, points: Array) -> Array:
        return (points * self._diagonal_m + self._middle_m) @ self._axes
