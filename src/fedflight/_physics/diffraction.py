"""What the ground between two antennas costs their link: the single knife edge of ITU-R P.526."""

import math

import numpy as np

from fedflight._core.arrays import Array
from fedflight._physics.terrain import Ground

_LEAST_NU = -0.78
_SAMPLES_A_CELL, _FEWEST_SAMPLES, _MOST_SAMPLES = 2, 32, 512
_CHUNK_SAMPLES = 500_000


def knife_edge_db(nu: Array) -> Array:
    """The loss of an edge that reaches `nu` into the path, in the recommendation's measure."""
    shifted = np.maximum(nu, _LEAST_NU) - 0.1
    return np.where(nu > _LEAST_NU, 6.9 + 20 * np.log10(np.hypot(shifted, 1) + shifted), 0.0)


def edge_loss_db(
    shares: Array, ground_m: Array, ends_m: tuple[Array, Array], length_m: Array, wavelength_m: float
) -> Array:
    """The worst edge's loss, beyond what a plain between the two antennas' feet would cost there.

    The channel's own model covers a plain. `ground_m` lies `shares` of the way along the last axis, which runs from 0
    to 1, and `ends_m` are the antennas' heights over its datum. Unknown ground is no edge.
    """
    (first_m, last_m), inner = ends_m, shares[..., 1:-1]
    line_m = first_m[..., None] + inner * (last_m - first_m)[..., None]
    plain_m = ground_m[..., :1] + inner * (ground_m[..., -1:] - ground_m[..., :1])
    nu_per_m = np.sqrt(2 / (wavelength_m * np.maximum(length_m, 1e-9)[..., None] * inner * (1 - inner)))
    nu = (ground_m[..., 1:-1] - line_m) * nu_per_m
    near, loss_db = nu > _LEAST_NU, np.zeros(nu.shape)
    loss_db[near] = knife_edge_db(nu[near]) - knife_edge_db(((plain_m - line_m) * nu_per_m)[near])
    return np.maximum(loss_db.max(axis=-1), 0)


def shadow_db(ground: Ground, antennas_m: Array, uavs_m: Array, wavelength_m: float) -> Array:
    """The same for links between (n, 3) places. A link's samples depend on its own length alone."""
    steps_m, loss_db = uavs_m - antennas_m, np.zeros(len(uavs_m))
    wanted = np.clip(np.hypot(*steps_m[:, :2].T) / ground.cell_m * _SAMPLES_A_CELL, _FEWEST_SAMPLES, _MOST_SAMPLES)
    counts = 2 ** np.ceil(np.log2(wanted)).astype(np.int64)
    for count in np.unique(counts).tolist():
        shares, alike = np.linspace(0, 1, count + 1), np.flatnonzero(counts == count)
        for links in np.array_split(alike, math.ceil(len(alike) * count / _CHUNK_SAMPLES)):
            ground_m = ground.height_m(antennas_m[links, None, :2] + shares[:, None] * steps_m[links, None, :2])
            ends_m, length_m = (antennas_m[links, 2], uavs_m[links, 2]), np.linalg.norm(steps_m[links], axis=1)
            loss_db[links] = edge_loss_db(shares, ground_m, ends_m, length_m, wavelength_m)
    return loss_db
