"""Code that the user names on the command line. Nothing read from a file may come here."""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from fedflight._core.errors import InputError


def import_callable(reference: str) -> Callable[..., Any]:
    """The function that "pkg.module:function" names. As with `python -m`, the working directory is searched."""
    module, _, name = reference.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = getattr(import_module(module.removesuffix(".py")), name)
    except Exception as error:
        raise InputError(f"{reference} cannot be loaded: {error!r}. Name it like pkg.module:function.") from error
    if not callable(found):
        raise InputError(f"{reference} is not a function. Name one like pkg.module:function.")
    return found
