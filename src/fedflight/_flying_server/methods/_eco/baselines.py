"""The paper's two families of baselines. Each fixes one thing, and optimises the rest as ECO does."""

from fedflight._core.arrays import BoolArray
from fedflight._core.search import Search
from fedflight._flying_server.methods._eco import paths
from fedflight._flying_server.methods._eco.model import Model
from fedflight._flying_server.methods._eco.phases import run_both_phases, run_second_phase
from fedflight._flying_server.methods._eco.starts import all_devices_start
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.scenario import FlyingServerScenario


def with_fixed_participants(model: Model, schedule: BoolArray, search: Search[Decisions]) -> Decisions:
    return run_second_phase(model, model.start(paths.stops_along(model.problem, paths.straight), schedule), search)


def with_fixed_path(scenario: FlyingServerScenario, shape: paths.Shape, search: Search[Decisions]) -> Decisions:
    model = Model(scenario, fixed_path=True)
    if shape is not paths.straight:
        search.notes.append("The paper only draws this path, so its shape is assumed.")
    return run_both_phases(model, all_devices_start(model, shape), search)
