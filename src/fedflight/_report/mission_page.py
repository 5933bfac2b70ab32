"""The report of one plan."""

from typing import Any

import numpy as np

from fedflight._missions.solution import Solution, outcome_of, timeline_of
from fedflight._plans.explanation import Explanation
from fedflight._plans.timeline import Timeline
from fedflight._report import wording
from fedflight._report.energy_charts import energy_chart
from fedflight._report.learning_charts import learning_charts
from fedflight._report.page import render
from fedflight._report.schedule_charts import participation_chart, schedule_chart
from fedflight._report.site_map import close_up, site_map
from fedflight._training.record import TrainingRecord

_MOST_ROUNDS_LISTED = 1000


def mission_page(solution: Solution, record: TrainingRecord | None = None) -> str:
    timeline, explanation = timeline_of(solution, "reported"), outcome_of(solution).explanation()
    takes_turns = not timeline.has_base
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
        energy_words=wording.energy_in_words(explanation.energy),
        energy_chart=energy_chart(explanation.energy),
        schedule_chart=schedule_chart(explanation.schedule),
        participation_chart=participation_chart(timeline) if takes_turns else None,
        rounds=timeline.rounds[:_MOST_ROUNDS_LISTED],
        limits=sorted(solution.verdict.limits, key=lambda use: not use.binding),
    )


def notebook_card(solution: Solution) -> str:
    """The headline figures and the map, with no style that would leak into a notebook."""
    if not solution.feasible:
        return render("card.html", solution=solution)
    return render("card.html", **_summary(solution, outcome_of(solution).explanation(), timeline_of(solution, "shown")))


def _follows(record: TrainingRecord, timeline: Timeline) -> bool:
    """A folder may still hold the training of an earlier plan."""
    planned = [(round_.end_s, round_.energy_j) for round_ in timeline.rounds]
    trained = [(entry.time_s, entry.energy_j) for entry in record.rounds]
    return len(planned) == len(trained) and np.allclose(planned, trained, rtol=1e-9, atol=0)


def _summary(solution: Solution, explanation: Explanation, timeline: Timeline) -> dict[str, Any]:
    gap = {} if solution.gap is None else {"certified gap": wording.percent(solution.gap)}
    return {
        "solution": solution,
        "explanation": explanation,
        "timeline": timeline,
        "facts": {**explanation.facts, **gap},
        "gap_words": wording.gap_in_words(solution),
        "map": site_map(explanation, timeline),
        "amount": wording.amount,
    }
