"""The layouts that need no mapping."""

import msgspec

from payouts.reconcile.formats.table.fitting import Preset
from payouts.reconcile.formats.table.layouts import WORD_HEADINGS, Fees, Signs, StatementField, StatementLayout
from payouts.reconcile.formats.table.words import DirectionMeaning, StatusMeaning, TypeMeaning, meaning
from payouts.tables.mappings import DateOrder, DecimalMark

PLAIN = Preset(
    StatementLayout(
        "Plain statement",
        {
            StatementField.REFERENCE: "reference or ref",
            StatementField.AMOUNT: "amount",
            StatementField.CURRENCY: "currency or currencycode|ccy",
            StatementField.DATE: "date or datetime|timestamp",
            StatementField.TIME: "time",
            StatementField.FEE: "fees?",
            StatementField.PARTNER_REFERENCE: "partners?ref(erence)?",
            StatementField.ACCOUNT: "account or msisdn or phone(number)?",
            StatementField.TEXT: "description or narration",
            StatementField.BALANCE: "(running)?balance",
            **WORD_HEADINGS,
            StatementField.STATUS: f"status or {WORD_HEADINGS[StatementField.STATUS]}",
        },
        preset="plain",
    ),
    (StatementField.REFERENCE, StatementField.AMOUNT, StatementField.CURRENCY, StatementField.DATE),
    "Columns reference, amount, currency and date, and perhaps status, fee and partner_reference.",
    is_confirmed=True,
)

MPESA = Preset(
    StatementLayout(
        "M-Pesa organisation statement",
        {
            StatementField.PARTNER_REFERENCE: "receiptno",
            StatementField.DATE: "completiontime",
            StatementField.TEXT: "details",
            StatementField.STATUS: "transactionstatus",
            StatementField.PAID_IN: "paidin",
            StatementField.PAID_OUT: "withdrawn",
            StatementField.BALANCE: "balance",
            StatementField.TYPE: "reasontype",
            StatementField.ACCOUNT: "otherpartyinfo",
            StatementField.LINKED_REFERENCE: "linkedtransactionid",
            StatementField.CURRENCY: "currency",
        },
        date_order=DateOrder.DMY,
        decimal_mark=DecimalMark.POINT,
        zone="Africa/Nairobi",
        currency="KES",
        meanings={
            StatementField.TYPE: {
                f"{purpose} payment{how}": TypeMeaning.PAYMENT
                for purpose in ("business", "salary", "promotion")
                for how in ("", " to customer", " to customer via api", " to customer via web")
            }
            | {"": TypeMeaning.PAYMENT}  # as in a file without the column
        },
        fee_phrases=("Payment Charge",),
        preset="mpesa",
    ),
    (
        StatementField.PARTNER_REFERENCE,
        StatementField.DATE,
        StatementField.TEXT,
        StatementField.STATUS,
        StatementField.PAID_IN,
        StatementField.PAID_OUT,
    ),
    "As other software reads it. Safaricom does not describe the file.",
    is_confirmed=False,
)
_OLDER = {
    StatementField.PARTNER_REFERENCE: "receipt",
    StatementField.DATE: "date",
    StatementField.STATUS: "status",
    StatementField.TYPE: "transactiontype",
}
OLDER_MPESA = MPESA._replace(
    layout=msgspec.structs.replace(
        MPESA.layout, name="M-Pesa statement, older layout", columns=MPESA.layout.columns | _OLDER, preset="older mpesa"
    )
)

