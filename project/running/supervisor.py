"""Runs the product's parts as child processes, restarts one that dies, and stops them all together."""

import logging
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import redis
from django.conf import settings
from django.core.management import CommandError

from partners.management.inputs import require_encryption_key
from partners.models import MAX_TIMEOUT_SECONDS
from payouts.jobs import scheduler
from payouts.jobs.queues import CALLS_QUEUE, has_jobs, queue
from project.home import unfinished_restore
from project.running.servers import PrivateServers, ServerError

log = logging.getLogger(__name__)

STOP_SECONDS = 2 * MAX_TIMEOUT_SECONDS + 15  # the longest lease, and time to store its reply
RESTART_SECONDS = 1
SERVERS_EVERY_SECONDS = 2
MAX_OPEN_FILES = 65_536
PORT_SECONDS = 3  # the parts of a run that was killed need a moment to let go


@dataclass
class Part:
    name: str
    listener: socket.socket | None = None
    on_demand: bool = False  # it takes no memory until its queue first holds a job
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0

    def start(self) -> None:
        handles = [self.listener.fileno()] if self.listener else []
        paths = [str(settings.PROJECT_DIR.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        # In a session of its own, so that Ctrl-C reaches only us. It stops by itself once its input closes.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "project", "runpart", self.name, *(f"--socket={n}" for n in handles)],
            stdin=subprocess.PIPE,
            stdout=sys.stderr,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(paths), "PAYOUTDESK_URL": settings.PUBLIC_URL},
            pass_fds=handles,
            start_new_session=True,
        )
        self.started_at = time.monotonic()

    def keep_running(self) -> None:
        if self.process is None:
            if not self.on_demand or has_jobs(self.name):
                self.start()
        elif self.process.poll() is not None and time.monotonic() > self.started_at + RESTART_SECONDS:
            log.warning("The %s process ended with status %s. Restarting it.", self.name, self.process.returncode)
            self.reap()
            self.start()

    def reap(self) -> None:
        if self.process and self.process.stdin:
            with suppress(ProcessLookupError, PermissionError):  # its whole group has ended
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.stdin.close()
            self.process.wait()


def check_before_working() -> None:
    """Refuses the mistakes that would leave the product looking healthy while it sends nothing, or what it must not."""
    if (note := unfinished_restore()).exists():
        raise CommandError(
            "A restore was interrupted, so payouts that were cancelled since the backup could be sent. "
            f"Run restore --replace again. If the backup was never loaded and you no longer want it, delete {note}."
        )
    require_encryption_key()
    try:
        queue(CALLS_QUEUE).connection.ping()
    except (redis.AuthenticationError, redis.ResponseError) as error:
        raise CommandError(f"REDIS_URL: Redis refused it: {error}") from None
    except ValueError:
        raise CommandError("REDIS_URL: Its port or its options are not valid.") from None
    except redis.RedisError as error:
        log.error("Nothing is sent until the Redis at REDIS_URL answers: %s", error)


def background_parts(workers: int) -> list[Part]:
    if workers < 0:
        raise CommandError("--workers: Give 0 or more.")
    one_of_each = [Part("chores"), Part("monitor"), Part("statements"), Part("webhooks", on_demand=True)]
    return [*one_of_each, *(Part("calls") for _ in range(workers))]


def listen(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise CommandError("--port: Give a number up to 65535.")
    deadline = time.monotonic() + PORT_SECONDS
    while True:
        try:
            return socket.create_server(("127.0.0.1", port), backlog=2048)
        except PermissionError:
            raise CommandError(f"Port {port} is not open to this user. Choose another with --port.") from None
        except OSError:
            if time.monotonic() > deadline:
                raise CommandError(f"Port {port} is already in use. Choose another with --port.") from None
        time.sleep(0.1)


def supervise(parts: Sequence[Part], announce: Callable[[], bool]) -> None:
    """Returns once a signal has stopped every part. `announce` is called until it returns true."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup is respected
            signal.signal(number, lambda received, _: signals.append(received))
    servers, servers_at, announced = PrivateServers(), time.monotonic(), False
    try:
        for part in parts:
            part.keep_running()
        while not signals:
            if time.monotonic() > servers_at + SERVERS_EVERY_SECONDS:
                try:
                    servers.ensure()
                except ServerError as error:
                    log.error("%s", error)
                servers_at = time.monotonic()
            for part in parts:
                part.keep_running()
            scheduler.tick()
            announced = announced or announce()
            time.sleep(scheduler.TICK_SECONDS)
    finally:
        _stop(parts)


def stop_with_supervisor() -> None:
    """For a part. Its input closes when the supervisor dies, even by a kill."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def allow_many_sockets() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    except (ValueError, OSError) as error:
        log.warning("Could not raise the limit of %s open files: %s", soft, error)


def _stop(parts: Sequence[Part]) -> None:
    processes = [part.process for part in parts if part.process]
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + STOP_SECONDS
    for process in processes:
        with suppress(subprocess.TimeoutExpired):  # it is then killed
            process.wait(max(deadline - time.monotonic(), 0))
    for part in parts:
        part.reap()
