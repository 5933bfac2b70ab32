"""Time and memory for a national file of zones, and for a large table of numbers."""

import json
import resource
import tempfile
import time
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


def report(name: str, started_s: float) -> None:
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"{name}: {time.process_time() - started_s:.1f} s of CPU, and {peak_mb:.0f} MB at most so far")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        zones, table = Path(name, "zones.geojson"), Path(name, "table.csv")
        national_file(zones)
        starter = fedflight.init("flying-server", Path(name, "site.toml"))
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
