"""Values with units: "31.8 dBm" to SI and back. The table is closed, so an unknown unit is an error."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Dimension:
    """What a value measures. The first of `scales` is the SI unit, and `shown` are those that messages use."""

    name: str
    example: str
    scales: Mapping[str, float]
    shown: tuple[str, ...] = ()
    decibels: Mapping[str, float] = field(default_factory=dict)
    case_matters: bool = False

    @property
    def si(self) -> str:
        return next(iter(self.scales))


def _prefixed(unit: str, scale: float = 1.0) -> dict[str, float]:
    return {prefix + unit: scale * size for prefix, size in {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}.items()}


LENGTH = Dimension("length", '"150 m"', {"m": 1, "km": 1e3, "cm": 1e-2, "ft": 0.3048}, ("m", "km"))
AREA = Dimension("area", '"0.5 m2"', {"m2": 1, "m^2": 1, "cm2": 1e-4, "cm^2": 1e-4})
DENSITY = Dimension("density", '"1.225 kg/m3"', {"kg/m3": 1, "kg/m^3": 1})
SPEED = Dimension(
    "speed",
    '"10 m/s"',
    {"m/s": 1, "km/h": 1 / 3.6, "kph": 1 / 3.6, "mph": 0.44704} | dict.fromkeys(("kn", "kt", "knots"), 1852 / 3600),
)
ACCELERATION = Dimension("acceleration", '"2.5 m/s2"', {"m/s2": 1, "m/s^2": 1, "m/s/s": 1, "cm/s2": 1e-2})
JERK = Dimension("jerk", '"1 m/s3"', {"m/s3": 1, "m/s^3": 1, "m/s/s/s": 1})
TIME = Dimension(
    "time",
    '"2 s"',
    {"s": 1, "sec": 1, "ms": 1e-3, "us": 1e-6, "\N{GREEK SMALL LETTER MU}s": 1e-6, "ns": 1e-9, "min": 60, "h": 3600},
    ("ms", "s"),
)
FREQUENCY = Dimension(
    "frequency", '"20 MHz"', {"Hz": 1, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9}, ("Hz", "kHz", "MHz", "GHz")
)
POWER = Dimension(
    "power",
    '"20 dBm" or "0.1 W"',
    {"W": 1, "mW": 1e-3, "uW": 1e-6, "\N{GREEK SMALL LETTER MU}W": 1e-6, "kW": 1e3},
    ("uW", "mW", "W"),
    {"dBm": 1e-3, "dBW": 1},
)
POWER_DENSITY = Dimension("power density", '"-174 dBm/Hz"', {"W/Hz": 1}, decibels={"dBm/Hz": 1e-3, "dBW/Hz": 1})
ENERGY = Dimension(
    "energy", '"99 Wh" or "6 J"', {"J": 1, "mJ": 1e-3, "kJ": 1e3, "Wh": 3600, "kWh": 3.6e6}, ("mJ", "J", "kJ")
)
DATA = Dimension(
    "data size",
    '"8 Mb" (bits) or "1 MB" (bytes)',
    _prefixed("bit") | _prefixed("b") | _prefixed("B", 8) | {"bits": 1, "bytes": 8, "KiB": 2**13, "MiB": 2**23},
    ("bit", "kb", "Mb", "Gb"),
    case_matters=True,
)
DATA_RATE = Dimension(
    "data rate",
    '"100 bit/s"',
    _prefixed("bit/s") | _prefixed("b/s") | _prefixed("bps") | _prefixed("B/s", 8),
    ("bit/s", "kb/s", "Mb/s"),
    case_matters=True,
)
GAIN = Dimension("ratio", '"-40 dB"', {"": 1}, decibels={"dB": 1})
ANGLE = Dimension("angle", '"270 deg"', {"deg": 1, "degrees": 1, "\N{DEGREE SIGN}": 1})

DIMENSIONS = (
    *(LENGTH, AREA, DENSITY, SPEED, ACCELERATION, JERK, TIME),
    *(FREQUENCY, POWER, POWER_DENSITY, ENERGY, DATA, DATA_RATE, GAIN, ANGLE),
)
LARGEST = 1e18
SMALLEST = 1e-30

_QUANTITY = re.compile(r"([-+]?(?:[0-9][0-9.,]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*(.*)", re.DOTALL)


def parse_quantity(value: object, dimension: Dimension) -> float:
    """`value` in SI and linear scale. The ValueError's message reads on from "key = value"."""
    text = unicodedata.normalize("NFKC", str(value)).replace("\N{MINUS SIGN}", "-").strip()
    remedy = f"Write it like {dimension.example}."
    match = _QUANTITY.fullmatch(text)
    if match is None:
        raise ValueError(f"is not a finite number with a unit. {remedy}")
    number, written = _number(match[1]), match[2]
    unit = _spelling(written, dimension)
    if unit is None:
        if dimension is POWER and written.lower() in ("", "db"):
            remedy = f'Write "{number:g} dBm"' + (f' or "{number:g} W".' if number > 0 else ", or give it in W.")
        raise ValueError(f"{_unit_fault(written, dimension)}. {remedy}")
    if unit in dimension.decibels:
        si = dimension.decibels[unit] * 10 ** (max(-1e3, min(1e3, number)) / 10)
    else:
        si = number * dimension.scales[unit]
    if si and not SMALLEST <= abs(si) <= LARGEST:
        raise ValueError(f"is too {'large' if abs(si) > 1 else 'small'} to be a real {dimension.name}. {remedy}")
    return si


