"""The main job: plan, train, export and report."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedflight._api.planning import plan
from fedflight._api.result import Result
from fedflight._api.training import train
from fedflight._core.search import DEFAULT_GAP, Progress
from fedflight._core.storage import StrPath, require_folder, write_text
from fedflight._export.files import export_timeline
from fedflight._export.mission import MissionTooLong
from fedflight._missions.kinds import Method
from fedflight._missions.learning import dataset_for, require_torch
from fedflight._missions.loading import ScenarioSource, load_scenario
from fedflight._missions.solution import require_feasible, timeline_of
from fedflight._report.mission_page import mission_page

if TYPE_CHECKING:
    from fedflight._training.history import History


@dataclass(frozen=True)
class Run:
    """`history` is None when the scenario has no [training] table."""

    result: Result
    history: "History | None"
    files: tuple[Path, ...]
    warnings: tuple[str, ...]

    def _repr_html_(self) -> str:
        return self.result._repr_html_() + (self.history._repr_html_() if self.history else "")


def run(
    scenario: ScenarioSource,
    output: StrPath,
    *,
    method: str | Method = "fast",
    seed: int = 0,
    gap: float = DEFAULT_GAP,
    time_limit_s: float | None = None,
    model: Any = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Run:
    """Write `plan.json` and `report.html` into the folder `output`.

    It also trains if the scenario has a [training] table, and writes `mission.plan` if its sites are geographic.
    """
    loaded, folder = load_scenario(scenario, model=model), Path(output)
    require_folder(folder)
    if loaded.training:
        # A missing extra or bad data should not have to wait for the planner.
        require_torch()
        dataset_for(loaded)
    result = plan(loaded, method, seed=seed, gap=gap, time_limit_s=time_limit_s, on_progress=on_progress)
    require_feasible(result, "run")

    def show_training(done: int, total: int, note: str) -> None:
        if on_progress:
            stage = f"training, round {done} of {total}: {note}"
            on_progress(Progress(stage, result.objective, result.lower_bound or 0.0, result.gap or 0.0))

    history = train(result, folder, seed=seed, model=model, on_progress=show_training) if loaded.training else None
    page = mission_page(result, history.record if history else None)
    result.save(folder / "plan.json")
    write_text(folder / "report.html", page)
    missions, warnings = _write_missions(result, folder)
    trained = ("history.csv", "predictions.csv", "model.safetensors") if history else ()
    return Run(
        result, history, (*(folder / name for name in ("plan.json", "report.html", *trained)), *missions), warnings
    )


def _write_missions(result: Result, folder: Path) -> tuple[tuple[Path, ...], tuple[str, ...]]:
    timeline = timeline_of(result, "exported")
    files: tuple[Path, ...] = ()
    warnings: tuple[str, ...] = ()
    if timeline.origin and timeline.tracks:
        try:
            exported = export_timeline(timeline, folder / "mission.plan")
            files, warnings = tuple(exported.files), tuple(exported.warnings)
        except MissionTooLong as error:
            warnings = (f"No mission file was written. {error}",)
    earlier = sorted(path.name for path in folder.glob("mission*.plan") if path not in files)
    if earlier:
        warnings += (f"{', '.join(earlier)} in {folder} came from an earlier plan. Do not fly it for this one.",)
    return files, warnings
