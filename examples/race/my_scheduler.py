"""Fly to the nearest device not yet served, stop short of it, and let it upload alone for its share of the rounds."""

import numpy as np

import fedflight


def nearest_first(scenario, search):
    places, rounds = scenario.devices.positions_m, scenario.mission.rounds
    for short_m in (400, 200, 100, 0):
        here, waiting, visits = scenario.mission.start.position_m, list(range(len(places))), []
        while waiting:
            device = min(waiting, key=lambda k: np.linalg.norm(places[k] - here))
            waiting.remove(device)
            leg = places[device] - here
            here = here + leg * max(0, 1 - short_m / max(np.linalg.norm(leg), 1))
            visits.append((here, [device]))
        stops, participants = zip(*(visits[n * len(visits) // rounds] for n in range(rounds)), strict=True)
        decisions = fedflight.complete(scenario, stops, participants)
        if search.offer(decisions).feasible:
            break
    return decisions
