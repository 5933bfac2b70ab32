from typing import Annotated

from cyclopts import Parameter

from fedflight._cli import options, output

_AUTOPILOT_HELP = "px4 or ardupilot. By default px4 for .plan, and ardupilot for .waypoints."


def export(
    plan: options.PlanFile,
    /,
    *,
    file: options.OutputFile,
    autopilot: Annotated[str | None, Parameter(help=_AUTOPILOT_HELP)] = None,
    scenario: options.OtherScenario = None,
    assignments: options.Assignments = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> int:
    """Write a plan as a mission (.plan, .waypoints), a map (.geojson, .kml) or a schedule (.csv)."""
    from fedflight._api import exporting
    from fedflight._cli import inputs

    exported = exporting.export(inputs.plan_from(plan, scenario, assignments), file, autopilot, force=force)
    for warning in exported.warnings:
        output.warn(warning)
    lines = [*(f"Wrote {path}." for path in exported.files), "A pilot must review a mission before it flies."]
    output.finish(as_json, {"files": exported.files, "warnings": exported.warnings}, "\n".join(lines))
    return 0
