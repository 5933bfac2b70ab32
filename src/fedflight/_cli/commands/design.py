import sys
from typing import Annotated

from cyclopts import Parameter

from fedflight._cli import options, output
from fedflight._core.errors import InputError

Accuracy = Annotated[str, Parameter(help="The accuracy to reach, as a fraction such as 0.88.")]
Algorithms = Annotated[
    list[str] | None,
    Parameter(name="--algorithm", json_list=False, help="Try only this learning rule. Repeatable."),
]
Workers = Annotated[int | None, Parameter(help="How many local worker processes to start. Default: none.")]
Seeds = Annotated[int, Parameter(help="How many validation runs must each reach the accuracy.")]


def design(
    scenario: options.ScenarioFile,
    /,
    *,
    accuracy: Accuracy,
    folder: options.OutputFolder,
    algorithms: Algorithms = None,
    seed: options.Seed = 0,
    seeds: Seeds = 5,
    model: options.ModelName = None,
    workers: Workers = None,
    scheduler: options.Scheduler = None,
    time_limit_s: options.TimeLimit = None,
    assignments: options.Assignments = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> int:
    """Find the cheapest mission that reaches a measured accuracy. Running it again does only what is missing."""
    from fedflight._api import designing
    from fedflight._cli import inputs
    from fedflight._files.overrides import parse_assignments

    try:
        with output.progress_bar("Designing") as update:
            found = designing.design(
                scenario,
                folder,
                accuracy=_fraction(accuracy),
                algorithms=algorithms or (),
                seed=seed,
                seeds=seeds,
                model=inputs.model_from(model),
                overrides=parse_assignments(assignments or []),
                workers=workers,
                scheduler=scheduler,
                time_limit_s=time_limit_s,
                force=force,
                on_progress=update if sys.stderr.isatty() else _log_stage,
            )
    except designing.TargetMissed as miss:
        output.say(str(miss))
        if as_json:
            figures = {"best_accuracy": miss.best_accuracy, "centralised_accuracy": miss.centralised_accuracy}
            output.print_json({"error": str(miss), "exit_status": miss.exit_status} | figures)
        return miss.exit_status
    chosen = next(row for row in found.candidates if row["status"] == "chosen")
    scores = {"validation": found.validation, "test_accuracy": found.test_accuracy, "finished": found.finished}
    summary = found.plan.summary() | scores | {"design": chosen, "folder": folder}
    output.finish(as_json, summary, str(found))
    output.say(f"Wrote scenario.toml, plan.json, candidates.csv and report.html in {folder}.")
    return 0


def _log_stage(done: int, total: int, name: str) -> None:
    """A design takes minutes, so a log too gets to see that it moves."""
    output.say(f"Stage {done + 1} of {total}: {name}.")


def _fraction(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--accuracy {text} is not a number. Write a fraction with a point: 0.88 for 88%.") from None
