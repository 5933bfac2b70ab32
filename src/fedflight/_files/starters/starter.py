"""Fills a kind's template for a site."""

import os
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple

import tomli_w

from fedflight._core.errors import InputError, blaming, did_you_mean
from fedflight._files.places import SITE_TYPES
from fedflight._files.sites.reader import read_sites
from fedflight._files.sites.source import Source
from fedflight._files.starters.ground import Ground, inline_sites
from fedflight._files.starters.sizing import size_fleet, size_flying_server

_KINDS = {"flying-server": ("devices", size_flying_server), "fleet": ("targets", size_fleet)}


class Starter(NamedTuple):
    """A scenario's text, and how many of its batteries a simple plan would take."""

    text: str
    batteries: float


def starter_for(kind: str, source: Source | None, folder: Path) -> Starter:
    """A scenario to be saved in `folder`, over the sites of `source` or over made-up ones."""
    if kind not in _KINDS:
        raise InputError(f'"{kind}" is not a kind of mission. {did_you_mean(kind, _KINDS)}')
    table, size = _KINDS[kind]
    if source is None:
        ground = Ground.made_up()
        places = inline_sites([ground.place(position_m) for position_m in ground.positions_m])
        sites = f'# These places are made up. For your own, put file = "sites.csv" in the place of sites.\n{places}'
    else:
        listed = read_sites(source, SITE_TYPES[table])
        with blaming(source.path):
            ground = Ground.of(listed)
        sites = _reference(source, folder)
    template = Template(files(__package__).joinpath(f"{kind}.toml").read_text(encoding="utf-8"))
    figures, batteries = size(ground)
    return Starter(template.substitute(figures, sites=sites, **ground.airspace_example()), batteries)


def _reference(source: Source, folder: Path) -> str:
    path = source.path.parent.resolve() / source.path.name
    relative = os.path.relpath(path, folder.resolve()) if path.drive == folder.resolve().drive else path
    keys = source.to_document() | {"file": Path(relative).as_posix()}
    lines = [tomli_w.dumps({key: value}) for key, value in keys.items() if key != "columns"]
    lines += [f"columns.{tomli_w.dumps({key: header})}" for key, header in source.columns.items()]
    return "".join(lines).rstrip()
