"""The close-enough travelling salesman: the shortest path from a start to an end that meets every disc."""

from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import Array, IntArray


@dataclass(frozen=True, eq=False)
class Tour:
    """A path that turns at `points_m[i]`, in the disc `corners[i]`. No path is shorter than `lower_bound_m`."""

    corners: IntArray
    points_m: Array
    length_m: float
    lower_bound_m: float


def shortest_tour(
    start_m: Array,
    end_m: Array,
    centres_m: Array,
    radii_m: Array,
    *,
    stretch: Array | None = None,
    seed: int = 0,
    work: int = 0,
) -> Tour:
    """Lengths are |stretch d|. `work` is the number of slices of search after the first tour."""
    stretch = np.eye(2) if stretch is None else stretch
    path, corners = np.array([start_m, end_m]), []
    for _ in radii_m:
        legs, offsets = np.diff(path, axis=0), centres_m[:, None] - path[:-1]
        along = np.clip((offsets * legs).sum(-1) / np.maximum((legs**2).sum(-1), 1e-18), 0, 1)
        away = offsets - along[..., None] * legs
        miss = np.linalg.norm(away, axis=-1) - radii_m[:, None]
        disc = int(miss.min(axis=1).argmax())
        leg = int(miss[disc].argmin())
        if miss[disc, leg] <= 1e-6:
            break
        point = centres_m[disc] - away[disc, leg] * radii_m[disc] / (miss[disc, leg] + radii_m[disc])
        path = np.insert(path, leg + 1, point, axis=0)
        corners.insert(leg, disc)
    length = float(np.linalg.norm(np.diff(path, axis=0) @ stretch.T, axis=1).sum())
    return Tour(
        np.array(corners, dtype=np.int64), path[1:-1], length, float(np.linalg.norm(stretch @ (end_m - start_m)))
    )
