"""A simulation's options and results in a terminal."""

from fedflight._core import units
from fedflight._core.errors import InputError
from fedflight._missions.estimates import Spread
from fedflight._missions.monte_carlo import Simulation


def gust_mps_from(text: str) -> float:
    try:
        return units.parse_quantity(text, units.SPEED)
    except ValueError as error:
        raise InputError(f"--gusts {text} {error}") from None


def describe(outcome: Simulation) -> str:
    rows = {
        "Failed uploads": outcome.failed_uploads,
        "Missed broadcasts": outcome.missed_broadcasts if outcome.missed_broadcasts.high < 1 else None,
        "Dropouts": outcome.dropouts if outcome.dropout else None,
        "Updates lost in all": outcome.lost_updates,
        "Rounds with no update": outcome.empty_rounds,
        "Mission time": _spread(outcome.duration_s, "s"),
        "Battery energy": _spread(outcome.energy_j, "J"),
        "Lands with the reserve": outcome.lands_with_reserve,
        "Ends within max_duration": outcome.ends_in_time,
        "A gust outblows a UAV": outcome.overpowered if outcome.gust_mps else None,
    }
    title = f"{outcome.trials:,} trials with seed {outcome.seed}. Brackets hold 95% intervals."
    lines = [f"  {name:<26}{value}" for name, value in rows.items() if value is not None]
    return "\n".join([title, *lines, *outcome.notes])


def _spread(spread: Spread, unit: str) -> str:
    if not spread.std and spread.mean == spread.planned:
        return f"{spread.planned:,.1f} {unit}, as planned"
    return (
        f"{spread.mean:,.1f} {unit} on average ({spread.mean_low:,.1f} to {spread.mean_high:,.1f}), "
        f"against {spread.planned:,.1f} planned; nine in ten from {spread.p5:,.1f} to {spread.p95:,.1f}"
    )
