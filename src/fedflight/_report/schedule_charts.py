"""Who takes part in each round, and what happens when."""

from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fedflight._core.arrays import Array, BoolArray
from fedflight._plans.explanation import Schedule
from fedflight._plans.timeline import Timeline
from fedflight._report import charts

_MOST_IN_OWN_ORDER = 12


def participation_chart(timeline: Timeline) -> Markup:
    """Many devices are sorted by their first visit, which turns a scatter into a line that the eye can follow."""
    clients, sizes = len(timeline.clients), [len(round_.participants) for round_ in timeline.rounds]
    rounds = np.repeat(np.arange(len(sizes), dtype=float), sizes)
    devices = np.concatenate([round_.participants for round_ in timeline.rounds])
    order = np.arange(clients)
    if clients > _MOST_IN_OWN_ORDER:
        order = np.argsort(np.unique(devices, return_index=True)[1])
    rows = np.argsort(order)[devices]
    half_wide, half_high = max(0.42, len(sizes) / 400), max(0.38, clients / 400)
    with charts.chart(0.4 + min(charts.rows_height_in(clients), 5.0)) as figure:
        who, how_many = figure.subplots(2, sharex=True, height_ratios=[4, 1])
        who.add_collection(charts.boxes(rounds - half_wide, rounds + half_wide, rows - half_high, rows + half_high))
        charts.name_rows(who, [timeline.clients[k].id for k in order])
        how_many.stairs(sizes, np.arange(len(sizes) + 1) - 0.5, fill=True, color=charts.SKY)
        how_many.set(xlabel="round", ylabel="devices", xlim=(-0.6, len(sizes) - 0.4))
        how_many.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        how_many.yaxis.set_major_locator(MaxNLocator(2, integer=True))
        return charts.inline_svg(figure, "Participants of each round")


def schedule_chart(schedule: Schedule) -> Markup:
    return _rounds_chart(schedule) if schedule.holds_up is None else _lanes_chart(schedule, schedule.holds_up)


def _rounds_chart(schedule: Schedule) -> Markup:
    """One UAV's clock, with a row for each round, so that short phases show beside long legs."""
    count = len(schedule.phases[0].start_s)
    rounds, half_high = np.arange(count, dtype=float)[:, None], max(0.5, count / 150)
    with charts.chart(3.8) as figure:
        axes = figure.subplots()
        _draw_phases(axes, schedule, rounds, half_high)
        axes.set(xlabel="mission time (s)", ylabel="round", xlim=(0, None), ylim=(count - 1 + half_high, -half_high))
        axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid()
        charts.legend_below(figure, columns=2)
        return charts.inline_svg(figure, "Timeline of the mission")


def _lanes_chart(schedule: Schedule, holds_up: BoolArray) -> Markup:
    """A fleet's clock, with a row for each UAV."""
    lanes = np.arange(len(schedule.lanes), dtype=float)
    half_high = 0.38 if len(lanes) <= 60 else 0.5
    with charts.chart(0.4 + charts.rows_height_in(len(lanes))) as figure:
        axes = figure.subplots()
        _draw_phases(axes, schedule, lanes, half_high)
        rounds, late = np.nonzero(holds_up)
        ends_s = next(phase for phase in schedule.phases if phase.name == "upload").end_s[rounds, late]
        style: dict[str, Any] = {"s": 14 if len(lanes) <= 60 else 3, "linewidths": 0, "rasterized": len(late) > 500}
        axes.scatter(ends_s, late, color=charts.INK, label="holds the round up", **style)
        charts.name_rows(axes, schedule.lanes)
        axes.set(xlabel="time (s)", xlim=(0, None))
        charts.legend_below(figure)
        return charts.inline_svg(figure, "Phases of each UAV in each round")


def _draw_phases(axes: Axes, schedule: Schedule, rows: Array, half_high: float) -> None:
    for phase in schedule.phases:
        if (phase.end_s - phase.start_s).max() > 1e-6:
            spans = phase.start_s, phase.end_s, rows - half_high, rows + half_high
            axes.add_collection(charts.boxes(*spans, color=charts.ACTIVITY_COLOURS[phase.name], label=phase.name))
