"""Partners as the running product sees them: read once from the database, with defaults filled in."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from urllib.parse import quote

import msgspec

from partners import clock, credentials
from partners.adapters.base import Adapter, CallingAdapter, Credentials, Destination, OptionsError
from partners.adapters.registry import ADAPTERS
from partners.errors import PartnerError
from partners.http import Transport
from partners.models import Method, Partner, Route, compiled_rules
from partners.readings import CallKind, Reading
from partners.rules import MAX_FIELD_CHARACTERS, Response
from partners.settings import PartnerSettings
from partners.transport import transport_of
from partners.xml_trees import without_passwords

MAX_STORED_REPLY_CHARACTERS = 16_000
MIN_SECRET_CHARACTERS = 6  # a shorter one would match ordinary words of a reply
MAX_ECHOED_CHARACTERS = 2000  # a longer secret is a private key, which no request carries
_ENTITY_NAMES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
# Some vendors lock a password that is tried too often. A check carries it too, so this pause also stops checks.
LOCKOUT_REASON = "The partner refused our password, and may lock it. Checks wait too, until it is resumed."


class _UnusableAdapter(Adapter):
    """Stands in for an adapter that is no longer installed, or no longer takes the options. Its payouts wait."""

    methods = tuple(Method.values)


@dataclass(frozen=True)
class Profile:
    slug: str
    adapter: Adapter
    base_url: str
    encrypted_credentials: str
    settings: PartnerSettings
    paused: bool
    changed_at: datetime
    has_checks_stopped: bool = False
    destinations: tuple[Destination, ...] = ()  # of its routes

    @cached_property
    def credentials(self) -> Credentials:
        return credentials.resolve(self.encrypted_credentials)

    @cached_property
    def transport(self) -> Transport:
        return transport_of(self.base_url, self.credentials)

    @cached_property
    def secrets(self) -> list[str]:
        """In each form that a reply may echo them in, longest first."""
        try:
            given = [self.credentials.get(each.name, "") for each in self.adapter.credentials if each.secret]
        except PartnerError:
            return []
        forms = {form for secret in (*given, *self._authorisations()) for form in _encodings(secret)}
        return sorted(forms, key=len, reverse=True)

    def _authorisations(self) -> list[str]:
        """Basic authentication sends the secrets in Base64."""
        headers = []
        if isinstance(self.adapter, CallingAdapter):
            with suppress(PartnerError):  # no request can be built, so no reply can echo one
                headers.append(self.adapter.headers(self.credentials, ""))
                if request := self.adapter.token_request(self.credentials):
                    headers.append(dict(request.headers))
        return [each.get("Authorization", "").partition(" ")[2] for each in headers]

    def read(self, kind: CallKind, response: Response, reference: str, token: str = "") -> Reading:
        """The reply's reading, fit to be stored."""
        reading = self.adapter.read(kind, response, reference)
        body = self.storable(reading.body, token)
        if error := reading.error:
            error.message, error.raw = self.storable(error.message, token)[:MAX_FIELD_CHARACTERS], body
        return msgspec.structs.replace(reading, body=body)

    def redacted(self, text: str, token: str = "") -> str:
        for secret in (*self.secrets, *_encodings(token)):
            text = text.replace(secret, "[secret]")
            if "&" in text and (escaped := _in_markup(secret)):
                text = escaped.sub("[secret]", text)
        return self.adapter.redact(without_passwords(text))

    def storable(self, text: str, token: str = "") -> str:
        """Without our secrets, which a reply may echo, and without the NUL that PostgreSQL refuses."""
        return self.redacted(text, token)[:MAX_STORED_REPLY_CHARACTERS].replace("\0", "\ufffd")


def destination_of(route: Route) -> Destination:
    return Destination(route.country, route.currency, route.method, route.provider_code or route.provider)


def route_objections(adapter: Adapter, routes: Iterable[Route]) -> list[str]:
    """For each of a partner's routes, why it must not be used, or nothing."""
    destinations = list(map(destination_of, routes))
    return [adapter.objection(each, destinations) for each in destinations]


def adapter_of(partner: Partner) -> Adapter:
    """With the partner's options and its own rules."""
    adapter = stock_adapter_of(partner)
    own = partner.changed_at and compiled_rules(partner.slug, partner.changed_at)
    return adapter.with_rules(own) if own and not isinstance(adapter, _UnusableAdapter) else adapter


def stock_adapter_of(partner: Partner) -> Adapter:
    """With the partner's options."""
    try:
        return ADAPTERS[partner.adapter].configured(partner.options)
    except (KeyError, OptionsError):
        return _UnusableAdapter()


def profile_of(partner: Partner, *, all_paused: bool = False, routes: Iterable[Route] = ()) -> Profile:
    adapter = adapter_of(partner)
    own = {
        name: value for name in PartnerSettings.__struct_fields__ if (value := getattr(partner, name, None)) is not None
    }
    settings = msgspec.convert(msgspec.structs.asdict(adapter.defaults) | own, PartnerSettings)
    return Profile(
        partner.slug,
        adapter,
        partner.base_url,
        partner.encrypted_credentials,
        settings,
        partner.paused or all_paused or isinstance(adapter, _UnusableAdapter),
        partner.changed_at,
        has_checks_stopped(partner),
        destinations=tuple(map(destination_of, routes)),
    )


def stop_checks(slug: str) -> None:
    """For a partner that the refusal has paused. Resuming it takes the reason away."""
    Partner.objects.filter(slug=slug, paused=True).exclude(paused_reason=LOCKOUT_REASON).update(
        paused_reason=LOCKOUT_REASON, changed_at=clock.now()
    )


def has_checks_stopped(partner: Partner) -> bool:
    return partner.paused and partner.paused_reason == LOCKOUT_REASON


@lru_cache(maxsize=100)
def _encodings(secret: str) -> set[str]:
    if len(secret) < MIN_SECRET_CHARACTERS:
        return set()
    in_json = json.dumps(secret)[1:-1]
    return {secret, in_json, in_json.replace("/", "\\/"), quote(secret, safe="")}


@lru_cache(maxsize=1000)
def _in_markup(secret: str) -> re.Pattern[str] | None:
    """XML may write a character by its name or its number, and escapes it again in XML inside an element."""

    def spellings(character: str) -> str:
        if character.isascii() and character.isalnum():
            return character
        names = f"#0*{ord(character)}|#(?i:x0*{ord(character):x})|{_ENTITY_NAMES.get(character, '#')}"
        return f"(?:&(?:amp;){{0,3}}(?:{names});|{re.escape(character)})"

    return re.compile("".join(map(spellings, secret))) if len(secret) <= MAX_ECHOED_CHARACTERS else None
