"""Moves every encrypted value to the first encryption key. Each moves alone, so a crash leaves all of them readable."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from cryptography.fernet import Fernet
from django.apps import apps
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db.models import Model

from partners.credentials import is_under_the_first_key, key_fingerprint, seal, unseal
from partners.errors import PartnerError
from partners.management.inputs import require_encryption_key
from payouts.audit import log as audit
from payouts.jobs.heartbeats import ALIVE_FOR, live_heartbeats
from project.home import home, locked, replace_secret, secret

_AFTER_A_KILL = f"A worker that was killed counts as running for {ALIVE_FOR.seconds} seconds."
_ENCRYPTED = re.compile("(encrypted|sealed)(_.+)?")  # a column that holds what `seal` returns must be named so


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
        moved, unreadable = _reencrypt()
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


class _Reencrypted(NamedTuple):
    moved: int
    unreadable: set[str]


def encrypted_columns() -> Iterator[tuple[type[Model], str]]:
    for model in apps.get_models():
        yield from ((model, field.name) for field in model._meta.fields if _ENCRYPTED.fullmatch(field.name))


def _reencrypt() -> _Reencrypted:
    """Each value moves alone, so a crash leaves all of them readable.

    It looks again until none is left, since a form that was being saved may have put an old value back.
    """
    moved, unreadable = 0, set[str]()
    while left := [each for each in _under_other_keys() if _named(*each[:3]) not in unreadable]:
        for model, column, pk, stored in left:
            try:
                moved += model._base_manager.filter(pk=pk, **{column: stored}).update(**{column: seal(unseal(stored))})
            except PartnerError:
                unreadable.add(_named(model, column, pk))
    return _Reencrypted(moved, unreadable)


def _under_other_keys() -> Iterator[tuple[type[Model], str, object, str]]:
    for model, column in encrypted_columns():
        for pk, stored in model._base_manager.values_list("pk", column):
            if stored and not is_under_the_first_key(stored):
                yield model, column, pk, stored


def _named(model: type[Model], column: str, pk: object) -> str:
    return f"{model._meta.verbose_name} {pk} ({column})"
