"""The currency of each row: from its column, its amount, the amount's heading or the layout, in that order."""

import polars as pl

from partners.codes import EXPONENTS
from payouts.reconcile.formats.table.layouts import MOVED, StatementField
from payouts.reconcile.formats.table.spots import Cells
from payouts.tables.amounts import CURRENCY_BY_NAME, currency_in_heading
from payouts.tables.errors import NeedsMappingError

CURRENCY = pl.Enum(sorted(EXPONENTS))


def read_currencies(cells: Cells, money: dict[StatementField, pl.DataFrame]) -> dict[str, pl.Series]:
    layout, moved = cells.layout, [field for field in MOVED if field in money]
    named = {field: found["currency"].cast(CURRENCY) for field, found in money.items()}
    headed = {field: currency_in_heading(layout.columns[field]) for field in money}
    column = [_codes(cells, StatementField.CURRENCY)] if StatementField.CURRENCY in cells.frame else []
    usual = pl.lit(headed[moved[0]] or layout.currency or None, CURRENCY)
    currency = pl.select(pl.coalesce(*column, *(named[field] for field in moved), usual)).to_series()
    cause = "is not a currency." if column else "has no currency."
    where = StatementField.CURRENCY if column else moved[0]
    cells.refuse(where, currency.is_null(), f"{cause} Give one in a mapping.", NeedsMappingError)

    for field in (each for each in (*moved, StatementField.FEE) if each in money):
        own = named[field].fill_null(code) if (code := headed[field]) else named[field]
        if field is StatementField.FEE and StatementField.FEE_CURRENCY in cells.frame:
            own = _codes(cells, StatementField.FEE_CURRENCY)
        cells.refuse(field, (own != currency) & (money[field]["value"] != 0), "is in another currency than its row.")
    if StatementField.SENT_AMOUNT in money and StatementField.SENT_CURRENCY in cells.frame:
        return {"currency": currency, "sent_currency": _codes(cells, StatementField.SENT_CURRENCY)}
    return {"currency": currency}


def _codes(cells: Cells, field: StatementField) -> pl.Series:
    text = cells.frame[field]
    codes = {name: CURRENCY_BY_NAME.get(name.upper()) for name in text.drop_nulls().unique()}
    found = text.replace_strict(codes, default=None, return_dtype=pl.String).cast(CURRENCY)
    cells.refuse(field, text.is_not_null() & found.is_null(), "is not an ISO 4217 currency code, such as ZMW.")
    return found
