"""Worker processes on this machine. They talk to the client over pipes, so no port is open for others to send code to.

Each is this module, run as a program. That keeps it from importing the user's script, which then needs no `__main__`
guard. However the client ends, the pipes close, and nothing is left running.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

from fedflight._core.errors import FedflightError, InputError
from fedflight._studies.shipping import WORKER_DIED, Keep, Report, pack
from fedflight._studies.units import Outcome, Unit, execute

_POLL_S = 0.5
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# A worker says the first once it has started. The second stands for the end of its pipe.
_READY, _GONE = "ready", "gone"


class LocalWorkers:
    """At most `count` workers, each started when a unit needs it, and given one unit at a time."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._workers: list[_Worker] = []
        self._replies: queue.SimpleQueue[tuple[_Worker, Any]] = queue.SimpleQueue()

    def run(self, units: Iterator[Unit], keep: Keep, report: Report, deadline: float) -> None:
        """Hand each unit's outcome to `keep` as it comes, until none is left or `time.monotonic()` is `deadline`."""
        suspects: set[Unit] = set()
        try:
            while time.monotonic() < deadline:
                while len(self._busy()) < self._count and (unit := next(units, None)):
                    self._idle_worker().give(unit)
                if not self._busy():
                    break
                worker, reply = self._next_reply()
                if worker is None or (unit := worker.unit) is None:
                    report("")
                    continue
                worker.unit = None
                if isinstance(reply, Outcome):
                    keep(unit, reply)
                elif unit in suspects:
                    keep(unit, WORKER_DIED)
                else:
                    # A worker may die of another's use of memory, so its unit gets a second try.
                    suspects.add(unit)
                    self._idle_worker().give(unit)
        finally:
            for worker in self._busy():
                self._dismiss(worker)

    def close(self) -> None:
        for worker in list(self._workers):
            self._dismiss(worker)

    def _busy(self) -> list["_Worker"]:
        return [worker for worker in self._workers if worker.unit]

    def _idle_worker(self) -> "_Worker":
        if len(self._busy()) == len(self._workers):
            self._workers.append(_Worker(self._replies))
        return next(worker for worker in self._workers if not worker.unit)

    def _next_reply(self) -> tuple["_Worker | None", Any]:
        """A worker that has ended its unit or died, if one does so soon."""
        try:
            worker, reply = self._replies.get(timeout=_POLL_S)
        except queue.Empty:
            # A process that a unit has forked holds the pipe open after its worker has died.
            for worker in self._workers:
                if worker.process.poll() is not None:
                    worker.kill()
            return None, None
        if worker not in self._workers:
            return None, None
        if isinstance(reply, InputError):
            raise reply
        if reply == _READY:
            worker.has_started = True
            return None, None
        if reply == _GONE:
            self._dismiss(worker)
            if not worker.has_started:
                raise FedflightError("The local workers did not start. With 0 workers, runs stay in this process.")
        return worker, reply

    def _dismiss(self, worker: "_Worker") -> None:
        self._workers.remove(worker)
        worker.kill()
        with suppress(OSError):
            worker.requests.close()
        worker.process.wait()


class _Worker:
    """The client's end of one worker. What the worker says goes into `replies`."""

    def __init__(self, replies: "queue.SimpleQueue[tuple[_Worker, Any]]") -> None:
        self.unit: Unit | None = None
        self.has_started = False
        self._holds: set[str] = set()
        environment = os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)}
        # In a session of its own it does not hear Ctrl-C, which is the client's to answer.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        self.requests = self.process.stdin
        _listen(self.process.stdout, lambda reply: replies.put((self, reply)), lambda: replies.put((self, _GONE)))

    def give(self, unit: Unit) -> None:
        """Send a unit, with those of its shared inputs that this worker does not hold yet."""
        self.unit = unit
        digests = {name: shared.digest for name, shared in unit.shared.items()}
        parcels = {each.digest: pack(each.value) for each in unit.shared.values() if each.digest not in self._holds}
        self._holds |= parcels.keys()
        with suppress(OSError):  # If the worker has died, its replies say so.
            _send(self.requests, (pack((unit.function, unit.plain)), digests, parcels))

    def kill(self) -> None:
        _kill_with_children(self.process.pid)


def _kill_with_children(pid: int) -> None:
    """The user's method may have started processes of its own."""
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


def _send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _listen(pipe: IO[bytes], hear: Callable[[Any], None], at_end: Callable[[], None]) -> None:
    """Read a pipe's messages in a thread, so that its writer never waits and its end is seen at once."""

    def read() -> None:
        with pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                hear(pickle.load(pipe))
        at_end()

    threading.Thread(target=read, daemon=True).start()


def _serve() -> None:
    """The worker's own life. Units get no standard input, and whatever they print goes to standard error."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
    _listen(requests, waiting.put, lambda: _kill_with_children(os.getpid()))
    _send(replies, _READY)
    held: dict[str, Any] = {}
    while True:
        packed, digests, parcels = waiting.get()
        try:
            function, inputs = pickle.loads(packed)
            held |= {digest: pickle.loads(parcel) for digest, parcel in parcels.items()}
        except Exception as error:
            _send(replies, InputError(f"A worker cannot load a run: {error!r}. Run in one process, with 0 workers."))
        else:
            _send(replies, execute(function, inputs | {name: held[digest] for name, digest in digests.items()}))


if __name__ == "__main__":
    _serve()
