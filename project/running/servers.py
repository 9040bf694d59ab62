"""The private PostgreSQL and Redis. The first command that needs them starts them, and the last stops them."""

import fcntl
import os
import pwd
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import make_conninfo

from project.home import APP_USER, OWNER_USER, home, locked, socket_folder, try_lock

START_SECONDS = 120  # PostgreSQL may have to recover from a crash first
STOP_SECONDS = 60
POLL_SECONDS = 0.05


class ServerError(SystemExit):
    """Its message is for the person who ran the command."""


class Server(ABC):
    """The server's processes inherit a lock on `<name>.lock`, which also holds its process id."""

    name: str
    stop_signal: signal.Signals

    def __init__(self) -> None:
        self.lock_path = home() / f"{self.name}.lock"
        self.log_path = home() / f"{self.name}.log"
        self._child: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def answers(self) -> bool: ...

    @abstractmethod
    def prepare(self, stack: ExitStack) -> tuple[list[str], dict[str, Any]]:
        """Called when no such server is alive. Returns the command, and options for running it."""

    def ensure(self) -> None:
        deadline, started = time.monotonic() + START_SECONDS, False
        while not self.answers():
            if not self._is_alive():
                if started:
                    raise ServerError(f"The private {self.name} stopped.\n{self.log_path.read_text()[-1000:]}")
                self._start()
                started = True
            if time.monotonic() > deadline:
                raise ServerError(f"The private {self.name} does not answer. See {self.log_path}.")
            time.sleep(POLL_SECONDS)

    def stop(self) -> None:
        if self._is_alive():
            with suppress(ProcessLookupError, ValueError):  # it has just ended, or has not yet been given its id
                os.kill(int(self.lock_path.read_text()), self.stop_signal)
        deadline = time.monotonic() + STOP_SECONDS
        while self._is_alive() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        if self._child:
            with suppress(subprocess.TimeoutExpired):  # this only reaps one that has ended
                self._child.wait(1)

    def _is_alive(self) -> bool:
        if self._child:
            self._child.poll()
        with self.lock_path.open("a") as lock:
            return not try_lock(lock)

    def _start(self) -> None:
        with ExitStack() as stack:
            command, options = self.prepare(stack)
            lock, log = stack.enter_context(locked(self.lock_path)), stack.enter_context(self.log_path.open("w"))
            options["pass_fds"] = [lock.fileno(), *options.get("pass_fds", [])]
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **options
            )
            lock.truncate(0)
            lock.write(str(self._child.pid))


class Postgres(Server):
    name = "postgres"
    stop_signal = signal.SIGINT
    settings = {
        "listen_addresses": "",
        "fsync": "on",
        "synchronous_commit": "on",
        "shared_buffers": "256MB",
        "max_wal_size": "2GB",
        "max_connections": "200",
        "jit": "off",
    }

    _has_database = False

    def answers(self) -> bool:
        """A server that has no connection left still answers."""
        address = make_conninfo(host=str(socket_folder()), port=5432, user=OWNER_USER, dbname="postgres")
        if pq.PGconn.ping(address.encode()) != pq.Ping.OK:
            return False
        if not self._has_database:
            with suppress(psycopg.OperationalError), psycopg.connect(address, autocommit=True) as server:
                if not server.execute("SELECT FROM pg_database WHERE datname = 'payoutdesk'").rowcount:
                    server.execute("CREATE DATABASE payoutdesk")
                if not server.execute("SELECT FROM pg_roles WHERE rolname = %s", [APP_USER]).rowcount:
                    # These cover the tables that a migration or a restore makes later, and do not allow TRUNCATE.
                    server.execute(f"CREATE ROLE {APP_USER} LOGIN IN ROLE pg_read_all_data, pg_write_all_data")
                self._has_database = True
        return True

    def prepare(self, stack: ExitStack) -> tuple[list[str], dict[str, Any]]:
        data = home() / "postgres"
        if not data.exists():
            self._create(data, stack)
        # No server is alive, but PostgreSQL would believe these if their process id had been taken since.
        (data / "postmaster.pid").unlink(missing_ok=True)
        (socket_folder() / ".s.PGSQL.5432.lock").unlink(missing_ok=True)
        path, options = _as_postgres(data, stack)
        postgres = postgres_program("postgres", (data / "PG_VERSION").read_text().strip())
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        return [postgres, "-D", path, "-k", str(socket_folder()), "-p", "5432", *settings], options

    def _create(self, data: Path, stack: ExitStack) -> None:
        sys.stderr.write(f"Creating a private PostgreSQL in {data}.\n")
        draft = data.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        if owner := _postgres_user():
            os.chown(draft, owner.pw_uid, owner.pw_gid)
        path, options = _as_postgres(draft, stack)
        # Only the owner can reach the socket, so no password is needed.
        flags = [f"--username={OWNER_USER}", "--auth=trust", "--encoding=UTF8", "--locale=C", "--data-checksums"]
        done = subprocess.run([postgres_program("initdb"), "-D", path, *flags], capture_output=True, **options)
        if done.returncode:
            raise ServerError(f"Could not create the private PostgreSQL.\n{done.stderr.decode(errors='replace')}")
        draft.rename(data)


