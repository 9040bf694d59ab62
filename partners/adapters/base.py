"""What an adapter provides. It builds requests and names rule tables; it makes no call and decides nothing."""

import re
import unicodedata
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Self

import msgspec
import phonenumbers
from msgspec import Raw, Struct

from partners.codes import EXPONENTS
from partners.codes import Corridor as Corridor  # adapters import it from here
from partners.errors import ErrorCode, PartnerError
from partners.http import Request
from partners.readings import CallKind, Reading, Verdict
from partners.rules import Response, Rule, RuleTable, unrecognised
from partners.settings import DAY_SECONDS, PartnerSettings
from partners.xml_trees import decode_reply

Credentials = Mapping[str, str]

ACCESS_TOKEN = "access_token"  # among the credentials that a request is built with, where the partner gave us one
UUID_PATTERN = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

_TOKEN_REFUSALS = RuleTable(
    CallKind.CHECK,
    {"message": "error_description || errorMessage || error || message"},
    [Rule(Verdict.NEVER_SENT, ErrorCode.AUTH, http=[400, 401, 403])],
)


class Setting(Struct, frozen=True):
    """A credential, or an option. Its value is text."""

    name: str
    label: str
    help: str = ""
    required: bool = True
    secret: bool = True  # of a credential: it is blanked out of whatever is stored
    names_account: bool = False  # with another value, checks would go to another account
    proves_callbacks: bool = False  # whoever sets it could have a callback believed
    default: str = ""  # of an option
    choices: Mapping[str, str] = {}  # each value, and its label
    lines: int = 1
    section: str = ""  # the heading that the admin shows it under
    only_if: Mapping[str, Sequence[str]] = {}  # it applies while these options have one of these values


class OptionsError(Exception):
    def __init__(self, problems: Mapping[str, str]) -> None:
        """By the option's name, what is wrong with it."""
        self.problems = problems
        super().__init__(" ".join(f"{name}: {problem}" for name, problem in problems.items()))


class Destination(Struct, frozen=True):
    """A route's corridor, or a transfer's, with the provider as the vendor is told it. Empty is any provider."""

    country: str
    currency: str
    method: str
    provider_code: str = ""


class Demands(Struct, frozen=True):
    """What a vendor asks of a payout in one corridor. Intake refuses one that no route's demands fit."""

    details: tuple[str, ...] = ()  # such as `sender.name`, `recipient.details.ifsc` or `purpose`
    decimals: int | None = None  # where it takes fewer than the currency has


class Wallet(Struct, frozen=True):
    country: str
    currency: str


class Instruction(Struct, frozen=True, kw_only=True):
    """One transfer, as the partner is to be told of it. Every send of a transfer has the same one."""

    reference: str
    short_reference: str
    amount: Decimal
    currency: str
    country: str
    method: str
    name: str
    account: str  # a phone number is in E.164, with its plus
    provider_code: str
    narration: str = ""
    purpose: str = ""
    details: Mapping[str, Any] = {}  # the recipient's
    sender: Mapping[str, Any] = {}
    recipient_id: str = ""  # the vendor's, where it has recipients registered first

    def plain_narration(self, longest: int, shortest: int = 1) -> str:
        """In `plain_words`. The short reference stands in where too little of it is left."""
        words = plain_words(self.narration, longest)
        return words if len(words) >= shortest else self.short_reference


class Callback(Struct, frozen=True):
    """A partner's request to us. Header names are in lower case."""

    method: str
    authority: str
    path: str
    headers: Mapping[str, str]
    body: bytes

    @property
    def text(self) -> str:
        return decode_reply(self.body, self.headers.get("content-type", ""))


class Token(msgspec.Struct, frozen=True):
    value: str
    lasts_seconds: float


class _TokenGrant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(min_length=1)]
    expires_in: Annotated[float, msgspec.Meta(gt=0)] | None = None


