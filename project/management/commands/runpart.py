import gc
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandParser
from django_rq import get_worker
from rq.serializers import JSONSerializer

from project.running.supervisor import allow_many_sockets, stop_with_supervisor


class Command(BaseCommand):
    help = "Runs one process of serve, worker or demo. They start it themselves."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("part", choices=[*settings.RQ_QUEUES, "web"])
        parser.add_argument("--socket", type=int, dest="handle")

    def handle(self, *args: Any, part: str, handle: int, **options: Any) -> None:
        stop_with_supervisor()
        allow_many_sockets()
        gc.freeze()  # what is loaded by now stays for good, so no collection need visit it
        # Each part imports only what it runs.
        if part == "web":
            from project.running.web import WebServer

            WebServer(handle).run()
        else:
            get_worker(part, worker_class="payouts.jobs.worker.Worker", serializer=JSONSerializer).work(
                logging_level="WARNING"
            )
