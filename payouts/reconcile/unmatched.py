"""What only one side has: lines that match no transfer, and paid payouts that no statement shows.

Each has a discrepancy, and is looked at again as our records grow. Absence is no evidence, so a missing payout opens
and clears discrepancies and changes no payout.
"""

from collections.abc import Iterator
from datetime import date, timedelta

import polars as pl
from django.db.models import Sum

from partners.models import Partner
from payouts.base import clock
from payouts.base.calendar import Interval
from payouts.models import LineSum, MatchSuggestion
from payouts.policy.states import PAYMENTS, LineKind, LineStatus
from payouts.reconcile import lines
from payouts.reconcile.coverage import covered_spans, span_of_days, statement_lag
from payouts.reconcile.matching import classify
from payouts.reconcile.matching.frames import LINE, copy_into, fetch, stored_lines
from payouts.reconcile.matching.references import with_transfers
from payouts.reconcile.matching.suggestions import COMPARED, SUGGESTED, suggestions
from payouts.reconcile.matching.transfers import TRANSFER, TransferFinder
from payouts.store import db
from payouts.store.sql import CLEARED

LINES_AT_ONCE = 10_000
LINES_IN_MEMORY = 100_000

# Money that came in was taken for a top-up only because its reference was not known. A fee or a failure opens no
# discrepancy, and belongs with its transfer all the same.
_UNMATCHED = """l.day BETWEEN %(first)s AND %(last)s AND l.status <> 'matched'
    AND (l.status = 'unknown'
        OR (l.status = 'recorded' AND l.kind IN ('top_up', 'fee', 'failed', 'pending') AND l.payout_id IS NULL))"""
_OPEN_UNKNOWN = """
    INSERT INTO payouts_discrepancy
        (partner, kind, statement_id, line_number, detail, amount, currency, day, opened_at, line_key)
    SELECT $1, 'unknown_line', statement_id, number,
        CASE WHEN amount < 0 THEN 'Money went out' ELSE 'Money came back' END || ' that matches none of our transfers.',
        abs(amount), currency, day, $4, md5(concat_ws('|', reference, partner_reference, account))
    FROM payouts_line WHERE statement_id = $2 AND number = ANY($3::int[]) ORDER BY number ON CONFLICT DO NOTHING
"""
_DISCREPANCIES = """
    SELECT d.statement_id, d.line_number, d.id, d.closed_at IS NULL, g.id, g.payout_id, g.transfer_number, g.is_only
    FROM payouts_discrepancy AS d LEFT JOIN payouts_suggestion AS g ON g.discrepancy_id = d.id
    WHERE d.partner = %(partner)s AND d.day BETWEEN %(first)s AND %(last)s
        AND d.statement_id IS NOT NULL AND d.outcome <> 'cleared'
"""
_WITH_SUGGESTIONS = pl.Schema(
    {name: SUGGESTED[name] for name in LINE}
    | {"discrepancy_id": pl.Int64(), "is_open": pl.Boolean(), "id": pl.Int64()}
    | {name: SUGGESTED[name] for name in (*TRANSFER, "is_only")}
)

MISSING_AT_ONCE = 5_000
NOT_LISTED = "We have it as paid, and the statements that cover its time do not show it."
LISTED_AS_FAILED = "We have it as paid, and the statement lists it as failed."
_LINES_OF_C = "payouts_line AS l WHERE (l.payout_id, l.transfer_number) = (c.payout_id, c.number)"
_IS_UNSHOWN = f"""c.outcome = 'paid' AND NOT EXISTS (
    SELECT FROM {_LINES_OF_C} AND l.kind IN ('payment', 'reserved', 'return', 'refund'))"""
_IS_LISTED_AS_FAILED = f"EXISTS (SELECT FROM {_LINES_OF_C} AND l.kind = 'failed')"
# It was paid at some time between its send and our learning of it, and all of that must be covered.
_IS_DUE = """EXISTS (
    SELECT FROM unnest($4::text[], $5::timestamptz[], $6::timestamptz[]) AS span(currency, since, until)
    WHERE span.currency = c.currency AND span.since <= c.at
        AND c.at + coalesce(c.final_ms, 0) * interval '1 ms' < least(span.until, $7::timestamptz))"""
_MAY_BE_ON_A_LINE = """(
    EXISTS (
        SELECT FROM payouts_suggestion AS g JOIN payouts_discrepancy AS u ON u.id = g.discrepancy_id
        WHERE (g.payout_id, g.transfer_number) = (c.payout_id, c.number) AND u.closed_at IS NULL)
    OR EXISTS (
        SELECT FROM batches AS b WHERE b.currency = c.currency AND -b.amount >= c.amount
            AND b.day BETWEEN (c.at AT TIME ZONE $2)::date AND ((c.at + $3::interval) AT TIME ZONE $2)::date))"""
