"""A fixed path has a plan whenever some choice of participants serves its stops."""

from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
from support.checking import check
from support.flying_scenarios import random_scenario

import fedflight
from fedflight._core.search import Search
from fedflight._flying_server.evaluate import complete
from fedflight._flying_server.methods.eco import starts
from fedflight._flying_server.methods.eco.baselines import Matching
from fedflight._flying_server.methods.eco.model import ScaledProblem
from fedflight._flying_server.problem import Problem

WEAK_RADIOS = {
    "format": 1,
    "kind": "flying-server",
    "mission": {"rounds": 12, "start": {"x": 0, "y": 0}, "end": {"x": 1000, "y": 0}},
    "uav": {"altitude": "100 m", "speed": "10 m/s", "propulsion": "zeng-2019", "max_power": "30 dBm"},
    "radio": {
        "carrier": "2.4 GHz",
        "bandwidth": "20 MHz",
        "noise": "-80 dBm",
        "upload_time": "2 s",
        "broadcast_time": "1 s",
    },
    "learning": {"model_size": "4 Mb", "min_data": "10 Mb"},
    "devices": {"max_power": "0 dBm", "cpu": "2 GHz", "sites": [{"x": 500, "y": 0}]},
}
SCATTER = {"devices": {"count": 6, "centre": {"x": 500, "y": 0}, "width": "700 m"}}


def has_plan_by_enumeration(problem, stops_m):
    """Tries every schedule, with the least data and with equal data."""
    everyone = range(problem.devices)
    sizes = range(problem.min_participants, problem.devices + 1)
    groups = [np.array(group) for size in sizes for group in combinations(everyone, size)]
    for participants in product(groups, repeat=problem.rounds):
        least = complete(problem, stops_m, participants)
        equal = complete(problem, stops_m, participants, np.full(problem.devices, least.data_bits.max()))
        if check(problem, least).feasible or check(problem, equal).feasible:
            return True
    return False


def test_the_straight_path_serves_weak_radios_that_the_papers_start_leaves_out(tmp_path):
    methods = {"methods": ["path-straight"], "seeds": [0, 1, 2, 4], "gap": 1}
    sweep = {"format": 1, "scenario": WEAK_RADIOS, "random_sites": SCATTER, **methods}
    rows = fedflight.sweep(sweep, tmp_path, workers=0).rows
    assert [row["status"] == "feasible" for row in rows] == [True, True, True, False]


@pytest.mark.parametrize("name", ["straight", "curve", "middle", "asymptotic"])
def test_a_path_says_so_when_no_participants_can_serve_its_stops(name):
    sites = [{"x": 500, "y": 400}, {"x": 500, "y": -400}]
    scenario = fedflight.load_scenario(WEAK_RADIOS, {"devices.sites": sites, "mission.rounds": 2})
    result = fedflight.plan(scenario, f"path-{name}", gap=1)
    assert not result.feasible
    assert "No choice of participants meets the limits on these stops." in result.notes


def test_the_matching_agrees_with_enumeration():
    seen = Counter()
    for seed in range(48):
        scenario = fedflight.load_scenario(random_scenario(seed, base_only=True, devices=3, rounds=2 + seed % 2))
        model = ScaledProblem(Problem(scenario))
        shape = (starts.straight, starts.curve, starts.middle, starts.asymptotic)[seed // 2 % 4]
        stops_m, search = starts.stops_along(model.problem, shape), Search(None)
        least, equal = (Matching(model, stops_m, equal_data=equal_data) for equal_data in (False, True))
        found = least.solve(search), equal.solve(search)
        served = [start is not None and check(model.problem, model.decisions(start)).feasible for start in found]

        exists = has_plan_by_enumeration(model.problem, stops_m)

        assert any(served) == exists, seed
        assert served[1] == (found[1] is not None), seed
        assert not (exists and least.is_impossible), seed
        seen[exists] += 1
    assert min(seen[True], seen[False]) >= 10, seen
