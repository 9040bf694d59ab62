"""Keeps the parts' launcher and the private servers running, ticks the scheduler, and stops them all together."""

import errno
import logging
import os
import resource
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import IO, cast

import redis
from django.conf import settings
from django.core.management import CommandError
from django.db import connection

from partners.management.inputs import require_encryption_key
from payouts.jobs import scheduler
from payouts.jobs.queues import CALLS_QUEUE, has_jobs, queue
from project.home import unfinished_restore
from project.running.parts import LAUNCHER, RESTART_SECONDS, STOP_SECONDS
from project.running.servers import PrivateServers, ServerError

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
SERVERS_EVERY_SECONDS = 2
MAX_OPEN_FILES = 65_536
PORT_SECONDS = 3  # the parts of a run that was killed need a moment to let go


@dataclass(frozen=True)
class Part:
    name: str
    listener: socket.socket | None = None
    on_demand: bool = False  # it takes no memory until its queue first holds a job


class _Launcher:
    """The process that forks and restarts the parts. If it dies, they finish their work and another takes over."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._start()

    def keep_running(self) -> None:
        if self._process.poll() is not None and time.monotonic() > self._started_at + RESTART_SECONDS:
            log.warning("The %s process ended with status %s. Restarting it.", LAUNCHER, self._process.returncode)
            self.stop()
            self._start()
        for part in [part for part in self._unrequested if not part.on_demand or has_jobs(part.name)]:
            self._unrequested.remove(part)
            with suppress(BrokenPipeError):  # it has died, and the next is asked for every part
                self._input.write(f"{part.name}\n".encode())

    def stop(self) -> None:
        self._input.close()
        with suppress(subprocess.TimeoutExpired):  # it is then killed
            self._process.wait(STOP_SECONDS + 5)  # by when it has killed any part that would not stop
        self._process.kill()
        self._process.wait()

    def _start(self) -> None:
        handles = [part.listener.fileno() for part in self._parts if part.listener]
        paths = [str(settings.PROJECT_DIR.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "project", "runpart", LAUNCHER, *(f"--socket={n}" for n in handles)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=sys.stderr,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(paths), "PAYOUTDESK_URL": settings.PUBLIC_URL},
            pass_fds=handles,
            start_new_session=True,  # so that Ctrl-C reaches only us
        )
        self._input = cast(IO[bytes], self._process.stdin)
        self._started_at, self._unrequested = time.monotonic(), list(self._parts)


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


def listen(port: int, host: str = LOOPBACK) -> socket.socket:
    if not 0 <= port <= 65535:
        raise CommandError("--port: Give a number up to 65535.")
    try:
        family = socket.AF_INET6 if ip_address(host).version == 6 else socket.AF_INET
    except ValueError:
        raise CommandError("--host: Give an IP address of this machine, or 0.0.0.0 for all of them.") from None
    deadline = time.monotonic() + PORT_SECONDS
    while True:
        try:
            return socket.create_server((host, port), family=family, backlog=2048)
        except PermissionError:
            raise CommandError(f"Port {port} is not open to this user. Choose another with --port.") from None
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise CommandError(f"--host: This machine cannot listen on {host}.") from None
            if time.monotonic() > deadline:
                raise CommandError(f"Port {port} is already in use. Choose another with --port.") from None
        time.sleep(0.1)


def address_of(listener: socket.socket) -> str:
    """At which this machine can reach it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_healthy(address: str) -> bool:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}/healthz", timeout=1):
            return True
    except OSError:
        return False


def supervise(parts: Sequence[Part], announce: Callable[[], bool]) -> None:
    """Returns once a signal has stopped every part. `announce` is called until it returns true."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup is respected
            signal.signal(number, lambda received, _: signals.append(received))
    servers, servers_at, announced = PrivateServers(), time.monotonic(), False
    connection.close()  # it may be the tables' owner's, and nothing here needs it
    launcher = _Launcher(parts)
    try:
        while not signals:
            if time.monotonic() > servers_at + SERVERS_EVERY_SECONDS:
                try:
                    servers.ensure()
                except (ServerError, OSError) as error:  # as on a full disk
                    log.error("%s", error)
                servers_at = time.monotonic()
            launcher.keep_running()
            scheduler.tick()
            announced = announced or announce()
            time.sleep(scheduler.TICK_SECONDS)
    finally:
        launcher.stop()


def allow_many_sockets() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    except (ValueError, OSError) as error:
        log.warning("Could not raise the limit of %s open files: %s", soft, error)
