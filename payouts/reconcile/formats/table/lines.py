"""A statement's lines: first each chunk of rows by itself, then their signs and fees once the whole file is read."""

from collections.abc import Sequence
from decimal import Decimal

import polars as pl

from payouts.policy.states import UNBOOKED, LineKind
from payouts.reconcile.formats.contents import MAX_TEXT_CHARACTERS, Turnover
from payouts.reconcile.formats.table.layouts import MONEY, MOVED, Fees, LineField, LineHint, Signs, StatementLayout
from payouts.reconcile.formats.table.line_kinds import KIND, MixedSignsError, read_kinds
from payouts.reconcile.formats.table.unread import UnreadCheck
from payouts.tables.amounts import AMOUNT, open_mark, with_settled_amounts
from payouts.tables.cells import Hints
from payouts.tables.chunks import Chunk, shortened
from payouts.tables.errors import NeedsMappingError
from payouts.tables.mappings import DecimalMark
from payouts.tables.non_data_rows import drop_non_data_rows

_REFERENCES = (LineField.REFERENCE, LineField.PARTNER_REFERENCE, LineField.LINKED_REFERENCE)
_ZERO = pl.lit(0, AMOUNT)
IS_BOOKED = ~pl.col("kind").is_in(UNBOOKED)

amount, fee, kind, is_out = pl.col("amount"), pl.col("fee"), pl.col("kind"), pl.col("is_out")


def read_lines(chunk: Chunk, layout: StatementLayout, unread: UnreadCheck) -> pl.DataFrame:
    """Amounts are unsigned, and each has a column "<name> open" for `with_settled_amounts`."""
    moved = [field for field in MOVED if field in chunk.frame]
    drop_non_data_rows(
        chunk,
        date=LineField.DATE,
        amounts=moved,
        reference=LineField.REFERENCE,
        figures=(*MONEY, LineField.CURRENCY),
        texts=(LineField.TEXT, LineField.TYPE),
    )
    if chunk.frame.is_empty():
        return chunk.frame
    # A status may excuse a missing date.
    chunk.check_dates(LineField.DATE, LineField.STATUS not in chunk.frame or chunk.frame[LineField.STATUS].is_null())
    dates = chunk.dates(LineField.DATE).with_columns(pl.col("hour").cast(pl.Categorical))
    lines = _amounts_and_kinds(chunk, layout).hstack(dates)

    unread.check(chunk, lines["kind"])
    is_booked = ~lines["kind"].is_in(UNBOOKED)
    chunk.refuse(moved[0], is_booked & ~chunk.has_amount(moved), "is not an amount.")
    chunk.check_dates(LineField.DATE, is_booked)
    chunk.note(LineHint.UNDATED, LineField.DATE, lines["hour"].is_null())
    lines = lines.with_columns(**_currencies(chunk, moved), **_texts(chunk, lines["is_out"]))
    lines = lines.drop_nulls("hour") if LineHint.UNDATED in chunk.hints else lines
    return lines.rechunk()


def with_stated_amounts(
    lines: pl.DataFrame, layout: StatementLayout, mark: DecimalMark | None, hints: Hints
) -> pl.DataFrame:
    """Each amount is the one in the file, in our own currency. Only a fee that is given back has a sign."""
    if layout.signs is Signs.WORDS and LineHint.NEGATIVE_OUT in hints and LineHint.POSITIVE_OUT in hints:
        negative, positive = hints[LineHint.NEGATIVE_OUT], hints[LineHint.POSITIVE_OUT]
        raise MixedSignsError(
            f"{negative} is negative, but “{positive.text}” in row {positive.row} is not. "
            "Say in a mapping which sign is money out."
        )
    if "is_negative" in lines:  # with no other money out to go by, any minus sign marks it
        is_negative = pl.col("is_negative")
        is_out_negative = pl.lit(False) if LineHint.POSITIVE_OUT in hints else (is_negative & is_out).any()
        is_given_back = (kind == LineKind.FEE.value) & (is_negative != is_out_negative)
        lines = lines.with_columns(is_out & ~is_given_back).drop("is_negative")
    for field in (each for each in MONEY if each in lines):
        is_sent = field is LineField.SENT_AMOUNT and "sent_currency" in lines
        lines = with_settled_amounts(lines, field, layout, mark, "sent_currency" if is_sent else "currency")
    lines = lines.with_columns(amount.fill_null(_ZERO), fee=fee.fill_null(_ZERO) if "fee" in lines else _ZERO)
    if "is_fee_negative" in lines:
        lines = _with_fees_given_back(lines)
    if "sent_currency" not in lines:
        return lines.drop("sent_amount", strict=False)
    sent, sent_currency, currency = pl.col("sent_amount"), pl.col("sent_currency"), pl.col("currency")
    is_stated = sent.is_not_null() & sent_currency.is_not_null()
    if layout.credits_are_targets:
        ours = {"amount": sent, "currency": sent_currency, "fee": _ZERO}
        lines = lines.with_columns(pl.when(~is_out & is_stated).then(v).otherwise(k).alias(k) for k, v in ours.items())
    return lines.with_columns(pl.when(is_stated & (sent_currency != currency)).then(e) for e in (sent, sent_currency))


