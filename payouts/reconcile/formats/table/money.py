"""Gives every line its signed amount and its fee, once the whole file has been read."""

from decimal import Decimal

import polars as pl

from partners.codes import EXPONENTS
from payouts.policy.states import UNBOOKED, LineKind
from payouts.reconcile.formats.contents import Turnover
from payouts.reconcile.formats.table.amounts import settled
from payouts.reconcile.formats.table.directions import MixedSignsError
from payouts.reconcile.formats.table.kinds import KIND
from payouts.reconcile.formats.table.layouts import MONEY, Fees, Signs, StatementField, StatementLayout
from payouts.reconcile.formats.table.spots import Clue
from payouts.tables.amounts import AMOUNT
from payouts.tables.errors import CellRef, NeedsMappingError
from payouts.tables.mappings import DecimalMark

ZERO = pl.lit(0, AMOUNT)
IS_BOOKED = ~pl.col("kind").is_in(UNBOOKED)

amount, fee, kind, is_out = pl.col("amount"), pl.col("fee"), pl.col("kind"), pl.col("is_out")


def with_clue_of_whole_units(
    lines: pl.DataFrame, layout: StatementLayout, clues: dict[Clue, CellRef]
) -> dict[Clue, CellRef]:
    """Where nothing else shows the decimal mark, 1,250 UGX does: nobody can be paid one and a quarter."""
    if layout.decimal_mark or Clue.EITHER_MARK not in clues or clues.keys() & {Clue.POINT, Clue.COMMA}:
        return clues
    without_decimals = [code for code, exponent in EXPONENTS.items() if not exponent]
    is_whole_only = pl.col("currency").cast(pl.String).is_in(without_decimals)
    is_comma = pl.col("amount open")
    marks = lines.select(is_comma.drop_nulls().n_unique()).item()
    telling = lines.select(is_comma.filter(is_whole_only, amount != amount.floor()).drop_nulls()).to_series()
    if marks != 1 or telling.is_empty():
        return clues
    return clues | {Clue.POINT if telling[0] else Clue.COMMA: clues[Clue.EITHER_MARK]}


def as_stated(
    lines: pl.DataFrame, layout: StatementLayout, mark: DecimalMark | None, clues: dict[Clue, CellRef]
) -> pl.DataFrame:
    """Each amount is the one in the file, in our own currency and with no sign."""
    if layout.signs is Signs.WORDS and Clue.NEGATIVE_OUT in clues and Clue.POSITIVE_OUT in clues:
        negative, positive = clues[Clue.NEGATIVE_OUT], clues[Clue.POSITIVE_OUT]
        raise MixedSignsError(
            f"{negative} is negative, but “{positive.text}” in row {positive.row} is not. "
            "Say in a mapping which sign is money out."
        )
    if "is_negative" in lines:  # with no other money out to go by, any minus sign marks it
        is_negative = pl.col("is_negative")
        is_out_negative = pl.lit(False) if Clue.POSITIVE_OUT in clues else (is_negative & is_out).any()
        is_given_back = (kind == LineKind.FEE.value) & (is_negative != is_out_negative)
        lines = lines.with_columns(is_out & ~is_given_back).drop("is_negative")
    for field in (each for each in MONEY if each in lines):
        value = pl.col(field)
        if lines[f"{field} open"].is_not_null().any():
            value = settled(value, pl.col(f"{field} open"), mark)
        if layout.in_minor_units:
            value = _from_minor_units(lines, value, field)
        lines = lines.with_columns(value.alias(field)).drop(f"{field} open")
    lines = lines.with_columns(amount.fill_null(ZERO), fee=fee.fill_null(ZERO) if "fee" in lines else ZERO)
    if "sent_currency" not in lines:
        return lines.drop("sent_amount", strict=False)
    sent, sent_currency, currency = pl.col("sent_amount"), pl.col("sent_currency"), pl.col("currency")
    is_stated = sent.is_not_null() & sent_currency.is_not_null()
    if layout.credits_are_targets:
        ours = {"amount": sent, "currency": sent_currency, "fee": ZERO}
        lines = lines.with_columns(pl.when(~is_out & is_stated).then(v).otherwise(k).alias(k) for k, v in ours.items())
    return lines.with_columns(pl.when(is_stated & (sent_currency != currency)).then(e) for e in (sent, sent_currency))


