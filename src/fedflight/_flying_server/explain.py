"""A flying server's plan, as the report tells it."""

import numpy as np

from fedflight._core import units
from fedflight._core.explanation import EnergyAccount, Explanation, Landmarks, Phase, Schedule, counted, field_caveats
from fedflight._flying_server.evaluate import Evaluation, evaluate
from fedflight._flying_server.floor import floor_parts_j
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.problem import Problem


def explain(problem: Problem, decisions: Decisions) -> Explanation:
    outcome, group = evaluate(problem, decisions), problem.min_participants
    path_m = float(np.linalg.norm(np.diff(outcome.path.points_m, axis=0), axis=1).sum())
    facts = {
        "total energy": units.format_quantity(outcome.energy_j, units.ENERGY),
        "mission time": units.format_quantity(outcome.duration_s, units.TIME),
        "flown": units.format_quantity(path_m, units.LENGTH),
    }
    if problem.scenario.uav.battery_j:
        facts["of the battery used"] = f"{outcome.battery_j / problem.scenario.uav.battery_j:.0%}"
    parts_j = {name: np.array([part_j]) for name, part_j in outcome.energy_parts_j.items()}
    return Explanation(
        title="Flying-server mission",
        subtitle=f"One UAV serves {counted(problem.devices, 'device')} over {counted(problem.rounds, 'round')}.",
        facts=facts,
        landmarks=_landmarks(problem, decisions),
        paths_m=(outcome.path.points_m,),
        map_note=f"A disc is where a device can upload {'alone' if group == 1 else f'as one of {group}'}. "
        "Larger groups shrink it. Stops run from dark in the first round to light in the last.",
        schedule=_schedule(problem, decisions, outcome),
        energy=EnergyAccount(("mission",), parts_j, floor_j=floor_parts_j(problem)),
        caveats=_caveats(problem),
    )


def _landmarks(problem: Problem, decisions: Decisions) -> tuple[Landmarks, ...]:
    bits = float(problem.upload_bits.max())
    reach_m = problem.uplink_reach_m(problem.min_participants, bits)
    is_closed = np.array_equal(problem.start_m, problem.end_m)
    return (
        Landmarks("device", "client", problem.positions_m, problem.ids, reach_m),
        Landmarks("stop", "stop", decisions.waypoints_m[1:-1]),
        Landmarks("start and end" if is_closed else "start", "start", problem.start_m[None]),
        *([] if is_closed else [Landmarks("end", "end", problem.end_m[None])]),
    )


def _schedule(problem: Problem, decisions: Decisions, outcome: Evaluation) -> Schedule:
    upload_s = np.full(problem.rounds, problem.radio.upload_time_s)
    lasting_s = {
        "flight": outcome.path.leg_s[:-1],
        "waiting for training": decisions.hover_s - upload_s,
        "upload": upload_s,
        "aggregation and broadcast": problem.idle_s,
    }
    steps_s = np.column_stack(list(lasting_s.values()))
    ends_s = problem.flight.takeoff_s + np.cumsum(steps_s).reshape(steps_s.shape)
    phases = (Phase(name, (ends_s - steps_s)[:, [i]], ends_s[:, [i]]) for i, name in enumerate(lasting_s))
    return Schedule(("UAV",), tuple(phases))


def _caveats(problem: Problem) -> tuple[str, ...]:
    mission = problem.scenario.mission
    caveats = ["The accuracy limit is a surrogate and no guarantee. Only training along the plan measures accuracy."]
    if not mission.charge_idle_hover:
        caveats.append("The energy leaves out the hover during aggregation and broadcast, as the paper does.")
    return (*caveats, *field_caveats(fades=problem.radio.outage is not None, climbs=mission.takeoff_and_landing))
