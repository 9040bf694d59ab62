"""Works out what importing or withdrawing a statement would change, by trying its lines on the policy.

Nothing is written to any payout. The caller holds the partner's lock.
"""

from collections import defaultdict
from datetime import UTC, datetime

import polars as pl

from payouts.base import clock
from payouts.base.progress import StageReporter
from payouts.models import Statement, StatementLine, StatementSection
from payouts.policy.states import PAYMENTS, RETURNS, DiscrepancyKind, LineStatus, TransferOutcome
from payouts.reconcile import apply_lines, coverage, importing, storing
from payouts.reconcile.apply_lines import TransferKey
from payouts.reconcile.effects import EffectKind, Effects
from payouts.reconcile.fees.foreseeing import overcharged_payouts
from payouts.reconcile.formats.contents import IsReportError
from payouts.reconcile.importing import overlapping
from payouts.reconcile.matching import classify
from payouts.reconcile.matching.frames import fetch
from payouts.reconcile.matching.repeats import find_repeats
from payouts.reconcile.matching.transfers import OURS, TRANSFER
from payouts.reconcile.reports.importing import preview_report
from payouts.reconcile.uploads import fingerprint
from payouts.store import db

_FIELDS = {str(field.column) for field in StatementLine._meta.concrete_fields}
_NEVER = datetime.max.replace(tzinfo=UTC)
_APPLIED_TRANSFERS = """
    SELECT DISTINCT t.payout_id::text, t.number
    FROM payouts_line AS l JOIN payouts_transfer AS t ON (t.payout_id, t.number) = (l.payout_id, l.transfer_number)
    WHERE l.statement_id = $1 AND t.evidence ? 'stated'
"""
_UNSHOWN = """
    SELECT DISTINCT c.payout_id, c.number
    FROM unnest(%(currencies)s::text[], %(since)s::timestamptz[], %(until)s::timestamptz[]) AS s(currency, since, until)
        JOIN payouts_countedtransfer AS c ON c.currency = s.currency AND c.at >= s.since AND c.at < s.until
    WHERE c.partner = %(partner)s AND c.outcome = 'paid'
        AND c.at + coalesce(c.final_ms, 0) * interval '1 ms' < least(s.until, %(due)s::timestamptz)
        AND NOT EXISTS (
            SELECT FROM payouts_line AS l WHERE (l.payout_id, l.transfer_number) = (c.payout_id, c.number)
                AND l.statement_id <> %(without)s AND l.kind IN ('payment', 'reserved', 'return', 'refund'))
"""

LinesByTransfer = defaultdict[TransferKey, list[StatementLine]]


def store_preview(statement: Statement, progress: StageReporter) -> None:
    """Of its import or, once it is imported, of its withdrawal. Raises `ImportStoppedError`."""
    if statement.is_report:
        effects = preview_report(statement, progress)
    elif statement.counts:
        effects = _preview_withdrawal(statement, progress)
    else:
        effects = preview_import(statement, importing.read_and_match(statement, progress), progress)
    statement.summary.pop("tries", None)
    statement.summary["previewed_among"] = fingerprint(statement.partner.statements.filter(counts=True))
    statement.preview, statement.is_preview_due = effects.stored(), False
    statement.step, statement.percent = "", 0
    statement.save(update_fields=["preview", "is_preview_due", "step", "percent", *importing.DESCRIBED])


def try_out(statement: Statement, progress: StageReporter, data: bytes) -> Effects:
    """A file that is not stored, whether it is a statement or a status report. Raises `ImportStoppedError`."""
    try:
        return preview_import(statement, importing.read_and_match(statement, progress, data), progress)
    except IsReportError:
        statement.is_report = True
        return preview_report(statement, progress, data)


def preview_import(statement: Statement, matched: importing.MatchedStatement, progress: StageReporter) -> Effects:
    """Also notes in `statement.summary` how many of its lines need nothing done."""
    effects, old = Effects(clock.now()), statement.replaced
    lines = classify.with_statuses(matched.new_lines, statement.partner_id, without=old.pk if old else 0)
    counts = dict(lines["status"].value_counts().rows())
    added = _by_transfer(lines.filter(status=LineStatus.NEW), statement)
    gone = set(matched.repeats.itemised.rows())
    unknown = counts.get(LineStatus.UNKNOWN, 0)
    if old:
        losing, passed_on = _transfers_losing_lines(old)
        unknown = max(unknown, passed_on) - _open_unknown(old)
        # These plainly agree only because the old reading settled them.
        is_losing = pl.col("payout_id").is_in([payout_id for payout_id, _ in losing])
        added |= _by_transfer(lines.filter(is_losing, pl.col("status") != LineStatus.RECORDED), statement)
        for transfer, stand_ins in losing.items():
            kinds = {line.kind for line in added[transfer]}
            added[transfer] += [line for line in stand_ins if line.kind not in kinds]

    progress.begin("Trying its lines", until=90)
    _add_effects(statement, added, gone, matched.sections, effects, progress)
    _add_unknown(effects, unknown)
    effects.add(EffectKind.OVERCHARGES, count=overcharged_payouts(statement.partner, lines))
    shown = matched.lines.filter(pl.col("kind").is_in([*PAYMENTS, *RETURNS])).select(TRANSFER)
    unshown = _unshown(statement, matched.sections)
    effects.add(EffectKind.OMITS, count=len(unshown.join(shown, on=TRANSFER, how="anti")))
    statement.summary["foreseen"] = {
        "agreeing": counts.get(LineStatus.MATCHED, 0),
        "recorded": counts.get(LineStatus.RECORDED, 0),
        "repeated": len(matched.repeats.known),
    }
    return effects


