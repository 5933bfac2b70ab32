"""Algorithm 1 from a bowed path. Its usual start is already straight, and would leave Fig. 11 nothing to show."""

from dataclasses import replace
from functools import partial

import numpy as np

from fedflight._core.arrays import Array
from fedflight._core.search import Search
from fedflight._fleet.link_clock.methods.algorithm1 import BLOCKS, plain_start, within_budgets
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.scenario import FleetScenario
from fedflight._numerics.sca import descend

_ITERATIONS = 7
_FIRST_HEADING_RAD = np.pi / 3


def run_from_bowed_path(name: str, scenario: FleetScenario, search: Search) -> Decisions:
    """The seven iterations that the paper draws."""
    problem = Problem(scenario)
    plain = plain_start(problem, 0.5, search.seed)
    bowed = replace(plain, positions_m=_bowed_m(plain.positions_m))
    start = within_budgets(
        problem,
        lambda factor: replace(
            bowed, cpu_hz=factor * bowed.cpu_hz, uplink_power_w=factor[:, None] * bowed.uplink_power_w
        ),
    )
    blocks = [partial(block, problem) for block in BLOCKS[name]]
    descent = descend(search, name, start, blocks, decisions=lambda plan: plan, min_gain=0, max_iterations=_ITERATIONS)
    return descent.point


def _bowed_m(straight_m: Array) -> Array:
    """The same steps, with a heading that swings evenly from one side of the straight line to the other."""
    places = straight_m @ np.array([1, 1j])
    steps = np.diff(places)
    turned = steps * np.exp(1j * np.linspace(-_FIRST_HEADING_RAD, _FIRST_HEADING_RAD, steps.shape[-1]))
    bowed = np.cumsum(np.concatenate([places[..., :1], turned], axis=-1), axis=-1)
    return np.stack([bowed.real, bowed.imag], axis=-1)
