"""A planned mission, as users hold it."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from fedflight._core.storage import StrPath
from fedflight._missions.solution import Solution
from fedflight._outputs.guard import writing
from fedflight._outputs.missions import save_plan


class Result(Solution):
    """A plan with its scenario, its `check` verdict, and how near to the best it is proved to be.

    `objective` and `lower_bound` are joules for a flying server and seconds for a fleet.
    `decisions` has the plan file's decisions as attributes, in NumPy arrays.
    """

    def save(self, path: StrPath, *, force: bool = False) -> None:
        """Write the plan file, unless the plan breaks a limit. Without `force`, it replaces only an earlier plan."""
        with writing(path, force) as outputs:
            save_plan(outputs, Path(path), self)

    def __repr__(self) -> str:
        state = "feasible" if self.feasible else f"{len(self.violations)} violations"
        gap = "" if self.gap is None else f", gap {self.gap:.3%}"
        return (
            f"<Result of {self.method or 'an unknown method'}: {self.objective:.7g} {self.verdict.unit}, {state}{gap}>"
        )

    def _repr_html_(self) -> str:
        from fedflight._report.mission_page import notebook_card  # Matplotlib is slow to import.

        return notebook_card(self)


def as_result(solution: Solution) -> Result:
    return Result(**{field.name: getattr(solution, field.name) for field in fields(solution)})


PlanSource = StrPath | Mapping[str, Any] | Result
