"""ECO and its baselines, from "Energy-efficient Federated Learning for UAV Communications" (Fu and Ku).

Numbers in brackets are that paper's equations.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from fedflight._core.errors import NoPlanFound
from fedflight._core.search import Offer, Search
from fedflight._flying_server.methods.eco import starts
from fedflight._flying_server.methods.eco.baselines import with_fixed_participants, with_fixed_path
from fedflight._flying_server.methods.eco.model import ScaledProblem
from fedflight._flying_server.methods.eco.phases import run_both_phases
from fedflight._flying_server.problem import Problem


def _eco(problem: Problem, search: Search) -> Offer:
    scaled = ScaledProblem(problem)
    search.notes.append("Started as in the paper, with all devices in every round.")
    run_both_phases(scaled, starts.all_devices_start(scaled), search)
    if search.best is None:
        search.notes[-1] = "Started from a tour of the devices, as the paper's start with all devices gave no plan."
        run_both_phases(scaled, starts.tour_start(scaled, search.seed), search)
    if search.best is None:
        cause = "the time limit came first" if search.out_of_time else "eco broke a limit from both of its starts"
        raise NoPlanFound(f"No plan was found: {cause}. One may still exist. Try the method fast.")
    return search.best


def _all_devices(problem: Problem, search: Search) -> Offer:
    everyone = np.ones((problem.rounds, problem.devices), dtype=bool)
    return with_fixed_participants(ScaledProblem(problem), everyone, search)


def _random_devices(problem: Problem, search: Search) -> Offer:
    """Two devices a round, or `min_participants` if that is more."""
    scaled = ScaledProblem(problem)
    chosen = np.tile(np.arange(problem.devices) < max(2, problem.min_participants), (problem.rounds, 1))
    return with_fixed_participants(scaled, np.random.default_rng(search.seed).permuted(chosen, axis=1), search)


METHODS: Mapping[str, Callable[[Problem, Search], Offer]] = {
    "eco": _eco,
    "all-devices": _all_devices,
    "random-devices": _random_devices,
    "path-straight": partial(with_fixed_path, starts.straight),
    "path-curve": partial(with_fixed_path, starts.curve),
    "path-middle": partial(with_fixed_path, starts.middle),
    "path-asymptotic": partial(with_fixed_path, starts.asymptotic),
}
