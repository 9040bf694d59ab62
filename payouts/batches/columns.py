"""The columns of a payout file, and the field of a payout that each fills."""

import re
from collections.abc import Collection, Mapping, Sequence

from partners.codes import EXPONENTS
from payouts.policy.context import PolicyContext
from payouts.tables.amount_grammar import currency_in_heading
from payouts.tables.cells import plain_words
from payouts.tables.errors import TableError, printable
from payouts.tables.mappings import Column, heading_key, plain_heading
from payouts.tables.words import METHODS

_OF_RECIPIENT = "(recipients?|beneficiary|payee|receiver|destination)"
_OF_STAFF = "(employee|emp|staff|worker)"
_NUMBER = "(no|nr|number)?"
_CURRENCY = "|".join(EXPONENTS).lower()

COLUMNS = [
    Column("reference", f"(our|your|payout|payment|client)?(ref|reference)({_NUMBER}|id)", required=True),
    Column(
        "amount", f"(payout|payment)?amount(topay|due|net|ksh|ush|tsh|{_CURRENCY})?", required=True, marks_table=True
    ),
    Column("currency", "(currency|ccy)(code)?", required=True),
    Column("name", f"{_OF_RECIPIENT}|{_OF_RECIPIENT}?(full|account)?name", required=True),
    Column("country", f"{_OF_RECIPIENT}?country(code)?", required=True),
    Column(
        "method",
        f"({_OF_RECIPIENT}|payout|payment)?method",
        required=True,
        choices=[("mobile_money", "Mobile money"), ("bank", "Bank")],
        usual_meanings=METHODS,
    ),
    Column(
        "account",
        f"{_OF_RECIPIENT}?((bank)?account|phone|mobile|msisdn|iban){_NUMBER}",
        required=True,
        marks_table=True,
        may_be_split=True,
    ),
    Column("provider", f"{_OF_RECIPIENT}?(provider|network|bank(code)?)", label="Network or bank", may_be_split=True),
    Column("narration", "narration", label="Narration"),
    Column("partner", "partner", label="Partner"),
    Column("purpose", "purpose", label="Purpose"),
    Column("expires_at", "expiresat"),
    Column("sender.name", "sender(name)?", label="Sender's name"),
]
PAYEE_ID = Column(
    "payee_id",
    f"({_OF_STAFF}|{_OF_RECIPIENT}|payroll|personnel|member|supplier)(no|nr|num|number|id|code)|id|matricule",
    label="Staff number or other ID",
)
# Only where the uploader has chosen the columns or given something. Beside "Amount", "Net pay" was always passed over.
_ON_A_PAYROLL = {
    "amount": f"(net(pay|salary|wages?|amount)|takehome(pay)?)({_CURRENCY})?",
    "name": f"{_OF_STAFF}(full)?names?",
    "account": f"{_OF_STAFF}?(phone|mobile(money|phone)?|momo|mpesa|cell(phone)?|wallet){_NUMBER}",
    "provider": "(mobile)?(network|operator)",
}
_OF_EACH_ROW = ("reference", "amount", "name", "account", PAYEE_ID.name)
# A heading with one of these words is for payouts by that method alone.
_WORDS_BY_METHOD = {
    "mobile_money": re.compile("phone|mobile|msisdn|network|wallet|momo|mpesa|^(cell|celular|t[eé]l|handy)"),
    "bank": re.compile("bank|iban"),
}
_IN_MINOR_UNITS = re.compile("(?<!per)cents|centimes|centavos|minor|subunits|kobo|paise|pence|pesewas|ngwee")
# What follows one of these in a heading is a key of that object.
_OBJECTS = {"sender": "sender", "recipient.details": r"(?:recipient[\W_]*)?details", "metadata": "metadata"}


def required_details(context: PolicyContext) -> list[str]:
    """What any route asks for, such as `sender.name` or `recipient.details.ifsc`."""
    return sorted({name for routes in context.routes.values() for route in routes for name in route.requires})


def columns_for(context: PolicyContext) -> list[Column]:
    """A detail that a route asks for is known however it is spelt: "IFSC" will do for `recipient.details.ifsc`."""
    columns = {column.name: column for column in COLUMNS}
    for name in required_details(context):
        owner, _, key = name.rpartition(".")
        start = "sender" if owner == "sender" else f"{_OF_RECIPIENT}?(details)?"
        columns.setdefault(name, Column(name, start + heading_key(key), label=name))
    others = (Column(owner, f"{start}.+") for owner, start in _OBJECTS.items())
    return [*columns.values(), *others]


def payroll_columns(context: PolicyContext, optional: Collection[str]) -> list[Column]:
    """For a file that is mapped, or that leaves out the `optional` fields."""
    widened = (
        each._replace(
            pattern="|".join(filter(None, [each.pattern, _ON_A_PAYROLL.get(each.name)])),
            required=each.required and each.name not in optional,
            label=each.label or (each.name.capitalize() if each.required else ""),
        )
        for each in columns_for(context)
    )
    return [*widened, PAYEE_ID]


def field_to_give(name: str, context: PolicyContext) -> str:
    """The field that a heading names, if it can be the same for every row. Raises `ValueError`."""
    columns = payroll_columns(context, ())
    field = next((each.name for each in columns if re.fullmatch(each.pattern, plain_heading(name))), "")
    if field in _OF_EACH_ROW:
        raise ValueError(f"Each row needs its own {name}.")
    if not field or (field in _OBJECTS and not name.startswith(f"{field}.")):
        raise ValueError(f"A payout file has no column named {name}. Give one such as currency, country or method.")
    return name if field in _OBJECTS else field


def places_by_field(headings: Sequence[str], found: Mapping[str, list[int]]) -> dict[str, list[int]]:
    places = {name: list(each) for name, each in found.items() if each and name not in (*_OBJECTS, PAYEE_ID.name)}
    # Beside "Amount", "Amount (YTD)" is another figure.
    amounts = {place: headings[place] for place in places["amount"]}
    plain = [place for place, heading in amounts.items() if "(" not in heading or currency_in_heading(heading)]
    places["amount"] = plain or places["amount"]
    for heading in (headings[place] for place in places["amount"]):
        if _IN_MINOR_UNITS.search(heading_key(heading)):
            raise TableError(f"“{printable(heading[:40])}” is in minor units. Give whole units, such as 250.50.")
    for owner, start in _OBJECTS.items():
        for place in found[owner]:
            key = re.sub(rf"(?i)^\W*{start}[\W_]*", "", headings[place])
            is_exact = headings[place] == f"{owner}.{key}"
            places.setdefault(f"{owner}.{key if is_exact else plain_words(key).replace(' ', '_')}", []).append(place)
    return places


def method_in(heading: str) -> str:
    """The one that a column of accounts or providers is for, if its heading tells."""
    plain = plain_heading(heading)
    return next((method for method, words in _WORDS_BY_METHOD.items() if words.search(plain)), "")


def template_headings(context: PolicyContext) -> list[str]:
    usual = [column.name for column in COLUMNS if column.required]
    return list(dict.fromkeys([*usual, "provider", "narration", "partner", *required_details(context)]))
