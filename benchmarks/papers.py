"""Races the default method against each paper's own, on that paper's scenario. Prints a Markdown table."""

from pathlib import Path
from statistics import median

import fedflight

CASES = Path(__file__).parent / "cases"
RACES = [*((f"flying-server/paper-q{number}", "eco") for number in range(1, 6)), ("fleet/paper-20", "t-opt")]
FAST_RUNS = 5


def race(case: str, method: str) -> str:
    scenario = fedflight.load_scenario(CASES / f"{case}.toml")
    # These two load and compile all code, so that neither method is timed cold.
    fedflight.plan(scenario, method, time_limit_s=1)
    fedflight.plan(scenario)
    runs = [fedflight.plan(scenario) for _ in range(FAST_RUNS)]
    fast_s, paper = median(run.solve_seconds for run in runs), fedflight.plan(scenario, method)
    floor = paper.floor if scenario.kind == "flying-server" else 0.0  # A fleet's whole latency is shown.
    excess = [
        f"{result.objective - floor:.3f} {result.verdict.unit}" + " (infeasible)" * (not result.feasible)
        for result in (runs[0], paper)
    ]
    times = [f"{fast_s:.3f} s", f"{paper.solve_seconds:.1f} s", f"{paper.solve_seconds / fast_s:.0f}"]
    return f"| {' | '.join([Path(case).name, method, *excess, *times])} |"


def main() -> None:
    print(
        "| Case | Paper's method | fast, above the floor | Paper's, above the floor | fast | Paper's | Times as fast |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for case, method in RACES:
        print(race(case, method), flush=True)


if __name__ == "__main__":
    main()