class Adapter:
    """By itself, this watches a partner that we cannot call."""

    name: ClassVar[str] = "none"
    label: ClassVar[str] = "None (watch only)"
    addresses: ClassVar[Mapping[str, str]] = {}  # the vendor's base URLs, by name, for the admin to suggest
    credentials: tuple[Setting, ...] = ()
    options: tuple[Setting, ...] = ()
    chosen: Mapping[str, str] = {}  # one partner's options, once `configured`
    defaults: PartnerSettings = PartnerSettings(can_check=False)
    methods: tuple[str, ...] = ()
    needs_provider: bool = False
    reference_pattern: re.Pattern[str] = re.compile(".*")  # what the vendor takes as a reference
    # A `partner_reference` that is the vendor's own id for a transfer, and no receipt of the network or the bank.
    own_id_pattern: re.Pattern[str] | None = None
    tables: Mapping[CallKind, RuleTable] = {kind: RuleTable(kind, {}, [], expects=None) for kind in CallKind}
    # The calls whose callback is believed for coming to the secret address that was made for the call.
    trusts_address: tuple[CallKind, ...] = ()
    callback_reply: str = ""  # where the vendor expects a body
    callback_reply_type: str = "application/json"

    def configured(self, options: Mapping[str, str]) -> Self:
        """A copy for one partner. Raises `OptionsError`."""
        adapter = copy(self)
        adapter.chosen = chosen = {each.name: options.get(each.name) or each.default for each in self.options}
        problems = {name: f"The {self.name} adapter has no such option." for name in options if name not in chosen}
        for option in filter(adapter.applies, self.options):
            if not chosen[option.name] and option.required:
                problems[option.name] = "This is required."
            elif option.choices and chosen[option.name] not in ("", *option.choices):
                problems[option.name] = f"Give one of {', '.join(option.choices)}."
        if problems:
            raise OptionsError(problems)
        return adapter

    def applies(self, setting: Setting) -> bool:
        return all(self.chosen.get(name) in values for name, values in setting.only_if.items())

    def with_rules(self, own: Mapping[CallKind, Sequence[Rule]]) -> Self:
        """A copy that tries a partner's own rules before the stock ones."""
        adapter = copy(self)
        adapter.tables = {kind: table.preceded_by(own.get(kind, ())) for kind, table in self.tables.items()}
        return adapter

    def demands(self, corridor: Corridor) -> Demands:
        """Raises `ValueError`, with the reason, where the vendor does not pay in the corridor."""
        return Demands()

    def objection(self, to: Destination, routes: Sequence[Destination]) -> str:
        """Why a partner that has these routes would pay something else than was meant, if it were sent there."""
        return ""

    def wire_reference(self, reference: str) -> str:
        """A transfer's reference as the vendor is sent it."""
        return reference

    def read(self, kind: CallKind, response: Response, reference: str = "") -> Reading:
        reading = self.tables[kind].read(response, self.wire_reference(reference))
        # A watched sender that reports the wrong field would hear "not found" for every transfer, paid or not.
        if reading.verdict is Verdict.NOT_FOUND and reference and not self.reference_pattern.fullmatch(reference):
            return unrecognised(response, f"{self.label} cannot have been sent this reference, so it proves nothing.")
        return reading

    def redact(self, text: str) -> str:
        """Blanks out secrets that a reply may hold, other than the credentials as they were given."""
        return text

    def refuses_password(self, response: Response) -> bool:
        """Whether a callback refuses a password that the vendor locks after a few more tries."""
        return False

    def callback_reference(self, callback: Callback) -> str:
        """The transfer that a callback's body is about, where it says."""
        return self.tables[CallKind.CALLBACK].field("reference", callback.text)

    def is_signed(self, callback: Callback, credentials: Credentials) -> bool:
        """Only a signature over the body counts. Any other callback prompts a check, and no more."""
        return False

    def is_forged(self, callback: Callback, credentials: Credentials) -> bool:
        """Whether it lacks the fixed token that the vendor sends in place of a signature. It is then refused."""
        return False


