from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from payouts.api.keys import create_key

MAX_NAME_CHARACTERS = 100


class Command(BaseCommand):
    help = "Creates an API key and prints it. Only its hash is kept."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", help="who or what will use it")
        parser.add_argument("--read-only", action="store_true", help="it cannot order, cancel or report payouts")

    def handle(self, *args: Any, name: str, read_only: bool, **options: Any) -> None:
        if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_CHARACTERS):
            raise CommandError(f"name: Give one line of 1 to {MAX_NAME_CHARACTERS} characters.")
        self.stdout.write(create_key(name.strip(), read_only=read_only))
