"""Matches a statement's lines, and stores those that no other statement has had."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal

import polars as pl
from django.db import transaction

from partners.models import Partner
from payouts.base.threads import map_on_threads
from payouts.models import LineSum, Statement, StatementLine, StatementSection
from payouts.policy.states import PAYMENTS, UNBOOKED, LineKind, LineStatus, TransferOutcome
from payouts.reconcile import lines as stored
from payouts.reconcile.coverage import span_of_days, statement_lag
from payouts.reconcile.formats.contents import StatementContents
from payouts.reconcile.matching import classify
from payouts.reconcile.matching.frames import copy_into, without_erased
from payouts.reconcile.matching.references import with_transfers
from payouts.reconcile.matching.transfers import OURS, TRANSFER, TransferFinder
from payouts.store import db

LINES_AT_ONCE = 100_000
ANALYZED_FROM = 1_000  # lines. With fewer, even a plan that compares each with each is quick.
SAMPLED_ELSEWHERE = 1_000
LEAST_SHARE_ELSEWHERE = 0.1  # of the lines that are not its partner's. Fewer may be chance.

_COLUMNS = [str(field.column) for field in StatementLine._meta.concrete_fields]
# A watched sender may use one reference at two partners, and then the line is that of the one that did not fail.
_IS_THIS_PARTNERS = pl.col("payout_id").is_not_null() & (
    (pl.col("outcome") != TransferOutcome.UNPAID) | (pl.col("kind") != LineKind.PAYMENT)
)
_SUMMED_BY = ["statement_id", "day", "month", "currency", "kind", "status", "sent_month", "sent_currency"]


def matched_lines(statement: Statement, contents: StatementContents) -> pl.DataFrame:
    accounts = pl.Series([section.account or None for section in contents.sections], dtype=pl.String)
    lines = contents.lines.with_columns(
        statement_id=pl.lit(statement.pk, pl.Int64),
        number=pl.int_range(1, pl.len() + 1, dtype=pl.Int32),
        our_account=accounts.gather(contents.lines["section"]),
        is_marked_return=pl.when(pl.col("kind") == LineKind.RETURN.value).then(True),
    )
    finder = _finder_for(statement)._replace(with_accounts=lines["account"].count() > 0)
    return classify.with_kinds(with_transfers(lines, finder))


def likelier_partner(statement: Statement, lines: pl.DataFrame) -> str:
    """The one whose transfers the file has more of than of its own partner's, if there is one."""
    of_transfers = lines.filter(pl.col("kind").is_in(classify.OF_TRANSFERS))
    unmatched = of_transfers.filter(~_IS_THIS_PARTNERS)
    ours = len(of_transfers) - len(unmatched)
    if len(unmatched) <= ours:
        return ""
    sample = unmatched.gather_every(len(unmatched) // SAMPLED_ELSEWHERE + 1).drop(*OURS, "is_certain", strict=False)
    theirs = with_transfers(sample, _finder_for(statement)._replace(elsewhere=True)).filter(_IS_THIS_PARTNERS)
    if len(theirs) / len(sample) * len(unmatched) <= max(ours, len(unmatched) * LEAST_SHARE_ELSEWHERE):
        return ""
    sql = """
        SELECT mode() WITHIN GROUP (ORDER BY partner)
        FROM unnest($1::uuid[], $2::int[]) AS r(payout_id, number) JOIN payouts_transfer USING (payout_id, number)"""
    return str(db.execute(sql, [theirs[name].to_list() for name in TRANSFER])[0][0])


def sections_of(statement: Statement, contents: StatementContents) -> list[StatementSection]:
    month, net = pl.col("day").dt.truncate("1mo"), (pl.col("amount") - pl.col("fee")).sum()
    booked = contents.lines.lazy().filter(~pl.col("kind").is_in(UNBOOKED))
    moved: list[dict[str, Decimal]] = [{} for _ in contents.sections]
    for section, first_day, amount in booked.group_by("section", month).agg(net).sort("day").collect().rows():
        moved[section][f"{first_day:%Y-%m}"] = amount

    paying = set(
        booked.filter(pl.col("kind").is_in([*PAYMENTS, LineKind.BATCH])).select("section").unique().collect()["section"]
    )
    sections = []
    for place, (each, by_month) in enumerate(zip(contents.sections, moved, strict=True)):
        section = StatementSection(statement=statement, account=each.account, currency=each.currency)
        section.since, section.until = time_covered(statement, each.since, each.until)
        section.has_payments = place in paying
        section.opening, section.closing, section.moved = each.opening, each.closing, sum(by_month.values(), Decimal())
        section.moved_by_month = {name: str(amount) for name, amount in by_month.items()}
        sections.append(section)
    return sections


def time_covered(
    statement: Statement, since: datetime | None, until: datetime | None
) -> tuple[datetime | None, datetime | None]:
    """`since` and `until` are the file's own word, and a person's comes before it."""
    if statement.is_partial:
        return None, None
    if statement.covers_from and statement.covers_to:
        since, until = span_of_days(statement.partner, statement.covers_from, statement.covers_to)
    return since, until and min(until, statement.uploaded_at)


def store_lines(statement: Statement, lines: pl.DataFrame, progress: Callable[[float], None]) -> None:
    lines = classify.with_statuses(lines, statement.partner_id, without=statement.replaces_id or 0)
    lines = without_erased(_with_months(lines, statement.partner))
    parts = list(lines.select(_COLUMNS).iter_slices(LINES_AT_ONCE))
    for done, _ in enumerate(map_on_threads(_store, parts), 1):
        progress(done / len(parts))
    if len(lines) >= ANALYZED_FROM:
        db.analyze("payouts_line", "statement_id", "number", "payout_id", "transfer_number", "kind", "status")


def _with_months(lines: pl.DataFrame, partner: Partner) -> pl.DataFrame:
    dated = pl.col("day").dt.truncate("1mo")
    sent_at = pl.from_epoch("sent_second").dt.replace_time_zone("UTC").dt.convert_time_zone(partner.statement_zone.key)
    sent_month = sent_at.dt.date().dt.truncate("1mo")
    is_of_another_month = pl.col("payout_id").is_not_null() & (sent_month != dated)
    lines = lines.with_columns(month=dated, sent_month=pl.when(is_of_another_month).then(sent_month))
    signed = pl.DataFrame(
        [(*key, month) for key, month in stored.next_open_months(partner.slug).items()],
        {"currency": lines["currency"].dtype, "month": pl.Date, "open": pl.Date},
        orient="row",
    )
    moved = lines.select("currency", "month").join(signed, ["currency", "month"], "left", maintain_order="left")
    return lines.with_columns(month=pl.coalesce(moved["open"], "month"))


@transaction.atomic
def _store(lines: pl.DataFrame) -> None:
    copy_into(StatementLine._meta.db_table, lines.select(name for name in _COLUMNS if lines[name].count()))
    is_exchanged, sent = pl.col("sent_currency") != pl.col("currency"), pl.col("sent_amount")
    lines = lines.with_columns(
        sent_currency=pl.when(is_exchanged).then("sent_currency"),
        sent_amount=pl.when(is_exchanged).then(pl.when(pl.col("amount") < 0).then(-sent).otherwise(sent)),
    )
    sums = lines.group_by(_SUMMED_BY).agg(pl.sum("amount", "fee", "sent_amount"), count=pl.len())
    copy_into(LineSum._meta.db_table, sums)


def itemise(statement: Statement, lines: pl.DataFrame) -> None:
    updates = [stored.LineUpdate(status=LineStatus.ITEMISED, **line) for line in lines.to_dicts()]
    stored.update(statement.partner_id, updates)


def _finder_for(statement: Statement) -> TransferFinder:
    today = statement.uploaded_at.date()
    since, until = span_of_days(statement.partner, statement.first_day or today, statement.last_day or today)
    return TransferFinder(statement.partner_id, since - statement_lag(statement.partner), until)
