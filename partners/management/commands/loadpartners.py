from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from partners import credentials
from partners.adapters.registry import ADAPTERS
from partners.errors import PartnerError
from partners.management.inputs import read_text, require_encryption_key
from partners.partners_file import PartnersFileError, load_partners


class Command(BaseCommand):
    help = "Creates or updates partners from a TOML file."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--new-key", action="store_true", help="replace credentials whose encryption key is lost")

    def handle(self, *args: Any, file: Path, new_key: bool, **options: Any) -> None:
        if not new_key:
            require_encryption_key()
        try:
            loaded = load_partners(read_text(file))
        except PartnersFileError as error:
            raise CommandError(f"Nothing was loaded from {file}.\n{error}") from None
        for partner, created in loaded:
            self.stdout.write(f"{'Created' if created else 'Updated'} {partner.slug}")
            if partner.paused:
                self.stderr.write(f"{partner.slug} is paused. Set paused = false to resume it.")
            documented = ADAPTERS[partner.adapter].defaults.not_found_final_seconds
            given = partner.not_found_final_seconds
            if given is not None and (documented is None or given < documented):
                self.stderr.write(f"{partner.slug}: not_found_final_seconds is sooner than its vendor documents.")
            for stored in (
                partner.encrypted_credentials,
                *(each.encrypted_credentials for each in partner.sources.all()),
            ):
                try:
                    credentials.resolve(stored)
                except PartnerError as error:
                    self.stderr.write(f"{partner.slug}: {error.message} The workers need it.")
