"""The layouts that need no mapping."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from partners.codes import RECORDED_EXPONENTS
from payouts.reconcile.formats.table.layouts import (
    WORD_HEADINGS,
    DirectionMeaning,
    Fees,
    LineField,
    Signs,
    StatementLayout,
    StatusMeaning,
    TypeMeaning,
)
from payouts.tables.mappings import DateOrder, DecimalMark, heading_key
from payouts.tables.words import meaning

_Rows = Sequence[Sequence[str]]

_NOTE = re.compile(rf"(\((UTC|GMT|\W*|[2-9]|{'|'.join(RECORDED_EXPONENTS)})\) ?)+$", re.IGNORECASE)
_WISE_HISTORY_KEYS = (
    "id status direction createdon finishedon sourcefeeamount sourcefeecurrency targetfeeamount targetfeecurrency "
    "sourcename sourceamountafterfees sourcecurrency targetname targetamountafterfees targetcurrency exchangerate "
    "reference batch createdby category note"
)


class Preset(NamedTuple):
    """In place of each heading it has patterns for it, the likeliest first, with " or " between them."""

    layout: StatementLayout  # with the columns that the file must have
    optional: Mapping[LineField, str]
    source: str
    is_confirmed: bool
    currency_by_dialling_code: Mapping[str, str] = {}

    def fitted(self, headings: Sequence[str], rows: _Rows) -> StatementLayout | None:
        keys = _in_english(headings, rows) or [heading_key(_NOTE.sub("", each)) for each in headings]
        columns = {}
        for field, patterns in {**self.layout.columns, **self.optional}.items():
            for pattern in patterns.split(" or "):
                found = [heading for heading, key in zip(headings, keys, strict=True) if re.fullmatch(pattern, key)]
                if len(found) > 1:
                    return None
                if found:
                    columns[field] = found[0]
                    break
        if not columns.keys() >= self.layout.columns.keys():
            return None
        layout = msgspec.structs.replace(self.layout, columns=columns, headings=tuple(headings))
        if LineField.CURRENCY in columns:
            return layout
        return _in_local_currency(layout, rows, self.currency_by_dialling_code)


PLAIN = Preset(
    StatementLayout(
        "Plain statement",
        {
            LineField.REFERENCE: "reference or ref",
            LineField.AMOUNT: "amount",
            LineField.CURRENCY: "currency or currencycode|ccy",
            LineField.DATE: "date or datetime|timestamp",
        },
        preset="plain",
    ),
    optional={
        LineField.TIME: "time",
        LineField.FEE: "fees?",
        LineField.PARTNER_REFERENCE: "partners?ref(erence)?",
        LineField.ACCOUNT: "account or msisdn or phone(number)?",
        LineField.TEXT: "description or narration",
        LineField.BALANCE: "(running)?balance",
        **WORD_HEADINGS,
        LineField.STATUS: f"status or {WORD_HEADINGS[LineField.STATUS]}",
    },
    source="Columns reference, amount, currency and date, and perhaps status, fee and “partner_reference”.",
    is_confirmed=True,
)

MPESA = Preset(
    StatementLayout(
        "M-Pesa organisation statement",
        {
            LineField.PARTNER_REFERENCE: "receiptno",
            LineField.DATE: "completiontime",
            LineField.TEXT: "details",
            LineField.STATUS: "transactionstatus",
            LineField.PAID_IN: "paidin",
            LineField.PAID_OUT: "withdrawn",
        },
        date_order=DateOrder.DMY,
        decimal_mark=DecimalMark.POINT,
        zone="Africa/Nairobi",
        currency="KES",
        meanings={
            LineField.TYPE: {
                f"{purpose} payment{how}": TypeMeaning.PAYMENT
                for purpose in ("business", "salary", "promotion")
                for how in ("", " to customer", " to customer via api", " to customer via web")
            }
            | {"": TypeMeaning.PAYMENT}  # as in a file without the column
        },
        fee_phrases=("Payment Charge",),
        preset="mpesa",
    ),
    optional={
        LineField.BALANCE: "balance",
        LineField.TYPE: "reasontype",
        LineField.ACCOUNT: "otherpartyinfo",
        LineField.LINKED_REFERENCE: "linkedtransactionid",
        LineField.CURRENCY: "currency",
    },
    source="As other software reads it. Safaricom does not describe the file.",
    is_confirmed=False,
)
_OLDER = {LineField.PARTNER_REFERENCE: "receipt", LineField.DATE: "date", LineField.STATUS: "status"}
OLDER_MPESA = MPESA._replace(
    layout=msgspec.structs.replace(
        MPESA.layout, name="M-Pesa statement, older layout", columns=MPESA.layout.columns | _OLDER, preset="older mpesa"
    ),
    optional={**MPESA.optional, LineField.TYPE: "transactiontype"},
)

PAWAPAY = Preset(
    StatementLayout(
        "pawaPay statement",
        {
            LineField.DATE: "creationdate",
            LineField.ACCOUNT: "msisdn",
            LineField.REFERENCE: "transactionid",
            LineField.AMOUNT: "amount",
            LineField.CURRENCY: "currency",
            LineField.TYPE: "type",
        },
        decimal_mark=DecimalMark.POINT,
        zone="UTC",
        meanings={
            LineField.TYPE: {
                "payout": TypeMeaning.RESERVED,
                "failed payout refund": TypeMeaning.REFUND,
                "withdrawal": TypeMeaning.SWEEP,
                "deposit": TypeMeaning.OTHER_IN,
                "refund": TypeMeaning.OTHER_OUT,  # of a deposit
            }
        },
        fees_come_back=True,
        preset="pawapay",
    ),
    optional={
        LineField.BALANCE: "balance",
        LineField.TEXT: "reason",
        LineField.STATUS: WORD_HEADINGS[LineField.STATUS],
    },
    source="pawaPay documents the columns, but not their spelling, signs or dates.",
    is_confirmed=False,
)

MTN = Preset(
    StatementLayout(
        "MTN MoMo statement",
        {
            LineField.PARTNER_REFERENCE: "id",
            LineField.DATE: "date",
            LineField.STATUS: "status",
            LineField.TYPE: "type",
            LineField.PAYER: "from",
            LineField.ACCOUNT: "to",
            LineField.AMOUNT: "amount",
        },
        signs=Signs.NEGATIVE_OUT,
        decimal_mark=DecimalMark.POINT,
        meanings={
            LineField.TYPE: meaning(TypeMeaning.PAYMENT, "batch transfer, external payment")
            | {"deposit": TypeMeaning.CREDIT}
        },
        preset="mtn",
    ),
    optional={
        LineField.REFERENCE: "external(transaction)?id",
        LineField.TEXT: "toname or tohandlername",
        LineField.CURRENCY: "currency",
        LineField.FEE: "fee",
        LineField.BALANCE: "balance",
    },
    source="As other software reads agents' statements. The disbursement portal's may differ.",
    is_confirmed=False,
    currency_by_dialling_code={
        "250": "RWF",
        "256": "UGX",
        "260": "ZMW",
        "233": "GHS",
        "237": "XAF",
        "225": "XOF",
        "229": "XOF",
    },
)

_WISE_TYPES = {  # an ID begins with one
    **meaning(TypeMeaning.OTHER_OUT, "card, card transaction, card order, direct debit, direct debit transaction"),
    **meaning(TypeMeaning.OTHER_IN, "balance cashback, balance interest"),
    **meaning(TypeMeaning.SWEEP, "balance, balance transaction"),
}
WISE_STATEMENT = Preset(
    StatementLayout(
        "Wise balance statement",
        {
            LineField.PARTNER_REFERENCE: "(transfer)?wiseid",
            LineField.DATE: "datetime or date",
            LineField.AMOUNT: "amount",
            LineField.CURRENCY: "currency",
        },
        signs=Signs.NEGATIVE_OUT,
        fees=Fees.INCLUDED_OR_APART,
        date_order=DateOrder.DMY,
        decimal_mark=DecimalMark.POINT,
        meanings={LineField.TYPE: _WISE_TYPES},
        fee_phrases=("Wise Charges for",),
        preset="wise statement",
    ),
    optional={
        LineField.TYPE: "(transfer)?wiseid",
        LineField.TEXT: "description",
        LineField.REFERENCE: "paymentreference",
        LineField.BALANCE: "runningbalance",
        LineField.ACCOUNT: "payeeaccountnumber",
        LineField.FEE: "totalfees",
        LineField.SENT_AMOUNT: "exchangetoamount",
        LineField.SENT_CURRENCY: "exchangeto",
    },
    source="From published exports.",
    is_confirmed=True,
)
WISE_HISTORY = Preset(
    StatementLayout(
        "Wise transaction history",
        {
            LineField.PARTNER_REFERENCE: "id",
            LineField.STATUS: "status",
            LineField.DIRECTION: "direction",
            LineField.DATE: "createdon",  # unlike the time that it finished, this is the same in every export
            LineField.AMOUNT: "sourceamountafterfees",
            LineField.CURRENCY: "sourcecurrency",
        },
        decimal_mark=DecimalMark.POINT,
        meanings={
            LineField.TYPE: _WISE_TYPES,
            LineField.STATUS: {"refunded": StatusMeaning.PAID_AND_RETURNED},
            LineField.DIRECTION: {"neutral": DirectionMeaning.OWN},
        },
        unpaid_is_free=True,
        credits_are_targets=True,
        preset="wise history",
    ),
    optional={
        LineField.TYPE: "id",
        LineField.FEE: "sourcefeeamount",
        LineField.FEE_CURRENCY: "sourcefeecurrency",
        LineField.TEXT: "targetname",
        LineField.SENT_AMOUNT: "targetamountafterfees",
        LineField.SENT_CURRENCY: "targetcurrency",
        LineField.REFERENCE: "reference",
    },
    source="From published exports. Its headings may be in any language.",
    is_confirmed=True,
)

PRESETS = (MPESA, OLDER_MPESA, PAWAPAY, MTN, WISE_STATEMENT, WISE_HISTORY, PLAIN)
CONFIRMED_EXPORTS = {each.layout.preset for each in PRESETS if each.is_confirmed and each is not PLAIN}


def _in_english(headings: Sequence[str], rows: _Rows) -> list[str] | None:
    """Wise translates the headings of its history, but keeps their order and the words beneath."""
    keys, own = _WISE_HISTORY_KEYS.split(), list(map(heading_key, headings))
    is_translated = len(own) in (len(keys) - 3, len(keys)) and own[0] == "id" and "sourcecurrency" not in own
    if is_translated and any(len(row) > 2 and row[2] in ("IN", "OUT", "NEUTRAL") for row in rows):
        return keys[: len(own)]
    return None


def _in_local_currency(layout: StatementLayout, rows: _Rows, currencies: Mapping[str, str]) -> StatementLayout:
    """MTN names no currency, but a wallet is in that of its country."""
    codes = {code for row in rows for cell in row for code in re.findall(r"^FRI:(\d{3})\d+/MSISDN", cell, re.I)}
    if len(codes) != 1 or not (currency := currencies.get(code := codes.pop())):
        return layout
    remark = f"The file names no currency. It was read as {currency}, because its phone numbers begin with {code}."
    return msgspec.structs.replace(layout, currency=currency, remarks=(remark,))
