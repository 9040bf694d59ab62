"""The installation under test. The drill signals its own child processes, and the servers in its own home."""

import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy

from django.conf import settings
from django.db import connection
from yarl import URL

from payouts.store import db
from project.devtools.harness import Product
from project.home import APP_USER, OWNER_USER, home, private_database_url
from project.running.servers import Postgres

WORKERS = 3
LOG = "product.log"
COPY, BACKUP = "postgres-copy", "backup.dump"

WorkerProcess = subprocess.Popen[bytes]


class Cluster:
    def __init__(self, product: Product) -> None:
        self.product = product
        self.workers: list[WorkerProcess] = []  # those that call partners
        self.frozen: list[WorkerProcess] = []
        self._serving = ExitStack()

    @property
    def running(self) -> list[WorkerProcess]:
        return [worker for worker in self.workers if worker not in self.frozen]

    def serve(self) -> None:
        """At the address that it had before, if any."""
        port = URL(self.product.address).port or 0
        _, self.product.address = self._serving.enter_context(
            self.product.listening("serve", f"--port={port}", "--workers=0")
        )

    def stop(self) -> None:
        self.kill(self.workers)
        self._serving.close()

    def copy_home(self) -> None:
        """As a snapshot of the disk would: only PostgreSQL's folder, so that nothing else gives the copy away."""
        with _postgres_stopped():
            subprocess.run(["cp", "-a", home() / "postgres", home() / COPY], check=True)

    def boot_copy(self) -> None:
        with self._stopped(), _postgres_stopped():
            shutil.rmtree(home() / "postgres")
            (home() / COPY).rename(home() / "postgres")

    def back_up(self) -> None:
        self.product.must_run("backup", str(home() / BACKUP))

    def restore_backup(self) -> None:
        """Into an empty database, so that nothing is known of what came after the backup."""
        with self._stopped():
            db.execute("DROP SCHEMA public, stepped CASCADE; CREATE SCHEMA public")
            connection.close()
            as_owner = copy(self.product)
            as_owner.environment = self.product.environment | {"DATABASE_URL": private_database_url(OWNER_USER)}
            as_owner.must_run("restore", str(home() / BACKUP))

    @contextmanager
    def _stopped(self) -> Iterator[None]:
        """A worker is started again with `serve`."""
        self.stop()
        yield
        self.start_workers(1)
        self.serve()

    def start_workers(self, count: int = WORKERS) -> None:
        """Until there are so many. They run as `serve`'s do, and stop if the drill dies."""
        for worker in [worker for worker in self.workers if worker.poll() is not None]:
            self._reap(worker)
        product = self.product
        while len(self.workers) < count:
            self.workers.append(
                subprocess.Popen(
                    [*product.program, "runpart", "calls"],
                    stdin=subprocess.PIPE,
                    stdout=product.log,
                    stderr=product.log,
                    env=product.environment | {"PAYOUTDESK_URL": product.address},
                    process_group=0,
                )
            )

    def kill(self, workers: list[WorkerProcess]) -> None:
        for worker in list(workers):
            worker.kill()
            self._reap(worker)

    def freeze(self, worker: WorkerProcess) -> None:
        worker.send_signal(signal.SIGSTOP)
        self.frozen.append(worker)

    def thaw(self, worker: WorkerProcess) -> None:
        worker.send_signal(signal.SIGCONT)
        self.frozen.remove(worker)

    def _reap(self, worker: WorkerProcess) -> None:
        with worker:  # which closes its input, and waits for it
            self.workers.remove(worker)


@contextmanager
def running_cluster() -> Iterator[Cluster]:
    """`serve` is told that the servers are outside ones, so that only the drill restarts them."""
    database = private_database_url(APP_USER)
    product = Product(home(), DATABASE_URL=database, REDIS_URL=settings.REDIS_URL.partition("?")[0])
    cluster = Cluster(product)
    with (home() / LOG).open("a") as product.log:
        try:
            cluster.serve()
            yield cluster
        finally:
            cluster.stop()


@contextmanager
def _postgres_stopped() -> Iterator[None]:
    Postgres().stop()
    yield
    Postgres().ensure()
