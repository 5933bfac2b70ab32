"""Watching the real processes that a test starts."""

import socket
import time
from contextlib import suppress

import psutil

# Generous, as other tests share the cores. Nothing waits this long unless it is broken.
PATIENCE_S = 300


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


class Family:
    """Every process seen below the given ones, and every address on which one of them was seen to listen.

    As a context it ends whichever are left, so that even a failed test leaves none behind.
    """

    def __init__(self, *pids):
        self.members = {psutil.Process(pid) for pid in pids}
        self.hosts = set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.look()
        for member in self.alive():
            with suppress(psutil.NoSuchProcess):
                member.kill()

    def look(self):
        for member in self.alive():
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                self.members |= set(member.children(recursive=True))
                self.hosts |= {link.laddr.ip for link in member.net_connections() if link.status == psutil.CONN_LISTEN}

    def watch_until(self, condition, what, patience_s=PATIENCE_S):
        def looked_and_met():
            self.look()
            return condition()

        wait_until(looked_and_met, what, patience_s)
        self.look()

    def alive(self):
        living = []
        for member in self.members:
            with suppress(psutil.NoSuchProcess):
                living += [member] * (member.is_running() and member.status() != psutil.STATUS_ZOMBIE)
        return living

    def assert_kept_to_loopback_and_gone(self):
        assert self.hosts == {"127.0.0.1"}
        self._wait_until_gone()

    def assert_opened_no_port_and_gone(self):
        assert len(self.members) > 1 and not self.hosts
        self._wait_until_gone()

    def _wait_until_gone(self):
        wait_until(lambda: not self.alive(), "every process to end", patience_s=60)
