"""Time, peak memory and certified gap of `fast` on flying servers of 6 to 10,000 devices, as a Markdown table.

Each row runs in a fresh process, after one run that compiles. "Quick" is the plan that a gap of 1 asks for, and the
other columns are for the default gap. Name rows to run only those: python benchmarks/flying_server.py paper 1000
"""

import json
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np

import fedflight

CASES = Path(__file__).parent / "cases" / "flying-server"
BUNDLED = ("paper-q4", "far-pairs-6", "slow-cpus-6", "tight-mixing-30", "scattered-200", "scattered-1000")
GENERATED = ("sensors-100", "sensors-1000", "sensors-10000")


def sensors(count):
    """A round for each device, and 25 devices a square kilometre that each reach about 200 m."""
    side_m = 200 * count**0.5
    positions_m = np.random.default_rng(0).uniform(0, side_m, (count, 2)).round(1).tolist()
    return {
        "format": 1,
        "kind": "flying-server",
        "mission": {"rounds": count, "start": {"x": 0, "y": 0}},
        "uav": {"altitude": "50 m", "speed": "10 m/s", "propulsion": "zeng-2019", "max_power": "30 dBm"},
        "radio": {
            "carrier": "2.4 GHz",
            "bandwidth": "20 MHz",
            "noise": "-80 dBm",
            "upload_time": "1 s",
            "broadcast_time": "0.5 s",
        },
        "learning": {"model_size": "1 Mb", "min_data": "1 Mb"},
        "devices": {"max_power": "-8 dBm", "cpu": "1 GHz", "sites": [{"x": x, "y": y} for x, y in positions_m]},
    }


def measure(name):
    source = sensors(int(name.removeprefix("sensors-"))) if name in GENERATED else CASES / f"{name}.toml"
    scenario = fedflight.load_scenario(source)
    quick, full = fedflight.plan(scenario, gap=1), fedflight.plan(scenario)
    return [
        name,
        f"{len(scenario.devices):,}",
        f"{scenario.mission.rounds:,}",
        f"{quick.solve_seconds:.2f}",
        f"{quick.gap:.4%}",
        f"{full.solve_seconds:.2f}",
        f"{full.gap:.4%}",
        f"{full.objective:,.1f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10):.0f}",
    ]


def in_fresh_process(name):
    return json.loads(
        subprocess.run([sys.executable, __file__, "--row", name], stdout=subprocess.PIPE, check=True).stdout
    )


def main(patterns):
    in_fresh_process("far-pairs-6")
    print("| Case | Devices | Rounds | Quick (s) | Quick gap | Time (s) | Gap | Energy (J) | Peak memory (MB) |")
    print("|---|" + "--:|" * 8)
    for name in (*BUNDLED, *GENERATED):
        if any(pattern in name for pattern in patterns or [""]):
            print("|", " | ".join(in_fresh_process(name)), "|", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--row"]:
        print(json.dumps(measure(sys.argv[2])))
    else:
        main(sys.argv[1:])
