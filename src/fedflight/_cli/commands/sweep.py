from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fedflight._cli import options, output, study_options

SweepFile = Annotated[Path, Parameter(help="A sweep, in TOML.")]
MoreMethods = Annotated[
    list[str] | None,
    Parameter(
        name="--method",
        json_list=False,
        help="Race this method too: a built-in one, or your own as pkg.module:function. Repeatable.",
    ),
]
SweepTimeLimit = Annotated[
    float | None, Parameter(name="--time-limit", help="Stop after this many seconds, and report what is done.")
]


def sweep(
    file: SweepFile,
    /,
    *,
    folder: options.OutputFolder,
    methods: MoreMethods = None,
    workers: study_options.Workers = None,
    scheduler: options.Scheduler = None,
    time_limit_s: SweepTimeLimit = None,
    retry_failed: study_options.RetryFailed = False,
    model: options.ModelName = None,
    assignments: options.Assignments = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> int:
    """Run a grid of scenarios, methods and seeds. Running it again does only what is missing."""
    from fedflight._api import sweeping
    from fedflight._cli import inputs
    from fedflight._files.overrides import parse_assignments
    from fedflight._studies.sweep.results import NOT_RUN

    with output.progress_bar("Sweeping") as update, study_options.resumable(folder):
        result = sweeping.sweep(
            file,
            folder,
            methods={name if ":" in name else name.lower(): inputs.method_from(name) for name in methods or ()},
            overrides=parse_assignments(assignments or []),
            model=inputs.model_from(model),
            workers=workers,
            scheduler=scheduler,
            time_limit_s=time_limit_s,
            retry_failed=retry_failed,
            force=force,
            on_progress=update,
        )
    statuses, table, page = result.statuses, folder / "results.csv", folder / "report.html"
    counts = {"runs": len(result.rows), "ran": result.ran, "reused": result.reused, "statuses": statuses}
    tally = ", ".join(f"{count} {status}" for status, count in statuses.items())
    text = f"Runs: {tally}. {result.ran} ran now, and {result.reused} were already stored."
    output.finish(as_json, counts | {"results": table, "report": page}, text)
    if failed := next((row for row in result.rows if row["status"] == "failed"), None):
        output.warn(f"{failed['method']} failed with {failed['cause']}. Add --retry-failed to run failures again.")
    output.say(f"Wrote {table} and {page}." + " Run this again to finish." * (NOT_RUN in statuses))
    return int(NOT_RUN in statuses)
