"""Time and memory for a national file of zones, a large raster, and a large table of numbers."""

import json
import re
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import fedflight
from fedflight._core.tables import read_table


def national_file(path: Path) -> None:
    """1,000 zones of 120 corners over 300 km, of which three lie among the starter's devices."""
    random, turn = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 121)
    far = (7.05, 46.95) + random.uniform(0.2, 2, (997, 2)) * random.choice([-1, 1], (997, 2))
    rings = [
        centre + (0.0006, 0.0004) * np.c_[np.cos(turn), np.sin(turn)]
        for centre in [(7.048, 46.951), (7.052, 46.949), (7.053, 46.952), *far]
    ]
    shapes = [{"type": "Polygon", "coordinates": [ring.round(7).tolist()]} for ring in rings]
    path.write_text(json.dumps({"features": [{"geometry": shape} for shape in shapes]}), encoding="utf-8")


def large_raster(path: Path, cell_m: float) -> None:
    """10,000 by 10,000 cells of rough hills round the starter's devices, tiled and deflated as agencies publish."""
    import rasterio

    size, strip, random = 10_000, 256, np.random.default_rng(0)
    grid = rasterio.Affine(cell_m, 0, 351_600 - size / 2 * cell_m, 0, -cell_m, 5_201_450 + size / 2 * cell_m)
    profile = {"count": 1, "dtype": "float32", "nodata": -9999, "tiled": True, "compress": "deflate", "zlevel": 1}
    with rasterio.open(path, "w", width=size, height=size, crs="EPSG:32632", transform=grid, **profile) as file:
        for top in range(0, size, strip):
            y, x = (cell_m * cells for cells in np.ogrid[top : min(top + strip, size), :size])
            heights_m = 600 + 60 * np.sin(x / 300) * np.cos(y / 400) + random.uniform(0, 0.1, (len(y), size))
            file.write(heights_m.round(2), 1, window=((top, top + len(y)), (0, size)))


def site_on_raster(starter: Path, raster: Path) -> None:
    """What the raster adds to loading a site of 2 km by 2 km, with the import of its library."""
    corners = [{"lat": 46.95 + north, "lon": 7.05 + east} for north in (-0.009, 0.009) for east in (-0.0131, 0.0131)]
    fedflight.load_scenario(starter, {"devices.sites": corners})
    started_s, before_mb = time.process_time(), own_peak_mb()
    patch = fedflight.load_scenario(starter, {"devices.sites": corners, "terrain.file": raster}).terrain.patch
    print(
        f"{raster.name}: {time.process_time() - started_s:.2f} s of CPU and {own_peak_mb() - before_mb:.0f} MB more, "
        f"for a patch of {len(patch.elevations) / 1e6:.1f} MB that is within {patch.error_m} m"
    )


def own_peak_mb() -> float:
    """Unlike getrusage's peak, this does not start from the parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def apart(function, *arguments) -> None:
    """In a fresh process, so that the peak of memory is the function's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


def report(name: str, started_s: float) -> None:
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"{name}: {time.process_time() - started_s:.1f} s of CPU, and {peak_mb:.0f} MB at most so far")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        zones, table = Path(name, "zones.geojson"), Path(name, "table.csv")
        national_file(zones)
        starter = fedflight.init("flying-server", Path(name, "site.toml"))
        for cell_m in (10, 1, 0.25):
            apart(large_raster, raster := Path(name, f"cells of {cell_m} m.tif"), cell_m)
            apart(site_on_raster, Path(name, "site.toml"), raster)
            raster.unlink()

        started_s = time.process_time()
        scenario = fedflight.load_scenario(starter, {"airspace.no_fly_file": zones})
        report(f"Read, and kept {len(scenario.airspace.no_fly)} zones", started_s)
        report(f"Read and planned, to a gap of {fedflight.plan(scenario).gap:.2%}", started_s)

        rows = "".join(
            ",".join(f"{value:.5f}" for value in row) + "\n" for row in np.random.default_rng(0).normal(size=(1000, 20))
        )
        table.write_text(",".join(f"c{column}" for column in range(20)) + "\n" + 588 * rows, encoding="utf-8")
        started_s = time.process_time()
        read = read_table(table, 200_000_000)
        np.column_stack([read.numbers(column) for column in range(20)])
        report(f"A table of {table.stat().st_size / 1e6:.0f} MB", started_s)


if __name__ == "__main__":
    main()
