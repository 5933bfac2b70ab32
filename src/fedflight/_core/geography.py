"""Between WGS 84 degrees and local metres, by an azimuthal equidistant projection about an origin."""

import numpy as np
from pyproj import Proj

from fedflight._core.arrays import Array
from fedflight._core.places import Origin


def to_metres(lat_lon: Array, origin: Origin) -> Array:
    """(n, 2) latitudes and longitudes as (n, 2) metres east and north."""
    return np.column_stack(_projection(origin)(lat_lon[:, 1].tolist(), lat_lon[:, 0].tolist()))


def to_degrees(positions_m: Array, origin: Origin) -> Array:
    """(n, 2) metres east and north as (n, 2) latitudes and longitudes."""
    lon, lat = _projection(origin)(positions_m[:, 0].tolist(), positions_m[:, 1].tolist(), inverse=True)
    return np.column_stack([lat, lon])


def _projection(origin: Origin) -> Proj:
    return Proj(proj="aeqd", lat_0=origin.lat, lon_0=origin.lon, ellps="WGS84")
