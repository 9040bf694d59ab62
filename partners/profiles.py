"""Partners as the running product sees them: read once from the database, with defaults filled in."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import msgspec

from partners import credentials
from partners.adapters import ADAPTERS
from partners.adapters.base import Adapter, Credentials
from partners.errors import PartnerError
from partners.models import Partner
from partners.readings import CallKind, Reading
from partners.rules import Response
from partners.terms import Terms

MAX_STORED_REPLY_CHARACTERS = 16_000
MIN_SECRET_CHARACTERS = 6  # a shorter one would match ordinary words of a reply


@dataclass(frozen=True)
class Profile:
    slug: str
    adapter: Adapter
    base_url: str
    encrypted_credentials: str
    terms: Terms
    paused: bool
    changed_at: datetime

    @cached_property
    def credentials(self) -> Credentials:
        return credentials.resolve(self.encrypted_credentials)

    @cached_property
    def secrets(self) -> list[str]:
        try:
            return [self.credentials.get(each.name, "") for each in self.adapter.credentials if each.secret]
        except PartnerError:
            return []

    def read(self, kind: CallKind, response: Response, reference: str, token: str = "") -> Reading:
        """The reply's reading, fit to be stored."""
        reading = self.adapter.read(kind, response, reference)
        if error := reading.error:
            error.message, error.raw = self.storable(error.message, token), self.storable(error.raw, token)
        return msgspec.structs.replace(reading, body=self.storable(reading.body, token))

    def storable(self, text: str, token: str = "") -> str:
        """Without our secrets, which a reply may echo, and without the NUL that PostgreSQL refuses."""
        for secret in (*self.secrets, token):
            if len(secret) >= MIN_SECRET_CHARACTERS:
                text = text.replace(secret, "[secret]")
        return text[:MAX_STORED_REPLY_CHARACTERS].replace("\0", "\ufffd")


def profile_of(partner: Partner, *, all_paused: bool = False) -> Profile:
    adapter = ADAPTERS[partner.adapter]
    own = {name: value for name in Terms.__struct_fields__ if (value := getattr(partner, name, None)) is not None}
    terms = msgspec.convert(msgspec.structs.asdict(adapter.defaults) | own, Terms)
    return Profile(
        partner.slug,
        adapter,
        partner.base_url,
        partner.encrypted_credentials,
        terms,
        partner.paused or all_paused,
        partner.changed_at,
    )
