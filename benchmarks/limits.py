"""`fedflight plan` on the largest scenarios that it takes, with a time limit and a cap on memory. Prints a table.

Times are the whole command's CPU seconds. Name cases to run only those, and give `--time-limit 0` for no limit.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import tomllib
from functools import partial
from pathlib import Path

import numpy as np

CASES = Path(__file__).parent / "cases"
MEMORY_BYTES = 4_000_000_000
OWN_KEYS = ("id", "x", "y", "modality")


def places(points_m):
    return [{"x": x, "y": y} for x, y in np.round(points_m, 2).tolist()]


def scattered(count, side_m, seed):
    return np.random.default_rng(seed).uniform(0, side_m, (count, 2))


def away_from(sites_m, count, side_m):
    """The middles of zones, none of which covers a site."""
    middles_m = scattered(20 * count, side_m, seed=1)
    return middles_m[np.abs(middles_m[:, None] - sites_m).max(axis=2).min(axis=1) > 20][:count]


def houses(sites_m, side_m):
    outline_m = np.array([[-7, -5], [7, -5], [7, 5], [-7, 5]])
    return {"no_fly": [{"corners": places(middle + outline_m)} for middle in away_from(sites_m, 500, side_m)]}


def circles(sites_m, side_m):
    return {"no_fly": [{"centre": middle, "radius": "12 m"} for middle in places(away_from(sites_m, 125, side_m))]}


def wavy_fence(sites_m, side_m):
    angles = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
    radii_m = side_m * (0.8 + 0.01 * np.sin(150 * angles))
    return {"fence": places(side_m / 2 + radii_m[:, None] * np.c_[np.cos(angles), np.sin(angles)])}


def read(case):
    return tomllib.loads((CASES / case).read_text(encoding="utf-8"))


def server(devices, rounds, side_m, closing=None, autopilot="ideal"):
    document, sites_m = read("flying-server/scattered-30.toml"), scattered(devices, side_m, seed=0)
    document["mission"] = {"rounds": rounds, "start": {"x": 0, "y": 0}}
    document["uav"] |= {"altitude": "50 m", "autopilot": autopilot}
    document["learning"] = {"model_size": "1 Mb", "min_data": "1 Mb"}
    document["devices"] = {"max_power": "-11 dBm", "cpu": "1 GHz", "sites": places(sites_m)}
    if closing:
        document["airspace"] = closing(np.vstack([[0, 0], sites_m]), side_m) | {"margin": "5 m"}
    return document


def fleet(case, uavs, targets, rounds, closing=None, *, unequal=False):
    document, sites_m = read(case), scattered(uavs + targets, 3000, seed=0)
    document["mission"] |= {"rounds": rounds}
    document["uavs"] |= {key: own for key, own in document["uavs"]["sites"][0].items() if key not in OWN_KEYS}
    document["uavs"]["sites"] = places(sites_m[:uavs])
    document["uavs"]["battery" if "battery" in document["uavs"] else "energy_budget"] = "900 kWh"
    document["targets"]["sites"] = places(sites_m[uavs:])
    if unequal:
        for number, site in enumerate(document["uavs"]["sites"]):
            site |= {"altitude": f"{60 + number / 10} m", "max_speed": f"{15 + number / 100} m/s"}
    if closing:
        document["airspace"] = closing(sites_m, 3000) | {"margin": "5 m"}
    return document


mission_clock = partial(fleet, "mission-clock/ample-20.toml")
SERVERS = {
    "server-houses": partial(server, 30, 30, 1500, houses),
    "server-circles": partial(server, 30, 30, 1500, circles),
    "server-fence": partial(server, 30, 30, 1500, wavy_fence),
    "server-1000-houses": partial(server, 1000, 1000, 3000, houses),
    "server-20000": partial(server, 20_000, 20_000, 10_000),
}
SCENARIOS = {
    **SERVERS,
    **{f"{name}-ardupilot": partial(made, autopilot="ardupilot") for name, made in SERVERS.items()},
    "fleet-500": partial(mission_clock, 500, 1000, 40),
    "fleet-500-unequal": partial(mission_clock, 500, 1000, 40, unequal=True),
    "fleet-long": partial(mission_clock, 4, 8, 5000),
    "fleet-20-houses": partial(mission_clock, 20, 40, 10, houses),
    "fleet-500-houses": partial(mission_clock, 500, 1000, 40, houses),
    "link-clock-2000": partial(fleet, "fleet/mild-20.toml", 2000, 5000, 5),
}


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(own)}" for key, own in value.items()) + "}"
    return "[" + ", ".join(map(as_toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


def measure(name, time_limit_s):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "scenario.toml"
        path.write_text("\n".join(f"{key} = {as_toml(own)}" for key, own in SCENARIOS[name]().items()), "utf-8")
        command = [Path(sys.executable).with_name("fedflight"), "plan", path, "-o", path.with_suffix(".json"), "--json"]
        command += ["--time-limit", str(time_limit_s)] if time_limit_s else []
        cap = partial(resource.setrlimit, resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=cap) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
    outcome = f"exit {os.waitstatus_to_exitcode(status)}" if status else f"{json.loads(output)['gap']:.1%}"
    return f"| `{name}` | {usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss / 1024:.0f} | {outcome} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(SCENARIOS))
    parser.add_argument("--time-limit", type=float, default=5)
    options = parser.parse_args()
    print("| Case | CPU time (s) | Peak memory (MB) | Gap |\n|---|--:|--:|--:|")
    for name in options.cases or SCENARIOS:
        print(measure(name, options.time_limit), flush=True)


if __name__ == "__main__":
    main()
