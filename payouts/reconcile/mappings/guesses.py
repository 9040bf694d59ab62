"""A first mapping for a person to correct."""

import re
from collections.abc import Iterable, Sequence

import msgspec
import polars as pl
from django.db.models import Q

from partners.models import Partner
from payouts.models import Transfer
from payouts.reconcile.formats.table import unmapped, words
from payouts.reconcile.formats.table.headers import find_table
from payouts.reconcile.formats.table.layouts import MONEY, WORD_HEADINGS, Signs, StatementField, StatementLayout
from payouts.reconcile.formats.table.moments import are_dates, split_moments
from payouts.reconcile.formats.table.stamps import read_stamp
from payouts.reconcile.mappings.samples import Sample
from payouts.tables import mappings
from payouts.tables.amounts import read_amounts
from payouts.tables.mappings import DateOrder, DecimalMark, heading_key

ROWS_JUDGED = 30

# Patterns for headings, in the order in which they are tried. A heading goes to the first field that it suits.
_HINTS = (
    *WORD_HEADINGS.items(),
    (StatementField.DATE, ".*(book|complet|post|buchung).*"),
    (StatementField.DATE, ".*(date|datum|fecha).*"),
    (StatementField.DATE, ".*"),
    (StatementField.TIME, "(transaction)?time|uhrzeit|heure"),
    (StatementField.BALANCE, "(?!.*before).*(balance|saldo|solde).*"),
    (StatementField.FEE, ".*(fee|charge|commission|gebühr|frais).*"),
    (StatementField.PAID_OUT, "(debit|débit|withdraw|paidout|moneyout|soll).*"),
    (StatementField.PAID_IN, "(credit|crédit|deposit|paidin|moneyin|haben).*"),
    (StatementField.AMOUNT, "amount|betrag|montant"),
    (StatementField.AMOUNT, ".*(amount|betrag|montant|importe|valor|value|sum).*"),
    (StatementField.CURRENCY, ".*(currency|ccy|währung|devise|moneda).*"),
    (StatementField.REFERENCE, "(our|your|client|customer|merchant|external|endtoend).*(ref|id).*"),
    (
        StatementField.PARTNER_REFERENCE,
        "(partner|bank|provider).*(ref|id).*|receipt.*|utr|(transaction|transfer|txn)?(id|code)",
    ),
    (StatementField.REFERENCE, ".*(ref|réf).*"),
    (StatementField.ACCOUNT, "(?!.*name).*(account|msisdn|phone|mobile|iban).*"),
    (StatementField.TEXT, ".*(descr|narrat|detail|particular|remark|memo|reason|zweck|libell).*"),
)


def first_layout(sample: Sample, partner: Partner, saved: Sequence[StatementLayout]) -> StatementLayout:
    """The one that came nearest to reading the file, if any did. Only what the file proves of its notation is set."""
    _, layout = find_table([sample.table.grid], saved)
    if not layout:
        columns = _columns(sample, partner)
        currencies = set(partner.routes.values_list("currency", flat=True))
        currency = currencies.pop() if len(currencies) == 1 and StatementField.CURRENCY not in columns else ""
        layout = StatementLayout(f"{partner} statement", columns, currency=currency)
    layout = unmapped.with_telling_columns(sample.table, layout)
    amounts = {field: _amounts(sample.column(heading)) for field, heading in layout.columns.items() if field in MONEY}
    signs = layout.signs
    if signs is Signs.WORDS and StatementField.AMOUNT in amounts:  # most rows of a payer's statement are money out
        negative, positive = (
            (amounts[StatementField.AMOUNT]["value"] < 0).sum(),
            (amounts[StatementField.AMOUNT]["value"] > 0).sum(),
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


def _columns(sample: Sample, partner: Partner) -> dict[StatementField, str]:
    cells = {heading: sample.column(heading).head(ROWS_JUDGED) for heading in sample.table.headings}
    ours = our_references(partner, (text for column in cells.values() for text in column))
    columns = (
        {StatementField.REFERENCE: max(cells, key=lambda each: len(ours.intersection(cells[each])))} if ours else {}
    )
    for heading, column in cells.items():
        if len(column) and all(text.casefold() in words.DIRECTIONS for text in column):
            columns.setdefault(StatementField.DIRECTION, heading)
    for field, pattern in _HINTS:
        for heading, column in cells.items():
            is_free = field not in columns and heading not in columns.values()
            if is_free and re.fullmatch(pattern, heading_key(heading)) and _suits(field, column):
                columns[field] = heading
    has_both_sides = StatementField.PAID_OUT in columns and (
        StatementField.PAID_IN in columns or StatementField.AMOUNT not in columns
    )
    unused = (StatementField.AMOUNT,) if has_both_sides else (StatementField.PAID_OUT, StatementField.PAID_IN)
    return {field: heading for field, heading in columns.items() if field not in unused}


def _suits(field: StatementField, column: pl.Series) -> bool:
    if field is StatementField.TEXT:  # a column of "Successful" and "Failed" is the status, even under "Remarks"
        return not len(column) or not all(mappings.word_in(cell) in words.STATUSES for cell in column)
    if field is StatementField.DATE:
        return 2 * are_dates(column).sum() > len(column)
    return field not in MONEY or 2 * _amounts(column)["value"].null_count() <= len(column)


def _amounts(column: pl.Series) -> pl.DataFrame:
    return read_amounts(column, pl.repeat(False, len(column), eager=True))


def _proven_mark(amounts: Iterable[pl.DataFrame]) -> DecimalMark | None:
    names = {DecimalMark.POINT: "has_point", DecimalMark.COMMA: "has_comma"}
    marks = {mark for found in amounts for mark, name in names.items() if (found[name] & ~found["is_open"]).any()}
    return marks.pop() if len(marks) == 1 else None


def _proven_order(sample: Sample, layout: StatementLayout) -> DateOrder | None:
    if StatementField.DATE not in layout.columns:
        return None
    orders = {DateOrder.DMY, DateOrder.MDY}
    for hour in split_moments(sample.column(layout.columns[StatementField.DATE]))["hour"].drop_nulls().unique():
        orders &= stamp.days.keys() if (stamp := read_stamp(hour)) else orders
    return orders.pop() if len(orders) == 1 else None
