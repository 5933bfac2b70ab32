"""The report."""

from pathlib import Path

from fedflight._api.planning import load_plan
from fedflight._api.result import PlanSource
from fedflight._core.storage import StrPath, write_text
from fedflight._report.mission_page import mission_page


def report(source: PlanSource, output: StrPath) -> Path:
    """Write one offline HTML page on a result or a plan file."""
    write_text(Path(output), mission_page(load_plan(source)))
    return Path(output)
