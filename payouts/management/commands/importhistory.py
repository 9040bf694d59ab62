from django.core.management import CommandParser

from payouts.imports.command import ImportCommand
from payouts.models import ImportKind


class Command(ImportCommand):
    help = "Loads past payouts from an export of your own records. A file with a bad row loads nothing."
    kind, counted = ImportKind.HISTORY, "payouts"

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--partner", metavar="SLUG", help="of the rows that name none")
