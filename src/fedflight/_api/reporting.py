"""The report."""

from pathlib import Path

from fedflight._api.planning import load_plan
from fedflight._api.result import PlanSource
from fedflight._core.storage import StrPath, write_text
from fedflight._files.overrides import Overrides
from fedflight._missions.loading import ScenarioSource
from fedflight._missions.solution import Solution
from fedflight._report.mission_page import mission_page
from fedflight._training.record import RECORD_FILE, read_record


def report(
    source: PlanSource, output: StrPath, *, scenario: ScenarioSource | None = None, overrides: Overrides | None = None
) -> Path:
    """Write one offline HTML page on a result, a plan file, or a folder that `run` or `train` wrote.

    A folder's page shows its training too.
    """
    record = None
    if not isinstance(source, Solution) and (folder := Path(source)).is_dir():
        source = folder / "plan.json"
        record = read_record(folder) if (folder / RECORD_FILE).exists() else None
    write_text(Path(output), mission_page(load_plan(source, scenario, overrides), record))
    return Path(output)
