"""A planned mission, as users hold it."""

from dataclasses import fields
from pathlib import Path

from fedflight._core.storage import StrPath
from fedflight._files.plan_file import write_plan
from fedflight._missions.solution import Solution, require_feasible


class Result(Solution):
    """A plan with its scenario, its `check` verdict, and how near to the best it is proved to be.

    `objective` and `lower_bound` are joules for a flying server and seconds for a fleet.
    `decisions` has the plan file's decisions as attributes, in NumPy arrays.
    """

    def save(self, path: StrPath) -> None:
        """Write the plan file. A plan that breaks a limit is never saved."""
        require_feasible(self, "saved")
        result, is_proved = self._summary(self._bound), self._bound is not None and self._bound.is_proved
        write_plan(Path(path), self.scenario, result, self.decisions.to_document(), is_proved=is_proved)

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


PlanSource = StrPath | Result
