from fedflight._cli import options, output


def plan(
    scenario: options.ScenarioFile,
    /,
    *,
    file: options.OutputFile,
    method: options.MethodName = "fast",
    seed: options.Seed = 0,
    gap: options.Gap = 0.001,
    time_limit_s: options.TimeLimit = None,
    model: options.ModelName = None,
    assignments: options.Assignments = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> int:
    """Plan a mission, check it, and prove how near to the best it is."""
    from fedflight._api import planning as api
    from fedflight._cli import inputs, planning
    from fedflight._outputs.formats import PLAN
    from fedflight._outputs.guard import writing
    from fedflight._outputs.missions import save_plan

    with writing(file, force) as outputs:
        loaded = inputs.scenario_from(scenario, assignments, inputs.model_from(model))
        outputs.claim(file, PLAN)
        with planning.search_display(loaded) as show:
            result = api.plan(
                loaded, inputs.method_from(method), seed=seed, gap=gap, time_limit_s=time_limit_s, on_progress=show
            )
        if result.feasible:
            save_plan(outputs, file, result)
    summary = result.summary() | planning.verdict_summary(result) | {"plan": file if result.feasible else None}
    output.finish(as_json, summary, planning.describe(result))
    output.say(f"Wrote {file}." if result.feasible else "No feasible plan was found, so none was written.")
    return int(not result.feasible)
