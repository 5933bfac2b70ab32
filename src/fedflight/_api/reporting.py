"""The report."""

import os
from pathlib import Path

from fedflight._api.planning import load_plan
from fedflight._api.result import PlanSource
from fedflight._core.storage import StrPath, write_text
from fedflight._files.overrides import Overrides
from fedflight._missions.loading import ScenarioSource
from fedflight._outputs.formats import PAGE, PLAN_FILE
from fedflight._outputs.guard import writing
from fedflight._report.mission_page import mission_page
from fedflight._training.record import RECORD_FILE, read_record


def report(
    source: PlanSource,
    output: StrPath,
    *,
    scenario: ScenarioSource | None = None,
    overrides: Overrides | None = None,
    force: bool = False,
) -> Path:
    """Write one offline HTML page on a result, a plan file, or a folder that `run` or `train` wrote.

    A folder's page shows its training too. Without `force`, it replaces only an earlier page.
    """
    path, record = Path(output), None
    with writing(path, force) as outputs:
        if isinstance(source, str | os.PathLike) and (folder := Path(source)).is_dir():
            source = folder / PLAN_FILE
            record = read_record(folder) if (folder / RECORD_FILE).exists() else None
        plan = load_plan(source, scenario, overrides)
        outputs.claim(path, PAGE)
        write_text(path, mission_page(plan, record))
    return path
