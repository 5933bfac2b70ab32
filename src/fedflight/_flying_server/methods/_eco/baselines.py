"""The paper's two families of baselines. Each fixes one thing, and optimises the rest as ECO does."""

from fedflight._core.arrays import BoolArray
from fedflight._core.search import Search
from fedflight._flying_server.methods._eco import paths
from fedflight._flying_server.methods._eco.matching import Matching
from fedflight._flying_server.methods._eco.model import Model
from fedflight._flying_server.methods._eco.phases import run_both_phases, run_second_phase
from fedflight._flying_server.methods._eco.starts import all_devices_start
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.scenario import FlyingServerScenario


def with_fixed_participants(model: Model, schedule: BoolArray, search: Search[Decisions]) -> Decisions:
    return run_second_phase(model, model.start(paths.stops_along(model.problem, paths.straight), schedule), search)


def with_fixed_path(scenario: FlyingServerScenario, shape: paths.Shape, search: Search[Decisions]) -> Decisions:
    """Phase I and its rounding can miss every schedule that serves the stops, so an integer program follows them."""
    model = Model(scenario, fixed_path=True)
    if shape is not paths.straight:
        search.notes.append("The paper only draws this path, so its shape is assumed.")
    first_start = all_devices_start(model, shape)
    nearest = run_both_phases(model, first_start, search)
    for equal_data in (False, True):
        if search.best is not None or search.out_of_time:
            break
        matching = Matching(model, first_start.stops_m, equal_data=equal_data)
        if start := matching.solve(search):
            run_second_phase(model, start, search)
            if search.best is not None:
                search.notes.append("Started from a matching of devices to stops, as the paper's start gave no plan.")
        elif matching.is_impossible and not equal_data:
            search.notes.append("No choice of participants meets the limits on these stops.")
            return nearest
    if search.best is None:
        search.notes.append("No participants were found that meet the limits on these stops. Some may still exist.")
    return search.best or nearest
