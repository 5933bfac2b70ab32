"""ECO, the algorithm of "Energy-efficient Federated Learning for UAV Communications" (Fu and Ku)."""

from fedflight._core.errors import NoPlanFound
from fedflight._core.search import Search
from fedflight._flying_server.methods._eco.model import ScaledProblem
from fedflight._flying_server.methods._eco.phases import run_both_phases
from fedflight._flying_server.methods._eco.starts import all_devices_start, tour_start
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.scenario import FlyingServerScenario


def solve(scenario: FlyingServerScenario, search: Search[Decisions]) -> Decisions:
    scaled = ScaledProblem(scenario)
    search.notes.append("Started as in the paper, with all devices in every round.")
    run_both_phases(scaled, all_devices_start(scaled), search)
    if search.best is None:
        search.notes[-1] = "Started from a tour of the devices, as the paper's start with all devices gave no plan."
        run_both_phases(scaled, tour_start(scaled, search.seed), search)
    if search.best is None:
        cause = "the time limit came first" if search.out_of_time else "eco broke a limit from both of its starts"
        raise NoPlanFound(f"No plan was found: {cause}. One may still exist. Try the method fast.")
    return search.best
