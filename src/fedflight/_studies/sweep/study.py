"""A sweep as a whole: checked before any work starts, then turned into units."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedflight._core.errors import InputError, blaming
from fedflight._core.scenario import Scenario
from fedflight._core.storage import StrPath
from fedflight._files.overrides import Overrides
from fedflight._files.scenario_file import read_toml, require_format
from fedflight._missions.kinds import AnyKind, Method, kind_of, require_method
from fedflight._studies.sweep.grid import Grid, Point
from fedflight._studies.sweep.settings import MAX_RUNS, SweepSettings
from fedflight._studies.sweep.trial import TrainingInputs, run_trial
from fedflight._studies.units import Shared, Unit
from fedflight._training.task import UserModel

SweepSource = StrPath | Mapping[str, Any]

# A method whose stored results may be wrong gets a new name for its runs, so that only those are made again.
_LASTING_NAMES: dict[str | Shared, str] = dict.fromkeys(
    ("path-straight", "path-curve", "path-middle", "path-asymptotic"), "trial 2"
)


@dataclass(frozen=True)
class Race:
    """One point and seed, with a unit for each method. If the point's values clash, it has only the `refusal`."""

    coordinates: dict[str, Any]
    seed: int
    units: dict[str, Unit]
    refusal: str | None = None


class Study:
    """`methods` are raced beside those that the source lists, each under its name."""

    def __init__(
        self,
        source: SweepSource,
        methods: Mapping[str, str | Method],
        overrides: Overrides,
        model: str | UserModel | None,
    ) -> None:
        path = None if isinstance(source, Mapping) else Path(source)
        document: Any = read_toml(path) if path else source
        with blaming(path) if path else nullcontext():
            require_format(document)
            self.settings = SweepSettings.from_document(document)
            self.methods = _entrants(self.settings, methods)
            self.runs = _count_runs(self.settings, len(self.methods))
            if isinstance(model, str) and self.settings.train:
                overrides = {**overrides, "training.model": model}
            self.grid = Grid(self.settings, path.parent if path else Path.cwd(), overrides, model)
            own_model = None if isinstance(model, str) else model
            self._training = TrainingInputs(own_model) if self.settings.train else None
            kinds = {self._vet(scenario) for scenario in self.grid.samples()}
            if len({kind.unit for kind in kinds}) > 1:
                raise InputError("scenario mixes a flying server and a fleet, which do not compare. Sweep each alone.")
        self.objective = " or ".join(sorted(kind.objective for kind in kinds))
        self.unit = kinds.pop().unit

    def races(self) -> Iterator[Race]:
        for point in self.grid.points():
            for seed in self.settings.seeds:
                try:
                    yield Race(self.grid.coordinates(point), seed, self._units(point, seed))
                except InputError as error:
                    yield Race(self.grid.coordinates(point), seed, {}, str(error))

    def _units(self, point: Point, seed: int) -> dict[str, Unit]:
        scenario, settings = self.grid.scenario(point, seed), self.settings
        inputs = {
            "scenario": scenario.to_document(),
            "seed": seed,
            "gap": settings.gap,
            "time_limit_s": settings.time_limit_s,
            "keep_plan": settings.keep_plans,
            **(self._training.of(scenario) if self._training else {}),
        }
        return {
            name: Unit(run_trial, inputs | {"method": method}, lasting_name=_LASTING_NAMES.get(method, "trial"))
            for name, method in self.methods.items()
        }

    def _vet(self, scenario: Scenario) -> type[AnyKind]:
        """Refuse an unknown method or unreadable data now, and not in every run. Gives the scenario's kind."""
        for method in self.methods.values():
            if isinstance(method, str):
                require_method(scenario, method)
        if self._training:
            self._training.of(scenario)
        return type(kind_of(scenario))


def _entrants(settings: SweepSettings, more: Mapping[str, str | Method]) -> dict[str, str | Shared]:
    entrants: dict[str, str | Shared] = {name: name for name in settings.methods}
    for name, method in more.items():
        if entrants.get(name, method) != method:
            raise InputError(f'Two methods are called "{name}". Give yours another name.')
        entrants[name] = method if isinstance(method, str) else Shared(method)
    if not entrants:
        raise InputError("methods is empty. List a built-in method, or add your own with --method.")
    return entrants


def _count_runs(settings: SweepSettings, methods: int) -> int:
    runs = settings.points * methods * len(settings.seeds)
    if runs > MAX_RUNS:
        raise InputError(
            f"this sweep has {runs:,} runs ({settings.points:,} points x {methods} methods x {len(settings.seeds):,} "
            f"seeds), and the limit is {MAX_RUNS:,}. Take fewer values or seeds, or split it."
        )
    return runs