_BATCHES = """batches AS MATERIALIZED (
    SELECT l.day, l.currency, min(l.amount) AS amount
    FROM payouts_statement AS s JOIN payouts_line AS l ON l.statement_id = s.id
    WHERE s.partner = $1 AND s.counts AND l.status = 'recorded' AND l.kind = 'batch' GROUP BY 1, 2)"""
_IS_MISSING = f"({_IS_LISTED_AS_FAILED} OR ({_IS_DUE} AND NOT {_MAY_BE_ON_A_LINE}))"
_FIND = f"""
    WITH {_BATCHES}, unshown AS MATERIALIZED (
        SELECT c.* FROM payouts_countedtransfer AS c
        WHERE c.partner = $1 AND c.at >= $8 AND c.at < $9 AND {_IS_UNSHOWN}
        UNION
        SELECT c.* FROM payouts_line AS f JOIN payouts_countedtransfer AS c
            ON (c.payout_id, c.number) = (f.payout_id, f.transfer_number)
        WHERE f.status = 'differs' AND f.kind = 'failed' AND c.partner = $1 AND {_IS_UNSHOWN})
    SELECT c.payout_id, c.number, {_IS_LISTED_AS_FAILED} FROM unshown AS c
    WHERE {_IS_MISSING} AND NOT EXISTS (
        SELECT FROM payouts_discrepancy AS d WHERE (d.payout_id, d.transfer_number) = (c.payout_id, c.number)
            AND d.kind = 'missing_at_partner' AND d.outcome <> 'cleared')
    ORDER BY c.at
"""
_OPEN_MISSING = """
    INSERT INTO payouts_discrepancy
        (partner, kind, payout_id, transfer_number, detail, amount, currency, day, opened_at)
    SELECT c.partner, 'missing_at_partner', payout_id, number, detail, amount, currency, (at AT TIME ZONE $4)::date, $5
    FROM unnest($1::uuid[], $2::int[], $3::text[]) AS r(payout_id, number, detail)
        JOIN payouts_countedtransfer AS c USING (payout_id, number)
    ORDER BY at ON CONFLICT DO NOTHING
"""
_FOUND_SINCE = f"""
    WITH {_BATCHES}
    SELECT d.id FROM payouts_discrepancy AS d
        JOIN payouts_countedtransfer AS c ON (c.payout_id, c.number) = (d.payout_id, d.transfer_number)
    WHERE d.partner = $1 AND d.closed_at IS NULL AND d.kind = 'missing_at_partner' AND d.occurrence = 0
        AND NOT ({_IS_UNSHOWN} AND {_IS_MISSING})
"""
_CLEAR = f"UPDATE payouts_discrepancy SET {CLEARED}, closed_at = $2 WHERE id = ANY($1::bigint[]) AND closed_at IS NULL"


def rematch_unknown_lines(partner: Partner, first: date, last: date, just_matched: int = 0) -> None:
    """Of these days. One that is found has the status `new`, unless it plainly agrees with us.

    The payments of the statement `just_matched` need only their discrepancies and suggestions.
    """
    spans = [each for span in _spans(partner, first, last) if (each := _rematch(partner, *span, just_matched))]
    if not spans:
        return
    left, hits = (pl.concat(frames) for frames in zip(*spans, strict=True))
    days = {"partner": partner.slug, "first": first, "last": last}
    known = fetch(_DISCREPANCIES, days, _WITH_SUGGESTIONS)
    if _open_discrepancies(partner, left.join(known, on=LINE, how="anti")):
        known = fetch(_DISCREPANCIES, days, _WITH_SUGGESTIONS)
    left = left.join(known.filter("is_open"), on=LINE, how="semi")
    by_reference = hits.join(left, on=LINE, how="semi").with_columns(is_only=False)
    unnamed = left.join(by_reference, on=LINE, how="anti")
    likely = suggestions(unnamed, partner.slug, partner.statement_zone, statement_lag(partner))
    _replace_suggestions(known.filter("is_open"), pl.concat([by_reference, likely]))


def _spans(partner: Partner, first: date, last: date) -> Iterator[tuple[date, date]]:
    """Of whole days. Every line of a statement is unknown until its history comes, and memory must not follow that."""
    sums = LineSum.objects.filter(statement__partner=partner, status=LineStatus.UNKNOWN, day__range=(first, last))
    held = 0
    for day, count in sums.values_list("day").annotate(Sum("count")).order_by("day"):
        if held and held + count > LINES_IN_MEMORY:
            yield first, day - timedelta(days=1)
            first, held = day, 0
        held += count
    yield first, last


