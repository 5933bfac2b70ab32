"""What a leg costs one drone in a steady wind."""

import math
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PlainSerializer, PlainValidator

from fedflight._core import units
from fedflight._core.arrays import Array
from fedflight._core.schema import SpeedOrZero, Table
from fedflight._physics.propulsion import PowerCurve, Propulsion

_COMPASS = ("N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE", "S", "SSW", "SW", "WSW", "W", "WNW", "NW", "NNW")


def _bearing_deg(value: object) -> float:
    point = str(value).strip().upper()
    bearing = 22.5 * _COMPASS.index(point) if point in _COMPASS else units.parse_quantity(value, units.ANGLE)
    if not 0 <= bearing <= 360:
        raise ValueError('must be from "0 deg" to "360 deg", or a compass point such as "WSW".')
    return bearing


Bearing = Annotated[
    float,
    PlainValidator(_bearing_deg, json_schema_input_type=str),
    PlainSerializer(lambda bearing: units.exact_quantity(bearing, units.ANGLE)),
]


class Wind(Table):
    """A steady wind as forecasts give it: `from` is where it comes from, clockwise from north."""

    speed_mps: SpeedOrZero
    from_deg: Bearing = Field(alias="from")

    @property
    def velocity_mps(self) -> Array:
        """Where the air goes, east and north."""
        bearing = math.radians(self.from_deg)
        return -self.speed_mps * np.array([math.sin(bearing), math.cos(bearing)])


@dataclass(frozen=True, eq=False)
class Flight:
    """A drone in a wind. Speeds are airspeeds, and turns take no time.

    Take-off and landing are vertical, and cost nothing unless the scenario counts them.
    """

    curve: PowerCurve
    wind_mps: Array
    takeoff_s: float = 0.0
    landing_s: float = 0.0
    takeoff_j: float = 0.0
    landing_j: float = 0.0

    @classmethod
    def of(cls, propulsion: Propulsion, wind: Wind | None, climb_m: float) -> Self:
        """`climb_m` is the altitude if take-off and landing count, and zero if not."""
        curve = propulsion.curve()
        up_w, down_w = propulsion.vertical_powers_w()
        up_s, down_s = climb_m / propulsion.climb_speed_mps, climb_m / propulsion.descent_speed_mps
        return cls(curve, wind.velocity_mps if wind else np.zeros(2), up_s, down_s, up_s * up_w, down_s * down_w)

    @property
    def wind_speed_mps(self) -> float:
        return float(np.hypot(*self.wind_mps))

    @property
    def hover_power_w(self) -> float:
        """Holding a position means flying into the wind at its speed."""
        return float(self.power_w(self.wind_speed_mps))

    def power_w(self, airspeed_mps: ArrayLike) -> Array:
        return self.curve.power_w(airspeed_mps)

    def leg_time_s(self, leg_m: Array, airspeed_mps: Array | float) -> Array:
        """(sqrt((w.d)^2 + (v^2 - |w|^2) |d|^2) - w.d) / (v^2 - |w|^2), for legs d of shape (..., 2).

        It is infinite for a leg of any length at an airspeed that does not beat the wind.
        """
        along, square = leg_m @ self.wind_mps, np.sum(leg_m**2, axis=-1)
        surplus = np.maximum(airspeed_mps, 0) ** 2 - self.wind_speed_mps**2
        with np.errstate(divide="ignore", invalid="ignore"):
            time = square / (np.sqrt(along**2 + surplus * square) + along)
        return np.where(square == 0, 0.0, np.where(surplus > 0, time, np.inf))

    def time_metric(self, airspeed_mps: float) -> tuple[Array, Array]:
        """A (2, 2) `stretch` and a (2,) `drift` with which a leg d takes |stretch d| + drift . d.

        The drift sums to the same over every path between two points, so shortest paths depend on the norm alone.
        """
        wind, surplus = self.wind_mps, airspeed_mps**2 - self.wind_speed_mps**2
        across = math.sqrt(surplus)
        return (across * np.eye(2) + np.outer(wind, wind) / (airspeed_mps + across)) / surplus, -wind / surplus
