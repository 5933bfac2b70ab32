"""Made-up runs, for drawing and judging a paper's figures without solving anything."""

from dataclasses import asdict

import numpy as np

from fedflight._studies.reproduce.runs import PlanRun, TrainingRun
from fedflight._studies.units import Outcome

NO_PLAN = PlanRun("infeasible", "too few targets")


def plan(objective, *, feasible=True, **fields):
    status, cause = ("feasible", "") if feasible else ("infeasible plan", "too much power")
    return PlanRun(status, cause, objective, **fields)


def grid(**series):
    """`t_opt=[3, 2]` is that method at the points 1 and 2. A negative objective is an infeasible plan's."""
    return {
        name.replace("_", "-"): {
            point: plan(abs(value), feasible=value > 0) if isinstance(value, int | float) else value
            for point, value in enumerate(values, start=1)
        }
        for name, values in series.items()
    }


def made_up(unit):
    """An outcome of the right shape for any unit. `bs-ra` and `random-devices` are infeasible."""
    rng = np.random.default_rng(int(unit.key[:8], 16))
    if "dataset" in unit.inputs:
        controls = {"centralised": 0.9, "probe set alone": 0.8} if unit.inputs["controls"] else {}
        return Outcome(asdict(TrainingRun(rng.random(4).tolist(), rng.random(4).tolist(), controls)))
    if unit.inputs["scenario"].get("uavs", {}).get("max_sensing_power") == "5 dBm":
        return Outcome(asdict(NO_PLAN))
    history = sorted((10 + 10 ** rng.uniform(-1, 3, size=3)).tolist(), reverse=True)
    run = plan(
        history[-1],
        feasible=unit.inputs["method"] not in ("bs-ra", "random-devices"),
        lower_bound=10.05,
        floor=10.0,
        solve_seconds=1.0,
        history=history,
        paths_m=rng.uniform(1, 600, size=(4, 5, 2)).tolist(),
        limits={"learning.bound": (0.3, 0.32), "devices.max_power": (0.01, 1.5)},
    )
    return Outcome(asdict(run))
