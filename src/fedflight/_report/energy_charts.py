"""Where the energy goes."""

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import EngFormatter

from fedflight._core import units
from fedflight._plans.explanation import EnergyAccount
from fedflight._report import charts


def energy_chart(account: EnergyAccount) -> Markup:
    return _against_limits(account) if account.floor_j is None else _against_floor(account)


def _against_floor(account: EnergyAccount) -> Markup:
    spent_j = {name: float(part_j.sum()) for name, part_j in account.parts_j.items() if part_j.any()}
    totals = np.array(list(spent_j.values())) / 1e3
    floors = np.minimum([(account.floor_j or {}).get(name, 0.0) / 1e3 for name in spent_j], totals)
    with charts.chart(2.7) as figure:
        axes = figure.subplots()
        axes.barh(list(spent_j), floors, color=charts.GREY, label="fixed floor")
        bars = axes.barh(list(spent_j), totals - floors, left=floors, color=charts.ORANGE, label="decided by the plan")
        axes.bar_label(bars, [units.format_quantity(part_j, units.ENERGY) for part_j in spent_j.values()], padding=3)
        axes.set(xlabel="energy (kJ)", xlim=(0, 1.25 * totals.max()))
        axes.locator_params("x", nbins=5)
        axes.invert_yaxis()
        charts.legend_below(figure)
        return charts.inline_svg(figure, "Energy by use")


def _against_limits(account: EnergyAccount) -> Markup:
    rows, spent_j = np.arange(len(account.spenders)), np.zeros(len(account.spenders))
    half_high = 0.38 if len(rows) <= 60 else 0.5
    with charts.chart(0.4 + charts.rows_height_in(len(rows))) as figure:
        axes = figure.subplots()
        parts_j = {name: part_j for name, part_j in account.parts_j.items() if part_j.any()}
        for name, part_j in parts_j.items():
            spans = spent_j, spent_j + part_j, rows - half_high, rows + half_high
            axes.add_collection(charts.boxes(*spans, color=charts.ACTIVITY_COLOURS[name], label=name))
            spent_j = spent_j + part_j
        if account.limit_j is not None:
            axes.vlines(account.limit_j, rows - 0.5, rows + 0.5, color=charts.INK, label=account.limit_name)
        charts.name_rows(axes, account.spenders)
        axes.set(xlabel="energy", xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter("J"))
        axes.locator_params("x", nbins=5)
        charts.legend_below(figure)
        return charts.inline_svg(figure, "Energy of each UAV")
