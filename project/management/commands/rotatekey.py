import os
from typing import Any

from cryptography.fernet import Fernet
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from partners.credentials import key_fingerprint
from partners.management.inputs import require_encryption_key
from payouts.audit import log as audit
from payouts.jobs.heartbeats import ALIVE_FOR, live_heartbeats
from project.home import home, replace_secret, secret
from project.rotation import reencrypt
from project.running.locks import locked

_AFTER_A_KILL = f"A worker that was killed counts as running for {ALIVE_FOR.seconds} seconds."


class Command(BaseCommand):
    help = "Re-encrypts every encrypted value with the first encryption key. It is safe to stop, and to run again."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--new", action="store_true", help="first put a new key before those in the home")

    def handle(self, *args: Any, new: bool, **options: Any) -> None:
        require_encryption_key()
        if new:
            self._add_key()
        elif not settings.OTHER_ENCRYPTION_KEYS:
            raise CommandError("There is only one key. Use --new, or set PAYOUTDESK_ENCRYPTION_KEY to NEW,OLD.")
        if behind := live_heartbeats().exclude(key=key_fingerprint()).count():
            raise CommandError(
                f"Running workers ({behind}) encrypt with another key. "
                f"Restart each serve and worker with the new key first. {_AFTER_A_KILL}"
            )
        moved, unreadable = reencrypt()
        detail = f"Re-encrypted: {moved:,}. Unreadable: {len(unreadable):,}."
        audit.record("payoutdesk rotatekey", "encryption_key.rotated", key_fingerprint(), detail)
        self.stdout.write(detail)
        if unreadable:
            raise CommandError(f"None of the keys fits these, which are unchanged: {', '.join(sorted(unreadable))}")
        self.stdout.write("Only the first key is needed now. Keep the others for as long as you keep older backups.")

    def _add_key(self) -> None:
        if os.environ.get("PAYOUTDESK_ENCRYPTION_KEY"):
            raise CommandError(
                "--new: The key is in PAYOUTDESK_ENCRYPTION_KEY. Set that to NEW,OLD and leave --new out."
            )
        if live_heartbeats().exists():
            raise CommandError(f"--new: Stop serve and every worker first, since they would lack it. {_AFTER_A_KILL}")
        with locked(home() / "encryption_key.lock"):
            new, *others = [Fernet.generate_key().decode(), *secret("encryption_key").replace(",", " ").split()]
            replace_secret("encryption_key", ",".join([new, *others]))
        settings.ENCRYPTION_KEY, settings.OTHER_ENCRYPTION_KEYS = new, others
        self.stderr.write(f"The new key is the first in {home() / 'encryption_key'}. Back that file up.", str)
