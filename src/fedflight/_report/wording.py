"""The report's sentences and table cells."""

import numpy as np

from fedflight._core import units
from fedflight._missions.kinds import kind_of
from fedflight._missions.solution import Solution
from fedflight._plans.explanation import EnergyAccount

_DIMENSIONS = {dimension.si: dimension for dimension in units.DIMENSIONS}
_STOPPED = {
    "gap reached": "The search stopped because the gap was small enough.",
    "converged": "The search stopped because it no longer improved.",
    "work limit": "The search stopped at its fixed limit of work.",
    "time limit": "The time limit cut the search short.",
    "interrupted": "The search was interrupted.",
    "solver failed": "A solver failed on the way, and this is the best plan before that.",
}


def amount(value: float, unit: str, digits: int = 4) -> str:
    dimension = _DIMENSIONS.get(unit)
    return units.format_quantity(value, dimension, digits) if dimension else f"{value:.{digits}g} {unit}"


def percent(share: float) -> str:
    """Two figures, however small the share is."""
    return "under 0.0001%" if 0 < share < 1e-6 else f"{float(f'{100 * share:.2g}'):g}%"


def gap_in_words(solution: Solution) -> str:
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


def energy_in_words(account: EnergyAccount) -> str:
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
