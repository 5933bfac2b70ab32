"""Plan files: JSON that holds the decisions and, usually, their scenario and how they were found."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedflight._core.errors import InputError, blaming
from fedflight._core.limits import MAX_PLAN_BYTES
from fedflight._core.scenario import Scenario
from fedflight._core.schema import Document
from fedflight._core.storage import read_text, write_text
from fedflight._files.scenario_file import require_format

FORMAT = 1


@dataclass(frozen=True)
class PlanDocument:
    """A plan file's parts, not yet held against each other. A bare plan has no `scenario` and an empty `result`."""

    kind: str
    decisions: Document
    scenario: Document | None
    result: Document


def read_plan(path: Path) -> PlanDocument:
    text = read_text(path, MAX_PLAN_BYTES)
    with blaming(path):
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"this is not a plan, as it is not valid JSON: {error}. `fedflight plan` makes one."
            ) from None
        if not isinstance(document, dict) or not isinstance(document.get("decisions"), dict):
            raise InputError("this is not a plan, as it has no table of decisions. `fedflight plan` makes one.")
        require_format(document, FORMAT)
        for key in ("scenario", "result"):
            if not isinstance(document.get(key, {}), dict):
                raise InputError(f"{key} must be a table of keys and values. Mend it, or leave it out.")
    return PlanDocument(
        str(document.get("kind")), document["decisions"], document.get("scenario"), document.get("result", {})
    )


def write_plan(path: Path, scenario: Scenario, result: Mapping[str, Any], decisions: Mapping[str, Any]) -> None:
    """One line for each table of the scenario and for each decision, so that the file is both small and readable."""
    parts = {"result": result, "scenario": scenario.to_document(), "decisions": decisions}
    lines = [f'"format": {FORMAT}', f'"kind": {json.dumps(scenario.kind)}']
    for name, table in parts.items():
        entries = (f"  {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in table.items())
        lines.append(f'"{name}": {{\n' + ",\n".join(entries) + "\n}")
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")
