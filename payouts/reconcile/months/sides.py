"""Our records beside the statements and the ledger, and why they differ.

The totals and the timing come from sums. Only the few payouts that are in question are read one by one.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from decimal import Decimal

from django.db.models import Q, Sum
from django.db.models.functions import TruncMonth

from payouts.base.calendar import DAY
from payouts.base.ids import first_id
from payouts.models import LedgerDay, LedgerSum, LineSum
from payouts.policy.states import (
    LEDGER_KINDS,
    NOT_OVER,
    PAYMENTS,
    REFUNDABLE,
    RETURNS,
    DiscrepancyKind,
    LineKind,
    LineStatus,
    State,
)
from payouts.reconcile.coverage import calendar_of
from payouts.reconcile.ledger.coverage import covered_days, ledger_settings
from payouts.reconcile.months.figures import Cause, Flow, LedgerSide, Month, MonthBalance, MonthSides, Subtotal
from payouts.sla import measures
from payouts.sla.reading import CorridorFilter, Scope, SumsReader
from payouts.store import db

Causes = defaultdict[Cause, Decimal]

FOUND_WITHIN = 92 * DAY  # a finding is dated when its money moved, and a return may come this long after the payout

# For each transfer of the month with a finding, an unsettled line or a return: what its lines come to, less what we say
# it paid. That is `known` for one that is only missing, and a statement that was cut short leaves thousands of those.
_TRANSFERS_IN_QUESTION = """
    WITH marked AS (
        SELECT payout_id, transfer_number, min(rank) AS rank, CASE WHEN count(*) = 1 THEN min(known) END AS known FROM (
            SELECT payout_id, transfer_number, CASE WHEN closed_at IS NULL THEN 1 ELSE 2 END,
                CASE WHEN kind = 'missing_at_partner' AND occurrence = 0 AND closed_at IS NULL
                    THEN CASE WHEN currency = $2 AND day >= $5 AND day < $6 THEN -amount ELSE 0 END END
            FROM payouts_discrepancy
            WHERE partner = $1 AND day >= $5::date - 1 AND day < $7 AND outcome <> 'cleared'
                AND transfer_number IS NOT NULL
            UNION ALL
            SELECT payout_id, transfer_number, 3, NULL FROM payouts_line
            WHERE status <> 'matched' AND status IN ('new', 'waiting', 'differs') AND statement_id = ANY(ARRAY(
                SELECT id FROM payouts_statement WHERE partner = $1 AND counts AND last_day >= $5::date - 1))
            UNION ALL
            SELECT payout_id, number, 4, NULL FROM payouts_countedtransfer
            WHERE partner = $1 AND outcome <> 'paid' AND outcome = 'returned' AND at >= $3 AND at < $4
        ) AS each(payout_id, transfer_number, rank, known) GROUP BY 1, 2),
    differences AS MATERIALIZED (SELECT rank, coalesce(known, (
        SELECT CASE WHEN c.outcome = 'paid' AND c.currency = $2 THEN -c.amount ELSE 0 END - (
            SELECT coalesce(sum(CASE WHEN currency = $2 THEN amount ELSE sign(amount) * sent_amount END), 0)
            FROM payouts_line
            WHERE (payout_id, transfer_number) = (c.payout_id, c.number) AND coalesce(sent_currency, currency) = $2
                AND kind IN ('payment', 'reserved', 'return', 'refund')
                AND statement_id NOT IN (SELECT id FROM payouts_statement WHERE NOT counts))
        FROM payouts_countedtransfer AS c
        WHERE (payout_id, number) = (m.payout_id, m.transfer_number) AND at >= $3 AND at < $4)) AS amount
        FROM marked AS m)
    SELECT CASE WHEN rank = 4 AND amount < 0 THEN 'payment_not_shown'
        ELSE (ARRAY['open_findings', 'closed_findings', 'waiting', 'return_not_shown'])[rank] END, sum(amount)
    FROM differences GROUP BY 1
