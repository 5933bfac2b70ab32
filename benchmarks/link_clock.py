"""Time, memory and certified gap of `fast` on the link clock, from 20 to 1000 UAVs. Prints a Markdown table."""

import math
import resource
import tomllib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import fedflight

PAPER = Path(__file__).parent / "cases" / "fleet" / "paper-20.toml"
SIZES = (20, 200, 1000)
# How far UAVs differ from one another, and whether each starts from a place of its own.
FLEETS = {
    "equal, one start": (0.0, False),
    "slightly unequal, one start": (0.02, False),
    "unequal, spread": (0.25, True),
}


def fleet(uavs: int, variety: float, is_spread: bool) -> dict:
    """paper-20 with more UAVs and one and a half targets for each. Spread fleets keep its density of targets."""
    random, document = np.random.default_rng(uavs), tomllib.loads(PAPER.read_text(encoding="utf-8"))
    half_side_m = 200 * math.sqrt(uavs / 20) if is_spread else 200

    def place(reach_m: float) -> dict:
        return {"x": 2000 - half_side_m + random.uniform(-reach_m, reach_m), "y": random.uniform(-reach_m, reach_m)}

    def about(value: float) -> float:
        return value * (1 + variety * random.uniform(-1, 1))

    document["targets"]["sites"] = [place(half_side_m) for _ in range(uavs * 3 // 2)]
    document["uavs"]["sites"] = [
        place(half_side_m * is_spread)
        | {
            "cpu": f"{about(2)} GHz",
            "max_power": f"{about(0.316)} W",
            "energy_budget": f"{about(6)} J",
            "samples": [about(400) for _ in range(5)],
        }
        for _ in range(uavs)
    ]
    return document


def measure(name: str, uavs: int) -> str:
    fedflight.plan(PAPER)  # Loads the compiled code.
    result = fedflight.plan(fleet(uavs, *FLEETS[name]))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    figures = f"{result.objective:.3f} | {result.gap:.3%} | {result.solve_seconds:.2f} | {peak_mb:.0f}"
    return f"| {name} | {uavs} | {figures} |"


def main() -> None:
    print("| Fleet | UAVs | Latency (s) | Gap | Plan and bound (s) | Peak memory (MB) |\n|---|--:|--:|--:|--:|--:|")
    # A process for each row, so that each has a peak of its own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in FLEETS:
            for uavs in SIZES:
                print(pool.submit(measure, name, uavs).result(), flush=True)


if __name__ == "__main__":
    main()
