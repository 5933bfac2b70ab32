"""What a drone draws at each airspeed: from rotor parameters, from measurements, or from its hover time."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from fedflight._core import units
from fedflight._core.arrays import Array
from fedflight._core.errors import did_you_mean
from fedflight._core.schema import Duration, Energy, KeyFaultError, Positive, Power, Speed, SpeedOrZero, Table, quantity

# A DJI Matrice 100 with no payload: Rodrigues et al., "In-flight positional and energy use data set of a
# DJI Matrice 100 quadcopter for small package delivery". A drone known by its hover time takes its proportions.
_MATRICE_SPEEDS_MPS = (0.0, 4.0, 8.0, 12.0)
_MATRICE_POWERS_W = (470.0, 464.0, 456.0, 490.0)
_MATRICE_CLIMB_W, _MATRICE_DESCENT_W = 554.0, 452.0
# Assumed for a drone whose level flight alone is known. Together, they err on the safe side of the Matrice's.
CLIMB_OVER_HOVER, DESCENT_OVER_HOVER = 550 / 477, 502 / 477


@dataclass(frozen=True, eq=False)
class PowerCurve:
    """Power in level flight against airspeed. It holds up to `top_speed_mps`."""

    power_w: Callable[[Any], Any]
    top_speed_mps: float
    usual_top_speed_mps: float


class Propulsion(Table):
    """The keys that every description of a drone may add, for take-off and landing."""

    _vertical_over_hover: ClassVar[tuple[float, float]] = CLIMB_OVER_HOVER, DESCENT_OVER_HOVER

    climb_speed_mps: Speed = 3.0
    descent_speed_mps: Speed = 1.5
    climb_power_w: Power | None = None
    descent_power_w: Power | None = None

    def curve(self) -> PowerCurve:
        raise NotImplementedError

    def vertical_powers_w(self) -> tuple[float, float]:
        """Power when climbing and when descending: as given, or else in proportion to hover."""
        hover_w, (climb, descent) = float(self.curve().power_w(0.0)), self._vertical_over_hover
        return self.climb_power_w or climb * hover_w, self.descent_power_w or descent * hover_w


class Rotor(Propulsion):
    """Zeng, Xu and Zhang, "Energy Minimization for Wireless Communication With Rotary-Wing UAV".

    P(v) = P0 (1 + 3 v^2 / U^2) + Pi sqrt(sqrt(1 + v^4 / (4 v0^4)) - v^2 / (2 v0^2)) + d0 rho s A v^3 / 2
    """

    profile_power_w: Power
    induced_power_w: Power
    tip_speed_mps: Speed
    induced_speed_mps: Speed
    drag_ratio: Positive
    solidity: Positive
    disc_area_m2: Annotated[float, quantity(units.AREA)]
    air_density_kgpm3: Annotated[float, quantity(units.DENSITY)] = 1.225

    def curve(self) -> PowerCurve:
        return PowerCurve(self._power_w, top_speed_mps=math.inf, usual_top_speed_mps=25.0)

    def _power_w(self, airspeed_mps: ArrayLike) -> Array:
        speed = np.asarray(airspeed_mps, dtype=float)
        ratio = speed**2 / (2 * self.induced_speed_mps**2)
        profile = self.profile_power_w * (1 + 3 * (speed / self.tip_speed_mps) ** 2)
        induced = self.induced_power_w / np.sqrt(np.hypot(1, ratio) + ratio)
        drag = self.drag_ratio * self.air_density_kgpm3 * self.solidity * self.disc_area_m2 * speed**3 / 2
        return profile + induced + drag


class Measured(Propulsion):
    """Powers measured at rising airspeeds from hover up, joined by straight lines."""

    speeds_mps: Annotated[tuple[SpeedOrZero, ...], Field(min_length=2, max_length=200)]
    powers_w: tuple[Power, ...]

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        if self.speeds_mps[0] != 0 or any(slow >= fast for slow, fast in pairwise(self.speeds_mps)):
            raise KeyFaultError("speeds", 'must start at "0 m/s" and rise.')
        if len(self.powers_w) != len(self.speeds_mps):
            raise KeyFaultError("powers", f"needs one value for each of the {len(self.speeds_mps)} speeds.")
        return self

    def curve(self) -> PowerCurve:
        top = self.speeds_mps[-1]
        return PowerCurve(partial(np.interp, xp=self.speeds_mps, fp=self.powers_w), top, top)


class Endurance(Propulsion):
    """The time for which the drone hovers on a full `rated_battery`. Other powers follow the Matrice 100's proportions.

    `cruise_power`, if given, is what it draws from 4 m/s up.
    """

    _vertical_over_hover = _MATRICE_CLIMB_W / _MATRICE_POWERS_W[0], _MATRICE_DESCENT_W / _MATRICE_POWERS_W[0]

    hover_time_s: Duration
    rated_battery_j: Energy | None = None
    cruise_power_w: Power | None = None

    def curve(self) -> PowerCurve:
        assert self.rated_battery_j is not None
        powers_w = np.array(_MATRICE_POWERS_W) / _MATRICE_POWERS_W[0] * self.rated_battery_j / self.hover_time_s
        if self.cruise_power_w:
            powers_w[1:] = self.cruise_power_w
        return PowerCurve(partial(np.interp, xp=_MATRICE_SPEEDS_MPS, fp=powers_w), math.inf, _MATRICE_SPEEDS_MPS[-1])


PRESETS: Mapping[str, Mapping[str, Any]] = {
    "zeng-2019": {
        "profile_power": "79.86 W",
        "induced_power": "88.63 W",
        "tip_speed": "120 m/s",
        "induced_speed": "4.03 m/s",
        "drag_ratio": 0.6,
        "solidity": 0.05,
        "disc_area": "0.503 m2",
    },
    "matrice-100": {
        "speeds": [f"{speed} m/s" for speed in _MATRICE_SPEEDS_MPS],
        "powers": [f"{power} W" for power in _MATRICE_POWERS_W],
        "climb_power": f"{_MATRICE_CLIMB_W} W",
        "descent_power": f"{_MATRICE_DESCENT_W} W",
    },
}


def usable_energy_j(battery_j: float | None, charge_j: float | None, reserve: float) -> float:
    """What a flight may spend. The reserve is a share of the whole battery, however full that is."""
    if battery_j is None:
        return math.inf
    return battery_j * (1 - reserve) - (battery_j - (charge_j or battery_j))


def require_charge(key: str, battery_j: float | None, charge_j: float | None) -> None:
    """Refuse a charge that its battery cannot hold. For a table's validator."""
    if charge_j is not None and battery_j is None:
        raise KeyFaultError(key, 'needs battery too, of which the reserve is a share. Write it like "99 Wh".')
    if charge_j is not None and battery_j is not None and charge_j > battery_j:
        raise KeyFaultError(key, f"is more than the battery's {battery_j / 3600:g} Wh. Lower it, or leave it out.")


