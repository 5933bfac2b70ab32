"""How a unit gets to a worker that shares no disk with the client, and what the worker does with it."""

import pickle
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import cloudpickle
from distributed import WorkerPlugin, get_worker

from fedflight._core.errors import InputError
from fedflight._core.fingerprint import Fingerprint
from fedflight._studies.units import VERSION, Outcome, execute


def pack(value: Any) -> bytes:
    """Pickle `value` along with whatever of the user's own code it reaches, so that workers need not import that."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in Fingerprint(value).own_modules if module.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(value)
    except (TypeError, RuntimeError, pickle.PicklingError) as error:
        raise InputError(
            f"{getattr(value, '__qualname__', 'An input')} cannot be sent to a worker: {error}. "
            "Create that object inside the function, or run in one process with 0 workers."
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class Parcel(WorkerPlugin):
    """A shared input. The scheduler gives a plugin to every worker, also to one that joins or restarts later."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self._packed)


def execute_packed(version: str, packed: bytes, parcels: Mapping[str, str]) -> Outcome:
    """What this raises is a fault of the cluster's set-up, not of the unit, and so is never stored."""
    if version != VERSION:
        raise RuntimeError(f"it has fedflight {VERSION}, and the client has {version}")
    function, inputs = pickle.loads(packed)
    plugins: Mapping[str, Any] = get_worker().plugins
    return execute(function, inputs | {name: plugins[parcel].value for name, parcel in parcels.items()})
