"""All that there is to rerun of one paper."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from fedflight._core.schema import Document
from fedflight._files.overrides import Overrides, apply_overrides
from fedflight._studies.reproduce.claims import Claim
from fedflight._studies.reproduce.exhibit import Exhibit


@dataclass(frozen=True)
class Assumption:
    """Something that the paper does not give: some `keys` of the scenario, or a choice in `words`."""

    name: str
    keys: Sequence[str] = ()
    words: str = ""

    def as_in(self, scenario: Document) -> str:
        values = ", ".join(f"{key} = {_look_up(scenario, key)}" for key in self.keys)
        return ". ".join(part for part in (values, self.words) if part)


@dataclass(frozen=True)
class Paper:
    """`name` is also that of its package, which holds `scenario.toml`. `quick_changes` make that scenario smaller."""

    name: str
    title: str
    authors: str
    figures: Sequence[Exhibit]
    claims: Sequence[Claim]
    assumptions: Sequence[Assumption]
    quick_changes: Overrides = field(default_factory=dict)

    def scenario(self, *, quick: bool) -> Document:
        text = (files(__package__) / self.name / "scenario.toml").read_text(encoding="utf-8")
        return apply_overrides(tomllib.loads(text), self.quick_changes if quick else {})


def _look_up(table: Mapping[str, Any], key: str) -> Any:
    name, _, rest = key.partition(".")
    return _look_up(table[name], rest) if rest else table[name]
