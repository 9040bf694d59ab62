import os
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandParser

from payouts.sla.rollup import set_sums_zone
from project.running.parts import WEB
from project.running.supervisor import (
    LOOPBACK,
    Part,
    address_of,
    background_parts,
    check_before_working,
    is_healthy,
    listen,
    supervise,
)
from project.signin import first_start


class Command(BaseCommand):
    help = "Migrates, then runs the web app and all background work."
    requires_system_checks = []  # they would load every view into the supervisor, which serves none

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default=LOOPBACK, help="the IP address to listen on; 0.0.0.0 for all")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--workers", type=int, default=1, help="how many processes call partners")

    def handle(self, *args: Any, host: str, port: int, workers: int, **options: Any) -> None:
        parts = background_parts(workers)
        check_before_working()
        listener = listen(port, host)
        set_sums_zone(settings.TIME_ZONE)
        address = address_of(listener)
        if not os.environ.get("PAYOUTDESK_URL"):
            settings.PUBLIC_URL = address
        link = first_start.link()

        def announce() -> bool:
            if is_up := is_healthy(address):
                self.stdout.write(f"Payout Desk is running at {address}/")
                if link:
                    self.stdout.write(f"Create the administrator with this link, which works once: {link}")
                self.stdout.flush()
            return is_up

        supervise([Part(WEB, listener), *parts], announce)