def exact_quantity(si: float, dimension: Dimension) -> str:
    """Text that `parse_quantity` reads back to the very same float."""
    return f"{repr(float(si)).removesuffix('.0')} {dimension.si}".strip()


def format_quantity(si: float, dimension: Dimension, digits: int = 4) -> str:
    """A short form for people, such as "8.065 Mb"."""
    units = dimension.shown or (dimension.si,)
    fitting = [unit for unit in units if dimension.scales[unit] <= abs(si) < math.inf]
    unit = fitting[-1] if fitting else units[0] if 0 < abs(si) < math.inf else dimension.si
    return f"{float(f'{si / dimension.scales[unit]:.{digits}g}'):.12g} {unit}".strip()


def to_db(ratio: float) -> float:
    return 10 * math.log10(ratio)


def to_dbm(power_w: float) -> float:
    return to_db(power_w) + 30


def _number(text: str) -> float:
    if re.search(r"^[-+]?[1-9][0-9]{0,2},[0-9]{3}$", text):
        raise ValueError(f"could mean {text.replace(',', '')} or {text.replace(',', '.')}. Write one of those.")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError("has a number that cannot be read. Use one decimal point and no thousands marks.") from None


def _spelling(written: str, dimension: Dimension) -> str | None:
    """The table's unit for `written`. Case is forgiven unless it could turn milli into mega, or bits into bytes."""
    units = [*dimension.scales, *dimension.decibels]
    if written in units:
        return written
    if dimension.case_matters:
        return None
    for unit in units:
        is_milli = dimension.scales.get(unit) == 1e-3
        if unit.lower() == written.lower() and not (is_milli and written.startswith("M")):
            return unit
    return None


def _unit_fault(written: str, dimension: Dimension) -> str:
    if not written:
        return "has no unit"
    if dimension is POWER and written.lower() == "db":
        return "is ambiguous, as dB is a ratio and not a power"
    if written.lower() in map(str.lower, dimension.scales):
        return "is ambiguous, as the case of this unit's letters changes its meaning"
    for other in DIMENSIONS:
        if written in other.scales or written in other.decibels:
            return f"has a unit of {other.name}, where one of {dimension.name} is needed"
    return "has an unknown unit"
