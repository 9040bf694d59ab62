from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from payouts.personal_data import actions
from payouts.personal_data.people import DataSubject
from payouts.policy.facts import NotAllowedError


class Command(BaseCommand):
    help = "Prints what we hold about one person, as JSON."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--account", required=True, metavar="NUMBER", help="the whole mobile or account number")
        parser.add_argument("--name", default="", help="the person's name, where several people have this number")

    def handle(self, *args: Any, account: str, name: str, **options: Any) -> None:
        try:
            self.stdout.write(actions.export(DataSubject(account, name), "payoutdesk exportperson"))
        except NotAllowedError as error:
            raise CommandError(error) from None
