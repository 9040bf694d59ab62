"""What callers may send. Values come out normalised, so that equal payouts compare equal."""

import json
import re
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StringConstraints,
    ValidationInfo,
    field_validator,
)

from partners.codes import RECORDED_EXPONENTS, country_code, currency_code
from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from payouts.base.calendar import FIRST_DAY, LAST_DAY
from payouts.intake.accounts import is_spreadsheet_decimal, phone_number, watched_account

MAX_AMOUNT_DIGITS = 15
MAX_OBJECT_BYTES = 4096  # of metadata and the like, since every event repeats them
MAX_OBJECT_DEPTH = 10
MAX_REPLY_CHARACTERS = 256 * 1024
MAX_DURATION_MS = 24 * 60 * 60 * 1000

_AMOUNT = re.compile(r"[0-9]+(\.[0-9]+)?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_LOST_PLUS = re.compile(r"(T[0-9:.]+) (?=[0-9]{2}:[0-9]{2}$)")


def _one_line(text: str) -> str:
    if _CONTROL.search(text):
        raise ValueError("Must not hold a NUL, a line break or another control character.")
    return text


def _small_object(value: dict[str, Any]) -> dict[str, Any]:
    def check(item: object, depth: int) -> None:
        if depth > MAX_OBJECT_DEPTH:
            raise ValueError(f"Must not be nested more than {MAX_OBJECT_DEPTH} deep.")
        if isinstance(item, str) and "\0" in item:
            raise ValueError("Must not hold a NUL.")
        if isinstance(item, dict | list):
            for inner in [*item, *item.values()] if isinstance(item, dict) else item:
                check(inner, depth + 1)

    check(value, 0)
    try:
        size = len(json.dumps(value, ensure_ascii=False, allow_nan=False).encode())
    except ValueError:
        raise ValueError("Must hold only finite numbers and valid Unicode.") from None
    if size > MAX_OBJECT_BYTES:
        raise ValueError(f"Must be at most {MAX_OBJECT_BYTES} bytes as JSON.")
    return value


def _moment(value: object) -> datetime:
    with suppress(ValueError, OverflowError):
        # In a query, the plus of an offset often arrives as a space.
        moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+", value.upper()) if isinstance(value, str) else "")
        if moment.tzinfo and moment.year >= 1970:
            return moment.astimezone(UTC)
    raise ValueError("Give a time since 1970 with its zone, such as 2027-01-02T10:00:00Z.")


def _day_or_moment(value: object) -> date | datetime:
    with suppress(ValueError):
        when = (
            date.fromisoformat(value) if isinstance(value, str) and len(value) == len("2027-01-02") else _moment(value)
        )
        if FIRST_DAY.year <= when.year <= LAST_DAY.year:
            return when
    raise ValueError("Give a day such as 2027-01-02, or a time with its zone such as 2027-01-02T10:00:00Z.")


def _exact_amount(text: str, currency: str | None) -> str:
    if not _AMOUNT.fullmatch(text) or not (amount := Decimal(text)):
        raise ValueError('Give an amount above zero, as digits with an optional point, such as "250.50".')
    if amount >= 10**MAX_AMOUNT_DIGITS:
        raise ValueError(f"Must have at most {MAX_AMOUNT_DIGITS} digits before the point.")
    if currency is None:
        return text
    exact = f"{amount:.{RECORDED_EXPONENTS[currency]}f}"
    if Decimal(exact) != amount:
        raise ValueError(f"{currency} has {RECORDED_EXPONENTS[currency]} decimal places.")
    return exact


def _text(shortest: int, longest: int) -> Any:
    return StringConstraints(strip_whitespace=True, min_length=shortest, max_length=longest)


_OneLine = AfterValidator(_one_line)
_NullIsEmpty = BeforeValidator(lambda value: "" if value is None else value)
Name = Annotated[str, _text(1, 200), _OneLine]
Text = Annotated[str, _text(0, 200), _OneLine, _NullIsEmpty]
Country = Annotated[str, _text(0, 20), AfterValidator(country_code)]
Currency = Annotated[str, _text(0, 20), AfterValidator(currency_code)]
Method = Literal["mobile_money", "bank"]
Moment = Annotated[datetime, BeforeValidator(_moment)]
SmallObject = Annotated[
    dict[str, Any], AfterValidator(_small_object), BeforeValidator(lambda value: {} if value is None else value)
]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class RecipientIn(_Strict):
    name: Name
    country: Country
    method: Method
    account: Name
    provider: Text = ""
    details: SmallObject = Field(default_factory=dict)

    @field_validator("account")
    @classmethod
    def _normalise_account(cls, account: str, info: ValidationInfo) -> str:
        """It is judged later, and only if it is new: a repeat gets its payout even once the numbering has changed."""
        if info.data.get("method") == "mobile_money" and "country" in info.data:
            number = phone_number(account, info.data["country"], of_any_length=True)
            return account if is_spreadsheet_decimal(account) else number  # as it was written, to be refused then
        return account.replace(" ", "")


class WatchedRecipientIn(_Strict):
    """As the sender had it, even if that was wrong: the partner's refusal is worth recording too."""

    name: Text = ""
    country: Country | Literal[""] = ""
    method: Method | Literal[""] = ""
    account: Text = ""
    provider: Text = ""
    details: SmallObject = Field(default_factory=dict)

    @field_validator("account")
    @classmethod
    def _normalise_account(cls, account: str, info: ValidationInfo) -> str:
        return watched_account(account, info.data.get("country", ""), info.data.get("method", ""))


class _PayoutFields(_Strict):
    reference: Name
    currency: Currency
    amount: Annotated[str, _text(0, 40)]
    partner: Text = ""
    narration: Text = ""
    purpose: Text = ""
    sender: SmallObject = Field(default_factory=dict)
    metadata: SmallObject = Field(default_factory=dict)
    expires_at: Moment | None = None

    @field_validator("amount")
    @classmethod
    def _normalise_amount(cls, text: str, info: ValidationInfo) -> str:
        return _exact_amount(text, info.data.get("currency"))


class PayoutIn(_PayoutFields):
    recipient: RecipientIn


class WatchedPayoutIn(_PayoutFields):
    recipient: WatchedRecipientIn


class ReplyIn(_Strict):
    """The raw reply, for the partner's rules to read, or the sender's own reading of it."""

    status: Annotated[StrictInt, Field(ge=100, le=599)] | None = None
    body: Annotated[str, StringConstraints(max_length=MAX_REPLY_CHARACTERS), _NullIsEmpty] = ""
    verdict: Verdict | None = None
    code: ErrorCode | None = None

    @field_validator("body", mode="before")
    @classmethod
    def _as_text(cls, body: object) -> object:
        """Logs often hold a JSON reply already parsed."""
        return json.dumps(body) if isinstance(body, dict | list) else body


class ObservationIn(_Strict):
    id: Name
    payout: WatchedPayoutIn
    partner: Name
    transfer: Name
    kind: CallKind
    at: Moment
    duration_ms: Annotated[float, Field(ge=0, le=MAX_DURATION_MS, strict=True)] | None = None
    reply: ReplyIn
    authenticated: StrictBool = True

    @field_validator("reply")
    @classmethod
    def _raw_or_read(cls, reply: ReplyIn, info: ValidationInfo) -> ReplyIn:
        is_raw = reply.status is not None or info.data.get("kind") is CallKind.CALLBACK
        if reply.verdict is None and (reply.code or not is_raw):
            raise ValueError("Give either status and body, or verdict and code.")
        return reply


DayOrMoment = Annotated[datetime | date, BeforeValidator(_day_or_moment)]


class LedgerEntryIn(_Strict):
    reference: Name = Field(description="The payout's")
    currency: Annotated[str, _text(0, 20), AfterValidator(partial(currency_code, may_be_withdrawn=True))]
    amount: Annotated[str, _text(0, 40)] = Field(description="With a minus, it reverses an entry of the same type")
    date: DayOrMoment
    type: Literal["charge", "refund"]
    id: Text = Field(
        "", description="Your ledger's own. Without it, one that is like an earlier request's is a repeat."
    )
    description: Annotated[str, _text(0, 1000), _OneLine, _NullIsEmpty] = ""

    @field_validator("amount")
    @classmethod
    def _normalise_amount(cls, text: str, info: ValidationInfo) -> str:
        sign = "-" if text.startswith("-") else ""
        return sign + _exact_amount(text.removeprefix("-"), info.data.get("currency"))
