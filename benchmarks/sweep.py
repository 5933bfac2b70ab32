"""How a sweep scales: the same plans on one worker and on two, and the client's memory as the runs grow.

Each sweep has a client process of its own. The method does a fixed amount of work, sized to take `--seconds` here.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import fedflight

SITE = Path(__file__).parents[1] / "examples" / "race" / "site.toml"
SITES = {"devices": {"count": 12, "width": "1 km", "centre": {"x": 500, "y": 0}}}


def random_search(scenario, search, tries):
    """The best of `tries` random orders of visits."""
    rng = np.random.default_rng(search.seed)
    for _ in range(tries):
        order = rng.permutation(len(scenario.devices))
        search.offer(fedflight.complete(scenario, scenario.devices.positions_m[order], order[:, None].tolist()))


def tries_for(seconds):
    sites = [{"x": 80 * k, "y": 100 * (k % 3)} for k in range(12)]
    scenario = fedflight.load_scenario(SITE, {"devices.sites": sites})
    fedflight.plan(scenario, partial(random_search, tries=1), gap=1)
    started = time.process_time()
    fedflight.plan(scenario, partial(random_search, tries=300), gap=1)
    return max(1, round(300 * seconds / (time.process_time() - started)))


def measure(runs, workers, tries):
    """Seconds until the first stored run, seconds for each run after it, and the client's peak in MB."""
    stored_at = {}
    settings = {"format": 1, "scenario": SITE, "methods": [], "seeds": runs, "gap": 1, "random_sites": SITES}
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        result = fedflight.sweep(
            settings,
            folder,
            methods={"random search": partial(random_search, tries=tries)},
            workers=workers,
            on_progress=lambda done, total, note: stored_at.setdefault(done, time.perf_counter()),
        )
    assert result.statuses == {"feasible": runs}, result.statuses
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    # Every worker has started by the time that as many runs are stored.
    return stored_at[workers] - started, (stored_at[runs] - stored_at[workers]) / (runs - workers), peak_mb


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plans", type=int, default=200, help="plans in each timed sweep")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long each of them takes")
    parser.add_argument("--memory-runs", type=int, nargs="+", default=[200, 2000], help="sizes for the memory table")
    options = parser.parse_args()

    tries = in_own_process(tries_for, options.seconds)
    timings = {workers: in_own_process(measure, options.plans, workers, tries) for workers in (1, 2)}
    print("| Workers | Plans | Start-up (s) | After start-up (s a plan) | Speed-up |\n|---:|---:|---:|---:|---:|")
    for workers, (start_s, each_s, _) in timings.items():
        print(f"| {workers} | {options.plans} | {start_s:.1f} | {each_s:.3f} | {timings[1][1] / each_s:.2f} |")

    print("\n| Runs of one try each | Runs a second | Client's peak memory (MB) |\n|---:|---:|---:|", flush=True)
    for runs in options.memory_runs:
        _, each_s, peak_mb = in_own_process(measure, runs, 2, 1)
        print(f"| {runs} | {1 / each_s:.0f} | {peak_mb:.0f} |", flush=True)


if __name__ == "__main__":
    main()
