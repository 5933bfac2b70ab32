"""A flying-server mission small enough to reason about, and a plan for it that is written by hand."""

import tomllib

import fedflight
from fedflight._api.planning import as_result
from fedflight._missions.loading import score

TEXT = """
format = 1
kind = "flying-server"

[mission]
rounds = 3
max_duration = "200 s"
start = { x = 0, y = 0 }
end = { x = 400, y = 0 }

[uav]
altitude = "50 m"
speed = "10 m/s"
propulsion = "zeng-2019"
max_power = "30 dBm"

[radio]
carrier = "2.4 GHz"
bandwidth = "20 MHz"
noise = "-80 dBm"
upload_time = "2 s"
broadcast_time = "0.5 s"

[learning]
model_size = "8 Mb"
min_data = "10 Mb"
min_participants = 2

[devices]
max_power = "10 dBm"
cpu = "1 GHz"
sites = [
  { id = "a", x = 100, y = 50 },
  { id = "b", x = 200, y = -50 },
  { id = "c", x = 300, y = 50, cpu = "2 GHz" },
]
"""
STOPS_M = [[100, 0], [200, 0], [300, 0]]
GROUPS = [[0, 1], [0, 1, 2], [1, 2]]


def small_scenario(overrides=None):
    return fedflight.load_scenario(tomllib.loads(TEXT), overrides)


def small_decisions(scenario):
    return fedflight.complete(scenario, STOPS_M, GROUPS)


def small_result(overrides=None):
    scenario = small_scenario(overrides)
    return as_result(score(scenario, small_decisions(scenario)))


def by_hand(scenario, search):
    return small_decisions(scenario)
