"""Finds each status's transfer, in the same way as a statement's line's, and stores it."""

from datetime import datetime, timedelta

import polars as pl

from partners.models import Partner
from partners.readings import Verdict
from payouts.base import clock
from payouts.models import ReportedStatus, Statement
from payouts.policy.statements import LEAST_LINKING_CHARACTERS
from payouts.policy.states import LineKind, StatusResult
from payouts.reconcile.formats.reports.contents import STATUSES
from payouts.reconcile.matching.classify import accounts_agree
from payouts.reconcile.matching.frames import copy_into, fetch, without_erased
from payouts.reconcile.matching.references import with_transfers
from payouts.reconcile.matching.transfers import TRANSFER, TransferFinder
from payouts.reconcile.reports.applying import followed_reports
from payouts.store import db

ROWS_AT_ONCE = 20_000
USUALLY_SENT_WITHIN = timedelta(days=7)  # before its status. An older transfer is found by its exact reference.

_FOUND = [*TRANSFER, "is_other_account", "result"]
_KEYS = ("reference", "other_reference", "partner_reference", "account", "verdict", "latest")
_UNKNOWN = pl.Schema({"statement_id": pl.Int64(), "row": pl.Int32(), **{name: STATUSES[name] for name in _KEYS}})
_FETCH_UNKNOWN = f"""
    SELECT {", ".join(f"l.{name}" for name in _UNKNOWN)} FROM payouts_status AS l
    WHERE statement_id = ANY(%(reports)s::bigint[]) AND result <> 'agrees' AND result = 'unknown'
"""
_NOTE_FOUND = """
    UPDATE payouts_status AS l
    SET payout_id = r.payout_id, transfer_number = r.transfer_number, is_other_account = r.is_other_account,
        result = r.result
    FROM jsonb_to_recordset($1) AS r(
        statement_id bigint, "row" int, payout_id uuid, transfer_number int, is_other_account bool, result text)
    WHERE (l.statement_id, l.row) = (r.statement_id, r.row)
"""
# An acceptance is no news of these, unless someone has them as unpaid. So the policy need not see it.
_ACCEPTED_ALREADY = """
    SELECT t.payout_id, t.number FROM payouts_transfer AS t
    WHERE t.payout_id = ANY(%(payouts)s::uuid[]) AND NOT t.evidence ?| '{reports, failed_at, decided_unpaid_at}'
        AND (t.evidence ? 'paid_at' OR t.evidence ? 'acknowledged_at' AND NOT t.evidence ? 'not_found_at')
"""


def with_times(statuses: pl.DataFrame, received_at: datetime) -> pl.DataFrame:
    """Nothing was said after we had it. A date that is later is one of execution, and tells nothing of when."""
    earliest = pl.when(pl.col("earliest") <= received_at).then("earliest")
    return statuses.with_columns(earliest, latest=pl.min_horizontal("latest", pl.lit(received_at)))


def matched(statuses: pl.DataFrame, partner: Partner) -> pl.DataFrame:
    """With each one's transfer and its first result."""
    now, other = clock.now(), pl.col("other_reference")
    # An `InstrId` is often a mere count, which may be the reference of another payout.
    is_a_count = pl.col("reference").is_not_null() & (other.str.len_chars() < LEAST_LINKING_CHARACTERS)
    keys = statuses.select(
        "reference",
        "partner_reference",
        pl.when(~is_a_count).then(other).alias("other_reference"),
        text=pl.col("partner_reference"),  # a UETR may be the reference that its sender reported
        linked_reference=pl.lit(None, pl.String),
        kind=pl.lit(LineKind.PENDING.value),
    )
    since = (statuses.select(pl.min("latest")).item() or now) - USUALLY_SENT_WITHIN
    found = with_transfers(keys, TransferFinder(partner.slug, since, now + timedelta(days=1)), by_whole_references=True)
    rows = statuses.hstack(found.select(*TRANSFER, "their_account"))
    is_found, verdict = pl.col("payout_id").is_not_null(), pl.col("verdict")
    known = _accepted_already(rows.filter(is_found, verdict == Verdict.ACCEPTED)["payout_id"])
    rows = rows.join(known.with_columns(is_accepted=True), on=TRANSFER, how="left", maintain_order="left")
    result = (
        pl.when(~is_found)
        .then(pl.lit(StatusResult.UNKNOWN.value))
        .when(verdict == Verdict.UNKNOWN)
        .then(pl.lit(StatusResult.SILENT.value))
        .when((verdict == Verdict.ACCEPTED) & pl.col("is_accepted"))
        .then(pl.lit(StatusResult.AGREES.value))
        .otherwise(pl.lit(StatusResult.NEW.value))
    )
    is_other = ~accounts_agree(pl.col("account"), pl.col("their_account")).fill_null(True)
    rows = rows.with_columns(result=result, is_other_account=is_other)
    return without_erased(rows.drop("their_account", "is_accepted"))


def store_statuses(report: Statement, statuses: pl.DataFrame) -> None:
    for part in statuses.with_columns(statement_id=report.pk).iter_slices(ROWS_AT_ONCE):
        copy_into(ReportedStatus._meta.db_table, part)
    if len(statuses) > ROWS_AT_ONCE:
        db.analyze("payouts_status", "statement_id", "row", "payout_id", "verdict", "result")


def rematch_unknown(partner: Partner) -> None:
    """A report may come before its payouts are reported to us."""
    reports = list(followed_reports(partner).values_list("pk", flat=True))
    if (unknown := fetch(_FETCH_UNKNOWN, {"reports": reports}, _UNKNOWN)).is_empty():
        return
    found = matched(unknown, partner).drop_nulls("payout_id").select("statement_id", "row", *_FOUND)
    for part in found.iter_slices(ROWS_AT_ONCE):
        db.execute(_NOTE_FOUND, [part.write_json()])


def _accepted_already(payout_ids: pl.Series) -> pl.DataFrame:
    schema = pl.Schema({"payout_id": pl.String(), "transfer_number": pl.Int32()})
    parts = payout_ids.unique().to_frame().iter_slices(ROWS_AT_ONCE)
    found = [fetch(_ACCEPTED_ALREADY, {"payouts": part.to_series().to_list()}, schema) for part in parts]
    return pl.concat([pl.DataFrame(schema=schema), *found])
