"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

ScenarioFile = Annotated[Path, Parameter(help="A scenario, in TOML.")]
PlanFile = Annotated[Path, Parameter(help="A plan, in JSON.")]
OutputFile = Annotated[Path, Parameter(name=("--output", "-o"), help="The file to write.")]
OutputFolder = Annotated[Path, Parameter(name=("--output", "-o"), help="The folder to write into.")]
OtherScenario = Annotated[Path | None, Parameter(name="--scenario", help="Use this scenario, not the plan's own.")]
Assignments = Annotated[
    list[str] | None,
    Parameter(
        name="--set",
        json_list=False,
        help='Override a scenario value, like --set learning.model_size="4 Mb". Repeatable.',
    ),
]
AsJson = Annotated[bool, Parameter(name="--json", help="Print one JSON object, and nothing else, on standard output.")]
Force = Annotated[
    bool, Parameter(help="Replace a file even if it is an input, or is not an earlier output of the same kind.")
]
Seed = Annotated[int, Parameter(help="The same input and seed give the same result.")]
MethodName = Annotated[str, Parameter(name="--method", help="A built-in method, or your own as pkg.module:function.")]
ModelName = Annotated[str | None, Parameter(name="--model", help="mlp, cnn, or your own as pkg.module:factory.")]
Gap = Annotated[float, Parameter(help="Stop searching once the plan is proved within this share of the best.")]
TimeLimit = Annotated[float | None, Parameter(name="--time-limit", help="Stop searching after this many seconds.")]
Scheduler = Annotated[str | None, Parameter(help="The address of a Dask scheduler to run on.")]
