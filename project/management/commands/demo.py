import os
import secrets
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.utils import timezone

from project.devtools.demo.setup import SIGN_INS, set_up, spare_statement
from project.devtools.demo.traffic import outside_world
from project.devtools.samples.month import write_month
from project.home import home, try_lock
from project.running.parts import WEB
from project.running.supervisor import Part, address_of, background_parts, is_healthy, listen, supervise


class Command(BaseCommand):
    help = "Runs everything afresh, with sandbox partners, history and live traffic, in a home of its own."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--samples", type=Path, metavar="FOLDER", help="only write the sample files there")

    def handle(self, *args: Any, port: int, samples: Path | None, **options: Any) -> None:
        if samples:
            self.stdout.write("\n".join(map(str, _write_samples(samples))))
        else:
            self._run(port)

    def _run(self, port: int) -> None:
        if home().name != "demo" or os.environ.get("DATABASE_URL"):  # as when it is run through django-admin
            raise CommandError("The demo empties its database. Run it as payoutdesk demo, which gives it its own.")
        web, sandbox = listen(port), listen(0)
        address = settings.PUBLIC_URL = address_of(web)
        samples = home() / "samples"
        password = os.environ.get("PAYOUTDESK_DEMO_PASSWORD") or secrets.token_urlsafe(9)

        def announce() -> bool:
            if is_up := is_healthy(address):
                self.stdout.write(f"Payout Desk demo: {address}/")
                self.stdout.write(f"Sign in as {', '.join(SIGN_INS)}")
                self.stdout.write(f"Password: {password}")
                self.stdout.write(f"A statement to upload for Lakeside Bank: {spare_statement()}")
                self.stdout.write(f"Sample files, to find money owed in an empty home: {samples}")
                self.stdout.flush()
            return is_up

        with (home() / "demo.lock").open("a") as lock:
            if not try_lock(lock):
                raise CommandError("A demo is already running. Stop it, or set PAYOUTDESK_HOME for another.")
            key = set_up(address_of(sandbox), password)
            _write_samples(samples)
            with outside_world(sandbox, key):  # which outlasts the workers, so that their last calls are answered
                supervise([Part(WEB, web), *background_parts(1)], announce)


def _write_samples(folder: Path) -> list[Path]:
    try:
        files = write_month(folder, timezone.localdate())
    except OSError as error:
        raise CommandError(f"Cannot write to {folder}: {error.strerror}.") from None
    return [files.partners, files.history, *files.statements.values(), files.ledger]
