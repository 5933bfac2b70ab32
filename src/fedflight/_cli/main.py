"""Finds the command, runs it, and turns every error into a message and an exit status."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from fedflight._cli import commands, output
from fedflight._core.errors import FedflightError, Infeasible, InputError
from fedflight._core.plugins import choices

# A last collection of all that Numba and SciPy load would add a fifth to a short command's time.
atexit.register(gc.freeze)


class _Interrupted(FedflightError):
    exit_status = 130


def build_app(names: Sequence[str]) -> App:
    app = App(
        name="fedflight",
        help="Plan, prove, train and export federated-learning missions flown by drones.",
        default_parameter=Parameter(negative=()),
        help_format="plaintext",
        suppress_keyboard_interrupt=False,
    )
    for name in names:
        app.command(getattr(import_module(f"{commands.__name__}.{name}"), name))
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 a check failed or no plan was found, 2 bad input, 3 no plan exists."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    as_json = "--json" in arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An id may not fit the terminal's encoding.
    try:
        app = build_app(choices(commands.__name__))
        return app(arguments, exit_on_error=False, print_error=False, result_action="return_value") or 0
    except CycloptsError as error:
        return _fail(InputError(f"{error} See fedflight --help."), as_json)
    except FedflightError as error:
        return _fail(error, as_json)
    except OSError as error:
        return _fail(InputError(f"{error.filename or 'A file'}: {error.strerror or error}."), as_json)
    except KeyboardInterrupt:
        return _fail(_Interrupted("Interrupted. Training and studies resume if you run the command again."), as_json)


def _fail(error: FedflightError, as_json: bool) -> int:
    output.say(str(error))
    if as_json:
        proof = {"cause": error.cause, "remedies": error.remedies} if isinstance(error, Infeasible) else {}
        output.print_json({"error": str(error), "exit_status": error.exit_status, **proof})
    return error.exit_status
