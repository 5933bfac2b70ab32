from typing import Annotated

from cyclopts import Parameter

from fedflight._cli import options, output

Outcome = Annotated[int | None, Parameter(help="Lose the uploads that a flight simulated with this seed loses.")]


def train(
    plan: options.PlanFile,
    /,
    *,
    folder: options.OutputFolder,
    seed: options.Seed = 0,
    model: options.ModelName = None,
    outcome: Outcome = None,
    device: Annotated[str, Parameter(help="Where torch computes, such as cuda.")] = "cpu",
    skip_controls: Annotated[bool, Parameter(help="Do not train the centralised and probe-set controls.")] = False,
    scenario: options.OtherScenario = None,
    assignments: options.Assignments = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> int:
    """Train along a plan, and measure the accuracy that it really gives. A run that was stopped resumes."""
    from fedflight._api import training as api
    from fedflight._cli import inputs, training
    from fedflight._files.overrides import parse_assignments

    with output.progress_bar("Training") as show:
        history = api.train(
            plan,
            folder,
            seed=seed,
            model=inputs.model_from(model),
            scenario=scenario,
            overrides=parse_assignments(assignments or []),
            outcome=outcome,
            device=device,
            controls=not skip_controls,
            force=force,
            on_progress=show,
        )
    if history.resumed_rounds:
        output.say(f"Resumed from a checkpoint with {history.resumed_rounds} rounds done.")
    summary = training.training_summary(history.record) | {"resumed_rounds": history.resumed_rounds, "folder": folder}
    output.finish(as_json, summary, training.describe_training(history.record))
    output.say(f"Wrote {folder}.")
    return 0
