"""The knife edge, against the recommendation's formula and hand-worked ridges."""

import numpy as np
import pytest
from support.hills import terrain_of

from fedflight._physics.diffraction import knife_edge_db, shadow_db
from fedflight._physics.terrain import Terrain

WAVELENGTH_M = 0.125


def loss_db(elevation_m, antenna_m, uav_m):
    ground = Terrain.model_validate(terrain_of(elevation_m)).ground(np.zeros(2))
    return shadow_db(ground, np.array([antenna_m], float), np.array([uav_m], float), WAVELENGTH_M)[0]


def test_the_knife_edge_has_its_known_losses():
    assert knife_edge_db(np.array([-5, -0.78, 0, 1, 2])) == pytest.approx([0, 0, 6.033, 13.926, 19.043], abs=1e-3)


@pytest.mark.parametrize("slope", [0, 0.3, -0.3])
def test_a_plain_costs_nothing_even_to_a_far_antenna_on_the_ground(slope):
    assert loss_db(lambda x, y: slope * x, (0, 0, 0), (1400, 0, 20 + 1400 * slope)) < 1e-3


@pytest.mark.parametrize(("nu", "expected_db"), [(-2, 0), (0, 6.033), (2, 19.043)])
def test_a_ridge_halfway_costs_what_its_height_above_the_line_gives(nu, expected_db):
    length_m = np.hypot(400, 50)
    top_m = 25 + nu / np.sqrt(2 * length_m / (WAVELENGTH_M * (length_m / 2) ** 2))
    assert loss_db(lambda x, y: top_m * (x == 200), (0, 0, 0), (400, 0, 50)) == pytest.approx(expected_db, abs=1e-3)
