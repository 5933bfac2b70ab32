from fedflight._cli import options, output


def run(
    scenario: options.ScenarioFile,
    /,
    *,
    folder: options.OutputFolder,
    method: options.MethodName = "fast",
    seed: options.Seed = 0,
    gap: options.Gap = 0.001,
    time_limit_s: options.TimeLimit = None,
    model: options.ModelName = None,
    assignments: options.Assignments = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """The main job: plan, train if the scenario says how, export if it is on the map, and report."""
    from fedflight._api import running
    from fedflight._cli import inputs, planning, training

    own_model = inputs.model_from(model)
    loaded = inputs.scenario_from(scenario, assignments, own_model)
    with planning.search_display(loaded) as show:
        done = running.run(
            loaded,
            folder,
            method=inputs.method_from(method),
            seed=seed,
            gap=gap,
            time_limit_s=time_limit_s,
            model=own_model,
            force=force,
            on_progress=show,
        )
    summary, text = done.result.summary() | planning.verdict_summary(done.result), planning.describe(done.result)
    summary |= {"warnings": [*summary["warnings"], *done.warnings], "files": done.files}
    if done.history:
        summary["training"] = training.training_summary(done.history.record)
        text += f"\n{training.describe_training(done.history.record)}"
    output.finish(as_json, summary, text)
    for warning in done.warnings:
        output.warn(warning)
    output.say(f"Wrote {', '.join(file.name for file in done.files)} in {folder}.")