class Redis(Server):
    name = "redis"
    stop_signal = signal.SIGTERM

    def answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(socket_folder() / "redis.sock")) == 0

    def prepare(self, stack: ExitStack) -> tuple[list[str], dict[str, Any]]:
        program = shutil.which("redis-server")
        if program is None:
            raise ServerError("Redis is not installed. Install redis-server, or set REDIS_URL.")
        # It holds nothing but wake-ups, so it saves nothing.
        flags = ["--port", "0", "--unixsocket", str(socket_folder() / "redis.sock"), "--save", "", "--dir", str(home())]
        return [program, *flags], {}


class PrivateServers:
    def __init__(self) -> None:
        wanted = {"DATABASE_URL": Postgres, "REDIS_URL": Redis}
        self._servers: list[Server] = [server() for variable, server in wanted.items() if not os.environ.get(variable)]

    def ensure(self) -> None:
        if self._servers:
            with locked(home() / "start.lock"):
                _make_socket_folder()
                for server in self._servers:
                    server.ensure()

    def stop(self) -> None:
        for server in (*self._servers, Postgres(), Redis()):
            server.stop()
        shutil.rmtree(socket_folder(), ignore_errors=True)


@contextmanager
def private_servers() -> Iterator[PrivateServers]:
    servers, process = PrivateServers(), os.getpid()
    with locked(home() / "users.lock", fcntl.LOCK_SH) as users:
        try:
            servers.ensure()
            yield servers
        finally:
            if os.getpid() == process:  # and not a forked web worker on its way out
                with _uninterrupted(), locked(home() / "start.lock"):
                    if try_lock(users):
                        servers.stop()
                    fcntl.flock(users, fcntl.LOCK_UN)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _make_socket_folder() -> None:
    folder, owner = socket_folder(), _postgres_user()
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid not in (os.geteuid(), owner and owner.pw_uid) or found.st_mode != stat.S_IFDIR | 0o700:
        raise ServerError(f"{folder} is open to another user. Remove it.")
    if owner:
        os.chown(folder, owner.pw_uid, owner.pw_gid)


def _postgres_user() -> pwd.struct_passwd | None:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def _as_postgres(folder: Path, stack: ExitStack) -> tuple[str, dict[str, Any]]:
    """The path by which PostgreSQL reaches `folder`, and options for running it."""
    owner = _postgres_user()
    if owner is None:
        return str(folder), {"cwd": "/"}
    # That user may not be able to enter the folders above, such as /root, so it is handed the folder already open.
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    stack.callback(os.close, handle)
    options = {"cwd": "/", "user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": [], "pass_fds": [handle]}
    return f"/proc/self/fd/{handle}", options


def postgres_program(name: str, version: str = "*") -> str:
    """Stored data needs the major version that made it. New data takes the newest."""
    patterns = [f"usr/lib/postgresql/{version}/bin", f"opt/homebrew/opt/postgresql@{version}/bin"]
    patterns.append(f"usr/local/opt/postgresql@{version}/bin")
    found = sorted(str(path) for pattern in patterns for path in Path("/").glob(f"{pattern}/{name}"))
    if program := found[-1] if found else shutil.which(name):
        return program
    if name in ("initdb", "postgres"):
        raise ServerError("PostgreSQL is not installed. Install postgresql, or set DATABASE_URL.")
    raise ServerError(f"{name} is not installed. Install postgresql-client, in the server's version.")
