"""Runs one peer on the product's own PostgreSQL and Redis, against the same sandbox."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

import psycopg

from benchmarks.peers import work
from project.devtools.harness import wait_for
from project.home import socket_folder


class Peer(NamedTuple):
    name: str
    module: str
    processes: int
    share: float = 1  # of the backlog, so that a slow one does not take all day


PGQUEUER = Peer("PgQueuer", "with_pgqueuer", 2)
CELERY = Peer("Celery", "with_celery", 4, 1 / 4)
RQ = Peer("django-rq", "with_rq", 64, 1 / 10)


def work_off(peer: Peer, partner: str, backlog: int, finished: int) -> float:
    """Returns when the last payout was paid. The workers start together, once all have loaded."""
    server = f"postgres://payoutdesk@/{{}}?host={socket_folder()}"
    settings = {"DATABASE": server.format("peer"), "REDIS": f"unix://{socket_folder()}/redis.sock", "PARTNER": partner}
    environment = {**os.environ, "PYTHONWARNINGS": "ignore"}
    environment |= {f"PEER_{name}": value for name, value in settings.items()}
    program = [sys.executable, "-m", f"benchmarks.peers.{peer.module}"]
    checkout = Path(__file__).parents[2]
    with psycopg.connect(server.format("postgres"), autocommit=True) as database:
        database.execute("DROP DATABASE IF EXISTS peer WITH (FORCE)")
        database.execute("CREATE DATABASE peer")
    with ExitStack() as stack:
        database = stack.enter_context(psycopg.connect(settings["DATABASE"], autocommit=True))
        database.execute(work.SCHEMA)
        database.execute(work.FILL, ["paid", -finished, -1])
        database.execute(work.FILL, ["queued", 0, backlog - 1])
        database.execute("VACUUM ANALYZE")
        subprocess.run([*program, "enqueue", str(backlog)], env=environment, cwd=checkout, check=True)
        database.execute("CHECKPOINT")
        workers = []
        for _ in range(peer.processes):
            worker = subprocess.Popen([*program, "work"], env=environment, cwd=checkout, stdin=PIPE, stdout=PIPE)
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        for worker in workers:
            assert worker.stdout
            worker.stdout.readline()
        for worker in workers:
            assert worker.stdin
            worker.stdin.close()
        # Each job adds one event, so the last id tells when all are done, at no cost.
        wait_for(lambda: database.execute("SELECT FROM event WHERE id = %s", [2 * backlog]).rowcount, 3600, 0.05)
        return time.time()
