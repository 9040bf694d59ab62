"""The installation under test. The drill signals its own child processes, and the servers in its own home."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

from project.drill.home import LOG
from project.harness import Product
from project.home import home, socket_folder

WORKERS = 3

Worker = subprocess.Popen[bytes]


class Rig:
    def __init__(self, product: Product) -> None:
        self.product = product
        self.workers: list[Worker] = []  # those that call partners
        self.frozen: list[Worker] = []

    @property
    def running(self) -> list[Worker]:
        return [worker for worker in self.workers if worker not in self.frozen]

    def start_workers(self, count: int = WORKERS) -> None:
        """Until there are so many. They are started as `serve` starts them, and stop if the drill dies."""
        for worker in [worker for worker in self.workers if worker.poll() is not None]:
            self._bury(worker)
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

    def kill(self, workers: list[Worker]) -> None:
        for worker in list(workers):
            worker.kill()
            self._bury(worker)

    def freeze(self, worker: Worker) -> None:
        worker.send_signal(signal.SIGSTOP)
        self.frozen.append(worker)

    def thaw(self, worker: Worker) -> None:
        worker.send_signal(signal.SIGCONT)
        self.frozen.remove(worker)

    def _bury(self, worker: Worker) -> None:
        with worker:  # which closes its input, and waits for it
            self.workers.remove(worker)


@contextmanager
def running_rig() -> Iterator[Rig]:
    """`serve` is told that the servers are outside ones, so that only the drill restarts them."""
    database = f"postgres://payoutdesk@/payoutdesk?host={socket_folder()}"
    product = Product(home(), DATABASE_URL=database, REDIS_URL=settings.REDIS_URL.partition("?")[0])
    rig = Rig(product)
    with (home() / LOG).open("a") as product.log, product.listening("serve", "--port=0", "--workers=0") as served:
        _, product.address = served
        try:
            yield rig
        finally:
            rig.kill(rig.workers)
