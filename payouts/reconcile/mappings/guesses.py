"""A first mapping for a person to correct."""

import re
from collections.abc import Iterable, Sequence

import msgspec
import polars as pl
from django.db.models import Q

from partners.models import Partner
from payouts.models import Transfer
from payouts.reconcile.formats.table import layouts, unread
from payouts.reconcile.formats.table.layouts import MONEY, WORD_HEADINGS, LineField, Signs, StatementLayout
from payouts.reconcile.formats.table.presets import find_layout
from payouts.reconcile.mappings.samples import Sample
from payouts.tables import mappings
from payouts.tables.amounts import read_amounts
from payouts.tables.dates import are_dates, read_date, split_dates
from payouts.tables.mappings import DateOrder, DecimalMark, heading_key

ROWS_JUDGED = 30

# Patterns for headings, in the order in which they are tried. A heading goes to the first field that it suits.
_HINTS = (
    *WORD_HEADINGS.items(),
    (LineField.DATE, ".*(book|complet|post|buchung).*"),
    (LineField.DATE, ".*(date|datum|fecha).*"),
    (LineField.DATE, ".*"),
    (LineField.TIME, "(transaction)?time|uhrzeit|heure"),
    (LineField.BALANCE, "(?!.*before).*(balance|saldo|solde).*"),
    (LineField.FEE, ".*(fee|charge|commission|gebühr|frais).*"),
    (LineField.PAID_OUT, "(debit|débit|withdraw|paidout|moneyout|soll).*"),
    (LineField.PAID_IN, "(credit|crédit|deposit|paidin|moneyin|haben).*"),
    (LineField.AMOUNT, "amount|betrag|montant"),
    (LineField.AMOUNT, ".*(amount|betrag|montant|importe|valor|value|sum).*"),
    (LineField.CURRENCY, ".*(currency|ccy|währung|devise|moneda).*"),
    (LineField.REFERENCE, "(our|your|client|customer|merchant|external|endtoend).*(ref|id).*"),
    (
        LineField.PARTNER_REFERENCE,
        "(partner|bank|provider).*(ref|id).*|receipt.*|utr|(transaction|transfer|txn)?(id|code)",
    ),
    (LineField.REFERENCE, ".*(ref|réf).*"),
    (LineField.ACCOUNT, "(?!.*name).*(account|msisdn|phone|mobile|iban).*"),
    (LineField.TEXT, ".*(descr|narrat|detail|particular|remark|memo|reason|zweck|libell).*"),
)


def first_layout(sample: Sample, partner: Partner, saved: Sequence[StatementLayout]) -> StatementLayout:
    """The one that came nearest to reading the file, if any did. Only what the file proves of its notation is set."""
    _, layout = find_layout([sample.table.grid], saved)
    if not layout:
        columns = _columns(sample, partner)
        currencies = set(partner.routes.values_list("currency", flat=True))
        currency = currencies.pop() if len(currencies) == 1 and LineField.CURRENCY not in columns else ""
        layout = StatementLayout(f"{partner} statement", columns, currency=currency)
    layout = unread.with_word_columns(sample.table, layout)
    amounts = {field: _amounts(sample.column(heading)) for field, heading in layout.columns.items() if field in MONEY}
    signs = layout.signs
    if signs is Signs.WORDS and LineField.AMOUNT in amounts:  # most rows of a payer's statement are money out
        negative, positive = (
            (amounts[LineField.AMOUNT]["value"] < 0).sum(),
            (amounts[LineField.AMOUNT]["value"] > 0).sum(),
        )
        signs = signs if not negative else Signs.NEGATIVE_OUT if negative >= positive else Signs.POSITIVE_OUT
    return msgspec.structs.replace(
        layout,
        signs=signs,
        decimal_mark=_proven_mark(amounts.values()) or layout.decimal_mark,
        date_order=_proven_order(sample, layout) or layout.date_order,
    )


def our_references(partner: Partner, texts: Iterable[str]) -> set[str]:
    """Those of the texts that the partner was sent as a reference."""
    spellings = {spelling: text for text in texts for spelling in (text, text.lower(), text.upper())}
    transfers = Transfer.objects.filter(partner=partner).values_list("reference", "short_reference")
    conditions = Q(reference__in=spellings), Q(short_reference__in=spellings) & ~Q(short_reference="")
    found = (name for condition in conditions for names in transfers.filter(condition) for name in names)
    return {spellings[name] for name in found if name in spellings}


def _columns(sample: Sample, partner: Partner) -> dict[LineField, str]:
    cells = {heading: sample.column(heading).head(ROWS_JUDGED) for heading in sample.table.headings}
    ours = our_references(partner, (text for column in cells.values() for text in column))
    columns = {LineField.REFERENCE: max(cells, key=lambda each: len(ours.intersection(cells[each])))} if ours else {}
    for heading, column in cells.items():
        if len(column) and all(text.casefold() in layouts.DIRECTIONS for text in column):
            columns.setdefault(LineField.DIRECTION, heading)
    for field, pattern in _HINTS:
        for heading, column in cells.items():
            is_free = field not in columns and heading not in columns.values()
            if is_free and re.fullmatch(pattern, heading_key(heading)) and _suits(field, column):
                columns[field] = heading
    has_both_sides = LineField.PAID_OUT in columns and (LineField.PAID_IN in columns or LineField.AMOUNT not in columns)
    unused = (LineField.AMOUNT,) if has_both_sides else (LineField.PAID_OUT, LineField.PAID_IN)
    return {field: heading for field, heading in columns.items() if field not in unused}


def _suits(field: LineField, column: pl.Series) -> bool:
    if field is LineField.TEXT:  # a column of "Successful" and "Failed" is the status, even under "Remarks"
        return not len(column) or not all(mappings.word_in(cell) in layouts.STATUSES for cell in column)
    if field is LineField.DATE:
        return 2 * are_dates(column).sum() > len(column)
    return field not in MONEY or 2 * _amounts(column)["value"].null_count() <= len(column)


def _amounts(column: pl.Series) -> pl.DataFrame:
    return read_amounts(column, pl.repeat(False, len(column), eager=True))


def _proven_mark(amounts: Iterable[pl.DataFrame]) -> DecimalMark | None:
    names = {DecimalMark.POINT: "has_point", DecimalMark.COMMA: "has_comma"}
    marks = {mark for found in amounts for mark, name in names.items() if (found[name] & ~found["is_open"]).any()}
    return marks.pop() if len(marks) == 1 else None


def _proven_order(sample: Sample, layout: StatementLayout) -> DateOrder | None:
    if LineField.DATE not in layout.columns:
        return None
    orders = {DateOrder.DMY, DateOrder.MDY}
    for hour in split_dates(sample.column(layout.columns[LineField.DATE]))["hour"].drop_nulls().unique():
        orders &= stamp.days.keys() if (stamp := read_date(hour)) else orders
    return orders.pop() if len(orders) == 1 else None
