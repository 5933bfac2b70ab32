"""Fills a template, and words its figures. Everything is escaped, and a page needs nothing outside itself."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedflight._core import units

_TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
_DIMENSIONS = {dimension.si: dimension for dimension in units.DIMENSIONS}


def render(template: str, **values: Any) -> str:
    """`template` is a file in `templates/`. It extends "base.html", and fills the blocks `title` and `body`."""
    return _TEMPLATES.get_template(template).render(values)


def amount(value: float, unit: str, digits: int = 4) -> str:
    dimension = _DIMENSIONS.get(unit)
    return units.format_quantity(value, dimension, digits) if dimension else f"{value:.{digits}g} {unit}"


def percent(share: float) -> str:
    """Two figures, however small the share is."""
    return "under 0.0001%" if 0 < share < 1e-6 else f"{float(f'{100 * share:.2g}'):g}%"
