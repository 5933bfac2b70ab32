"""The smallest change of one setting that removes an obstacle, found by proving again on changed scenarios."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from fedflight._core import units
from fedflight._core.schema import file_key
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.scenario import FlyingServerScenario

Change = tuple[str, FlyingServerScenario]

_WIDEST_DECADES = 6
_POWER_STEPS = 1500


@dataclass(frozen=True)
class Dial:
    """Ever larger changes to one setting. `turn(step)` gives the words and the scenario, for steps below `steps`."""

    steps: int
    turn: Callable[[int], Change]


# None stands for a setting that cannot be changed in this scenario.
Dials = Iterable[Dial | None]


@dataclass(frozen=True)
class Obstacle:
    """`cause` is a proof's finding, or None. `dials` are the settings that might remove it."""

    cause: Callable[[Problem], str | None]
    dials: Callable[[Problem], Dials]


def smallest_changes(dials: Dials, is_clear: Callable[[Problem], bool]) -> list[str]:
    """Each is a value as the user would type it that was tried and found clear, so it is rounded the safe way."""
    changes = (_smallest(dial, is_clear) for dial in dials if dial)
    return [change for change in changes if change]


def _smallest(dial: Dial, is_clear: Callable[[Problem], bool]) -> str | None:
    def clears(step: int) -> bool:
        return is_clear(Problem(dial.turn(step)[1]))

    low, high = 0, 0
    while low < dial.steps:
        if clears(high):
            return dial.turn(bisect_left(range(high), True, lo=low, key=clears))[0]
        low, high = high + 1, min(2 * high + 1, dial.steps - 1)
    return None


def changed(table: Any, path: str, value: Any) -> Any:
    """A copy of `table` with the attribute at a dotted path replaced."""
    name, _, rest = path.partition(".")
    return table.model_copy(update={name: changed(getattr(table, name), rest, value) if rest else value})


def choice(problem: Problem, words: str, path: str, value: Any) -> Dial:
    return Dial(1, lambda _: (words, changed(problem.scenario, path, value)))


def count(problem: Problem, path: str, last: int) -> Dial:
    """A whole number, from its present value to `last`."""
    now = _value(problem, path)
    sign = 1 if last > now else -1

    def turn(step: int) -> Change:
        value = now + sign * (step + 1)
        relation = "=" if value == 1 else _relation(sign)
        return f"{_key(path)} {relation} {value}", changed(problem.scenario, path, value)

    return Dial(abs(last - now), turn)


def quantity(
    problem: Problem,
    path: str,
    sign: int,
    dimension: units.Dimension | None = None,
    *,
    last: float | None = None,
    now: float | None = None,
    unit: str | None = None,
) -> Dial | None:
    """Values of three digits, upward or downward by `sign`, as far as `last`. An unset or zero value has no dial."""
    now = now or _value(problem, path)
    if not now:
        return None
    scale = dimension.scales[unit] if dimension and unit else 1.0
    first = _rank(now / scale, -sign) + sign

    def turn(step: int) -> Change:
        decade, digits = divmod(first + sign * step, 900)
        value = float(f"{100 + digits}e{decade - 2}")
        words = units.format_quantity(value, dimension) if dimension and not unit else f"{value:g} {unit or ''}".strip()
        return f"{_key(path)} {_relation(sign)} {words}", changed(problem.scenario, path, value * scale)

    steps = 900 * _WIDEST_DECADES
    return Dial(steps if last is None or math.isinf(last) else sign * (_rank(last / scale, -sign) - first) + 1, turn)


def power(key: str, now_w: float, apply: Callable[[float], FlyingServerScenario]) -> Dial:
    """More power, in steps of 0.1 dB."""
    first = math.floor(10 * units.to_dbm(now_w) + 1e-6) + 1

    def turn(step: int) -> Change:
        words = f"{(first + step) / 10:g} dBm"
        return f"{key} >= {words}", apply(units.parse_quantity(words, units.POWER))

    return Dial(min(_POWER_STEPS, 1000 - first), turn)


def named(ids: Sequence[str], most: int = 4) -> str:
    """A list such as "d1, d2 and 7 more"."""
    shown = [*ids[:most], *[f"{len(ids) - most} more"] * (len(ids) > most)]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _rank(value: float, rounding: int) -> int:
    """The place among three-digit values of the nearest one on the side of `rounding`."""
    mantissa, decade = f"{value:.9e}".split("e")
    digits = round(float(mantissa) * 100, 7)
    return 900 * int(decade) + (math.ceil(digits) if rounding > 0 else math.floor(digits)) - 100


def _relation(sign: int) -> str:
    return ">=" if sign > 0 else "<="


def _value(problem: Problem, path: str) -> Any:
    return reduce(lambda table, name: table and getattr(table, name), path.split("."), problem.scenario)


def _key(path: str) -> str:
    return ".".join(map(file_key, path.split(".")))