def totals_of(lines: pl.DataFrame, where: pl.Expr = IS_BOOKED) -> dict[str, Turnover]:
    sums = lines.lazy().filter(where).group_by("currency", "is_out").agg(amount.sum()).collect()
    found = {(currency, out): total for currency, out, total in sums.rows()}
    return {
        currency: Turnover(found.get((currency, True), Decimal(0)), found.get((currency, False), Decimal(0)))
        for currency in sorted(sums["currency"].unique())
    }


def with_signs_and_fees(lines: pl.DataFrame, layout: StatementLayout) -> pl.DataFrame:
    if layout.fees is Fees.INCLUDED_OR_APART and "partner_reference" in lines:
        lines = _with_fee_rows(lines)
    if layout.fees is not Fees.EXTRA:
        lines = lines.with_columns(fee=pl.when(is_out & (kind != LineKind.FEE.value)).then(fee).otherwise(_ZERO))
        if row := lines.filter(IS_BOOKED, fee > amount)["row"].first():
            raise NeedsMappingError(f"Row {row!s} has a fee that is larger than its amount, and so is no part of it.")
        is_all_fee = IS_BOOKED & (fee == amount) & (fee > 0)
        lines = lines.with_columns(
            kind=pl.when(is_all_fee).then(pl.lit(LineKind.FEE.value, KIND)).otherwise(kind),
            fee=pl.when(is_all_fee).then(_ZERO).otherwise(fee),
        ).with_columns((amount - fee).cast(AMOUNT))
    lines = lines.with_columns(
        amount=pl.when(is_out).then(-amount).otherwise(amount),
        fee=pl.when(kind == LineKind.FAILED.value, _took_nothing(lines, layout)).then(_ZERO).otherwise(fee),
    )
    if _has_balances(lines):
        lines = _with_fees_of_failures_apart(lines)
    if not lines["comes_back"].any():
        return lines
    opposite = {LineKind.PAYMENT: LineKind.RETURN, LineKind.RESERVED: LineKind.REFUND, LineKind.FEE: LineKind.FEE}
    undone = kind.cast(pl.String).replace_strict({k.value: v.value for k, v in opposite.items()}, default="other")
    is_credit = kind == LineKind.CREDIT.value  # it went back to its payer, so it is neither a return nor a top-up
    lines = lines.with_columns(
        kind=pl.when(is_credit & pl.col("comes_back")).then(pl.lit("other", KIND)).otherwise(kind)
    )
    fee_back = -fee if layout.unpaid_is_free else _ZERO
    back = lines.filter("comes_back").with_columns(-amount, kind=undone.cast(KIND), fee=fee_back)
    return lines.merge_sorted(back, "row", maintain_order=True)


def _has_balances(lines: pl.DataFrame) -> bool:
    return "balance" in lines and not lines["balance"].is_null().all()


def _with_fees_of_failures_apart(lines: pl.DataFrame) -> pl.DataFrame:
    """A failed row is in no balance. So a fee that the balance shows was taken on it gets a line of its own."""
    is_charged = (kind == LineKind.FAILED.value) & (fee != 0)
    fees = lines.filter(is_charged).with_columns(amount=-fee, fee=_ZERO, kind=pl.lit(LineKind.FEE.value, KIND))
    if fees.is_empty():
        return lines
    failures = lines.with_columns(fee=pl.when(is_charged).then(_ZERO).otherwise(fee))
    return failures.merge_sorted(fees, "row", maintain_order=True)


def _took_nothing(lines: pl.DataFrame, layout: StatementLayout) -> pl.Expr:
    """Whether the file itself shows that a failed row's fee was not taken: the balance did not move, or is left out."""
    if layout.unpaid_is_free or not _has_balances(lines):
        return pl.lit(layout.unpaid_is_free)
    balance = pl.col("balance")
    # The newest row may be first or last.
    before, after = balance.forward_fill().shift(1), balance.backward_fill().shift(-1)
    is_taken = (before - fee == balance) | (after - fee == balance)
    return ~is_taken.over("currency").fill_null(False)


