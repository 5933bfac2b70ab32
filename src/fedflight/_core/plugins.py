"""Packages in which each module is one choice, so that adding a choice means writing one file."""

import pkgutil
from importlib import import_module
from types import ModuleType

from fedflight._core.errors import InputError, did_you_mean


def choices(package: str) -> list[str]:
    """The names that users type: `path_curve.py` is "path-curve". A leading underscore marks shared code."""
    modules = pkgutil.iter_modules(import_module(package).__path__)
    return sorted(module.name.replace("_", "-") for module in modules if not module.name.startswith("_"))


def load_choice(package: str, name: str, what: str) -> ModuleType:
    """The module for `name`. Only the package's own modules are ever imported, whatever `name` says."""
    known = choices(package)
    if name not in known:
        raise InputError(f'"{name}" is not a known {what}. {did_you_mean(name, known)}')
    return import_module(f"{package}.{name.replace('-', '_')}")
