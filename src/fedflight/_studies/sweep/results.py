"""Stored outcomes as tidy rows: one for each point, seed and method."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fedflight._core import units
from fedflight._core.search import bound_under, relative_gap
from fedflight._files.plan_file import write_plan
from fedflight._files.scenario_file import validate_scenario
from fedflight._studies.sweep.study import Race, Study
from fedflight._studies.units import STATUS_OF_ERROR, Outcome, Status, Unit

Row = dict[str, Any]

NOT_RUN: Status = "not run"
_OF_PLAN = ("objective", "unit", "lower_bound", "gap", "duration_s", "energy_j", "violations")
_OF_TRAINING = ("accuracy", "loss")
_OF_SEARCH = ("stop_reason", "solve_seconds")


def collect(study: Study, stored: Callable[[Unit], Outcome | None], plans_folder: Path) -> Iterator[Row]:
    """Rows in the grid's order, all with the same keys. Plans that were kept are written out on the way."""
    measures = (*_OF_PLAN, *_OF_TRAINING * study.settings.train, *_OF_SEARCH)
    in_si = {key: values for key, labels in study.grid.labels.items() if (values := _in_si(key, labels))}
    for race in study.races():
        place = race.coordinates | {column: si[race.coordinates[key]] for key, (column, si) in in_si.items()}
        outcomes = _outcomes(race, study, stored)
        # Any run's bound holds for the scenario, so all are held to the highest.
        bound = max((each.value["lower_bound"] for each in outcomes.values() if each and each.ok), default=None)
        for name, outcome in outcomes.items():
            found = _findings(outcome, bound)
            run = race.units[name].key if race.units else None
            if outcome and "decisions" in found:
                _write_plan(plans_folder / f"{run}.json", race.units[name], name, outcome.value)
            row = place | {"method": name, "seed": race.seed, "status": found["status"]}
            yield row | {key: found.get(key) for key in (*measures, "cause", "release")} | {"run": run}


def _outcomes(race: Race, study: Study, stored: Callable[[Unit], Outcome | None]) -> dict[str, Outcome | None]:
    if race.refusal:
        return dict.fromkeys(study.methods, Outcome(error=race.refusal, error_type="InputError"))
    return {name: stored(unit) for name, unit in race.units.items()}


def _findings(outcome: Outcome | None, bound: float | None) -> Row:
    if outcome is None:
        return {"status": NOT_RUN, "cause": "The sweep's time limit came first."}
    if not outcome.ok:
        return {"status": STATUS_OF_ERROR.get(outcome.error_type, "failed"), "cause": outcome.error}
    trial = outcome.value | {"lower_bound": bound, "gap": None}
    if trial["violations"]:
        return trial | {"status": "infeasible plan"}
    objective = trial["objective"]
    gap = None if bound is None else relative_gap(objective, bound_under(objective, bound))
    return trial | {"status": "feasible", "gap": gap}


def _write_plan(path: Path, unit: Unit, method: str, trial: Mapping[str, Any]) -> None:
    if not path.exists():
        result = {"method": method} | {key: trial[key] for key in ("objective", "lower_bound", "seed", *_OF_SEARCH)}
        write_plan(path, validate_scenario(unit.inputs["scenario"]), result, trial["decisions"])


def _in_si(key: str, labels: Sequence[Any]) -> tuple[str, dict[str, float]] | None:
    """For an axis whose values carry units, the name of a second column, and each value as a bare number."""
    for dimension in units.DIMENSIONS if all(isinstance(label, str) for label in labels) else ():
        with suppress(ValueError):
            numbers = {label: units.parse_quantity(label, dimension) for label in labels}
            return f"{key} ({dimension.si or 'linear'})", numbers
    return None
