"""GeoPackages and shapefiles, through GDAL.

GDAL picks its driver by a file's name and content, and some drivers open other files or URLs. So it only ever sees
a private copy under a plain name, and only after the first bytes have shown the format to be the expected one.
"""

import sqlite3
import warnings
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from fedflight._core.errors import InputError
from fedflight._core.limits import MAX_SITE_FILE_BYTES, MAX_SITES
from fedflight._core.storage import require_file
from fedflight._files.sites.features import Feature, Layer, as_text, unzip

_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_SHAPEFILE_START = (9994).to_bytes(4, "big")
_SQLITE_START = b"SQLite format 3\0"


def read_geopackage(path: Path) -> list[Layer]:
    content = path.read_bytes()
    if not content.startswith(_SQLITE_START):
        raise InputError("this is not a GeoPackage. Export it again, or correct its suffix.")
    with TemporaryDirectory() as folder:
        copy = Path(folder, "places.gpkg")
        copy.write_bytes(content)
        return [_read_layer(copy, name, name) for name in _stored_layers(copy)]


def read_shapefile(path: Path) -> list[Layer]:
    parts = [
        part for part in path.parent.iterdir() if part.stem == path.stem and part.suffix.lower() in _SHAPEFILE_PARTS
    ]
    for part in parts:
        require_file(part, MAX_SITE_FILE_BYTES)
    return _shapefiles({part: part.read_bytes() for part in parts})


def read_zipped_shapefiles(path: Path) -> list[Layer]:
    layers = _shapefiles(dict(unzip(path, _SHAPEFILE_PARTS).items()))
    if not layers:
        raise InputError("this archive holds no shapefile. Unpack it, and name the file of places.")
    return layers


def _shapefiles(files: Mapping[PurePath, bytes]) -> list[Layer]:
    layers = []
    for main in [name for name in files if name.suffix.lower() == ".shp"]:
        parts = {name.suffix.lower(): files[name] for name in files if name.with_suffix("") == main.with_suffix("")}
        if not parts[".shp"].startswith(_SHAPEFILE_START):
            raise InputError(f"{main.name} is not a shapefile. Export it again, or correct its suffix.")
        if ".shx" not in parts:
            raise InputError(f"{main.stem}.shx is missing. Keep a shapefile's .shp, .shx, .dbf and .prj together.")
        with TemporaryDirectory() as folder:
            for suffix, content in parts.items():
                Path(folder, f"places{suffix}").write_bytes(content)
            layers.append(_read_layer(Path(folder, "places.shp"), "places", main.stem))
    return layers


def _stored_layers(copy: Path) -> list[str]:
    """The layers that are plain tables. Views, triggers and virtual tables can run code, so the copy loses them."""
    try:
        with closing(sqlite3.connect(copy)) as database:
            database.executescript("PRAGMA writable_schema = ON; DELETE FROM sqlite_master WHERE rootpage = 0;")
        with closing(sqlite3.connect(copy)) as database:
            stored = "table_name IN (SELECT name FROM sqlite_master)"
            query = f"SELECT table_name FROM gpkg_contents WHERE data_type = 'features' AND {stored}"
            return [name for (name,) in database.execute(query)]
    except sqlite3.Error as error:
        raise InputError(f"this is not a readable GeoPackage ({error}). Export it again.") from None


def _read_layer(copy: Path, layer: str, name: str) -> Layer:
    try:
        with warnings.catch_warnings(action="ignore"):  # Of heights and measures, which are dropped on purpose.
            about, _, geometries, fields = pyogrio.raw.read(
                copy, layer=layer, force_2d=True, max_features=MAX_SITES + 1, datetime_as_string=True
            )
        shapes = shapely.from_wkb(geometries, on_invalid="fix")
    except (DataSourceError, DataLayerError, shapely.errors.ShapelyError, UnicodeError) as error:
        cause = str(error).replace(str(copy), name)
        raise InputError(f'the layer "{name}" cannot be read ({cause}). Export it again.') from None
    columns = {
        field: list(map(as_text, values.tolist())) for field, values in zip(about["fields"], fields, strict=True)
    }
    features = [
        Feature(row + 1, shape, {field: values[row] for field, values in columns.items()})
        for row, shape in enumerate(shapes)
    ]
    is_undefined = about["crs"] is None or "Undefined" in about["crs"][:40]
    return Layer(name, features, None if is_undefined else about["crs"])