PAWAPAY = Preset(
    StatementLayout(
        "pawaPay statement",
        {
            StatementField.DATE: "creationdate",
            StatementField.ACCOUNT: "msisdn",
            StatementField.REFERENCE: "transactionid",
            StatementField.AMOUNT: "amount",
            StatementField.CURRENCY: "currency",
            StatementField.TYPE: "type",
            StatementField.BALANCE: "balance",
            StatementField.TEXT: "reason",
            StatementField.STATUS: WORD_HEADINGS[StatementField.STATUS],
        },
        decimal_mark=DecimalMark.POINT,
        zone="UTC",
        meanings={
            StatementField.TYPE: {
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
    (
        StatementField.DATE,
        StatementField.ACCOUNT,
        StatementField.REFERENCE,
        StatementField.AMOUNT,
        StatementField.CURRENCY,
        StatementField.TYPE,
    ),
    "pawaPay documents the columns, but not their spelling, signs or dates.",
    is_confirmed=False,
)

MTN = Preset(
    StatementLayout(
        "MTN MoMo statement",
        {
            StatementField.PARTNER_REFERENCE: "id",
            StatementField.REFERENCE: "external(transaction)?id",
            StatementField.DATE: "date",
            StatementField.STATUS: "status",
            StatementField.TYPE: "type",
            StatementField.PAYER: "from",
            StatementField.ACCOUNT: "to",
            StatementField.TEXT: "toname or tohandlername",
            StatementField.AMOUNT: "amount",
            StatementField.CURRENCY: "currency",
            StatementField.FEE: "fee",
            StatementField.BALANCE: "balance",
        },
        signs=Signs.NEGATIVE_OUT,
        decimal_mark=DecimalMark.POINT,
        meanings={
            StatementField.TYPE: meaning(TypeMeaning.PAYMENT, "batch transfer, external payment")
            | {"deposit": TypeMeaning.CREDIT}
        },
        preset="mtn",
    ),
    (
        StatementField.PARTNER_REFERENCE,
        StatementField.DATE,
        StatementField.STATUS,
        StatementField.TYPE,
        StatementField.PAYER,
        StatementField.ACCOUNT,
        StatementField.AMOUNT,
    ),
    "As other software reads agents' statements. The disbursement portal's may differ.",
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
            StatementField.PARTNER_REFERENCE: "(transfer)?wiseid",
            StatementField.TYPE: "(transfer)?wiseid",
            StatementField.DATE: "datetime or date",
            StatementField.AMOUNT: "amount",
            StatementField.CURRENCY: "currency",
            StatementField.TEXT: "description",
            StatementField.REFERENCE: "paymentreference",
            StatementField.BALANCE: "runningbalance",
            StatementField.ACCOUNT: "payeeaccountnumber",
            StatementField.FEE: "totalfees",
            StatementField.SENT_AMOUNT: "exchangetoamount",
            StatementField.SENT_CURRENCY: "exchangeto",
        },
        signs=Signs.NEGATIVE_OUT,
        fees=Fees.INCLUDED_OR_APART,
        date_order=DateOrder.DMY,
        decimal_mark=DecimalMark.POINT,
        meanings={StatementField.TYPE: _WISE_TYPES},
        fee_phrases=("Wise Charges for",),
        preset="wise statement",
    ),
    (StatementField.PARTNER_REFERENCE, StatementField.DATE, StatementField.AMOUNT, StatementField.CURRENCY),
    "From published exports.",
    is_confirmed=True,
)
WISE_HISTORY = Preset(
    StatementLayout(
        "Wise transaction history",
        {
            StatementField.PARTNER_REFERENCE: "id",
            StatementField.TYPE: "id",
            StatementField.STATUS: "status",
            StatementField.DIRECTION: "direction",
            StatementField.DATE: "createdon",  # unlike the time that it finished, this is the same in every export
            StatementField.FEE: "sourcefeeamount",
            StatementField.FEE_CURRENCY: "sourcefeecurrency",
            StatementField.AMOUNT: "sourceamountafterfees",
            StatementField.CURRENCY: "sourcecurrency",
            StatementField.TEXT: "targetname",
            StatementField.SENT_AMOUNT: "targetamountafterfees",
            StatementField.SENT_CURRENCY: "targetcurrency",
            StatementField.REFERENCE: "reference",
        },
        decimal_mark=DecimalMark.POINT,
        meanings={
            StatementField.TYPE: _WISE_TYPES,
            StatementField.STATUS: {"refunded": StatusMeaning.PAID_AND_RETURNED},
            StatementField.DIRECTION: {"neutral": DirectionMeaning.OWN},
        },
        credits_are_targets=True,
        preset="wise history",
    ),
    (
        StatementField.PARTNER_REFERENCE,
        StatementField.STATUS,
        StatementField.DIRECTION,
        StatementField.DATE,
        StatementField.AMOUNT,
        StatementField.CURRENCY,
    ),
    "From published exports. Its headings may be in any language.",
    is_confirmed=True,
)

PRESETS = (MPESA, OLDER_MPESA, PAWAPAY, MTN, WISE_STATEMENT, WISE_HISTORY, PLAIN)
CONFIRMED_EXPORTS = {each.layout.preset for each in PRESETS if each.is_confirmed and each is not PLAIN}
