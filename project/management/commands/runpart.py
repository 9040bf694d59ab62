import gc
import socket
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandParser
from django_rq import get_worker
from rq.serializers import JSONSerializer

from project.running import parts
from project.running.servers import private_servers
from project.running.supervisor import allow_many_sockets


class Command(BaseCommand):
    help = "Runs one process of serve, worker or demo. They start it themselves."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("part", choices=[*settings.RQ_QUEUES, parts.LAUNCHER])
        parser.add_argument("--socket", type=int, dest="handle")

    def handle(self, *args: Any, part: str, handle: int | None, **options: Any) -> None:
        allow_many_sockets()
        listener = None if handle is None else socket.socket(fileno=handle)
        if part == parts.LAUNCHER:
            part = parts.launch(listener)
        parts.show_name(part)
        with private_servers():  # only now, since forked processes would share one lock
            parts.stop_when_input_closes()
            gc.freeze()  # what is loaded by now stays for good, so no collection need visit it
            if listener and part == parts.WEB:
                from project.running.web import WebServer

                WebServer(listener.detach()).run()
            else:
                get_worker(part, worker_class="payouts.jobs.worker.Worker", serializer=JSONSerializer).work(
                    logging_level="WARNING"
                )
