"""The other files that a scenario names: site lists, airspace outlines and training data."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedflight._core.errors import InputError, blaming
from fedflight._core.places import Site
from fedflight._core.schema import Document
from fedflight._files.sites.reader import read_sites
from fedflight._files.sites.source import Source
from fedflight._fleet.scenario import Uav
from fedflight._flying_server.scenario import Device

SITE_TYPES: dict[str, type[Site]] = {"devices": Device, "uavs": Uav, "targets": Site}


def anchor_paths(document: Document, folder: Path) -> None:
    """Make each relative path in `document` absolute, from `folder`, in place."""
    for table, key in _path_keys(document, folder):
        if isinstance(written := table.get(key), str) and written and not re.search(r"://|\0", written):
            table[key] = str(_local_path(written, folder))


def inline_files(document: Document) -> None:
    """Replace each reference to a site or airspace file by what the file holds, in place."""
    for name, site_type in SITE_TYPES.items():
        table = _table(document, name)
        if "file" not in table:
            continue
        reference = {key: table.pop(key) for key in Source.model_fields if key in table}
        if not isinstance(changes := table.get("sites", {}), dict):
            raise InputError(f"{name} has both file and sites. Keep one of the two.")
        table["sites"] = read_sites(_source(name, reference), site_type)
        _change_sites(name, table["sites"], changes)
    if {"no_fly_file", "fence_file"} & set(airspace := _table(document, "airspace")):
        _inline_airspace(airspace)


def _change_sites(name: str, sites: list[Document], changes: Document) -> None:
    """An override such as devices.sites.pump.cpu is made before the file is read, so it is applied here."""
    by_id = {f"{name[0]}{number}": site for number, site in enumerate(sites, 1) if "id" not in site}
    by_id |= {site["id"]: site for site in sites if "id" in site}
    for site_id, values in changes.items():
        if site_id not in by_id or not isinstance(values, dict):
            raise InputError(f"{name}.sites.{site_id} must name a site of the file, and then one of its keys.")
        by_id[site_id].update(values)


def _inline_airspace(airspace: Document) -> None:
    """Zones from a file join those written inline."""
    from fedflight._files.sites.outlines import read_fence, read_zones  # Shapely is slow to import.

    zones = []
    if "no_fly_file" in airspace:
        zones += read_zones(_source("airspace.no_fly_file", airspace.pop("no_fly_file")))
    if "fence_file" in airspace:
        if "fence" in airspace:
            raise InputError("airspace has both fence and fence_file. Keep one of the two.")
        airspace["fence"], holes = read_fence(_source("airspace.fence_file", airspace.pop("fence_file")))
        zones += holes
    if isinstance(inline := airspace.get("no_fly", []), list | tuple):
        airspace["no_fly"] = [*inline, *zones]


def _source(key: str, written: Any) -> Source:
    with blaming(key):
        return Source.from_document(written if isinstance(written, dict) else {"file": written})


def _path_keys(document: Document, folder: Path) -> Iterator[tuple[Document, str]]:
    airspace, training = _table(document, "airspace"), _table(document, "training")
    files = [(_table(document, name), "file") for name in SITE_TYPES]
    for key in ("no_fly_file", "fence_file"):
        files += [(airspace, key), (_table(airspace, key), "file")]
    for table, key in [*files, (training, "data"), (training, "split")]:
        if isinstance(table.get(key), Path):
            table[key] = str(folder.absolute() / table[key])
    yield from files
    yield from ((training, key) for key in ("data", "split") if _is_path(training.get(key), folder))


def _is_path(value: object, folder: Path) -> bool:
    """As against a built-in name, which may end in a number, like "dirichlet:0.5"."""
    if not isinstance(value, str):
        return False
    has_suffix = Path(value).suffix[1:2].isalpha()
    return "/" in value or "\\" in value or has_suffix or os.path.exists(folder / value)  # noqa: PTH110


def _local_path(written: str, folder: Path) -> Path:
    """A scenario written on Windows may part its folders by backslashes."""
    path = folder / os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111
    return Path(os.path.realpath(path.parent), path.name)


def _table(parent: Document, name: str) -> Document:
    table = parent.get(name)
    return table if isinstance(table, dict) else {}
