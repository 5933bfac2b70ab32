"""The sweep file's schema."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fedflight._core.schema import AnyCase, Duration, KeyFaultError, Number, Table, Whole
from fedflight._core.search import DEFAULT_GAP

MAX_RUNS = 100_000


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple | range) else [value]


def _seed_list(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int):
        return value
    if not 1 <= value <= MAX_RUNS:
        raise ValueError(f"must be a count from 1 to {MAX_RUNS:,}, the most runs of a sweep, or a list like [0, 7].")
    return range(value)


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    seen = set()
    for value in map(repr, values):
        if value in seen:
            raise ValueError(f"gives {value[:80]} twice. Remove one.")
        seen.add(value)
    return values


def _built_in(name: str) -> str:
    if ":" in name:
        raise ValueError(f"names code, which a file may not do. Remove it, and add --method {name} to the command.")
    return name


def _dotted(table: object, *, prefix: str = "") -> object:
    """TOML reads `uav.speed = ...` as a table in a table, and `"uav.speed" = ...` as one key. Both mean the same."""
    if not isinstance(table, Mapping):
        return table
    flat: dict[str, Any] = {}
    for key, value in table.items():
        nested = isinstance(value, Mapping) and "." not in str(key)
        entries: Any = _dotted(value, prefix=f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
        if twice := flat.keys() & entries.keys():
            raise ValueError(f"gives {min(twice)} twice. Remove one.")
        flat |= entries
    return flat


def _axis(values: object) -> object:
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, list | tuple | range) or not values:
        raise ValueError('needs a list of values, like ["1 Mb", "4 Mb"]. A single value goes in [set].')
    return values


Dotted = BeforeValidator(_dotted)
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
BuiltIn = Annotated[str, AnyCase, AfterValidator(_built_in)]
Values = Annotated[tuple[Any, ...], BeforeValidator(_axis), AfterValidator(_distinct)]


class SweepSettings(Table):
    """`scenario` holds paths, or from Python also mappings and scenarios. Each point checks `random_sites`."""

    format: Literal[1]
    scenario: Annotated[tuple[Any, ...], BeforeValidator(_listed), Field(min_length=1)]
    methods: Annotated[tuple[BuiltIn, ...], BeforeValidator(_listed), AfterValidator(_distinct)] = ("fast",)
    seeds: Annotated[tuple[Seed, ...], BeforeValidator(_seed_list), AfterValidator(_distinct), Field(min_length=1)] = (
        0,
    )
    gap: Annotated[Number, Field(ge=0, le=1)] = DEFAULT_GAP
    time_limit_s: Duration | None = None
    train: bool = False
    keep_plans: bool = False
    fixed: Annotated[dict[str, Any], Dotted] = Field(default_factory=dict, alias="set")
    grid: Annotated[dict[str, Values], Dotted] = Field(default_factory=dict)
    random_sites: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _set_once(self) -> Self:
        if both := self.grid.keys() & self.fixed.keys():
            raise KeyFaultError("grid", f"varies {min(both)}, which [set] fixes. Remove one of the two.")
        return self

    @property
    def points(self) -> int:
        return len(self.scenario) * math.prod(map(len, self.grid.values()))
