"""Made-up ground, as the [terrain] table of a scenario in metres."""

import numpy as np
import rasterio

from fedflight._physics.terrain import Patch
from support.mission_files import METRES


def terrain_of(elevation_m, *, low_m=-500, high_m=1500, cell_m=20, clearance="20 m"):
    """`elevation_m(x, y)` on a square grid, whose rows run north."""
    axis_m = np.arange(low_m, high_m + cell_m / 2, cell_m, dtype=float)
    x, y = np.meshgrid(axis_m, axis_m)
    patch = {
        "rows": len(axis_m),
        "columns": len(axis_m),
        "row_of": [-low_m / cell_m, 0, 1 / cell_m, 0, 0, 0],
        "column_of": [-low_m / cell_m, 1 / cell_m, 0, 0, 0, 0],
        "south_west": {"x": low_m, "y": low_m},
        "north_east": {"x": high_m, "y": high_m},
        "elevations": Patch.encoded(elevation_m(x, y) + 0 * x),
    }
    return {"clearance": clearance, "patch": patch}


def random_hills(seed, highest_m=150):
    rng = np.random.default_rng(seed)
    hills = np.column_stack([rng.uniform(0, 1000, (6, 2)), rng.uniform(80, 300, 6), rng.uniform(-0.5, 1, 6)])
    return lambda x, y: (
        500
        + sum(
            highest_m * height * np.exp(-((x - east) ** 2 + (y - north) ** 2) / width**2)
            for east, north, width, height in hills
        )
    )


def as_raster(ground, path):
    """The cells of `terrain_of`, for the referee."""
    axis_m = np.arange(-500, 1501, 20.0)
    grid = {"crs": METRES.crs.to_wkt(), "transform": rasterio.Affine(20, 0, -510, 0, -20, 1510)}
    with rasterio.open(path, "w", "GTiff", len(axis_m), len(axis_m), 1, dtype="float32", **grid) as raster:
        raster.write(ground(*np.meshgrid(axis_m, axis_m[::-1])), 1)
    return path
