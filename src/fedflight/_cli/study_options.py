"""What the commands that are made of many runs have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fedflight._core.errors import FedflightError

Workers = Annotated[
    int | None,
    Parameter(help="How many local worker processes to start; 0 runs in this process. Default: one for each core."),
]
RetryFailed = Annotated[bool, Parameter(help="Run again the runs that are stored as failed.")]


class _Interrupted(FedflightError):
    exit_status = 130


@contextmanager
def resumable(folder: Path) -> Iterator[None]:
    """Answer Ctrl-C by saying how to go on."""
    try:
        yield
    except KeyboardInterrupt:
        raise _Interrupted(f"Interrupted. Finished runs are stored in {folder}: run this again to go on.") from None
