from django.core.management import CommandParser

from payouts.imports.command import ImportCommand
from payouts.models import ImportKind


class Command(ImportCommand):
    help = "Loads charges and refunds from an export of your ledger, and checks them against the payouts."
    kind, counted = ImportKind.LEDGER, "entries"

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--since", metavar="YYYY-MM-DD", help="the first day that the file covers")
        parser.add_argument("--until", metavar="YYYY-MM-DD", help="the last day that it covers")
        parser.add_argument("--partial", action="store_true", help="it lists only some entries, so none is missing")
