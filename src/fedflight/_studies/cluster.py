"""The client's side of Dask: starting local workers, connecting, and keeping a short queue of units in flight."""

import os
import queue
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import chain

from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker
from distributed.comm import parse_address, parse_host_port

from fedflight._core.errors import FedflightError, InputError
from fedflight._studies import local_cluster
from fedflight._studies.shipping import Parcel, execute_packed, pack
from fedflight._studies.units import VERSION, Outcome, Shared, Unit

_POLL_S = 0.5
# Enough that a worker has its next unit at hand while the client stores the last.
_UNITS_PER_THREAD = 3
_WORKER_DIED = Outcome(
    error="Each worker that took this run died. It may crash, or need more memory than there is.",
    error_type="KilledWorker",
)

Keep = Callable[[Unit, Outcome], None]
Report = Callable[[str], None]


@contextmanager
def local_scheduler(workers: int | None, most: int) -> Iterator[str]:
    """The address of a new scheduler with single-threaded workers, all on the loopback interface."""
    command = [sys.executable, "-P", "-m", local_cluster.__name__, str(workers or min(CPU_COUNT, most))]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)}
    # In a session of its own it does not hear Ctrl-C, which is this process's to answer.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment, start_new_session=True
    ) as host:
        try:
            if not (address := next(iter(host.stdout or ()), "").strip()):
                raise FedflightError("The local workers did not start. With 0 workers, runs stay in this process.")
            yield address
        finally:
            host.communicate()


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

    def run(self, first: Unit, rest: Iterator[Unit], keep: Keep, report: Report, deadline: float) -> None:
        """Hand each unit's outcome to `keep` as it comes, until none is left or `time.monotonic()` is `deadline`."""
        try:
            # Dask blames every unit that was queued on a worker that died, so each suspect is tried again alone.
            for suspect in self._run(chain([first], rest), keep, report, deadline):
                if self._run(iter([suspect]), keep, report, deadline):
                    keep(suspect, _WORKER_DIED)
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
