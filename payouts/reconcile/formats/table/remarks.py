"""What a person should know about a table, though it can be read."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

import polars as pl

from partners.codes import EXPONENTS
from payouts.policy.states import PAYMENTS, LineKind
from payouts.reconcile.formats.contents import StatementError
from payouts.reconcile.formats.table.amounts import one_amount
from payouts.reconcile.formats.table.asides import Aside
from payouts.reconcile.formats.table.layouts import StatementLayout
from payouts.reconcile.formats.table.money import IS_BOOKED, totals_of
from payouts.reconcile.formats.table.presets import PRESETS
from payouts.reconcile.formats.table.spots import Clue
from payouts.reconcile.formats.table.unmapped import Unmapped
from payouts.tables.errors import MAX_SHOWN_CHARACTERS, CellRef, printable
from payouts.tables.mappings import DecimalMark


def on_layout(layout: StatementLayout) -> Iterator[str]:
    for preset in PRESETS:
        if preset.layout.preset == layout.preset and not preset.is_confirmed and not layout.is_saved:
            yield "The preset for this export is unconfirmed. Compare a few lines with the file."
    yield from layout.remarks


def on_clues(clues: dict[Clue, CellRef]) -> Iterator[str]:
    if spot := clues.get(Clue.ROUNDED_ACCOUNT):
        yield f"{spot} has been rounded by a spreadsheet. Such accounts were left out, and cannot be compared."
    if spot := clues.get(Clue.UNDATED):
        yield f"Row {spot.row} moved no money and has no date. Such rows were left out."


def on_statuses(lines: pl.DataFrame, clues: dict[Clue, CellRef]) -> Iterator[str]:
    if not (is_silent := lines["kind"] == LineKind.NO_STATUS.value).any():
        return
    rows = lines["row"].filter(is_silent)
    said = f"Row {rows[0]} has no status that we know, so it changes nothing."
    if len(rows) > 1:
        said = f"{len(rows):,} rows have no status that we know, so they change nothing. The first is row {rows[0]}."
    spot = clues.get(Clue.UNKNOWN_STATUS)
    yield f"{said} {spot} can be given a meaning in a mapping." if spot and spot.text else said


def on_columns(columns: Sequence[Unmapped]) -> Iterator[str]:
    for each in columns:
        if each.looks_like:
            yield f"The column “{each.heading}” looks like a {each.looks_like.value}, but it is not read as one."


def on_doubts(doubts: pl.DataFrame, title: str, columns: Sequence[Unmapped]) -> Iterator[str]:
    remarked = [each.heading for each in columns if each.looks_like]
    for row in doubts.unique("heading", keep="first", maintain_order=True).rows():
        if (spot := CellRef(*row)).heading not in remarked:
            yield f"{spot} may be a status, but that column is not read as one."
    if title:
        yield f"The file says “{printable(title[:MAX_SHOWN_CHARACTERS])}”, but with no status each row is read as paid."


def on_decimals(lines: pl.DataFrame) -> Iterator[str]:
    for currency in sorted(lines["currency"].unique()):
        is_finer = pl.col("amount") != pl.col("amount").truncate(EXPONENTS[currency])
        rows = lines.select(pl.col("row").filter(is_finer, pl.col("kind").is_in(PAYMENTS), currency=currency).first())
        if row := rows.item():
            yield f"Row {row} has more decimals than {currency} has. Nothing was rounded."


def on_totals(
    lines: pl.DataFrame, asides: Sequence[Aside], layout: StatementLayout, mark: DecimalMark | None
) -> Iterator[str]:
    """A row with nothing but an amount is a total only if it is one. `lines` have their amounts as stated."""
    rows = [aside for aside in asides if aside.total]
    checked = rows if len(rows) == 1 and not layout.in_minor_units else [row for row in rows if not row.is_labelled]
    if not checked:
        return
    sums: set[Decimal] = set()
    for where in (IS_BOOKED, pl.col("row").is_not_null()):
        totals = list(totals_of(lines, where).values())
        mixed = (sum((each.debit for each in totals), Decimal(0)), sum((each.credit for each in totals), Decimal(0)))
        for debit, credit in (*totals, mixed):  # a spreadsheet's sum pays no heed to currencies
            sums |= {debit, credit, debit + credit, abs(debit - credit)}
    for aside in checked:
        if (total := one_amount(aside.total, mark)) is not None and abs(total) not in sums:
            if not aside.is_labelled:
                raise StatementError(f"Row {aside.row} has the amount {aside.total} but no date, and is not the total.")
            yield f"The total in row {aside.row} is {aside.total}, and the lines add up to another. Some may be lost."
