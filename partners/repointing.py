"""Another host or account would answer "not found" for transfers that the old one may still pay."""

from collections.abc import Iterator
from functools import lru_cache
from hashlib import scrypt

import msgspec
from django.dispatch import Signal

from partners import credentials, transport
from partners.adapters.base import Adapter, CallingAdapter
from partners.errors import PartnerError
from partners.models import Partner, Source
from partners.profiles import Profile, adapter_of

# Sent with `partner` before its adapter, address or account changes. A receiver objects by returning its reason.
repointing = Signal()

_SHAPE_CHECKS = ("auth", "token", "headers", "check")  # how the names of such options begin
_FOR_CALLBACKS = ("callback", "webhook")


def account_fingerprint(profile: Profile, salt: str) -> str:
    """Of all that may pick the account which a check goes to. Empty where this process cannot have the credentials."""
    adapter = profile.adapter
    try:
        given = dict(profile.credentials)
    except PartnerError:
        return ""
    for each in adapter.credentials:
        if each.proves_callbacks or each.name.startswith(_FOR_CALLBACKS) or each in transport.ON_THE_WAY:
            given.pop(each.name, None)
    options = {
        each.name: value
        for each in adapter.options
        if (each.names_account or each.name.startswith(_SHAPE_CHECKS))
        and (value := adapter.chosen.get(each.name, each.default)) != each.default
    }
    if not (isinstance(adapter, CallingAdapter) and profile.base_url):
        return ""
    return _digest(msgspec.json.encode([profile.base_url.rstrip("/"), given, options], order="sorted"), salt)


@lru_cache(maxsize=1000)
def _digest(secrets: bytes, salt: str) -> str:
    """Slow and short, so that it is no help in guessing a password."""
    return scrypt(secrets, salt=salt.encode(), n=2**12, r=8, p=1, dklen=5).hex()


def readable_credentials(owner: Partner | Source) -> dict[str, str]:
    """There are none where their key is lost, so that they can be given again."""
    try:
        return credentials.decrypt(owner.encrypted_credentials)
    except PartnerError:
        return {}


def repointing_objection(old: Partner, new: Partner) -> tuple[str, str] | None:
    """The setting that points the partner elsewhere, and why it should not."""
    if old.base_url and (setting := next(_repointed_settings(old, new), "")):
        for _, reason in repointing.send(Partner, partner=old):
            if reason:
                return setting, reason
    return None


def _repointed_settings(old: Partner, new: Partner) -> Iterator[str]:
    yield from (name for name in ("adapter", "base_url") if getattr(old, name) != getattr(new, name))
    before, after = adapter_of(old), adapter_of(new)
    stored, given = readable_credentials(old), readable_credentials(new)
    naming_account = [each.name for each in after.credentials if each.names_account]
    if stored and any(stored.get(name) != given.get(name) for name in naming_account):
        yield "credentials"
    if old.options != new.options:
        accounts = [each.name for each in after.options if each.names_account]
        names_another_account = any(before.chosen.get(name) != after.chosen[name] for name in accounts)
        if names_another_account or _sample_check(before) != _sample_check(after):
            yield "options"


def _sample_check(adapter: Adapter) -> object:
    """The request for a made-up check, with made-up credentials. One that cannot be built is like no other."""
    if isinstance(adapter, CallingAdapter):
        try:
            made_up = {each.name: each.name for each in adapter.credentials}
            return adapter.check("00000000-0000-4000-8000-000000000000", made_up, "https://callback.invalid/")
        except (PartnerError, ValueError):
            pass
    return object()