def _preview_withdrawal(statement: Statement, progress: StageReporter) -> Effects:
    effects = Effects(clock.now())
    progress.begin("Going over the statements that overlap it", until=45)
    stand_ins, passed_on = _transfers_losing_lines(statement)
    _add_unknown(effects, passed_on - _open_unknown(statement))
    progress.begin("Trying the payouts without its lines", until=100)
    _add_effects(statement, stand_ins, set(), [], effects, progress)
    return effects


def _add_effects(
    statement: Statement,
    added: LinesByTransfer,
    gone: set[tuple[int, ...]],
    sections: list[StatementSection],
    effects: Effects,
    progress: StageReporter,
) -> None:
    """Each of these transfers, with the lines that it would then have."""
    leaving = statement if statement.counts else statement.replaced
    without = leaving.pk if leaving else 0
    spans, transfers = coverage.covered_spans(statement.partner_id, without=without, adding=sections), sorted(added)
    for start in range(0, len(transfers), apply_lines.TRANSFERS_AT_ONCE):
        progress.reach(start / len(transfers))
        some = apply_lines.without_parked(transfers[start : start + apply_lines.TRANSFERS_AT_ONCE])
        stored, shown = apply_lines.lines_of(some), {}
        for transfer in some:
            kept = [line for line in stored[transfer] if line.statement_id != without and line.pk not in gone]
            shown[transfer] = sorted(
                kept + added[transfer], key=lambda line: (line.day, line.at or _NEVER, line.statement_id, line.number)
            )
        effects.add_outcomes(apply_lines.decide_lines(statement.partner, shown, spans), is_withdrawal=statement.counts)


def _add_unknown(effects: Effects, more: int) -> None:
    effects.add(EffectKind.OPENS if more > 0 else EffectKind.CLEARS, DiscrepancyKind.UNKNOWN_LINE, count=abs(more))


def _open_unknown(statement: Statement) -> int:
    return statement.unknown_lines.filter(closed_at=None).count()


def _transfers_losing_lines(statement: Statement) -> tuple[LinesByTransfer, int]:
    """The transfers that its going may change, each with the lines that other statements repeated and would restore.

    Also how many unknown lines those would restore.
    """
    losing = LinesByTransfer(
        list, {(payout_id, number): [] for payout_id, number in db.execute(_APPLIED_TRANSFERS, [statement.pk])}
    )
    unknown = 0
    taken: list[int] = []  # its lines that have a stand-in already
    # A debit and its refund agree with a failed transfer and are never applied. Only one of the two may be restored.
    is_losing = pl.col("payout_id").is_in([payout_id for payout_id, _ in losing]) | (
        pl.col("outcome") != TransferOutcome.PAID
    )
    for other in overlapping(statement):
        if other.summary.get("repeated") or other.lines.filter(status=LineStatus.ITEMISED).exists():
            lines = storing.matched_lines(other, importing.read(other))
            known = find_repeats(other, lines, list(other.sections.order_by("pk"))).known
            known = known.filter(pl.col("statement_id_stored") == statement.pk, ~pl.col("number_stored").is_in(taken))
            taken += known["number_stored"].to_list()
            lines = lines.filter(pl.col("number").is_in(known["number"].implode()))
            unknown += len(lines.filter(pl.col("payout_id").is_null(), pl.col("kind").is_in([*PAYMENTS, *RETURNS])))
            for transfer, own in _by_transfer(lines.filter(is_losing), other).items():
                losing[transfer] += own
    return losing, unknown


def _unshown(statement: Statement, sections: list[StatementSection]) -> pl.DataFrame:
    """The paid transfers of its period that no other statement shows."""
    paying = [each for each in sections if each.has_payments] or sections
    given = {
        "partner": statement.partner_id,
        "currencies": [each.currency for each in paying],
        "since": [each.since for each in paying],
        "until": [each.until for each in paying],
        "due": clock.now() - coverage.statement_lag(statement.partner),
        "without": statement.replaces_id or 0,
    }
    return fetch(_UNSHOWN, given, pl.Schema({name: OURS[name] for name in TRANSFER}))


def _by_transfer(lines: pl.DataFrame, statement: Statement) -> LinesByTransfer:
    shown = LinesByTransfer(list)
    lines = lines.filter(pl.col("kind").is_in(classify.OF_TRANSFERS), pl.col("payout_id").is_not_null())
    for row in lines.select(name for name in lines.columns if name in _FIELDS).iter_rows(named=True):
        line = StatementLine(**row | {"status": LineStatus.NEW})
        line.file = statement.name  # type: ignore[attr-defined]
        shown[row["payout_id"], row["transfer_number"]].append(line)
    return shown
