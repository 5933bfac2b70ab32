"""The rule on users' files: without `force`, only an earlier output of the same kind is replaced, and no input."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fedflight._core.errors import InputError
from fedflight._core.storage import StrPath, noting_inputs, require_writable
from fedflight._outputs.formats import EXPORTS, MISSIONS, PLAN, PLAN_FILE, Format

_NAMES_SHOWN = 6


class Outputs:
    """What one command writes. It claims each file once it has read its inputs, and before any long work.

    `warnings` tell the user of files that were moved or removed. Those that nobody takes are logged.
    """

    def __init__(self, inputs: set[Path], force: bool) -> None:
        self.force = force
        self.warnings: list[str] = []
        self._inputs = inputs
        self._claimed: set[Path] = set()

    def claim(self, path: Path, kind: Format, *, may_be_input: bool = False) -> None:
        """Refuse to go on unless `path` can be written, and may be."""
        # Writing follows a path like "absent/../farm.csv", although no file exists under that spelling.
        place = path.parent.resolve() / path.name
        require_writable(place)
        if place.exists() and not self.force and not self.has_claimed(place):
            remedy = "Name another output, or add --force (force=True in Python) to replace it."
            if not may_be_input and self.is_input(place):
                raise InputError(f"{path}: this file is one of the inputs. {remedy}")
            if place.stat().st_size and not kind.describes(place):
                raise InputError(f"{path}: this file exists, and is not {kind.name}. {remedy}")
        self._claimed.add(place.resolve())

    def claim_all(self, folder: Path, files: Mapping[str, Format]) -> None:
        for name, kind in files.items():
            self.claim(folder / name, kind)

    def has_claimed(self, path: Path) -> bool:
        return path.resolve() in self._claimed

    def is_input(self, path: Path) -> bool:
        """Whether the command has read this file, under any spelling of its path or through any link."""
        return any(read.exists() and path.samefile(read) for read in self._inputs)

    def take_warnings(self) -> tuple[str, ...]:
        taken, self.warnings = tuple(self.warnings), []
        return taken


@contextmanager
def writing(output: StrPath, force: bool) -> Iterator[Outputs]:
    """Wraps a whole command, from the reading of its inputs on. `output` is the file or folder that the user named."""
    with noting_inputs() as inputs:
        outputs = Outputs(inputs, force)
        try:
            yield outputs
        except BaseException as error:
            if (note := earlier_mission(Path(output))) and note not in getattr(error, "__notes__", ()):
                error.add_note(note)
            raise
        finally:
            for warning in outputs.take_warnings():
                logging.getLogger("fedflight").warning(warning)


def earlier_mission(output: Path) -> str | None:
    """What to say after a failure, so that nobody flies what it left at `output` and takes that for the new mission."""
    is_folder, is_mission = os.path.isdir(output), output.suffix.lower() in MISSIONS  # noqa: PTH112
    if not (is_folder or is_mission or output.suffix.lower() == ".json"):
        return None
    folder = output if is_folder else output.parent
    try:
        plan = folder / PLAN_FILE if is_folder else output
        files = [plan] * PLAN.describes(plan) + exports_in(folder, MISSIONS)
    except OSError:
        return None
    return f"{folder.absolute()} still holds an earlier mission: {listed(files)}." if files else None


def exports_in(folder: Path, formats: Mapping[str, Format] = EXPORTS) -> list[Path]:
    """The files that fedflight exported into a folder."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in files if (kind := formats.get(path.suffix.lower())) and kind.describes(path)]


def listed(files: list[Path]) -> str:
    more = len(files) - _NAMES_SHOWN
    return ", ".join(path.name for path in files[:_NAMES_SHOWN]) + f" and {more} more" * (more > 0)
