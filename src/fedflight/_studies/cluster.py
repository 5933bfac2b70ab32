"""Runs units on the user's own Dask cluster: connecting, and keeping a short queue of them in flight."""

import pickle
import queue
import time
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker
from distributed.comm import parse_address, parse_host_port

from fedflight._core.errors import FedflightError, InputError
from fedflight._studies.shipping import WORKER_DIED, Keep, Report, pack
from fedflight._studies.units import VERSION, Outcome, Shared, Unit, execute

_POLL_S = 0.5
# Enough that a worker has its next unit at hand while the client stores the last.
_UNITS_PER_THREAD = 3


@contextmanager
def connect(address: str) -> Iterator["Cluster"]:
    try:
        _require_address(address)
        client = Client(address, set_as_default=False, direct_to_workers=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f'No Dask scheduler answers at "{address}": {error}. Give an address like tcp://127.0.0.1:8786.'
        ) from None
    cluster = Cluster(client)
    try:
        yield cluster
    finally:
        cluster.close()


def _require_address(address: str) -> None:
    """A client that fails on a malformed address is left half open, and holds up the program's exit."""
    scheme, place = parse_address(address)
    host, port = parse_host_port(place)
    if scheme not in ("tcp", "tls") or not host or not 0 < port < 2**16:
        raise ValueError("it needs tcp:// or tls://, a host and a port")


class Cluster:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._parcels: dict[str, str] = {}

    def run(self, units: Iterator[Unit], keep: Keep, report: Report, deadline: float) -> None:
        """Hand each unit's outcome to `keep` as it comes, until none is left or `time.monotonic()` is `deadline`."""
        try:
            # Dask blames every unit that was queued on a worker that died, so each suspect is tried again alone.
            for suspect in self._run(units, keep, report, deadline):
                if self._run(iter([suspect]), keep, report, deadline):
                    keep(suspect, WORKER_DIED)
        except (OSError, CancelledError) as error:
            raise FedflightError(
                f"The Dask scheduler was lost ({error}). Finished runs are stored: run this again to go on."
            ) from None

    def close(self) -> None:
        """Leave nothing behind on a cluster that others go on using."""
        with suppress(OSError):
            for name in self._parcels.values() if self._client.status == "running" else ():
                self._client.unregister_worker_plugin(name)
        self._client.close()

    def _run(self, units: Iterator[Unit], keep: Keep, report: Report, deadline: float) -> list[Unit]:
        """Gives back the units whose workers died."""
        in_flight: dict[Future, Unit] = {}
        ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        suspects = []
        try:
            while time.monotonic() < deadline:
                threads = self._threads()
                while len(in_flight) < _UNITS_PER_THREAD * max(threads, 1) and (unit := next(units, None)):
                    future = self._submit(unit)
                    in_flight[future] = unit
                    future.add_done_callback(ended.put)
                if not in_flight:
                    break
                try:
                    future = ended.get(timeout=_POLL_S)
                except queue.Empty:
                    report("" if threads else "waiting for a worker to join")
                    continue
                if outcome := _outcome(future):
                    keep(in_flight.pop(future), outcome)
                else:
                    suspects.append(in_flight.pop(future))
                future.release()
        finally:
            for future in in_flight:
                future.release()
        return suspects

    def _threads(self) -> int:
        if self._client.status != "running":
            raise ConnectionError("the connection closed")
        return sum(self._client.nthreads().values())

    def _submit(self, unit: Unit) -> Future:
        parcels = {name: self._deliver(shared) for name, shared in unit.shared.items()}
        return self._client.submit(execute_packed, VERSION, pack((unit.function, unit.plain)), parcels, pure=False)

    def _deliver(self, shared: Shared) -> str:
        if shared.digest not in self._parcels:
            name = f"fedflight-{uuid.uuid4().hex}"
            self._client.register_plugin(Parcel(pack(shared.value)), name=name)
            self._parcels[shared.digest] = name
        return self._parcels[shared.digest]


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


def _outcome(future: Future) -> Outcome | None:
    """None if the unit's worker died."""
    try:
        return future.result()
    except KilledWorker:
        return None
    except (ImportError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"The cluster cannot load a run: {error}. Install the same versions of Python, fedflight and whatever "
            "your own code imports on the scheduler and on every worker."
        ) from None