def _rematch(partner: Partner, first: date, last: date, just_matched: int) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """Returns the lines that are still unknown, and the transfers that some of those name."""
    stored = stored_lines(partner.slug, _UNMATCHED, {"first": first, "last": last})
    if stored.is_empty():
        return None
    since, until = span_of_days(partner, *stored.select(pl.min("day"), last=pl.max("day")).row(0))
    finder = TransferFinder(partner.slug, since - statement_lag(partner), until)
    links_old_fees = not just_matched or partner.tariffs.exists()  # with no tariff, an import leaves that to the sweep
    tried_kinds = PAYMENTS if links_old_fees else (*PAYMENTS, LineKind.FEE)
    was_just_tried = (pl.col("statement_id") == just_matched) & pl.col("kind").is_in(tried_kinds)
    tried = with_transfers(stored.filter(~was_just_tried).drop(TRANSFER), finder, links_old_fees=links_old_fees)
    hits = tried.filter(pl.col("payout_id").is_not_null())
    found = classify.with_kinds(_with_kinds_as_read(hits)).drop_nulls("payout_id")
    if not found.is_empty():
        updates = classify.with_statuses(found, partner.slug)
        for part in updates.select(*LINE, *TRANSFER, "status", "kind", "is_other_account").iter_slices(LINES_AT_ONCE):
            lines.update(partner.slug, [lines.LineUpdate(**row) for row in part.to_dicts()])

    left = stored.filter(status=LineStatus.UNKNOWN).join(found, on=LINE, how="anti").select(COMPARED)
    return left, hits.join(left, on=LINE, how="semi").select(*LINE, *TRANSFER)


def find_missing_payouts(partner: Partner, period: Interval | None) -> None:
    """Among the transfers that began in the period. Those that were missing are all looked at again."""
    now, lag, zone = clock.now(), statement_lag(partner), partner.statement_zone.key
    spans = [(currency, *span) for currency, each in covered_spans(partner.slug).items() for span in each]
    given = [partner.slug, zone, lag, *([span[place] for span in spans] for place in range(3)), now - lag]

    found = [id_ for (id_,) in db.execute(_FOUND_SINCE, given)]
    for start in range(0, len(found), MISSING_AT_ONCE):
        db.execute(_CLEAR, [found[start : start + MISSING_AT_ONCE], now])
    since, until = period or (now, now)
    missing = db.execute(_FIND, [*given, since, min(until, now - lag)])
    for start in range(0, len(missing), MISSING_AT_ONCE):
        ids, numbers, have_failed = zip(*missing[start : start + MISSING_AT_ONCE], strict=True)
        details = [LISTED_AS_FAILED if has_failed else NOT_LISTED for has_failed in have_failed]
        db.execute(_OPEN_MISSING, [list(ids), list(numbers), details, zone, now])


def _with_kinds_as_read(hits: pl.DataFrame) -> pl.DataFrame:
    """Money that merely came in was stored as a top-up or, if it named a known payout, as a return."""
    is_credit = pl.col("kind").is_in([LineKind.RETURN, LineKind.TOP_UP]) & pl.col("is_marked_return").is_null()
    return hits.with_columns(kind=pl.when(is_credit).then(pl.lit(LineKind.CREDIT.value)).otherwise("kind"))


def _open_discrepancies(partner: Partner, without: pl.DataFrame) -> bool:
    for (statement,), numbers in without.select(LINE).sort(LINE).group_by("statement_id", maintain_order=True):
        for part in numbers.iter_slices(LINES_AT_ONCE):
            db.execute(_OPEN_UNKNOWN, [partner.slug, statement, part["number"].to_list(), clock.now()])
    return not without.is_empty()


def _replace_suggestions(known: pl.DataFrame, wanted: pl.DataFrame) -> None:
    """Those that still hold keep their ids, since a person may be about to accept one."""
    stale = known.drop_nulls("id").join(wanted, on=list(SUGGESTED), how="anti")
    for part in stale.iter_slices(LINES_AT_ONCE):
        MatchSuggestion.objects.filter(pk__in=part["id"].to_list()).delete()
    new = wanted.join(known, on=list(SUGGESTED), how="anti").join(
        known.select(*LINE, "discrepancy_id").unique(), on=LINE
    )
    for part in new.drop(LINE).iter_slices(LINES_AT_ONCE):
        copy_into(MatchSuggestion._meta.db_table, part)
