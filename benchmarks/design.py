"""What `fedflight design` finds and what it takes, as a Markdown table.

    python benchmarks/design.py [ROW ...] --data PATH [--workers N] [--picture FILE] [--keep FOLDER]

`--data` is any value of `training.data`. Each design is the real command, in a new folder. Its plan is then checked,
and trained with three seeds that the search never used. `--picture` saves the first row's chart as SVG.
"""

import argparse
import re
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import fedflight

CASES = Path(__file__).parent / "cases"
FRESH_SEEDS = (101, 102, 103)
SETTINGS = ("algorithm", "rounds", "laps", "local_steps", "samples", "width", "upload_precision")
# A case, a target, and the rules to try in place of the usual ones.
ROWS = {
    "far-pairs-6": ("design/far-pairs-6", 0.88, ()),
    "clusters-12": ("design/clusters-12", 0.88, ()),
    "tight-20": ("mission-clock/tight-20", 0.9, ()),
    "far-pairs-6-closed-form": ("design/far-pairs-6", 0.88, ("closed-form",)),
}


def children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measured(arguments):
    """The CPU seconds and the peak memory in GB of the command and all its workers together."""
    start_s, peak_bytes = children_cpu_s(), 0
    command = [Path(sys.executable).with_name("fedflight"), *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
            time.sleep(0.25)
    if process.returncode:
        sys.exit(f"The design ended with exit status {process.returncode}.")
    return children_cpu_s() - start_s, peak_bytes / 1e9


def run_row(name, options, folder):
    case, target, rules = ROWS[name]
    scenario = CASES / f"{case}.toml"
    overrides = {"training.data": options.data, "training.split": "two-classes"}
    flags = [f"--set={key}={value}" for key, value in overrides.items()] + [f"--algorithm={rule}" for rule in rules]
    cpu_s, peak_gb = measured(["design", scenario, "--accuracy", target, "-o", folder, *flags, *options.worker_flags])

    # Every run is stored by now, so this only reads them.
    found = fedflight.design(scenario, folder, accuracy=target, algorithms=rules, overrides=overrides)
    assert fedflight.check(folder / "plan.json").feasible
    fresh = [fedflight.train(folder / "plan.json", seed=seed, controls=False).accuracy[-1] for seed in FRESH_SEEDS]
    rows = {row["status"]: row for row in found.candidates}
    reference, chosen = rows["reference"], rows["chosen"]
    cells = [
        f"`{name}`",
        f"{target:.0%}",
        f"{reference['objective']:,.1f} {reference['unit']}, {reference['accuracy']:.1%}",
        f"{chosen['objective']:,.1f} {chosen['unit']}",
        ", ".join(f"{setting} {chosen[setting]}" for setting in SETTINGS if chosen[setting]),
        f"{found.plan.gap:.2%}",
        f"{np.mean(found.validation):.1%} ({min(found.validation):.1%})",
        f"{np.mean(fresh):.1%}",
        f"{cpu_s:.0f} s, {peak_gb:.2f} GB",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--data", required=True)
    parser.add_argument("--workers", dest="worker_flags", type=lambda count: ["--workers", count], default=[])
    parser.add_argument("--picture", type=Path)
    parser.add_argument("--keep", type=Path, help="Leave each design in a folder inside this one.")
    arguments = parser.parse_args()
    print(
        "| Row | Target | Own plan | Design | Settings | Gap | Validation (worst) | Test, fresh seeds | CPU, memory |"
    )
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for index, row in enumerate(arguments.rows or ROWS):
            design = run_row(row, arguments, (arguments.keep or Path(scratch)) / row)
            if arguments.picture and index == 0:
                page = (design.folder / "report.html").read_text(encoding="utf-8")
                arguments.picture.write_text(re.search("<svg.*?</svg>", page, re.DOTALL)[0], encoding="utf-8")