class CallingAdapter(Adapter, ABC):
    """An adapter that sends must also check. A `PartnerError` from building a request means that nothing left."""

    token_is_exclusive: ClassVar[bool] = False  # a new token kills the last
    balance_comes_by_callback: ClassVar[bool] = False
    balance_is_per_country: bool = False  # otherwise one balance in a currency serves all its countries
    version_path: ClassVar[str] = ""  # such as /v3: requests name it, so a base URL that ends in it is used without

    @abstractmethod
    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        """Added to every request but the one for a token."""

    @abstractmethod
    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request: ...

    @abstractmethod
    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        """Where the rules read the reply as `asked`, the vendor is to post its answer to `callback_url`."""

    def check_further(self, response: Response, credentials: Credentials) -> Request | None:
        """A second request, where a check's reply does not tell the whole."""
        return None

    def merge_checks(self, first: Response, second: Response) -> Response:
        """The reply that is read and stored, after `check_further`."""
        return second

    def recipient_request(self, instruction: Instruction, credentials: Credentials) -> Request | None:
        """Where the vendor has a recipient registered first. It must move no money, and be safe to repeat."""
        return None

    def read_recipient(self, response: Response, instruction: Instruction) -> str:
        """The vendor's id for the recipient. Raises `PartnerError`."""
        raise NotImplementedError

    def token_request(self, credentials: Credentials) -> Request | None:
        return None

    def read_token(self, response: Response) -> Token:
        """Raises `PartnerError`."""
        return read_token(response)

    def refuses_token(self, response: Response) -> bool:
        return response.status == 401

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request | None:
        return None

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        """From an HTTP 200, or from the callback's body where it comes so. May raise `ValueError`."""
        return None


def basic_authorisation(user: str, password: str) -> str:
    return f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"


def in_hex(reference: str) -> str:
    """A watched sender's reference that is no UUID is already as the vendor has it."""
    return reference.replace("-", "") if UUID_PATTERN.fullmatch(reference) else reference


def plain_words(text: str, limit: int) -> str:
    """Narration cut down to the letters, digits and spaces that every network takes."""
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return " ".join(re.findall(r"[A-Za-z0-9]+", unaccented.replace("'", "")))[:limit].strip()


def plain_amount(amount: Decimal) -> str:
    """Major units with no trailing zeros and no exponent."""
    return f"{amount.normalize():f}"


def amount_as_number(amount: Decimal) -> Raw:
    """For a JSON body. It is written from its digits, and never becomes a float."""
    return Raw(plain_amount(amount).encode())


def whole(amount: Decimal) -> int:
    if amount != amount.to_integral_value():
        raise PartnerError(ErrorCode.INVALID_REQUEST, "The partner takes only whole amounts.")
    return int(amount)


def minor_units(amount: Decimal, currency: str) -> int:
    return whole(amount.scaleb(EXPONENTS[currency]))


def local_account(instruction: Instruction) -> str:
    """A bank account as it is, and a phone number as it is dialled within its country."""
    return national_digits(instruction.account) if instruction.method == "mobile_money" else instruction.account


def national_digits(phone: str) -> str:
    """Raises `NumberParseException` for what is no international phone number."""
    national = phonenumbers.format_number(phonenumbers.parse(phone), phonenumbers.PhoneNumberFormat.NATIONAL)
    return phonenumbers.normalize_digits_only(national)


def given_details(details: Mapping[str, Any], **names: str) -> dict[str, str]:
    """Those details that the caller gave, as text. Each keyword is the vendor's name, and its value is ours."""
    return {theirs: str(details[ours]) for theirs, ours in names.items() if details.get(ours) not in (None, "")}


def read_token(response: Response, usual_seconds: float = 3600) -> Token:
    """From an OAuth 2 reply. `usual_seconds` is its life where the reply names none. Raises `PartnerError`."""
    if response.status == 200:
        with suppress(ValueError):  # it grants none, which is raised below
            granted = msgspec.json.decode(response.body, type=_TokenGrant, strict=False)
            return Token(granted.access_token, min(granted.expires_in or usual_seconds, DAY_SECONDS))
    raise _TOKEN_REFUSALS.read(response).error or PartnerError(ErrorCode.UNRECOGNISED)
