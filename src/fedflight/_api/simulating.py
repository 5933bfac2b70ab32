"""The risks of a plan."""

from collections.abc import Callable

from fedflight._api.planning import load_plan
from fedflight._api.result import PlanSource
from fedflight._missions import monte_carlo
from fedflight._missions.loading import ScenarioSource
from fedflight._missions.monte_carlo import Simulation


def simulate(
    plan: PlanSource,
    trials: int = 1000,
    *,
    seed: int = 0,
    gust_mps: float = 0.0,
    dropout: float = 0.0,
    scenario: ScenarioSource | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Simulation:
    """Fly a plan `trials` times under the scenario's fading, and under gusts and dropouts.

    `gust_mps` is the standard deviation of the wind, east and north, about the scenario's steady wind.
    `dropout` is the chance that a participant is absent from a round. `on_progress` gets trials done and in all.
    """
    return monte_carlo.simulate(load_plan(plan, scenario), trials, seed, gust_mps, dropout, on_progress)
