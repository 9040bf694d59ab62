from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from payouts.recovery.actions import start_if_restored
from project.running.schema import is_migrated
from project.running.supervisor import background_parts, check_before_working, supervise


class Command(BaseCommand):
    help = "Runs background work only, for more machines."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--workers", type=int, default=1, help="how many processes call partners")

    def handle(self, *args: Any, workers: int, **options: Any) -> None:
        if not is_migrated():
            raise CommandError("The database is not migrated for this version. Run serve or migrate first.")
        check_before_working()
        start_if_restored()
        self.stderr.write("Working. Stop with Ctrl-C or SIGTERM.", str)
        supervise(background_parts(workers), lambda: True)
