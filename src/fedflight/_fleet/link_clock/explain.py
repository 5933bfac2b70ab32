"""A link-clock plan, as a timeline and as the report tells it."""

import numpy as np

from fedflight._core import units
from fedflight._core.verdict import BINDING_SLACK
from fedflight._fleet.fleet import holds_up
from fedflight._fleet.link_clock.evaluate import Evaluation
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._plans.explanation import EnergyAccount, Explanation, Phase, Schedule
from fedflight._plans.timeline import Timeline


def timeline(outcome: Evaluation) -> Timeline:
    """It has no flights, as this clock gives them no time."""
    problem = outcome.problem
    end_s, energy_j = np.cumsum(outcome.round_s), np.cumsum(outcome.spent_j.sum(axis=1))
    return Timeline(
        clients=problem.clients(),
        rounds=problem.learning_rounds(end_s, energy_j),
        duration_s=float(end_s[-1]),
        energy_j=float(energy_j[-1]),
        has_base=True,
        base_steps=problem.scenario.base.steps,
        origin=problem.scenario.mission.origin,
    )


def explain(outcome: Evaluation) -> Explanation:
    problem, decisions = outcome.problem, outcome.decisions
    parts_j = {"sensing": outcome.sensing_j, "training": outcome.training_j, "upload": outcome.upload_j}
    paths_m = np.unique(decisions.positions_m.reshape(-1, *decisions.positions_m.shape[2:]), axis=0)
    return Explanation(
        title="Fleet on the link clock",
        subtitle=problem.describe(),
        facts={
            "latency": units.format_quantity(outcome.latency_s, units.TIME),
            "longest round": units.format_quantity(outcome.round_s.max(), units.TIME),
            "radio and CPU energy": units.format_quantity(outcome.spent_j.sum(), units.ENERGY),
        },
        landmarks=problem.landmarks(),
        sketched_paths_m=tuple(paths_m),
        map_note="Each UAV senses from its home, and flies its path while it uploads. Every round starts at home.",
        schedule=_schedule(problem, decisions, outcome),
        energy=EnergyAccount(
            problem.ids,
            {name: part_j.sum(axis=0) for name, part_j in parts_j.items()},
            limit_j=problem.each("energy_budget_j"),
            limit_name="budget",
        ),
        caveats=_caveats(problem, decisions, outcome),
    )


def _schedule(problem: Problem, decisions: Decisions, outcome: Evaluation) -> Schedule:
    """A round is the slowest UAV's sum of parts, so the others' slack is drawn where they would wait for it."""
    slack_s = outcome.round_s[:, None] - outcome.busy_s
    lasting_s = {
        "sensing": outcome.sensing_s,
        "training": outcome.training_s,
        "upload": outcome.upload_s,
        "waiting": slack_s,
        "base training": outcome.base_training_s,
        "download": outcome.download_s,
    }
    start_s = np.zeros_like(slack_s) + (np.cumsum(outcome.round_s) - outcome.round_s)[:, None]
    phases = []
    for name, phase_s in lasting_s.items():
        phases.append(Phase(name, start_s, start_s + phase_s))
        start_s = start_s + phase_s
    nearly = 1 - BINDING_SLACK
    is_drained = outcome.spent_j.sum(axis=0) >= nearly * problem.each("energy_budget_j")
    is_flat_out = (decisions.cpu_hz >= nearly * problem.max_cpu_hz) & (
        decisions.uplink_power_w.min(axis=2) >= nearly * problem.max_power_w
    )
    is_last = slack_s <= BINDING_SLACK * outcome.round_s[:, None]
    return Schedule(problem.ids, tuple(phases), holds_up(is_last, is_drained | is_flat_out))


def _caveats(problem: Problem, decisions: Decisions, outcome: Evaluation) -> tuple[str, ...]:
    flown_m = np.linalg.norm(np.diff(decisions.positions_m, axis=2), axis=3).sum(axis=2)
    flight_s = float((flown_m / problem.max_speed_mps).max(axis=1).mean())
    return (
        f"Flight takes no time on the link clock. A round counts as {outcome.round_s.mean():.3g} s on average, "
        f"and flying its paths at full speed takes {flight_s:.3g} s.",
        "Each UAV is back at its home for free when the next round starts, and never flies to its target.",
        "The energy budget covers radar, radio and CPU alone. Staying aloft costs a real drone hundreds of watts.",
        'This is the paper\'s problem, and cannot be flown. Set mission.clock = "mission" for a real flight.',
    )
