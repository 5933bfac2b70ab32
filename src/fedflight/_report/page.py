"""Fills a template. Everything is escaped, and a page needs nothing outside itself."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: Any) -> str:
    """`template` is a file in `templates/`. It extends "base.html", and fills the blocks `title` and `body`."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    loader = PackageLoader(__package__)
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
