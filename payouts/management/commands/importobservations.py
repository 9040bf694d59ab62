from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from partners.management.inputs import read_lines
from payouts.intake.observation_files import MAX_LINES_WITH_BLANKS, import_observations
from payouts.reconcile.ledger.matching import match_ledger
from payouts.sla.rollup import count_changes


class Command(BaseCommand):
    help = "Loads a sender's history, as JSON Lines of observations. It opens no alert."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        new, known, problems = import_observations(read_lines(file, MAX_LINES_WITH_BLANKS + 1), self._progress)
        count_changes()
        match_ledger()
        if problems:
            outcome = f"{new} observations were imported, but not these" if new else "Nothing was imported"
            raise CommandError("\n".join([f"{outcome} from {file}.", *problems]))
        if not new and not known:
            raise CommandError(f"{file} holds no observations.")
        self.stdout.write(f"Imported {new} observations; {known} were already known.")

    def _progress(self, done: int, total: int) -> None:
        if done < total:
            self.stderr.write(f"{done} of {total}", str)
