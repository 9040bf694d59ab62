"""The requests that Daraja takes, and the results that it posts."""

import secrets
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, field

_Url = Annotated[str, Meta(pattern=r"^https?://\S+$")]
_Text = Annotated[str, Meta(pattern=r"^[^&#@]{2,100}$")]

_DESCRIPTIONS = {
    "0": "The service request is processed successfully.",
    "1": "The balance is insufficient for the transaction.",
    "8": "Declined due to limit rule: would exceed the maximum balance.",
    "14": "The receiver is in an invalid state.",
    "17": "System internal error.",
    "2001": "The initiator information is invalid.",
    "2033": "The transaction receipt number cannot be found by the specified OriginatorConversationID.",
    "2040": "Credit Party customer type can't be supported by the service.",
    "8006": "The security credential is locked.",
}


class Asking(Struct, rename="pascal", forbid_unknown_fields=True, kw_only=True):
    initiator: str
    security_credential: str
    party_a: Annotated[str, Meta(pattern=r"^[0-9]{5,9}$")]
    remarks: _Text
    timeout_url: _Url = field(name="QueueTimeOutURL")
    result_url: _Url = field(name="ResultURL")


class Payment(Asking, kw_only=True):
    initiator: str = field(name="InitiatorName")
    reference: Annotated[str, Meta(min_length=1)] = field(name="OriginatorConversationID")
    command: Literal["BusinessPayment", "SalaryPayment", "PromotionPayment"] = field(name="CommandID")
    amount: Annotated[str, Meta(pattern=r"^[1-9][0-9]*$")] | Annotated[int, Meta(gt=0)]
    party_b: Annotated[str, Meta(pattern=r"^254[0-9]{9}$")]
    occasion: str = ""
    occassion: str = ""


class StatusQuery(Asking, kw_only=True):
    command: Literal["TransactionStatusQuery"] = field(name="CommandID")
    identifier_type: Literal["4"]
    reference: str = field(name="OriginalConversationID")
    receipt: str = field(name="TransactionID", default="")
    occasion: str = ""


class BalanceQuery(Asking, kw_only=True):
    command: Literal["AccountBalance"] = field(name="CommandID")
    identifier_type: Literal["4"]


def conversation(reference: str) -> dict[str, str]:
    """A query has no id of the caller's, and is given one."""
    return {
        "OriginatorConversationID": reference or f"4410-{secrets.randbelow(10**7)}-1",
        "ConversationID": f"AG_20260310_{secrets.token_hex(10)}",
    }


def result(
    code: str,
    parameters: Mapping[str, str | Decimal | None],
    *,
    reference: str = "",
    receipt: str = "",
    occasion: str | None = None,
    is_final: bool = True,
) -> dict[str, object]:
    """`occasion` is a status query's."""
    named = {"QueueTimeoutURL": "https://internal.example/submit"} if occasion is None else {"Occasion": occasion}
    outer = {
        "ResultType": int(not is_final),
        "ResultCode": int(code),
        "ResultDesc": _DESCRIPTIONS.get(code, "Declined due to limit rule."),
        **conversation(reference),
        "TransactionID": receipt or "UCA0000000",  # even a failure has one
        "ReferenceData": {"ReferenceItem": _items(named)},
    }
    return {"Result": outer | ({"ResultParameters": {"ResultParameter": _items(parameters)}} if parameters else {})}


def _items(values: Mapping[str, str | Decimal | None]) -> object:
    """One item comes by itself, and not in a list."""
    items = [{"Key": key} | ({"Value": _wire(value)} if value else {}) for key, value in values.items()]
    return items[0] if len(items) == 1 else items


def _wire(value: str | Decimal) -> object:
    return Raw(f"{value:f}") if isinstance(value, Decimal) else value
