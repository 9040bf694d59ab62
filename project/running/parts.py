"""The launcher, which imports the product once and forks the parts, so that they start at once and share its memory.

It has no thread and opens no connection, since neither survives a fork. The supervisor writes the name of each part
that it wants to the launcher's input. The launcher and each part stop once their input closes, even by a kill.
"""

import gc
import logging
import os
import select
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from django.conf import settings

from partners import clock
from partners.models import MAX_TIMEOUT_SECONDS
from payouts.jobs.scheduler import Job

log = logging.getLogger(__name__)

LAUNCHER = "launcher"
WEB = "web"
STOP_SECONDS = 2 * MAX_TIMEOUT_SECONDS + 15  # the longest lease, and time to store its reply
RESTART_SECONDS = 1
_POLL_SECONDS = 0.1
_STOP_POLL_SECONDS = 0.02


@dataclass
class _Child:
    name: str
    pid: int = 0  # while it is not running
    started_at: float = float("-inf")

    def reap(self) -> int | None:
        """Its exit status, if it has just ended. What it left behind is killed."""
        if not self.pid:
            return None
        ended, status = os.waitpid(self.pid, os.WNOHANG)
        if not ended:
            return None
        self.kill()
        self.pid = 0
        return os.waitstatus_to_exitcode(status)

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):  # its whole group has ended
            os.killpg(self.pid, signal.SIGKILL)


def launch(listener: socket.socket | None) -> str:
    """Returns only in a new process, with the name of the part that it is to run. The launcher itself exits."""
    show_name(LAUNCHER)
    _import_shared(with_web=listener is not None)
    gc.freeze()  # or each part's first collection would write to every page, and so copy it
    parts_input, parts_lifeline = os.pipe()
    children: list[_Child] = []
    while (names := _requested_parts()) is not None:
        children.extend(map(_Child, names))
        for child in children:
            if (status := child.reap()) is not None:
                log.warning("The %s process ended with status %s. Restarting it.", child.name, status)
            if child.pid or time.monotonic() < child.started_at + RESTART_SECONDS:
                continue
            child.pid, child.started_at = os.fork(), time.monotonic()
            if not child.pid:
                os.setsid()
                os.dup2(parts_input, sys.stdin.fileno())
                os.close(parts_input)
                os.close(parts_lifeline)
                if listener and child.name != WEB:
                    listener.close()  # or the port would stay taken until the last call has ended
                clock.reset()
                return child.name
    if listener:
        listener.close()
    os.close(parts_lifeline)
    _wait_for(children)
    sys.exit()


def show_name(name: str) -> None:
    """For `ps -e` and `top`, since every part has the launcher's command line."""
    with suppress(OSError):  # only Linux has it
        Path("/proc/self/comm").write_text(f"desk-{name}")


def stop_when_input_closes() -> None:
    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def _import_shared(with_web: bool) -> None:
    """None of this may load polars, which starts threads."""
    for job in Job:
        import_module(job.path.rpartition(".")[0])
    import_module("payouts.jobs.worker")
    if with_web:
        import_module(settings.ROOT_URLCONF)


def _requested_parts() -> list[str] | None:
    """Waits a moment for the supervisor's next line. None once there will be no more."""
    # Unbuffered, or lines that were read ahead would be hidden from `select`.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as requests:
        if not select.select([requests], [], [], _POLL_SECONDS)[0]:
            return []
        return requests.readline().decode().split() or None


def _wait_for(children: list[_Child]) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    while running := [child for child in children if child.pid]:
        time.sleep(_STOP_POLL_SECONDS)
        for child in running:
            if time.monotonic() > deadline:
                child.kill()
            child.reap()
