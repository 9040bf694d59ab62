from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from payouts.personal_data import actions, erasing
from payouts.personal_data.erasing import ErasureReport
from payouts.personal_data.people import DataSubject
from payouts.policy.facts import NotAllowedError

ACTOR = "payoutdesk erase"


class Command(BaseCommand):
    help = "Erases a person's name and number for good, and prints what it erased and what it must keep."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--account", required=True, metavar="NUMBER", help="the whole mobile or account number")
        parser.add_argument("--name", default="", help="the person's name, where several people have this number")
        parser.add_argument("--dry-run", action="store_true", help="print what would be erased, and erase nothing")

    def handle(self, *args: Any, account: str, name: str, dry_run: bool, **options: Any) -> None:
        try:
            person = DataSubject(account, name)
        except NotAllowedError as error:
            raise CommandError(error) from None
        erased, kept = actions.look_up(person, ACTOR) if dry_run else _erase(person)
        if erased:
            self.stdout.write(f"{'Would erase' if dry_run else 'Erased'} the name and number from:")
        else:
            self.stdout.write("Nothing can be erased now." if kept else "There is nothing to erase for this number.")
        for label, count in erased.items():
            self.stdout.write(f"  {label}: {count:,}")
        if kept:
            self.stdout.write("Must be kept:")
        for each in kept:
            self.stdout.write(f"  {each.what}: {each.why}")
        self.stdout.write(f"The audit log has this under {person.pseudonym}.")


def _erase(person: DataSubject) -> ErasureReport:
    erasure = erasing.ask(person, ACTOR)
    erasing.carry_out_erasures(erasing.WAIT_SECONDS)
    erasure.refresh_from_db()
    if erasure.problem or not erasure.finished_at:
        raise CommandError(erasure.problem or "A worker is busy with erasures. It will carry this one out too.")
    return ErasureReport.of(erasure)
