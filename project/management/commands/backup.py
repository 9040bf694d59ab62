from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from project import backups
from project.home import home


class Command(BaseCommand):
    help = "Writes the whole database to a new file. The product can go on running."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        if not backups.has_records():
            raise CommandError("The database is empty. Set PAYOUTDESK_HOME and DATABASE_URL as serve has them.")
        backups.dump(file)
        self.stdout.write(f"Backed up to {file} ({file.stat().st_size:,} bytes).")
        self.stderr.write(f"It holds no key. Keep the two keys elsewhere: those in {home()}, or the environment.", str)
