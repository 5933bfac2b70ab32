from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fedflight._cli import options, output


def report(
    source: Annotated[Path, Parameter(help="A plan, or a folder that run or train wrote.")],
    /,
    *,
    file: options.OutputFile,
    scenario: options.OtherScenario = None,
    assignments: options.Assignments = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Explain a plan, and any training along it, on one offline page."""
    from fedflight._api import reporting
    from fedflight._files.overrides import parse_assignments

    reporting.report(source, file, scenario=scenario, overrides=parse_assignments(assignments or []), force=force)
    output.finish(as_json, {"report": file}, f"Wrote {file}.")
