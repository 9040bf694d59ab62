"""Lines that match no transfer. Each has a discrepancy, and is tried again as our books grow."""

from datetime import date

import polars as pl

from partners.models import Partner
from payouts.base import clock
from payouts.models import Suggestion
from payouts.policy.states import PAYMENTS, LineKind, LineStatus
from payouts.reconcile import lines
from payouts.reconcile.coverage import lag_of, span_of_days
from payouts.reconcile.matching import classify
from payouts.reconcile.matching.books import TRANSFER, Books
from payouts.reconcile.matching.frames import copy_into, fetch
from payouts.reconcile.matching.references import with_transfers
from payouts.reconcile.matching.stored import LINE, stored_lines
from payouts.reconcile.matching.suggesting import SUGGESTED, suggestions
from payouts.store import db

AT_ONCE = 10_000

# Money that came in was taken for a top-up only because its reference was not known.
_UNPLACED = """l.day BETWEEN %(first)s AND %(last)s AND l.status <> 'matched'
    AND (l.status = 'unknown' OR (l.status = 'recorded' AND l.kind = 'top_up'))"""
_OPEN = """
    INSERT INTO payouts_discrepancy (partner, kind, statement_id, line_number, detail, amount, currency, day, opened_at)
    SELECT $1, 'unknown_line', statement_id, number,
        CASE WHEN amount < 0 THEN 'Money went out' ELSE 'Money came back' END || ' that matches none of our transfers.',
        abs(amount), currency, day, $4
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


def look_again(partner: Partner, first: date, last: date, just_matched: int = 0) -> None:
    """At the unknown lines of these days. One that is found has the status `new`.

    The payments of the statement `just_matched` need only their discrepancies and suggestions.
    """
    days = {"partner": partner.slug, "first": first, "last": last}
    stored = stored_lines(partner.slug, _UNPLACED, days)
    if stored.is_empty():
        return
    # Nothing stored tells a return that the bank marked from money that merely came in.
    kind = pl.col("kind").replace({LineKind.RETURN: LineKind.CREDIT, LineKind.TOP_UP: LineKind.CREDIT})
    since, until = span_of_days(partner, *stored.select(pl.min("day"), last=pl.max("day")).row(0))
    books = Books(partner.slug, since - lag_of(partner), until)
    is_hopeless = (pl.col("statement_id") == just_matched) & pl.col("kind").is_in(PAYMENTS)
    tried = with_transfers(stored.filter(~is_hopeless).drop(TRANSFER), books)
    hits = tried.filter(pl.col("payout_id").is_not_null())
    found = classify.with_kinds(hits.with_columns(kind)).drop_nulls("payout_id")
    for part in found.select(*LINE, *TRANSFER, "kind", "is_other_account").iter_slices(AT_ONCE):
        lines.update(partner.slug, [lines.Update(status=LineStatus.NEW, **row) for row in part.to_dicts()])

    left = stored.filter(status=LineStatus.UNKNOWN).join(found, on=LINE, how="anti")
    known = fetch(_DISCREPANCIES, days, _WITH_SUGGESTIONS)
    if _open_discrepancies(partner, left.join(known, on=LINE, how="anti")):
        known = fetch(_DISCREPANCIES, days, _WITH_SUGGESTIONS)
    left = left.join(known.filter("is_open"), on=LINE, how="semi")
    by_reference = hits.join(left, on=LINE, how="semi").select(*LINE, *TRANSFER, is_only=False)
    unnamed = left.join(by_reference, on=LINE, how="anti")
    likely = suggestions(unnamed, partner.slug, partner.statement_zone, lag_of(partner))
    _replace_suggestions(known.filter("is_open"), pl.concat([by_reference, likely]))


def _open_discrepancies(partner: Partner, without: pl.DataFrame) -> bool:
    for (statement,), numbers in without.select(LINE).sort(LINE).group_by("statement_id", maintain_order=True):
        for part in numbers.iter_slices(AT_ONCE):
            db.execute(_OPEN, [partner.slug, statement, part["number"].to_list(), clock.now()])
    return not without.is_empty()


def _replace_suggestions(known: pl.DataFrame, wanted: pl.DataFrame) -> None:
    """Those that still hold keep their ids, since a person may be about to accept one."""
    stale = known.drop_nulls("id").join(wanted, on=list(SUGGESTED), how="anti")
    for part in stale.iter_slices(AT_ONCE):
        Suggestion.objects.filter(pk__in=part["id"].to_list()).delete()
    new = wanted.join(known, on=list(SUGGESTED), how="anti").join(
        known.select(*LINE, "discrepancy_id").unique(), on=LINE
    )
    for part in new.drop(LINE).iter_slices(AT_ONCE):
        copy_into(Suggestion._meta.db_table, part)