def require_flyable(propulsion: Propulsion, battery_j: float | None, speed_key: str, speed_mps: float | None) -> None:
    """Refuse a drone whose description does not cover the speed asked of it. For a table's validator."""
    if isinstance(propulsion, Endurance) and None in (battery_j, propulsion.rated_battery_j):
        raise KeyFaultError("battery", 'is missing, and propulsion.hover_time needs it. Write it like "99 Wh".')
    top = propulsion.curve().top_speed_mps
    if speed_mps is not None and speed_mps > top:
        raise KeyFaultError(speed_key, f"is past {top:g} m/s, where the propulsion's measurements end. Fly slower.")


def _choose(value: Any) -> Propulsion:
    if isinstance(value, Propulsion):
        return value
    if not isinstance(value, Mapping):
        name = str(value).strip().lower()
        if name not in PRESETS:
            raise ValueError(f"is not a known drone. {did_you_mean(name, PRESETS)}")
        value = PRESETS[name]
    # The form that shares the most keys gives the most useful message about the others.
    forms: tuple[type[Propulsion], ...] = (Endurance, Measured, Rotor)
    form = max(forms, key=lambda form: sum(field.alias in value for field in form.model_fields.values()))
    return form.model_validate(value)


PropulsionChoice = Annotated[Propulsion, PlainValidator(_choose), PlainSerializer(Propulsion.to_document)]
