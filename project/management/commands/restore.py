import csv
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from partners.management.inputs import require_encryption_key
from payouts.base import clock
from payouts.policy.states import LostEnding
from payouts.recovery import actions, replaced
from project import backups
from project.home import home, unfinished_restore
from project.running.schema import migrate, schema_lock


class Command(BaseCommand):
    help = "Loads a backup, pauses all sending, and starts recovery."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--replace", action="store_true", help="the records that are there, after backing them up")

    @schema_lock()  # so that no worker starts before all is carried over
    def handle(self, *args: Any, file: Path, replace: bool, **options: Any) -> None:
        backups.check_is_ours(file)
        if backups.is_in_use():
            raise CommandError("The database is in use. Stop serve and every worker first.")
        note, before = unfinished_restore(), []
        was_interrupted = note.exists()
        if backups.has_records():
            if not replace:
                raise CommandError("The database is not empty. Give --replace, or restore into a new one.")
            backups.dump(kept := home() / f"replaced-{clock.now():%Y%m%d-%H%M%S-%f}.dump")
            self.stderr.write(f"The records that were there are kept in {kept}.", str)
            before = replaced.read_replaced(note)
        try:
            backups.load(file)
        except CommandError:
            if not was_interrupted:  # nothing has changed, so there is nothing to finish
                note.unlink(missing_ok=True)
            raise
        before = list(filter(replaced.continues_backup, before))
        migrate()
        clock.mark_stale()
        clock.align()  # the backup has brought its own clock, by which the search's waits are timed
        self._list_lost_endings(replaced.start_recovery_from(before, file.name))
        note.unlink(missing_ok=True)
        if names := ", ".join(each.name for each in actions.suspended_keys()):
            self.stdout.write(f"These API keys may have been revoked since, and wait for confirmapikey: {names}.")
        self.stdout.write("Restored. All sending is paused. Start serve, and follow the steps at /recovery/.")
        try:
            require_encryption_key()
        except CommandError as error:
            raise CommandError(f"The backup is restored, but serve will not start yet. {error}") from None

    def _list_lost_endings(self, lacking: dict[str, LostEnding]) -> None:
        if lacking:
            path = home() / f"ended-{clock.now():%Y%m%d-%H%M%S-%f}.csv"
            with path.open("w", newline="", encoding="utf-8") as listing:
                csv.writer(listing).writerows([("reference", "ended_as"), *lacking.items()])
            self.stdout.write(f"Do not submit the payouts in {path} again: they came and ended after the backup.")
