"""How one item of a request turned out, and the steps that ordering and watching share."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from partners.strict_json import KeyPath
from payouts import store
from payouts.base.ids import new_id
from payouts.intake.schemas import PayoutIn, WatchedPayoutIn
from payouts.policy.snapshot import Payout, Recipient

Schema = TypeVar("Schema", bound=BaseModel)

MAX_PROBLEMS = 20  # named for one item


class Accepted(NamedTuple):
    status: HTTPStatus
    payout: Payout


class Refused(NamedTuple):
    status: HTTPStatus
    problems: dict[str, str]  # by field

    def __str__(self) -> str:
        return " ".join(f"{field}: {message}" if field else message for field, message in self.problems.items())


Result = Accepted | Refused


def invalid(field: str, message: str) -> Refused:
    return Refused(HTTPStatus.UNPROCESSABLE_ENTITY, {field: message})


def conflict(field: str, message: str) -> Refused:
    return Refused(HTTPStatus.CONFLICT, {field: message})


def repeated(path: KeyPath) -> Refused:
    return invalid(".".join(map(str, path))[:100], "Is given twice. Give each key of a JSON object once.")


def validate(schema: type[Schema], item: object) -> Schema | Refused:
    if isinstance(item, Refused):  # by the parser
        return item
    try:
        return schema.model_validate(item)
    except ValidationError as error:
        return Refused(HTTPStatus.UNPROCESSABLE_ENTITY, problems_of(error.errors()))


def problems_of(errors: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """From pydantic's errors."""
    return {".".join(map(str, each["loc"]))[:100]: _plain(each["type"], each["msg"]) for each in errors[:MAX_PROBLEMS]}


def _plain(type_: str, message: str) -> str:
    message = {"model_type": "Give a JSON object", "extra_forbidden": "Unknown field"}.get(type_, message)
    return message.removeprefix("Value error, ").removesuffix(".") + "."


def new_payout(given: PayoutIn | WatchedPayoutIn, created_at: datetime) -> Payout:
    return Payout(
        id=new_id(created_at),
        reference=given.reference,
        amount=Decimal(given.amount),
        currency=given.currency,
        recipient=Recipient(**vars(given.recipient)),
        created_at=created_at,
        watched=isinstance(given, WatchedPayoutIn),
        pinned_partner=given.partner,
        narration=given.narration,
        purpose=given.purpose,
        sender=given.sender,
        metadata=given.metadata,
        expires_at=given.expires_at,
    )


def payouts_by_reference(references: list[str]) -> dict[str, Payout]:
    return {payout.reference: payout for payout in store.load("WHERE reference = ANY($1::text[])", references)}