"""
# The same for the ledger, and each payout of the month that has a finding or one of some states. The ledger goes by
# when a payout was made, which its id tells, and our records by when it was sent.
_PAYOUTS_IN_QUESTION = """
    WITH marked AS (
        SELECT id, min(rank) AS rank, CASE WHEN count(*) = 1 THEN min(known) END AS known FROM (
            SELECT payout_id, CASE WHEN closed_at IS NULL THEN 1 ELSE 2 END,
                CASE WHEN closed_at IS NULL AND (partner, currency) = ($1, $2)
                    THEN CASE kind WHEN 'paid_not_charged' THEN -amount WHEN 'refund_due' THEN amount END END
            FROM payouts_discrepancy
            WHERE kind = ANY($7::text[]) AND outcome <> 'cleared' AND payout_id >= $5::uuid AND payout_id < $6::uuid
                AND (partner = $1 OR kind = 'paid_twice')
            UNION ALL
            SELECT id, CASE WHEN state = ANY($9::text[]) THEN 4 ELSE 3 END, NULL FROM payouts_payout
            WHERE state <> 'paid' AND state = ANY($8::text[]) AND id >= $5 AND id < $6 AND partner = $1
        ) AS each(id, rank, known) GROUP BY 1)
    SELECT (ARRAY['open_findings', 'closed_findings', 'not_ended', 'not_refunded'])[rank], sum(coalesce(known, (
        SELECT (
            SELECT coalesce(sum(CASE WHEN type = 'charge' THEN amount ELSE -amount END), 0) FROM payouts_ledgerentry
            WHERE reference = p.reference AND counts AND p.partner = $1
        ) - (
            SELECT coalesce(sum(amount), 0) FROM payouts_countedtransfer
            WHERE payout_id = p.id AND partner = $1 AND outcome = 'paid')
        FROM payouts_payout AS p WHERE id = m.id AND currency = $2)))
    FROM marked AS m GROUP BY rank
    UNION ALL
    SELECT 'made_in_another_month', sum(CASE WHEN at < $4 THEN -amount ELSE amount END) FROM (
        SELECT * FROM payouts_countedtransfer
        WHERE partner = $1 AND at >= $3 AND at < $3::timestamptz + interval '1 day' AND payout_id < $5
        UNION ALL
        SELECT * FROM payouts_countedtransfer
        WHERE partner = $1 AND at >= $4 AND at < $4::timestamptz + interval '1 day'
            AND payout_id >= $5 AND payout_id < $6
    ) AS across WHERE currency = $2 AND outcome = 'paid'
"""


def sides_of(month: Month, balance: MonthBalance, uncovered: Decimal, reader: SumsReader) -> MonthSides:
    """`uncovered` is what we paid in the time that no statement covers."""
    scope = Scope(month.partner, month.start, month.cut_off, CorridorFilter(currency=month.currency))
    (counts,), (values,) = (reader.tallies([scope], each) for each in (measures.TRANSFERS, measures.VALUE))
    paid, returned = (
        Subtotal(int(counts[key]), Decimal(values[key]))
        for key in (f"paid:{month.currency}", f"returned:{month.currency}")
    )
    ours = Flow(Subtotal(paid.count + returned.count, paid.amount + returned.amount), returned)

    causes = _causes_in_sums(month, balance.flow.net)
    given = [*month.key, month.start, month.cut_off, month.first, month.after, month.after + FOUND_WITHIN]
    _add(causes, db.execute(_TRANSFERS_IN_QUESTION, given))
    explained = _with_the_rest(causes, balance.flow.net - ours.net, Cause.NO_STATEMENT, uncovered)
    return MonthSides(ours, explained, _ledger_side(month, ours, reader))


def _causes_in_sums(month: Month, net: Decimal) -> Causes:
    """`net` is what the month's own lines come to."""
    sums = LineSum.objects.filter(statement__partner=month.partner, statement__counts=True)
    sums = sums.filter(Q(day__gte=month.first, day__lt=month.after) | Q(sent_month=month.first))
    sums = sums.filter(kind__in=[*PAYMENTS, *RETURNS, LineKind.BATCH]).exclude(status=LineStatus.ITEMISED)
    keys = ("dated", "sent_month", "currency", "sent_currency", "status")
    grouped = sums.annotate(dated=TruncMonth("day")).values_list(*keys).annotate(Sum("amount"), Sum("sent_amount"))

    causes = Causes(Decimal, {Cause.LATE_LINES: net})
    for dated, sent_month, currency, sent_currency, status, amount, sent_amount in grouped:
        is_here, is_sent_now = (dated, currency) == (month.first, month.currency), sent_month in (None, month.first)
        if is_here:
            causes[Cause.LATE_LINES] += amount
        if status in (LineStatus.UNKNOWN, LineStatus.RECORDED):  # which have no transfer
            causes[Cause.UNKNOWN_LINES] -= amount if is_here and status == LineStatus.UNKNOWN else 0
        elif is_here and sent_currency:
            causes[Cause.PAID_IN_OTHER_CURRENCY] -= amount
        elif is_here and not is_sent_now:
            causes[Cause.SENT_IN_ANOTHER_MONTH] -= amount
        elif is_sent_now and sent_currency == month.currency:
            causes[Cause.PAID_FROM_OTHER_CURRENCY] += sent_amount
        elif is_sent_now and not is_here and not sent_currency and currency == month.currency:
            causes[Cause.SHOWN_IN_ANOTHER_MONTH] += amount
    return causes


