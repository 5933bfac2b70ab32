"""The building blocks of every TOML schema: tables, values with units, and errors that name the key."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    ValidationError,
    WrapSerializer,
    model_validator,
)
from pydantic_core import ErrorDetails, core_schema

from fedflight._core import units
from fedflight._core.errors import InputError, did_you_mean

Document = dict[str, Any]
T = TypeVar("T")

_UNIT_SUFFIX = re.compile(r"_(m|m2|s|hz|w|j|mps|mps2|mps3|bits|bps|deg|kgpm3)$")
_ERRORS_SHOWN = 5


class KeyFaultError(ValueError):
    """Raised by a table's validator to blame `key`, a dotted path from that table. `text` reads on from the key."""

    def __init__(self, key: str, text: str) -> None:
        super().__init__(text)
        self.key = key


def file_key(attribute: str) -> str:
    """The key that a file uses for `attribute`: there the value carries the unit, so the name drops it."""
    return _UNIT_SUFFIX.sub("", attribute)


class Table(BaseModel):
    """A frozen TOML table that refuses unknown keys. Attributes are in SI and end in their unit."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=file_key, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        if isinstance(table, Mapping):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in table:
                if key not in known:
                    raise KeyFaultError(str(key), f"is not a known key. {did_you_mean(str(key), known)}")
        return table

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        """Validate `document`, or raise an InputError that names the key, the value and the remedy."""
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            faults = [_describe(fault, document) for fault in error.errors()[:_ERRORS_SHOWN]]
            if error.error_count() > _ERRORS_SHOWN:
                faults.append(f"There are {error.error_count() - _ERRORS_SHOWN} more faults.")
            raise InputError("\n".join(faults)) from None

    def to_document(self) -> Document:
        """Plain data with every default filled in, which `from_document` reads back exactly."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True, serialize_as_any=False)


def quantity(dimension: units.Dimension, *, zero: bool = False, signed: bool = False) -> GetPydanticSchema:
    """Marks a float that files write with a unit. Unless `signed`, it is positive, or also zero if `zero`."""

    def parse(value: object) -> float:
        si = units.parse_quantity(value, dimension)
        if not signed and (si < 0 or (si == 0 and not zero)):
            raise ValueError(f"must be {'zero or more' if zero else 'above zero'}. Write it like {dimension.example}.")
        return si

    write = core_schema.plain_serializer_function_ser_schema(lambda si: units.exact_quantity(si, dimension))
    return GetPydanticSchema(
        lambda _type, _handler: core_schema.no_info_plain_validator_function(parse, serialization=write),
        lambda _schema, _handler: {"type": "string", "description": f"A {dimension.name}, like {dimension.example}"},
    )


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number.")
    return value


def _as_tuple(value: object) -> object:
    if isinstance(value, list | tuple) and not value:
        raise ValueError("is an empty list. Give one value, or one for each round.")
    return value if isinstance(value, list | tuple) else (value,)


def _lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Length = Annotated[float, quantity(units.LENGTH)]
LengthOrZero = Annotated[float, quantity(units.LENGTH, zero=True)]
Elevation = Annotated[float, quantity(units.LENGTH, signed=True)]
Speed = Annotated[float, quantity(units.SPEED)]
SpeedOrZero = Annotated[float, quantity(units.SPEED, zero=True)]
Duration = Annotated[float, quantity(units.TIME)]
DurationOrZero = Annotated[float, quantity(units.TIME, zero=True)]
Frequency = Annotated[float, quantity(units.FREQUENCY)]
Power = Annotated[float, quantity(units.POWER)]
Energy = Annotated[float, quantity(units.ENERGY)]
DataSize = Annotated[float, quantity(units.DATA)]
DataSizeOrZero = Annotated[float, quantity(units.DATA, zero=True)]
DataRate = Annotated[float, quantity(units.DATA_RATE)]
Gain = Annotated[float, quantity(units.GAIN)]

Number = Annotated[float, BeforeValidator(_not_a_switch)]
Positive = Annotated[Number, Field(gt=0, le=units.LARGEST)]
NonNegative = Annotated[Number, Field(ge=0, le=units.LARGEST)]
Share = Annotated[Number, Field(ge=0, lt=1)]
Whole = Annotated[int, BeforeValidator(_not_a_switch)]
Count = Annotated[Whole, Field(ge=1, le=10**9)]

# Marks a choice among words, which users may type in any case.
AnyCase = BeforeValidator(_lower_case)

# One value for all rounds, or a list with a value for each.
PerRound = Annotated[
    tuple[T, ...],
    BeforeValidator(_as_tuple),
    WrapSerializer(lambda values, write: write(values)[0] if len(values) == 1 else write(values)),
]


def require_per_round(key: str, values: tuple[Any, ...] | None, rounds: int) -> None:
    if values is not None and len(values) not in (1, rounds):
        raise KeyFaultError(key, f"has {len(values)} values. Give one, or one for each of the {rounds} rounds.")


def _describe(fault: ErrorDetails, document: Mapping[str, Any]) -> str:
    cause = fault.get("ctx", {}).get("error")
    path = [*fault["loc"], *(cause.key.split(".") if isinstance(cause, KeyFaultError) else ())]
    key, value = _locate(path, document)
    if fault["type"] == "missing":
        return f"{key} is missing, and it has no default."
    text = str(cause) if cause is not None else _reworded(fault)
    if value is None or isinstance(value, Mapping | list | tuple):
        return f"{key} {text}".strip()
    shown = json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)
    return f"{key} = {shown if len(shown) <= 80 else shown[:77] + '...'} {text}"


def _reworded(fault: ErrorDetails) -> str:
    if fault["type"] in ("model_type", "dict_type"):
        return "must be a table of keys and values."
    if fault["type"] == "tuple_type":
        return "must be a list."
    text = re.sub(r"^(Input|Tuple|String) should", "must", fault["msg"]).replace(" after validation", "")
    return f"{text}."


def _locate(path: list[int | str], document: Mapping[str, Any]) -> tuple[str, Any]:
    """The dotted key that `path` names, with sites called by their ids, and the value found there."""
    key, value = "", document
    for part in path:
        if isinstance(value, list | tuple) and str(part).isdigit():
            value = value[int(part)]
            key += f"[{value['id'] if isinstance(value, Mapping) and 'id' in value else part}]"
        elif isinstance(part, str):
            key += f".{part}"
            value = value.get(part) if isinstance(value, Mapping) else None  # type: ignore[assignment]
    return key.removeprefix("."), value
