"""A program that holds a Dask scheduler and its workers on the loopback interface, until its standard input closes.

As a program of its own, it keeps workers from importing the user's script, which then needs no `__main__` guard.
However its parent ends, the pipe closes, and nothing is left running.
"""

import asyncio
import logging
import os
import sys

import dask
from distributed import LocalCluster

_LOOPBACK = "127.0.0.1"
_GRACE_S = 1.0
_SETTINGS = {
    "distributed.worker.daemon": False,  # The user's method may start processes of its own.
    "distributed.worker.profile.enabled": False,
    # The dashboard and its HTTP routes have no use here.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


def serve(workers: int) -> None:
    """Write the scheduler's address to standard output. Whatever the workers print goes to standard error."""
    parent = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    dask.config.set(_SETTINGS)
    with LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host=_LOOPBACK,
        protocol="tcp://",
        dashboard_address=f"{_LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    ) as cluster:
        parent.write(f"{cluster.scheduler_address}\n")
        parent.close()
        sys.stdin.read()
        cluster.sync(_dismiss_workers, cluster)


async def _dismiss_workers(cluster: LocalCluster) -> None:
    """Nobody wants the units that are still running, so do not wait for them as Dask would."""
    await asyncio.gather(*(nanny.close(timeout=_GRACE_S) for nanny in cluster.workers.values()), return_exceptions=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
