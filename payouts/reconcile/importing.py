"""Imports and withdraws statements. The caller holds the partner's lock.

Nothing of a statement counts until all of it is stored, and an import or a withdrawal that is cut short is run again.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl
from django.db import transaction
from django.db.models import Max, Min

from partners.models import Partner
from payouts.base.calendar import DAY, Interval
from payouts.base.progress import StageReporter
from payouts.imports.periods import StatedPeriod
from payouts.models import SavedMapping, Statement, StatementLine, StatementSection, UploadState
from payouts.policy.states import PAYMENTS, RETURNS, LineKind, LineStatus, TransferOutcome
from payouts.reconcile import apply_lines, lines, storing
from payouts.reconcile.coverage import span_of_days, statement_lag
from payouts.reconcile.discrepancies.recoveries import follow_returns
from payouts.reconcile.effects import Effects, effects_recorder
from payouts.reconcile.fees.checking import check_priced_fees
from payouts.reconcile.formats.contents import IsReportError, StatementContents
from payouts.reconcile.formats.reading import read_statement
from payouts.reconcile.matching.repeats import Repeats, find_repeats
from payouts.reconcile.unmatched import find_missing_payouts, rematch_unknown_lines
from payouts.reconcile.uploads import obstacle_to_withdrawing, stop_counting
from payouts.sla.rollup import count_changes
from payouts.store import files
from payouts.tables.errors import CellRef, NeedsMappingError, UnreadableFileError

DESCRIBED = ("is_report", "format", "layout", "mapping", "first_day", "last_day", "remarks", "summary")
LEAST_CREDITS_TO_DOUBT = 3  # fewer are left to the policy, which has each checked

Withdrawal = Callable[[Statement, StageReporter, apply_lines.OutcomeListener], None]


class ImportStoppedError(Exception):
    """The file cannot be imported as it is, and nothing has been changed."""

    def __init__(self, state: UploadState, problem: str) -> None:
        super().__init__(problem)
        self.state = state

    @classmethod
    def for_unreadable(cls, error: UnreadableFileError) -> "ImportStoppedError":
        is_table = isinstance(error, NeedsMappingError)
        return cls(UploadState.NEEDS_MAPPING if is_table else UploadState.REFUSED, str(error))


class MatchedStatement(NamedTuple):
    lines: pl.DataFrame  # with their transfers
    sections: list[StatementSection]
    repeats: Repeats

    @property
    def new_lines(self) -> pl.DataFrame:
        return self.lines.filter(~pl.col("number").is_in(self.repeats.known["number"].implode()))


def import_statement(statement: Statement, progress: StageReporter, withdraw: Withdrawal) -> None:
    """`withdraw` is for its earlier reading, which may be a status report. Raises `ImportStoppedError`."""
    if statement.counts:
        _renew_period(statement)
    else:
        _store_statement(statement, progress)
    listener = effects_recorder(statement)
    # The new lines count already, so a payout that both readings show paid is never without its line.
    if (old := statement.replaces) and old.state == UploadState.WITHDRAWING:
        withdraw(old, StageReporter(old.store_progress), listener)
    _apply_statement(statement, progress, listener)
    statement.end(UploadState.IMPORTED)


def withdraw_statement(statement: Statement, progress: StageReporter, listener: apply_lines.OutcomeListener) -> None:
    """Takes back what rested on it alone. It has stopped counting already."""

    def reapply(transfers: list[apply_lines.TransferKey], share: float) -> None:
        progress.reach(share)
        apply_lines.apply_lines_of(statement.partner, transfers, listener)

    # First, so that a payment that another statement shows too is never without its line.
    progress.begin("Going over the statements that overlap it", until=30)
    if statement.first_day and statement.last_day and statement.sections.exists():
        others = overlapping(statement)
        had_itemised = _restore_itemised(statement, others)
        for other in others:
            if had_itemised or other.summary.get("repeated"):
                _restore_repeats(other)
        rematch_unknown_lines(statement.partner, statement.first_day, statement.last_day)

    progress.begin("Removing its lines", until=85)
    lines.delete_lines(statement, reapply)
    _apply_statement(statement, progress, listener)
    statement.sections.all().delete()
    statement.end(UploadState.WITHDRAWN)


def read_and_match(statement: Statement, progress: StageReporter, data: bytes | None = None) -> MatchedStatement:
    """Reads and matches it, and sets the fields `DESCRIBED` without saving them.

    Raises `ImportStoppedError` or `IsReportError`.
    """
    progress.begin("Reading", until=20)
    try:
        contents = read(statement, data)
    except IsReportError:
        raise
    except UnreadableFileError as error:
        raise ImportStoppedError.for_unreadable(error) from None
    statement.format, statement.layout, statement.mapping = contents.format, contents.layout, contents.mapping
    statement.first_day, statement.last_day = contents.lines.select(pl.min("day"), last=pl.max("day")).row(0)
    statement.remarks, statement.summary["lines"] = list(contents.remarks), len(contents.lines)
    if problem := StatedPeriod.of(statement).objection(statement):
        raise ImportStoppedError(UploadState.REFUSED, problem)

    progress.begin("Matching", until=45)
    count_changes()
    lines = storing.matched_lines(statement, contents)
    if not statement.is_vouched_for and (slug := storing.likelier_partner(statement, lines)):
        other = Partner.objects.get(slug=slug)
        raise ImportStoppedError(
            UploadState.HELD, f"Its references are those of {other}, and not of {statement.partner}."
        )
    if not statement.summary.get("is_mapped") and (problem := _reversed_signs(contents, lines)):
        raise ImportStoppedError(UploadState.NEEDS_MAPPING, problem)
    if problem := _unproven_payments(statement, contents, lines):
        raise ImportStoppedError(UploadState.NEEDS_MAPPING, problem)
    sections = storing.sections_of(statement, contents)
    return MatchedStatement(lines, sections, find_repeats(statement, lines, sections))


def mappings_for(statement: Statement) -> list[dict[str, Any]]:
    saved = (
        SavedMapping.objects.filter(partner=statement.partner).order_by("-saved_at").values_list("settings", flat=True)
    )
    is_settled = statement.counts or "foreseen" in statement.summary  # so it is imported as it was previewed
    return [statement.mapping] if statement.mapping else [] if is_settled else list(saved)


def read(statement: Statement, data: bytes | None = None) -> StatementContents:
    mappings = mappings_for(statement)
    data, zone = files.content_of(statement.file) if data is None else data, statement.partner.statement_zone
    try:
        return read_statement(data, zone, mappings, may_be_report=not statement.counts)
    except NeedsMappingError:
        if not statement.counts:
            raise
        return read_statement(
            data, zone, mappings, may_ask=False, may_be_report=False
        )  # a version that asked less imported it


def overlapping(statement: Statement) -> list[Statement]:
    if not (statement.first_day and statement.last_day):
        return []
    others = Statement.objects.filter(partner=statement.partner, counts=True).exclude(pk=statement.pk)
    return list(others.filter(first_day__lte=statement.last_day, last_day__gte=statement.first_day).order_by("pk"))


def _store_statement(statement: Statement, progress: StageReporter) -> None:
    """Stores its lines and makes them count, in place of those that it replaces. Raises `ImportStoppedError`."""
    lines.delete_lines(statement)  # of a try that was cut short
    old = statement.replaced
    if old and (obstacle := obstacle_to_withdrawing(old)):
        raise ImportStoppedError(UploadState.REFUSED, f"The earlier reading cannot be withdrawn. {obstacle}")
    matched = read_and_match(statement, progress)
    progress.begin("Storing", until=85)
    storing.store_lines(statement, matched.new_lines, progress.reach)
    with transaction.atomic():
        StatementSection.objects.bulk_create(matched.sections)
        storing.itemise(statement, matched.repeats.itemised)
        statement.counts, statement.summary["effects"] = True, Effects.load(None).stored()
        _note_repeats(statement, matched.repeats.known)
        statement.save(update_fields=["counts", *DESCRIBED])
        if old:
            stop_counting(old)


def _renew_period(statement: Statement) -> None:
    """A person may have corrected it. The file is read again only where it is to speak for itself."""
    if StatedPeriod.of(statement) != StatedPeriod():
        since, until = storing.time_covered(statement, None, None)
        statement.sections.update(since=since, until=until)
        return
    sections = list(statement.sections.order_by("pk"))
    for section, parsed in zip(sections, read(statement).sections, strict=True):
        section.since, section.until = storing.time_covered(statement, parsed.since, parsed.until)
    StatementSection.objects.bulk_update(sections, ["since", "until"])


def _restore_repeats(statement: Statement) -> None:
    """Stores the lines that a withdrawn statement had first."""
    lines = storing.matched_lines(statement, read(statement))
    replaced = statement.lines.filter(status=LineStatus.ITEMISED).values_list("number", flat=True)
    lines = lines.filter(~pl.col("number").is_in(list(replaced)))
    repeats = find_repeats(statement, lines, list(statement.sections.order_by("pk")))
    stored = [*repeats.known["number"], *statement.lines.values_list("number", flat=True)]
    storing.store_lines(statement, lines.filter(~pl.col("number").is_in(stored)), lambda share: None)
    storing.itemise(statement, repeats.itemised)
    _note_repeats(statement, repeats.known)


def _apply_statement(statement: Statement, progress: StageReporter, listener: apply_lines.OutcomeListener) -> None:
    """Draws the conclusions from its lines, or from their going."""
    partner = statement.partner
    progress.begin("Updating payouts", until=95)
    # First, since one of these may be about to be sent again.
    apply_lines.apply_new_lines(partner, progress.reach, listener)
    if statement.first_day and statement.last_day:
        rematch_unknown_lines(partner, statement.first_day - DAY, statement.last_day + DAY, statement.pk)
    apply_lines.apply_new_lines(partner, listener=listener)
    apply_lines.apply_waiting_lines(partner, listener)
    progress.begin("Looking for missing payouts", until=100)
    count_changes()
    times = list(statement.sections.aggregate(Min("since"), Max("until")).values())
    if statement.first_day and statement.last_day:  # it may have itemised a batch that stood for earlier payouts
        times += span_of_days(partner, statement.first_day - statement_lag(partner) - DAY, statement.last_day)
    times = list(filter(None, times))
    find_missing_payouts(partner, Interval(min(times), max(times)) if times else None)
    check_priced_fees(partner)
    follow_returns(partner)


def _reversed_signs(contents: StatementContents, lines: pl.DataFrame) -> str:
    """A partner's report may call a payment a credit, or give it the other sign. Our records show when one does."""
    if not contents.may_be_reversed:
        return ""
    is_ours = lines["payout_id"].is_not_null()
    credits = (is_ours & (contents.lines["kind"] == LineKind.CREDIT)).sum()
    if credits < LEAST_CREDITS_TO_DOUBT or credits <= lines["kind"].is_in(PAYMENTS).sum():
        return ""
    return (
        f"Read as a statement of our account, {credits:,} of our payouts came back, which is more than it shows going "
        "out. If those rows are payments to recipients, say in a mapping that “Credit” is a payout, or which sign is "
        "money out. If they did come back, save the mapping as it is."
    )