def _ledger_side(month: Month, ours: Flow, reader: SumsReader) -> LedgerSide | None:
    if not LedgerDay.objects.exists():
        return None
    sums = LedgerSum.objects.filter(partner=month.partner.slug, currency=month.currency)
    by_currency = sums.filter(start__gte=month.start, start__lt=month.cut_off).values_list("ledger_currency")
    totals = by_currency.annotate(Sum("charges"), Sum("charged"), Sum("refunds"), Sum("refunded"))
    flows = {currency: Flow(Subtotal(*total[:2]), Subtotal(*total[2:])) for currency, *total in sorted(totals)}
    uncovered = sorted(set(month.days) - covered_days())
    if set(flows) - {month.currency} or not (flows or len(uncovered) < len(month.days)):
        return LedgerSide(flows, len(uncovered), None)

    difference = flows.setdefault(month.currency, Flow(Subtotal(), Subtotal())).net - ours.net
    causes, most_fees = _causes_in_payouts(month, NOT_OVER), ours.net * ledger_settings().fee_percent / 100
    if difference - sum(causes.values()) > most_fees:  # failed payouts are many, so they are read only then
        causes = _causes_in_payouts(month, [*NOT_OVER, *REFUNDABLE])
    if 0 < (rest := difference - sum(causes.values())) <= most_fees:
        causes[Cause.OWN_FEES] = rest
    explained = _with_the_rest(causes, difference, Cause.NO_LEDGER, _paid_on(uncovered, month, reader))
    return LedgerSide(flows, len(uncovered), explained)


def _causes_in_payouts(month: Month, states: Iterable[State]) -> Causes:
    causes, kinds = Causes(Decimal), [*LEDGER_KINDS, DiscrepancyKind.PAID_TWICE]
    edges = [month.start, month.cut_off, first_id(month.start), first_id(month.cut_off)]
    names = [list(map(str, each)) for each in (kinds, states, REFUNDABLE)]
    _add(causes, db.execute(_PAYOUTS_IN_QUESTION, [*month.key, *edges, *names]))
    return causes


def _paid_on(days: list[date], month: Month, reader: SumsReader) -> Decimal:
    calendar, corridor = calendar_of(month.partner), CorridorFilter(currency=month.currency)
    scopes = [Scope(month.partner, calendar.start_of(day), calendar.start_of(day + DAY), corridor) for day in days]
    return Decimal(sum(tally[f"paid:{month.currency}"] for tally in reader.tallies(scopes, measures.VALUE)))


def _add(causes: Causes, rows: list[tuple[str, Decimal | None]]) -> None:
    for cause, amount in rows:
        causes[Cause(cause)] += amount or 0


def _with_the_rest(causes: Causes, difference: Decimal, gap: Cause, paid_in_gap: Decimal) -> dict[Cause, Decimal]:
    """They then add up to the difference. What is missing is put down to the gap only as far as we paid in it."""
    rest = difference - sum(causes.values())
    causes[gap] = max(min(rest, Decimal()), -paid_in_gap)
    causes[Cause.UNEXPLAINED] = rest - causes[gap]
    return {cause: causes[cause] for cause in Cause if causes[cause]}
