"""The report of one plan."""

from typing import Any

import numpy as np

from fedflight._missions.kinds import kind_of
from fedflight._missions.solution import Solution, outcome_of, timeline_of
from fedflight._plans.explanation import EnergyAccount, Explanation
from fedflight._plans.timeline import Timeline
from fedflight._report.mission_charts import energy_chart, learning_charts, participation_chart, schedule_chart
from fedflight._report.page import amount, percent, render
from fedflight._report.site_map import close_up, site_map
from fedflight._training.record import TrainingRecord

_MOST_ROUNDS_LISTED = 1000
_STOPPED = {
    "gap reached": "The search stopped because the gap was small enough.",
    "converged": "The search stopped because it no longer improved.",
    "work limit": "The search stopped at its fixed limit of work.",
    "time limit": "The time limit cut the search short.",
    "interrupted": "The search was interrupted.",
    "solver failed": "A solver failed on the way, and this is the best plan before that.",
}


def mission_page(solution: Solution, record: TrainingRecord | None = None) -> str:
    timeline, explanation = timeline_of(solution, "reported"), outcome_of(solution).explanation()
    summary = _summary(solution, explanation, timeline)
    training = record if record and _follows(record, timeline) else None
    if training:
        summary["facts"]["test accuracy"] = f"{training.accuracy:.1%}"
    return render(
        "mission.html",
        **summary,
        training=training,
        training_is_stale=record is not training,
        learning_charts=learning_charts(training) if training else {},
        close_up=close_up(explanation, timeline),
        energy_words=_energy_in_words(explanation.energy),
        energy_chart=energy_chart(explanation.energy),
        schedule_chart=schedule_chart(explanation.schedule),
        participation_chart=None if timeline.has_base else participation_chart(timeline),
        rounds=timeline.rounds[:_MOST_ROUNDS_LISTED],
        limits=sorted(solution.verdict.limits, key=lambda use: not use.binding),
    )


def notebook_card(solution: Solution) -> str:
    """The headline figures and the map, with no style that would leak into a notebook."""
    if not solution.feasible:
        return render("card.html", solution=solution)
    return render("card.html", **_summary(solution, outcome_of(solution).explanation(), solution.timeline))


def _follows(record: TrainingRecord, timeline: Timeline) -> bool:
    """A folder may still hold the training of an earlier plan."""
    planned = [(round_.end_s, round_.energy_j) for round_ in timeline.rounds]
    trained = [(entry.time_s, entry.energy_j) for entry in record.rounds]
    return len(planned) == len(trained) and np.allclose(planned, trained, rtol=1e-9, atol=0)


def _summary(solution: Solution, explanation: Explanation, timeline: Timeline) -> dict[str, Any]:
    gap = {} if solution.gap is None else {"certified gap": percent(solution.gap)}
    return {
        "solution": solution,
        "explanation": explanation,
        "timeline": timeline,
        "facts": {**explanation.facts, **gap},
        "gap_words": _gap_in_words(solution),
        "map": site_map(explanation, timeline),
        "amount": amount,
    }


def _gap_in_words(solution: Solution) -> str:
    checked = "This plan was checked against every limit, and breaks none."
    if solution.gap is None or solution.lower_bound is None:
        return f"{checked} It carries no lower bound for this scenario, so nothing is claimed of how good it is."
    name, unit = kind_of(solution.scenario).objective, solution.verdict.unit
    saving = amount(max(solution.objective - solution.lower_bound, 0), unit, 2)
    return (
        f"{checked} Its {name} is {amount(solution.objective, unit, 7)}, and it is proved that no plan for this "
        f"scenario takes less than {amount(solution.lower_bound, unit, 7)}. So no planner, however good, could save "
        f"more than {saving}, or {percent(solution.gap)}. The true saving may be less, as the proof may not be tight. "
        f"{_STOPPED.get(solution.stop_reason or '', '')}"
    )


def _energy_in_words(account: EnergyAccount) -> str:
    spent_j = np.sum(list(account.parts_j.values()), axis=0)
    if account.floor_j is not None:
        total_j, floor_j = float(spent_j.sum()), sum(account.floor_j.values())
        return (
            f"Any plan spends a floor of {amount(floor_j, 'J')}: direct flight, the least hover and the least "
            f"computation. That is {floor_j / total_j:.1%} of the total. "
            f"The plan decides the other {amount(max(total_j - floor_j, 0), 'J')}."
        )
    shares = spent_j / account.limit_j
    nearest = account.spenders[shares.argmax()]
    return f"{nearest} comes nearest to its {account.limit_name}, and uses {shares.max():.1%} of it."
