import os
import secrets
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from project.devtools.demo.setup import SIGN_INS, set_up, spare_statement
from project.devtools.demo.traffic import outside_world
from project.home import home, try_lock
from project.running.parts import WEB
from project.running.supervisor import Part, address_of, background_parts, is_healthy, listen, supervise


class Command(BaseCommand):
    help = "Runs everything afresh, with sandbox partners, history and live traffic, in a home of its own."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        if home().name != "demo" or os.environ.get("DATABASE_URL"):  # as when it is run through django-admin
            raise CommandError("The demo empties its database. Run it as payoutdesk demo, which gives it its own.")
        web, sandbox = listen(port), listen(0)
        address = settings.PUBLIC_URL = address_of(web)
        password = os.environ.get("PAYOUTDESK_DEMO_PASSWORD") or secrets.token_urlsafe(9)

        def announce() -> bool:
            if is_up := is_healthy(address):
                self.stdout.write(f"Payout Desk demo: {address}/")
                self.stdout.write(f"Sign in as {', '.join(SIGN_INS)}")
                self.stdout.write(f"Password: {password}")
                self.stdout.write(f"A statement to upload for Lakeside Bank: {spare_statement()}")
                self.stdout.flush()
            return is_up

        with (home() / "demo.lock").open("a") as lock:
            if not try_lock(lock):
                raise CommandError("A demo is already running. Stop it, or set PAYOUTDESK_HOME for another.")
            key = set_up(address_of(sandbox), password)
            with outside_world(sandbox, key):  # which outlasts the workers, so that their last calls are answered
                supervise([Part(WEB, web), *background_parts(1)], announce)