def _from_minor_units(lines: pl.DataFrame, value: pl.Expr, field: StatementField) -> pl.Expr:
    if row := lines.filter(value != value.floor())["row"].first():
        raise NeedsMappingError(f"Row {row!s} has an amount with decimals, but the mapping has amounts in minor units.")
    units = {code: Decimal(1).scaleb(-exponent) for code, exponent in EXPONENTS.items()}
    currency = "sent_currency" if field is StatementField.SENT_AMOUNT and "sent_currency" in lines else "currency"
    return (value * pl.col(currency).cast(pl.String).replace_strict(units, return_dtype=AMOUNT)).cast(AMOUNT)


def totals_of(lines: pl.DataFrame, where: pl.Expr = IS_BOOKED) -> dict[str, Turnover]:
    sums = lines.lazy().filter(where).group_by("currency", "is_out").agg(amount.sum()).collect()
    found = {(currency, out): total for currency, out, total in sums.rows()}
    return {
        currency: Turnover(found.get((currency, True), Decimal(0)), found.get((currency, False), Decimal(0)))
        for currency in sorted(sums["currency"].unique())
    }


def signed(lines: pl.DataFrame, layout: StatementLayout) -> pl.DataFrame:
    if layout.fees is Fees.INCLUDED_OR_APART and "partner_reference" in lines:
        lines = _with_fee_rows(lines)
    if layout.fees is not Fees.EXTRA:
        lines = lines.with_columns(fee=pl.when(is_out & (kind != LineKind.FEE.value)).then(fee).otherwise(ZERO))
        if row := lines.filter(IS_BOOKED, fee > amount)["row"].first():
            raise NeedsMappingError(f"Row {row!s} has a fee that is larger than its amount, and so is no part of it.")
        is_all_fee = IS_BOOKED & (fee == amount) & (fee > 0)
        lines = lines.with_columns(
            kind=pl.when(is_all_fee).then(pl.lit(LineKind.FEE.value, KIND)).otherwise(kind),
            fee=pl.when(is_all_fee).then(ZERO).otherwise(fee),
        ).with_columns((amount - fee).cast(AMOUNT))
    lines = lines.with_columns(amount=pl.when(is_out).then(-amount).otherwise(amount))
    if not lines["comes_back"].any():
        return lines
    opposite = {LineKind.PAYMENT: LineKind.RETURN, LineKind.RESERVED: LineKind.REFUND, LineKind.FEE: LineKind.FEE}
    undone = kind.cast(pl.String).replace_strict({k.value: v.value for k, v in opposite.items()}, default="other")
    is_credit = kind == LineKind.CREDIT.value  # it went back to its payer, so it is neither a return nor a top-up
    lines = lines.with_columns(
        kind=pl.when(is_credit & pl.col("comes_back")).then(pl.lit("other", KIND)).otherwise(kind)
    )
    back = lines.filter("comes_back").with_columns(-amount, kind=undone.cast(KIND), fee=ZERO)
    return lines.merge_sorted(back, "row", maintain_order=True)


def _with_fee_rows(lines: pl.DataFrame) -> pl.DataFrame:
    """A fee on a row of its own has its payment's ID, perhaps after "FEE-". The payment's amount is then without it."""
    is_fee = kind == LineKind.FEE.value
    ids = pl.col("partner_reference").str.strip_prefix("FEE-")
    id_of_debit = pl.when(is_out, IS_BOOKED, ids.is_not_null()).then(ids.hash())  # in a tenth of the memory
    debits = lines.lazy().select(amount, fee, kind, id=id_of_debit).collect(engine="streaming").with_row_index()
    ordered = debits["id"].drop_nulls().sort()
    shared = debits.filter(pl.col("id").is_in(ordered.filter(ordered == ordered.shift()).implode()))
    if shared.is_empty():
        return lines
    # Descriptions are in the user's language. The fee is the row for the fee that is stated, or else the smaller.
    least, most = amount.min().over("id"), amount.max().over("id")
    is_unnamed = (pl.len().over("id") == 2) & ~is_fee.any().over("id") & (least != most)
    is_found = is_unnamed & (amount == pl.when(most == fee.max().over("id")).then(most).otherwise(least))
    shared = shared.with_columns(is_fee=is_fee | is_found).filter(pl.col("is_fee").any().over("id"))
    place = pl.int_range(pl.len(), dtype=pl.UInt32)
    is_fee_row = place.is_in(shared.filter("is_fee")["index"].implode())
    return lines.with_columns(
        kind=pl.when(is_fee_row).then(pl.lit(LineKind.FEE.value, KIND)).otherwise(kind),
        fee=pl.when(place.is_in(shared["index"].implode())).then(ZERO).otherwise(fee),
    )
