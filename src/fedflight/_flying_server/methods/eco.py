"""ECO, the algorithm of "Energy-efficient Federated Learning for UAV Communications" (Fu and Ku)."""

from fedflight._core.errors import NoPlanFound
from fedflight._core.search import Search
from fedflight._flying_server.methods._eco.model import Model
from fedflight._flying_server.methods._eco.phases import run_both_phases
from fedflight._flying_server.methods._eco.starts import all_devices_start, tour_start
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.scenario import FlyingServerScenario


def solve(scenario: FlyingServerScenario, search: Search[Decisions]) -> Decisions:
    model = Model(scenario)
    search.notes.append("Started as in the paper, with all devices in every round.")
    run_both_phases(model, all_devices_start(model), search)
    if search.best is None:
        search.notes[-1] = "Started from a tour of the devices, as the paper's start with all devices gave no plan."
        run_both_phases(model, tour_start(model, search.seed), search)
    if search.best is None:
        cause = "the time limit came first" if search.out_of_time else "eco broke a limit from both of its starts"
        raise NoPlanFound(f"No plan was found: {cause}. One may still exist. Try the method fast.")
    return search.best
