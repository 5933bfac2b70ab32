"""Plan, prove, train and export federated-learning missions flown by drones.

The names here, with `fedflight.flower`, are the whole public interface. Each is imported on first use,
which keeps the command line quick and torch optional.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "FedflightError": "_core.errors",
    "Infeasible": "_core.errors",
    "InputError": "_core.errors",
    "NoPlanFound": "_core.errors",
    "Result": "_api.result",
    "Scenario": "_core.scenario",
    "Search": "_core.search",
    "Verdict": "_core.verdict",
    "Violation": "_core.verdict",
    "check": "_api.planning",
    "complete": "_api.scheduling",
    "design": "_api.designing",
    "energy_convergence_bound": "_training.convergence",
    "export": "_api.exporting",
    "init": "_api.starting",
    "latency_convergence_bound": "_training.convergence",
    "load_plan": "_api.planning",
    "load_scenario": "_api.planning",
    "plan": "_api.planning",
    "report": "_api.reporting",
    "reproduce": "_api.reproducing",
    "run": "_api.running",
    "simulate": "_api.simulating",
    "sweep": "_api.sweeping",
    "train": "_api.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
