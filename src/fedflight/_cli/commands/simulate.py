from typing import Annotated

from cyclopts import Parameter

from fedflight._cli import options, output


def simulate(
    plan: options.PlanFile,
    /,
    *,
    trials: Annotated[int, Parameter(help="How many times to fly the plan, up to a million.")] = 1000,
    seed: options.Seed = 0,
    gusts: Annotated[str, Parameter(help="The wind's standard deviation about the steady wind.")] = "0 m/s",
    dropout: Annotated[float, Parameter(help="The chance that a participant is absent from a round.")] = 0.0,
    scenario: options.OtherScenario = None,
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> int:
    """Fly a plan many times under fading, gusts and dropouts, and show the risks."""
    from fedflight._api import simulating
    from fedflight._cli import inputs, risks

    gust_mps, loaded = risks.gust_mps_from(gusts), inputs.plan_from(plan, scenario, assignments)
    with output.progress_bar("Simulating") as update:
        outcome = simulating.simulate(loaded, trials, seed=seed, gust_mps=gust_mps, dropout=dropout, on_progress=update)
    output.finish(as_json, outcome.summary(), risks.describe(outcome))
    return 0
