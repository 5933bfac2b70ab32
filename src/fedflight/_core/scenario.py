"""What the scenarios of every kind have in common."""

from typing import Annotated, Literal

from pydantic import Field

from fedflight._core.limits import MAX_ROUNDS
from fedflight._core.places import Origin
from fedflight._core.schema import Table, Whole
from fedflight._core.training_settings import TrainingSettings


class MissionTable(Table):
    rounds: Annotated[Whole, Field(ge=1, le=MAX_ROUNDS)]
    origin: Origin | None = None
    takeoff_and_landing: bool = False


class Scenario(Table):
    """A mission's site, equipment and limits. Its attributes mirror the file's tables, in SI units."""

    format: Literal[1]
    kind: str
    mission: MissionTable
    training: TrainingSettings | None = None

    @property
    def variant(self) -> str:
        """The row of the table of kinds that serves this scenario."""
        return self.kind
