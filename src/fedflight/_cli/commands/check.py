from fedflight._cli import options, output


def check(
    plan: options.PlanFile,
    /,
    *,
    scenario: options.OtherScenario = None,
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> int:
    """Score anyone's plan, and list every limit that it breaks."""
    from dataclasses import replace

    from fedflight._cli import inputs, planning

    # A stored bound is the file's own claim, which scoring the decisions does not confirm.
    result = replace(inputs.plan_from(plan, scenario, assignments), _bound=None, stop_reason=None, notes=())
    summary = {"objective": result.objective, "unit": result.verdict.unit} | planning.verdict_summary(result)
    output.finish(as_json, summary, planning.describe(result))
    return int(not result.feasible)
