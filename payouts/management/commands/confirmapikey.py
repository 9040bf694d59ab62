from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.db.models import Q

from payouts.recovery import actions


class Command(BaseCommand):
    help = "Lets an API key work again after a restore. Confirm only a key that was not revoked since the backup."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", help="its name, or its prefix where two have the same name")

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        found = list(actions.suspended_keys().filter(Q(name=name) | Q(prefix=name)))
        if len(found) != 1:
            waiting = ", ".join(f"{each.name} ({each.prefix})" for each in found or actions.suspended_keys())
            problem = "Several keys have that name. Give a prefix" if found else "No such key is waiting. Waiting"
            raise CommandError(f"{problem}: {waiting or 'none'}.")
        actions.confirm_key(found[0].pk, "payoutdesk confirmapikey")
        self.stdout.write(f"The key for {found[0]} works again.")