def _amounts_and_kinds(chunk: Chunk, layout: StatementLayout) -> pl.DataFrame:
    """With the kind of each line, which its sign may decide."""
    money = {field: chunk.amounts(field) for field in MONEY if field in chunk.frame}
    for field in money:
        chunk.check_amounts(field)
    columns = {field: (found["value"], open_mark(found)) for field, found in money.items()}
    is_out = None
    if LineField.AMOUNT not in money:
        none = tuple(pl.repeat(None, chunk.frame.height, dtype=each, eager=True) for each in (AMOUNT, pl.Boolean))
        out, out_open = columns.pop(LineField.PAID_OUT, none)
        paid_in, in_open = columns.pop(LineField.PAID_IN, none)
        is_out = (paid_in == 0).fill_null(True) & out.is_not_null()
        if LineField.PAID_IN in money:
            chunk.refuse(LineField.PAID_IN, ~is_out & (out != 0), "is money in, but the row has money out too.")
        columns[LineField.AMOUNT] = (out.zip_with(is_out, paid_in), out_open.zip_with(is_out, in_open))
    elif layout.signs is not Signs.WORDS:
        signed = money[LineField.AMOUNT]["value"]
        is_out = (signed <= 0 if layout.signs is Signs.NEGATIVE_OUT else signed >= 0).fill_null(False)
    lines = read_kinds(chunk, layout, is_out).with_columns(chunk.frame["row"])
    if LineField.AMOUNT in money and layout.signs is not Signs.NEGATIVE_OUT:
        paid_out = lines["is_out"] & ~lines["kind"].is_in(UNBOOKED)
        cause = "is a credit. Say in a mapping that negative amounts are money out."
        chunk.refuse(LineField.AMOUNT, paid_out & money[LineField.AMOUNT]["is_credit"], cause, NeedsMappingError)
        if layout.fees_come_back and layout.signs is Signs.WORDS:
            paid_out &= lines["kind"] != LineKind.FEE.value
            lines = lines.with_columns(is_negative=money[LineField.AMOUNT]["value"] < 0)
        chunk.note(LineHint.NEGATIVE_OUT, LineField.AMOUNT, paid_out & (money[LineField.AMOUNT]["value"] < 0))
        chunk.note(LineHint.POSITIVE_OUT, LineField.AMOUNT, paid_out & (money[LineField.AMOUNT]["value"] > 0))
    if LineField.FEE in money:
        lines = lines.with_columns(is_fee_negative=money[LineField.FEE]["value"] < 0)
    for field, (value, mark) in columns.items():
        lines = lines.with_columns((value if field is LineField.BALANCE else value.abs()).alias(field))
        lines = lines.with_columns(mark.alias(f"{field} open"))
    return lines


def _texts(chunk: Chunk, is_out: pl.Series) -> dict[str, pl.Series]:
    found = {str(field): chunk.references(field) for field in _REFERENCES if field in chunk.frame}
    if LineField.TEXT in chunk.frame:
        found[LineField.TEXT] = shortened(chunk.frame[LineField.TEXT], MAX_TEXT_CHARACTERS)
    sides = [chunk.accounts(field) for field in (LineField.ACCOUNT, LineField.PAYER) if field in chunk.frame]
    if sides:
        found[LineField.ACCOUNT] = sides[0].zip_with(is_out, sides[1]) if len(sides) > 1 else sides[0]
    return found


def _currencies(chunk: Chunk, moved: Sequence[LineField]) -> dict[str, pl.Series]:
    currency = chunk.currencies(LineField.CURRENCY, moved)
    if LineField.FEE in chunk.frame:
        chunk.check_currency(LineField.FEE, currency, LineField.FEE_CURRENCY)
    if LineField.SENT_AMOUNT in chunk.frame and LineField.SENT_CURRENCY in chunk.frame:
        return {"currency": currency, "sent_currency": chunk.currency_codes(LineField.SENT_CURRENCY)}
    return {"currency": currency}


def _with_fees_given_back(lines: pl.DataFrame) -> pl.DataFrame:
    """On a row that pays nobody, a fee with the other sign than the payments' fees is negative."""
    is_negative, is_paying = pl.col("is_fee_negative").fill_null(False), is_out & (amount != 0)
    is_usually_negative = (is_paying & is_negative).sum() > (is_paying & ~is_negative & (fee != 0)).sum()
    is_given_back = ~is_paying & (is_negative != is_usually_negative) & (is_paying & (fee != 0)).any()
    return lines.with_columns(fee=pl.when(is_given_back).then(-fee).otherwise(fee)).drop("is_fee_negative")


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
        fee=pl.when(place.is_in(shared["index"].implode())).then(_ZERO).otherwise(fee),
    )
