"""What an adapter provides. It builds requests and names rule tables; it makes no call and decides nothing."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Mapping
from decimal import Decimal
from typing import ClassVar

from msgspec import Struct

from partners.http import Request
from partners.readings import CallKind, Reading, Verdict
from partners.rules import Response, RuleTable, unrecognised
from partners.terms import Terms

Credentials = Mapping[str, str]

UUID_PATTERN = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class Credential(Struct, frozen=True):
    name: str
    required: bool = True
    secret: bool = True
    names_account: bool = False  # with another value, checks would go to another account


class Instruction(Struct, frozen=True, kw_only=True):
    """One transfer, as the partner is to be told of it. Every send of a transfer has the same one."""

    reference: str
    short_reference: str
    amount: Decimal
    currency: str
    country: str
    name: str
    account: str
    provider_code: str
    narration: str


class Callback(Struct, frozen=True):
    """A partner's request to us. Header names are in lower case."""

    method: str
    authority: str
    path: str
    headers: Mapping[str, str]
    body: bytes


class Token(Struct, frozen=True):
    value: str
    lasts_seconds: float


class Adapter:
    """By itself, this watches a partner that we cannot call."""

    name: ClassVar[str] = "none"
    label: ClassVar[str] = "None (watch only)"
    credentials: ClassVar[tuple[Credential, ...]] = ()
    defaults: ClassVar[Terms] = Terms(can_check=False)
    methods: ClassVar[tuple[str, ...]] = ()
    needs_provider: ClassVar[bool] = False
    reference_pattern: ClassVar[re.Pattern[str]] = re.compile(".*")  # what the vendor takes as a reference
    tables: ClassVar[Mapping[CallKind, RuleTable]] = {kind: RuleTable(kind, {}, []) for kind in CallKind}
    # The calls whose callback is believed for coming to the secret address that was made for the call.
    trusts_address: ClassVar[tuple[CallKind, ...]] = ()

    def read(self, kind: CallKind, response: Response, reference: str = "") -> Reading:
        reading = self.tables[kind].read(response, reference)
        # A watched sender that reports the wrong field would hear "not found" for every transfer, paid or not.
        if reading.verdict is Verdict.NOT_FOUND and reference and not self.reference_pattern.fullmatch(reference):
            return unrecognised(response, f"{self.label} cannot have been sent this reference, so it proves nothing.")
        return reading

    def callback_reference(self, callback: Callback) -> str:
        """The transfer that a callback's body is about, where it says."""
        return self.tables[CallKind.CALLBACK].field("reference", callback.body.decode(errors="replace"))

    def is_signed(self, callback: Callback, credentials: Credentials) -> bool:
        return False


class CallingAdapter(Adapter, ABC):
    """An adapter that sends must also check."""

    @abstractmethod
    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        """Added to every request but the one for a token."""

    @abstractmethod
    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request: ...

    @abstractmethod
    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        """Where the rules read the reply as `asked`, the vendor is to post its answer to `callback_url`."""

    def token_request(self, credentials: Credentials) -> Request | None:
        return None

    def read_token(self, response: Response) -> Token:
        """Needed where `token_request` gives one. Raises `PartnerError`."""
        raise NotImplementedError

    def balance_request(self, country: str) -> Request | None:
        return None

    def read_balance(self, response: Response, currency: str) -> Decimal | None:
        return None


def plain_words(text: str, limit: int) -> str:
    """Narration cut down to the letters, digits and spaces that every network takes."""
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return " ".join(re.findall(r"[A-Za-z0-9]+", unaccented.replace("'", "")))[:limit].strip()


def plain_amount(amount: Decimal) -> str:
    """Major units with no trailing zeros and no exponent."""
    return f"{amount.normalize():f}"
