"""A preset, and how it finds its columns in a file."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from partners.codes import EXPONENTS
from payouts.reconcile.formats.table.layouts import StatementField, StatementLayout
from payouts.tables.mappings import heading_key

Rows = Sequence[Sequence[str]]

_NOTE = re.compile(rf"(\((UTC|GMT|\W*|[2-9]|{'|'.join(EXPONENTS)})\) ?)+$", re.IGNORECASE)
_WISE_HISTORY_KEYS = (
    "id status direction createdon finishedon sourcefeeamount sourcefeecurrency targetfeeamount targetfeecurrency "
    "sourcename sourceamountafterfees sourcecurrency targetname targetamountafterfees targetcurrency exchangerate "
    "reference batch createdby category note"
)


class Preset(NamedTuple):
    layout: StatementLayout  # with patterns in place of each heading, the likeliest first, joined by " or "
    required: tuple[StatementField, ...]
    source: str
    is_confirmed: bool
    currency_by_dialling_code: Mapping[str, str] = {}

    def fitted(self, headings: Sequence[str], rows: Rows) -> StatementLayout | None:
        keys = _in_english(headings, rows) or [heading_key(_NOTE.sub("", each)) for each in headings]
        columns = {}
        for field, patterns in self.layout.columns.items():
            for pattern in patterns.split(" or "):
                found = [heading for heading, key in zip(headings, keys, strict=True) if re.fullmatch(pattern, key)]
                if len(found) > 1:
                    return None
                if found:
                    columns[field] = found[0]
                    break
        if not columns.keys() >= set(self.required):
            return None
        layout = msgspec.structs.replace(self.layout, columns=columns, headings=tuple(headings))
        return (
            layout
            if StatementField.CURRENCY in columns
            else _in_local_currency(layout, rows, self.currency_by_dialling_code)
        )


def _in_english(headings: Sequence[str], rows: Rows) -> list[str] | None:
    """Wise translates the headings of its history, but keeps their order and the words beneath."""
    keys, own = _WISE_HISTORY_KEYS.split(), list(map(heading_key, headings))
    is_translated = len(own) in (len(keys) - 3, len(keys)) and own[0] == "id" and "sourcecurrency" not in own
    if is_translated and any(len(row) > 2 and row[2] in ("IN", "OUT", "NEUTRAL") for row in rows):
        return keys[: len(own)]
    return None


def _in_local_currency(layout: StatementLayout, rows: Rows, currencies: Mapping[str, str]) -> StatementLayout:
    """MTN names no currency, but a wallet is in that of its country."""
    codes = {code for row in rows for cell in row for code in re.findall(r"^FRI:(\d{3})\d+/MSISDN", cell, re.I)}
    if len(codes) != 1 or not (currency := currencies.get(code := codes.pop())):
        return layout
    remark = f"The file names no currency. It was read as {currency}, because its phone numbers begin with {code}."
    return msgspec.structs.replace(layout, currency=currency, remarks=(remark,))