def _unproven_payments(statement: Statement, contents: StatementContents, lines: pl.DataFrame) -> str:
    """A row that may not mean "paid" can agree with our records, but it cannot be the news that a payout was paid."""
    news = lines.lazy().filter(pl.col("kind") == LineKind.PAYMENT, pl.col("outcome").ne_missing(TransferOutcome.PAID))
    suspect = contents.suspect_cells.lazy().join(news, on="row", how="semi", maintain_order="left").collect()
    if not suspect.is_empty():
        cell, others = CellRef(*suspect.row(0)), suspect["heading"].unique(maintain_order=True)[1:]
        also = f" Do the same for {', '.join(f'“{each}”' for each in others)}." if len(others) else ""
        return (
            f"{cell} may be a status, and we do not have that row's payout as paid. In a mapping, choose that column "
            f"as the status, or say to ignore it.{also}"
        )
    if contents.suspect_title and not statement.summary.get("is_mapped") and not news.head(1).collect().is_empty():
        return (
            "A title suggests that these are not completed payouts, and no column has a status. If they were all paid, "
            "save the mapping as it is. Otherwise export the file again, with each row's status."
        )
    return ""


def _note_repeats(statement: Statement, known: pl.DataFrame) -> None:
    statement.summary |= {"repeated": len(known), "repeated_matches": len(known.filter(status=LineStatus.MATCHED))}
    statement.save(update_fields=["summary"])


def _restore_itemised(statement: Statement, others: list[Statement]) -> bool:
    itemised = StatementLine.objects.filter(statement__in=others, status=LineStatus.ITEMISED)
    updates = [
        lines.LineUpdate(
            statement_id, number, LineStatus.UNKNOWN if kind in PAYMENTS + RETURNS else LineStatus.RECORDED
        )
        for statement_id, number, kind in itemised.values_list("statement", "number", "kind")
    ]
    if updates:  # remembered, in case this is cut short
        with transaction.atomic():
            lines.update(statement.partner_id, updates)
            statement.summary["had_itemised"] = True
            statement.save(update_fields=["summary"])
    return bool(statement.summary.get("had_itemised"))
