"""Training's speed and accuracy, as Markdown tables.

    python benchmarks/training.py [speed] [fleet] [rules] [--data PATH] [--plans FOLDER]

`--data` is any value of `training.data`. `--plans` holds `<case>.best.json` files to follow in place of `fast`'s
least-energy plans. Accuracies are on the test samples at the last round, as the mean of three seeds.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import fedflight
from fedflight._missions.learning import dataset_for, federation_for
from fedflight._training.controls import central_accuracy
from fedflight._training.federation import steady_threads

CASES = Path(__file__).parent / "cases"
SEEDS = range(3)
TIMED_ROUNDS = 7


def print_row(*cells, is_header=False):
    print(f"{chr(10) * is_header}| {' | '.join(map(str, cells))} |", flush=True)
    if is_header:
        print("|---" * len(cells) + "|")


def with_settings(result, **settings):
    return fedflight.load_plan(result, overrides={f"training.{key}": value for key, value in settings.items()})


def accuracy(result, dataset, **settings):
    changed = with_settings(result, **settings)
    return (
        f"{100 * np.mean([federation_for(changed, dataset, seed=seed).final_score().accuracy for seed in SEEDS]):.1f}"
    )


def fleet_plan(data):
    changes = {"mission.rounds": 50, "uavs.energy_budget": "60 J", "training.data": data}
    return fedflight.plan(fedflight.load_scenario(CASES / "fleet/paper-20.toml", changes))


def round_ms(federation):
    """The median CPU time of a whole round: sampling, 15 local steps on each client, and aggregation."""
    times_s = []
    with steady_threads(federation.rule):
        state = federation.play(federation.start(), 0)
        for index in range(TIMED_ROUNDS):
            start_s = time.process_time()
            state = federation.play(state, index + 1)
            times_s.append(time.process_time() - start_s)
    return 1e3 * np.median(times_s)


def speed(options):
    result = fleet_plan(options.data)
    dataset = dataset_for(result.scenario)
    print_row("A round of 20 clients", "Per-client loop (ms)", "Together (ms)", "Ratio", is_header=True)
    for model in ("mlp", "cnn"):
        changed = with_settings(result, model=model, algorithm="fedavg")
        loop_ms, together_ms = (round_ms(federation_for(changed, dataset, together=flag)) for flag in (False, True))
        print_row(model.upper(), f"{loop_ms:.0f}", f"{together_ms:.0f}", f"{loop_ms / together_ms:.1f}")


def fleet(options):
    result, splits = fleet_plan(options.data), ("iid", "two-classes", "by-subject")
    both = dataset_for(result.scenario)
    print_row("paper-20, 50 rounds", *splits, is_header=True)
    rows = {
        "multimodal": {},
        "multimodal, the paper's recipe": {"recipe": "paper"},
        "fedavg, acc alone": {"modalities": ["acc"]},
        "fedavg, gyro alone": {"modalities": ["gyro"]},
    }
    for name, settings in rows.items():
        dataset = dataset_for(with_settings(result, **settings).scenario) if "modalities" in settings else both
        print_row(name, *(accuracy(result, dataset, split=split, **settings) for split in splits))
    runs = [federation_for(result, both, seed=seed) for seed in SEEDS]
    centralised = np.mean([central_accuracy(run.task, both.train, both.test) for run in runs])
    probe = np.mean([central_accuracy(run.task, run.probe, both.test) for run in runs])
    print(f"\nControls: centralised {100 * centralised:.1f}, probe set alone {100 * probe:.1f}.")


def rules(options):
    skewed = {
        "fedavg": {},
        "fedavg, 4 bits": {"upload_precision": 4},
        "latest-update": {"algorithm": "latest-update"},
        "closed-form": {"algorithm": "closed-form"},
        "last-lap-refit": {"algorithm": "last-lap-refit"},
    }
    print_row("Plan", "Energy (kJ)", "fedavg on iid", *skewed, is_header=True)
    for case in ("far-pairs-6", "clusters-12"):
        scenario = fedflight.load_scenario(CASES / f"design/{case}.toml", {"training.data": options.data})
        dataset = dataset_for(scenario)
        if options.plans:
            least = fedflight.load_plan(options.plans / f"{case}.best.json", scenario)
        else:
            least = fedflight.plan(scenario, gap=0.02)
        changes = {"learning.laps": 2, "learning.equal_visits": True, "learning.effective_participants": 1}
        lapped = fedflight.plan(fedflight.load_scenario(scenario, changes), gap=0.1)
        plans = [
            ("least energy", least, {}),
            ("2 even laps", lapped, {}),
            ("2 even laps, CNN", lapped, {"model": "cnn"}),
        ]
        for name, result, model in plans:
            cells = [
                accuracy(result, dataset, split="two-classes", **model, **settings)
                if result is lapped or rule != "last-lap-refit"
                else ""
                for rule, settings in skewed.items()
            ]
            print_row(f"{case}, {name}", f"{result.objective / 1e3:.1f}", accuracy(result, dataset, **model), *cells)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (speed, fleet, rules)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--data", default="watch")
    parser.add_argument("--plans", type=Path)
    arguments = parser.parse_args()
    for name in arguments.tables or tables:
        tables[name](arguments)
