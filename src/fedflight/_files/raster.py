"""A raster of elevations on disk: where its cells lie, what its values mean, and which of them are gaps."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyproj
import rasterio
from pydantic import BeforeValidator
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError

from fedflight._core.arrays import Array, BoolArray
from fedflight._core.errors import InputError, blaming
from fedflight._core.places import Name
from fedflight._core.schema import Count, Number
from fedflight._core.storage import require_file
from fedflight._files.sites.crs import LOCAL, WGS84, could_be_degrees, crs_code, on_the_globe
from fedflight._files.sites.source import LocalFile

# Other drivers, such as VRT's and WMS's, read the files and URLs that their input names.
_DRIVERS = {
    **dict.fromkeys((".tif", ".tiff", ".gtiff"), "GTiff"),
    **dict.fromkeys((".hgt", ".hgt.zip"), "SRTMHGT"),
    **dict.fromkeys((".asc", ".txt"), "AAIGrid"),
}
_MAX_BYTES = 10**13
_CACHE_BYTES = 32 * 2**20

_UNITS_M = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet", "international foot"), 0.3048),
    **dict.fromkeys(("us-ft", "ftus", "foot_us", "us survey foot", "us survey feet"), 1200 / 3937),
    **dict.fromkeys(("cm", "centimetre", "centimeter"), 0.01),
}
_STATE_THE_UNIT = 'Set terrain.unit = "ft" or "m".'
# The Dead Sea's shore and Everest, with room for any datum.
_LOWEST_M, _HIGHEST_M = -500.0, 9000.0
# Programs round a mark such as -3.4e38 each in their own way.
_VAST = 1e30
# Heights from a GPS and from a map differ by this much over most land, by their datums alone.
_DATUM_GAP_M = 50.0
_LEAST_WALL_M, _WALL_OVER_STEP = 3.0, 4.0
_PROBED_ROWS = 8


def _as_values(written: object) -> object:
    if isinstance(written, str) and written.strip().lower() == "none":
        return ()
    return written if isinstance(written, list | tuple) else (written,)


def _unit_name(written: object) -> object:
    unit_m = _UNITS_M.get(str(written).strip().lower())
    return next((name for name, known_m in _UNITS_M.items() if known_m == unit_m), written)


class RasterSource(LocalFile):
    """The keys of [terrain] that say how to read its file. `nodata` adds to the value that the file declares."""

    crs: Name | None = None
    unit: Annotated[Literal["m", "ft", "us-ft", "cm"], BeforeValidator(_unit_name)] | None = None
    nodata: Annotated[tuple[Number, ...], BeforeValidator(_as_values)] | None = None
    band: Count = 1


@contextmanager
def open_raster(source: RasterSource, near: Array | None = None) -> Iterator["Raster"]:
    """`near` is the latitude and longitude of a place on the raster, by which a lost coordinate system is guessed."""
    path = source.path
    require_file(path, _MAX_BYTES)
    with blaming(path), _offline(), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        driver = next((driver for end, driver in _DRIVERS.items() if path.name.lower().endswith(end)), None)
        if driver is None:
            raise InputError(f"this type of file cannot be read. Convert it, as QGIS can, to: {', '.join(_DRIVERS)}.")
        try:
            with _opened(path.absolute(), driver) as (described, alone):
                yield Raster(described, alone, source, near)
        except (RasterioError, CRSError):
            naming = " A tile must keep its name, like N43E007.hgt." * (driver == "SRTMHGT")
            raise InputError(f"this is damaged, or not what its suffix says. Export it again.{naming}") from None


@contextmanager
def _opened(path: Path, driver: str) -> Iterator[tuple[Any, Any]]:
    """The raster twice: with the files beside it, which may place it on the map, and alone, for its cells.

    GDAL opens a mask, an overview or an .aux file with any driver. It looks for the first two once cells are read.
    """
    has_aux = any(Path(f"{base}.{end}").exists() for base in (path, path.with_suffix("")) for end in ("aux", "AUX"))
    with rasterio.Env(GDAL_PAM_ENABLED=not has_aux), rasterio.open(path, driver=driver) as described:
        _ = described.meta, described.units, described.scales, described.offsets  # GDAL reads these when first asked.
        with (
            rasterio.Env(GDAL_PAM_ENABLED=False, GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"),
            rasterio.open(path, driver=driver) as alone,
        ):
            yield described, alone


@contextmanager
def _offline() -> Iterator[None]:
    """PROJ_NETWORK in the environment would have PROJ fetch grids."""
    was_online = pyproj.network.is_network_enabled()
    pyproj.network.set_network_enabled(False)
    try:
        with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
            yield
    finally:
        pyproj.network.set_network_enabled(was_online)


class Raster:
    """An open raster. Its cells are (row, column) pairs, which are whole at a cell's centre.

    `remarks` has what was assumed in reading it.
    """

    def __init__(self, dataset: Any, alone: Any, source: RasterSource, near: Array | None) -> None:
        self._dataset, self._alone, self._source, self._band = dataset, alone, source, source.band - 1
        self.shape = np.array(dataset.shape)
        self.remarks: list[str] = []
        self._require_elevations()
        whole = self._coordinate_system(near)
        self.crs, *vertical = whole.sub_crs_list or [whole]
        try:
            self._from_degrees = pyproj.Transformer.from_crs(WGS84, self.crs, always_xy=True)
        except pyproj.exceptions.ProjError:
            raise InputError(f"{self.crs.name} is not tied to WGS 84. {self._name_the_crs(near)}") from None
        if not self._is_on_earth():
            west, south, east, north = dataset.bounds
            raise InputError(
                f"the coordinate system is given as {self.crs.name}, in which ({west:.7g}, {south:.7g}) to "
                f"({east:.7g}, {north:.7g}) is no place on Earth. {self._name_the_crs(near)}"
            )
        stated_m = self._unit_m(vertical[0] if vertical else None)
        self.unit_m, self._is_unit_assumed = stated_m or 1.0, stated_m is None

    def cells(self, lat_lon: Array) -> Array:
        x, y = map(np.array, self._from_degrees.transform(lat_lon[:, 1].tolist(), lat_lon[:, 0].tolist()))
        if self.crs.is_geographic:  # A raster may count longitude from 0 to 360, or span the 180th meridian.
            x += 360 * np.round((self._corners[:, 0].mean() - x) / 360)
        inverse = ~self._dataset.transform
        with np.errstate(invalid="ignore"):
            return np.c_[inverse.d * x + inverse.e * y + inverse.f, inverse.a * x + inverse.b * y + inverse.c] - 0.5

    def degrees(self, cells: Array) -> Array:
        """The latitude and longitude of (n, 2) cells."""
        x, y = self._coordinates(cells).T.tolist()
        lon, lat = self._from_degrees.transform(x, y, direction="INVERSE")
        with np.errstate(invalid="ignore"):
            return np.c_[lat, (np.array(lon) + 180) % 360 - 180]

    def holds(self, lat_lon: Array) -> BoolArray:
        cells = self.cells(lat_lon)
        return np.all((cells >= -0.5) & (cells <= self.shape - 0.5), axis=1)

    def place(self, cell: Array) -> str:
        return on_the_globe(self.degrees(cell[None])[0, ::-1])

    def heights_m(self, rows: range, columns: range) -> Array:
        """A window's metres above the sea, as 32-bit floats. A gap is not a number. Doubtful values are refused."""
        heights_m = self._read_m(rows, columns)
        lowest_m, highest_m = np.fmin.reduce(heights_m, axis=None), np.fmax.reduce(heights_m, axis=None)

        def refusal(height_m: float, fault: str, remedy: str = "") -> InputError:
            within = np.unravel_index(np.argmax(heights_m == height_m), heights_m.shape)
            cell = np.add(within, (rows.start, columns.start))
            value = str(self._values(*(range(index, index + 1) for index in cell))[0, 0]).removesuffix(".0")
            known = [f"{known:.9g}" for known in self._source.nodata or ()]
            nodata = f"[{', '.join([*known, value])}]" if known else value
            return InputError(
                f"the value {value} at {self.place(cell)} {fault}. "
                f"If it marks a gap, set terrain.nodata = {nodata}. {remedy}".strip()
            )

        if lowest_m < _LOWEST_M:
            raise refusal(lowest_m, "is lower than any land")
        if highest_m > _HIGHEST_M:
            may_be_feet = self._is_unit_assumed and highest_m * _UNITS_M["ft"] < _HIGHEST_M
            remedy = 'If heights are in feet, set terrain.unit = "ft".' * bool(may_be_feet)
            raise refusal(highest_m, "is higher than any land", remedy)
        # An SRTM tile marks its own voids, and its zeros are the sea.
        if self._source.nodata is None and self._dataset.driver != "SRTMHGT":
            for filler_m in sorted({0.0, lowest_m}):
                if lowest_m <= filler_m <= 0 and self._is_walled_in(heights_m, filler_m):
                    remedy = 'If it is real ground, set terrain.nodata = "none".'
                    raise refusal(filler_m, "lies far below the ground beside it", remedy)
        return heights_m

    def require_metres(self, read_m: Array, surveyed_m: Array) -> None:
        """Refuse heights of no stated unit that match the surveyed ones only as feet. Either may have gaps."""
        if not self._is_unit_assumed or not (is_known := ~np.isnan(read_m + surveyed_m)).any():
            return
        read, surveyed = np.median(read_m[is_known]), np.median(surveyed_m[is_known])
        if abs(read - surveyed) > max(_DATUM_GAP_M, 4 * abs(read * _UNITS_M["ft"] - surveyed)):
            raise InputError(
                f"the ground reads {read:.0f} where the sites' own elevation is {surveyed:.0f} m, so the heights "
                f"seem to be feet. {_STATE_THE_UNIT}"
            )

    def _values(self, rows: range, columns: range) -> Any:
        return self._alone.read(self._band + 1, window=((rows.start, rows.stop), (columns.start, columns.stop)))

    def _read_m(self, rows: range, columns: range) -> Array:
        dataset, band, values = self._dataset, self._band, self._values(rows, columns)
        is_gap = np.isinf(values)
        if MaskFlags.per_dataset in self._alone.mask_flag_enums[band]:
            window = (rows.start, rows.stop), (columns.start, columns.stop)
            is_gap |= self._alone.read_masks(band + 1, window=window) == 0
        with np.errstate(over="ignore", invalid="ignore"):
            for nodata in {dataset.nodatavals[band], *(self._source.nodata or ())} - {None}:
                is_gap |= values == nodata if abs(nodata) < _VAST else np.abs(values) >= _VAST
            heights_m = values.astype(np.float32, copy=False)
            heights_m[is_gap] = np.nan
            heights_m *= dataset.scales[band] * self.unit_m
            heights_m += dataset.offsets[band] * self.unit_m
        return heights_m

    def _is_walled_in(self, heights_m: Array, level_m: float) -> bool:
        """Whether the cells at a level end in a wall, as filled gaps do, and not in a slope, as a shore does."""
        is_level = heights_m == level_m
        if not is_level.any():
            return False
        walls_m, steps_m = [], []
        for grid_m, at_level in ((heights_m, is_level), (heights_m.T, is_level.T)):
            rises_m = np.abs(np.diff(grid_m, axis=0))
            is_known = ~np.isnan(rises_m)
            walls_m.append(rises_m[is_known & (at_level[1:] != at_level[:-1])])
            steps_m.append(rises_m[is_known & ~at_level[1:] & ~at_level[:-1]])
        wall_m, step_m = np.concatenate(walls_m), np.concatenate(steps_m)
        if not wall_m.size:
            return not step_m.size and self._is_walled_in_elsewhere(level_m)
        usual_m, steepest_m = (step_m.mean(), step_m.max()) if step_m.size else (0.0, 0.0)
        is_mostly_wall = np.median(wall_m) > max(_LEAST_WALL_M, _WALL_OVER_STEP * usual_m)
        return bool(is_mostly_wall or wall_m.max() > _WALL_OVER_STEP * max(_LEAST_WALL_M, steepest_m))

    def _is_walled_in_elsewhere(self, level_m: float) -> bool:
        """For a window that is all at one level: what a few whole rows of the raster show."""
        rows, columns = self.shape
        probed = np.linspace(0, rows - 1, _PROBED_ROWS + 2, dtype=int)[1:-1]
        probes_m = (self._read_m(range(row, row + 1), range(columns)) for row in probed)
        return any(
            self._is_walled_in(probe_m, level_m) for probe_m in probes_m if (np.abs(probe_m - level_m) > 0).any()
        )

    def _require_elevations(self) -> None:
        dataset = self._dataset
        if self._band >= dataset.count:
            raise InputError(f"terrain.band = {self._band + 1}, and the file has {dataset.count}. Lower it.")
        if "OVERVIEW_FILE" in map(str.upper, self._alone.tags(ns="OVERVIEWS")):
            raise InputError("this names another file for its overviews, and none is opened. Export it without them.")
        if dataset.transform.is_identity or dataset.transform.is_degenerate:
            raise InputError("this does not say where its cells lie. Export it as a GeoTIFF with coordinates.")
        is_coloured = dataset.colorinterp[self._band] not in (ColorInterp.gray, ColorInterp.undefined)
        if is_coloured or "complex" in dataset.dtypes[self._band]:
            raise InputError("this is a picture, and has no elevations. Name the elevation model itself.")
        if dataset.count > 1 and "band" not in self._source.model_fields_set:
            self.remarks.append(f"took the first of {dataset.count} bands (terrain.band names another)")

    def _coordinate_system(self, near: Array | None) -> pyproj.CRS:
        stated, own = self._source.crs, self._dataset.crs
        if not (stated or own):
            raise InputError(f"this names no coordinate system. {self._name_the_crs(near)}")
        try:
            if stated and crs_code(stated) == LOCAL:
                raise InputError("plain metres are not on the map.")
            crs = pyproj.CRS(crs_code(stated) if stated else own.to_wkt())
        except (InputError, pyproj.exceptions.ProjError):
            named = f'terrain.crs = "{stated}"' if stated else "its coordinate system"
            raise InputError(f"{named} is no known code. {self._name_the_crs(near)}") from None
        horizontal = (crs.sub_crs_list or [crs])[0]
        names_a_file = any(word in horizontal.to_wkt() for word in ("PARAMETERFILE", "grids="))
        if names_a_file or not (horizontal.is_geographic or horizontal.is_projected):
            raise InputError(f'the coordinate system "{crs.name}" cannot be placed. {self._name_the_crs(near)}')
        return crs

    def _name_the_crs(self, near: Array | None) -> str:
        """The remedy for a missing or wrong system, with the likeliest one."""
        if near is not None:
            lat, lon = near
            utm = f"EPSG:{(32601 if lat >= 0 else 32701) + int((lon + 180) % 360 // 6)}"
            for code in (WGS84, utm):
                point = pyproj.Transformer.from_crs(WGS84, code, always_xy=True).transform(lon, lat)
                if np.all((self._corners.min(axis=0) <= point) & (point <= self._corners.max(axis=0))):
                    return f'In {pyproj.CRS(code).name} it holds the site. If that is it, set terrain.crs = "{code}".'
        example = WGS84 if could_be_degrees(self._corners) else "EPSG:32611"
        return f'Name the right one, like terrain.crs = "{example}".'

    def _is_on_earth(self) -> bool:
        if self.crs.is_geographic:
            return bool((np.abs(self._corners) <= (361, 91)).all())
        return bool(np.isfinite(self.degrees(self.shape[None] / 2)).all())

    def _unit_m(self, vertical: pyproj.CRS | None) -> float | None:
        """The unit of the heights, if anything states it. Where nothing does and metres are in doubt, it is refused."""
        if self._source.unit:
            return _UNITS_M[self._source.unit]
        named = (self._dataset.units[self._band] or "").strip()
        if named and named.lower() not in _UNITS_M:
            raise InputError(f'the heights are in "{named[:40]}", which is no known unit. {_STATE_THE_UNIT}')
        stated_m = [_UNITS_M[named.lower()]] if named else []
        stated_m += [vertical.axis_info[0].unit_conversion_factor] if vertical else []
        if stated_m and not math.isclose(min(stated_m), max(stated_m), rel_tol=1e-4):
            raise InputError(f"the band and the coordinate system differ on the heights' unit. {_STATE_THE_UNIT}")
        if stated_m:
            return stated_m[0]
        if self.crs.is_projected and (axis := self.crs.axis_info[0]).unit_conversion_factor != 1:
            raise InputError(
                f"the grid's unit is the {axis.unit_name}, and the heights may be feet or metres. {_STATE_THE_UNIT}"
            )
        if self._dataset.dtypes[self._band] == "uint8":
            raise InputError(
                "the values are bytes, as in a picture of shaded relief. "
                'Name the elevation model itself or, if they are heights, set terrain.unit = "m".'
            )
        return None

    @cached_property
    def _corners(self) -> Array:
        return self._coordinates(np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * self.shape - 0.5)

    def _coordinates(self, cells: Array) -> Array:
        (row, column), to = cells.T + 0.5, self._dataset.transform
        return np.c_[to.a * column + to.b * row + to.c, to.d * column + to.e * row + to.f]
