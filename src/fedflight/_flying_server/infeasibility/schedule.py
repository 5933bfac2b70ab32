"""Schedules that cannot be filled: groups too small for the accuracy limit, and too few rounds for the devices."""

import math

import numpy as np

from fedflight._core import units
from fedflight._core.arrays import IntArray
from fedflight._core.limits import MAX_ROUNDS
from fedflight._core.slack import TOLERANCE
from fedflight._flying_server.infeasibility import dials
from fedflight._flying_server.infeasibility.remedies import Dials, Obstacle, choice, count, named, quantity
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.relaxation import groups


def _accuracy_cause(problem: Problem) -> str | None:
    if problem.mixing_limit <= 0:
        return "the accuracy bound (25) stays above learning.bound.target however many devices take part"
    size = groups.hub_size(problem)
    if size <= problem.min_participants or (
        groups.can_join(problem, size, problem.upload_bits.max()).any()
        and groups.can_listen(problem, size, problem.download_bits.max()).any()
    ):
        return None
    largest = _largest_by_round(problem)
    least_mixing = float(problem.mixing_weights @ (1 / largest))
    if least_mixing <= problem.mixing_limit + TOLERANCE:
        return None
    return (
        f"the accuracy limit (25) needs {1 / problem.mixing_limit:.4g} effective participants, and the largest groups "
        f"that {'the devices' if largest.min() == problem.devices else 'the radios'} allow give {1 / least_mixing:.4g}"
    )


def _largest_by_round(problem: Problem) -> IntArray:
    uploads, upload_of_round = groups.rounded_down(problem.upload_bits)
    downloads, download_of_round = groups.rounded_down(problem.download_bits)
    by_upload = np.array([groups.largest_group(problem, bits) for bits in uploads])
    by_download = np.array([groups.largest_group(problem, uploads[0], bits) for bits in downloads])
    return np.minimum(by_upload[upload_of_round], by_download[download_of_round])


def _accuracy_dials(problem: Problem) -> Dials:
    yield quantity(problem, "learning.effective_participants", -1, last=1)
    yield quantity(problem, "learning.bound.target", +1)
    if problem.scenario.learning.bound:
        yield from dials.other_rounds(problem, MAX_ROUNDS)
    if problem.mixing_limit * problem.devices >= 1 - TOLERANCE:
        yield from dials.device_power(problem)
        yield dials.uav_power(problem)
        yield from dials.lighter_uplink(problem)


def _rounds_cause(problem: Problem) -> str | None:
    visits, laps = groups.least_visits(problem), problem.scenario.learning.laps
    if visits.max() > problem.rounds:
        return (
            f"device {problem.ids[int(visits.argmax())]} needs {visits.max()} rounds to train on its min_data within "
            f"max_data a round, and there are only {problem.rounds}"
        )
    if laps > 1:
        levels, level_of_lap = groups.rounded_down(groups.lightest_by_lap(problem))
        rounds_of_lap = np.bincount(problem.lap_of_round)
        for level, bits in enumerate(levels):
            rounds = int(rounds_of_lap[level_of_lap == level].min())
            if shortage := _shortage(problem, np.ones_like(visits), bits, rounds):
                return f"{shortage} in each lap, and a lap has only {rounds}"
    shortage = _shortage(problem, visits, problem.upload_bits.min(), problem.rounds)
    return shortage and f"{shortage}, and there are only {problem.rounds}"


def _shortage(problem: Problem, visits: IntArray, bits: float, rounds: int) -> str | None:
    """Why `rounds` cannot hold these visits, if that can be shown."""
    total = int(visits.sum())
    if total <= rounds:
        return None
    distant = groups.far_apart(problem, visits.astype(float), bits)
    by_distance, by_size = int(visits[distant].sum()), 0
    if not groups.can_join(problem, math.ceil(total / rounds), bits).all():
        by_size = math.ceil((visits / groups.largest_groups(problem, bits)).sum() - 1e-9)
    if max(by_distance, by_size) <= rounds:
        return None
    if by_distance >= by_size:
        ids = named([problem.ids[device] for device in np.sort(distant)])
        return f"no two of the devices {ids} can upload together, so they need {by_distance} rounds"
    return f"in the largest groups that can upload together, the {total} visits needed take {by_size} rounds"


def _rounds_dials(problem: Problem) -> Dials:
    yield from dials.other_rounds(problem, MAX_ROUNDS)
    yield count(problem, "learning.laps", 1)
    if (problem.min_data_bits > problem.max_data_bits).any():
        yield quantity(problem, "learning.max_data_bits", +1, units.DATA)
        yield quantity(problem, "learning.min_data_bits", -1, units.DATA, last=1)
    if problem.scenario.learning.equal_visits:
        yield choice(problem, "learning.equal_visits = false", "learning.equal_visits", False)
    yield from dials.device_power(problem)


ACCURACY = Obstacle(_accuracy_cause, _accuracy_dials)
ROUNDS = Obstacle(_rounds_cause, _rounds_dials)
