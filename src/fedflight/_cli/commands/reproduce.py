from typing import Annotated

from cyclopts import Parameter

from fedflight._cli import options, output, study_options

PaperName = Annotated[str, Parameter(help="energy (Fu and Ku) or latency (Shaon and Nguyen).")]
Quick = Annotated[bool, Parameter(help="Make the same figures from fewer points, seeds, rounds and slots.")]
TrainingData = Annotated[
    str | None,
    Parameter(
        help="The data of the figures that train: a path, or watch, which is bundled. Default: download uci-har."
    ),
]
Figures = Annotated[
    list[str] | None,
    Parameter(name="--figure", json_list=False, help="Make only this figure, like 5 or 6a. Repeatable."),
]


def reproduce(
    paper: PaperName,
    /,
    *,
    folder: options.OutputFolder,
    quick: Quick = False,
    data: TrainingData = None,
    figures: Figures = None,
    workers: study_options.Workers = None,
    scheduler: options.Scheduler = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Rerun a paper: its figures, their data, and a verdict on each claim. A stopped run resumes."""
    from fedflight._api import reproducing

    with output.progress_bar("Reproducing") as update, study_options.resumable(folder):
        result = reproducing.reproduce(
            paper,
            folder,
            quick=quick,
            data=data,
            figures=figures or (),
            workers=workers,
            scheduler=scheduler,
            force=force,
            on_progress=update,
        )
    table, page = folder / "claims.csv", folder / "report.html"
    summary = {"figures": result.figures, "quick": quick, "data": result.data, "verdicts": result.verdicts}
    counts = {"ran": result.ran, "reused": result.reused}
    tally = ", ".join(f"{verdict} {count}" for verdict, count in result.verdicts.items())
    text = (
        f"Figures{' (quick run)' * quick}: {', '.join(result.figures)}.\nClaims: {tally}.\n"
        f"Runs: {result.ran} ran now, and {result.reused} were already stored."
    )
    output.finish(as_json, summary | counts | {"claims": table, "report": page}, text)
    if data is not None and result.data is None:
        output.warn(f"--data {data} was not used, as none of these figures trains.")
    output.say(f"Wrote {page}, {table}, and each figure as PDF, PNG and CSV.")
