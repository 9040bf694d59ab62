"""Tells the policy what statements show of transfers, and keeps each line's status in step with its answer."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, time, timedelta
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import F

from partners.codes import in_decimals
from partners.models import Partner
from payouts import store
from payouts.base import calendar, clock
from payouts.jobs.queues import wake_dispatchers
from payouts.models import StatementLine
from payouts.policy import decide
from payouts.policy.change import Change
from payouts.policy.facts import MatchedLine, StatementLines
from payouts.policy.snapshot import Payout
from payouts.policy.statements import line_statuses
from payouts.policy.states import LineKind
from payouts.reconcile import coverage, lines
from payouts.store import db
from payouts.store.registry import load_registry

TRANSFERS_AT_ONCE = 500  # transfers in one transaction

TransferKey = tuple[str, int]

_WITH_STATUS = """
    SELECT DISTINCT l.payout_id::text, l.transfer_number
    FROM payouts_statement AS s JOIN payouts_line AS l ON l.statement_id = s.id
    WHERE s.partner = $1 AND s.counts AND l.status <> 'matched' AND l.status IN ({})
"""
_WITH_KEPT_REPLIES = (
    "SELECT id::text FROM payouts_payout WHERE id = ANY($1::uuid[]) AND course -> 'kept_replies' <> '{}'"
)
_NEW = _WITH_STATUS.format("'new'") + "ORDER BY 1"
# A debit that waits for its refund is overtaken by time alone. Matched lines are found through their few payouts.
_TO_APPLY_AGAIN = f"""{_WITH_STATUS.format("'waiting', 'differs'")} AND EXISTS (
        SELECT FROM payouts_transfer AS t JOIN payouts_payout AS p ON p.id = t.payout_id
        WHERE (t.payout_id, t.number) = (l.payout_id, l.transfer_number) AND (
            t.milestones -> 'outcome' IS DISTINCT FROM t.evidence -> 'stated' -> 'outcome'
            OR l.status = 'waiting' AND (t.milestones ? 'outcome' OR p.reason = 'disputed')))
    UNION
    SELECT l.payout_id::text, l.transfer_number
    FROM payouts_payout AS p JOIN payouts_line AS l ON l.payout_id = p.id
        JOIN payouts_statement AS s ON s.id = l.statement_id
    WHERE p.state IN ('pending', 'unsure', 'dead_letter') AND p.course ?| '{{paid_withdrawn,refund_signalled}}'
        AND s.partner = $1 AND s.counts AND l.status = 'matched'
    ORDER BY 1"""


class LineOutcome(NamedTuple):
    """What the policy made of one payout's lines."""

    change: Change
    updates: list[lines.LineUpdate]  # of the lines whose status it changes


OutcomeListener = Callable[[list[LineOutcome]], None]  # called in the transaction that writes them


def apply_new_lines(
    partner: Partner, progress: Callable[[float], None] = lambda share: None, listener: OutcomeListener | None = None
) -> None:
    _apply_in_chunks(partner, db.execute(_NEW, [partner.slug]), progress, listener)


def apply_waiting_lines(partner: Partner, listener: OutcomeListener | None = None) -> None:
    """Again, where a check or two people have since settled the transfer, or a later statement may have."""
    _apply_in_chunks(partner, db.execute(_TO_APPLY_AGAIN, [partner.slug]), lambda share: None, listener)


def without_parked(transfers: Sequence[TransferKey]) -> list[TransferKey]:
    """A payout's kept replies would raise again, and fail the whole statement. Its lines wait for those replies."""
    parked = {id_ for (id_,) in db.execute(_WITH_KEPT_REPLIES, [[payout_id for payout_id, _ in transfers]])}
    return [each for each in transfers if each[0] not in parked]


def apply_lines_of(
    partner: Partner, transfers: Collection[TransferKey], listener: OutcomeListener | None = None
) -> None:
    """The caller holds the partner's lock."""
    if not transfers:
        return
    spans, stored = coverage.covered_spans(partner.slug), lines_of(transfers)
    left = {transfer: stored[transfer] for transfer in transfers}
    while left:
        with transaction.atomic():
            decided = decide_lines(partner, left, spans)
            written = store.write([each.change for each in decided if not each.change.is_empty])
            outcomes = [each for each in decided if each.change.is_empty or each.change.payout.id in written]
            lines.update(partner.slug, [update for each in outcomes for update in each.updates])
            if listener:
                listener(outcomes)
            if written:
                wake_dispatchers()
        done = {each.change.payout.id for each in outcomes}
        left = {transfer: own for transfer, own in left.items() if transfer[0] not in done}


def decide_lines(
    partner: Partner, shown: Mapping[TransferKey, list[StatementLine]], spans: dict[str, list[calendar.Interval]]
) -> list[LineOutcome]:
    """Writes nothing. Each transfer has all of its lines, in order, and they need not be stored ones."""
    context, facts = load_registry().context, line_facts(partner, shown, spans)
    payouts, now, outcomes = store.load("WHERE id = ANY($1::uuid[])", list(facts)), clock.now(), []
    for payout in payouts:
        change = decide(payout, facts[payout.id], context, now)
        updates = [
            lines.LineUpdate(line.statement_id, line.number, status)
            for fact in facts[payout.id]
            for line, status in zip(shown[payout.id, fact.transfer], line_statuses(change, fact), strict=True)
            if status != line.status
        ]
        outcomes.append(LineOutcome(change, updates))
    return outcomes


def unapplied_line_facts(partner: str, payout: Payout) -> list[StatementLines]:
    """The lines that plainly agreed with us, which matter once what they agreed with is in question."""
    numbers = [each.number for each in payout.transfers if each.partner == partner and not each.evidence.statements]
    return stored_line_facts(partner, payout.id, numbers)


def stored_line_facts(partner: str, payout_id: str, numbers: Sequence[int]) -> list[StatementLines]:
    """Of those of these transfers that have lines."""
    transfers = [(payout_id, number) for number in numbers]
    stored = lines_of(transfers)
    if not (shown := {transfer: stored[transfer] for transfer in transfers if transfer in stored}):
        return []
    return line_facts(Partner.objects.get(slug=partner), shown, coverage.covered_spans(partner))[payout_id]


def lines_of(transfers: Collection[TransferKey]) -> defaultdict[TransferKey, list[StatementLine]]:
    found = StatementLine.objects.filter(
        payout__in={UUID(payout_id) for payout_id, _ in transfers}, statement__counts=True
    )
    by_transfer = defaultdict[TransferKey, list[StatementLine]](list)
    named = found.exclude(kind=LineKind.FEE).annotate(file=F("statement__name"))
    for line in named.order_by("day", "at", "statement", "number"):
        by_transfer[str(line.payout_id), line.transfer_number or 0].append(line)
    return by_transfer


def _apply_in_chunks(
    partner: Partner,
    transfers: Sequence[TransferKey],
    progress: Callable[[float], None],
    listener: OutcomeListener | None,
) -> None:
    for start in range(0, len(transfers), TRANSFERS_AT_ONCE):
        progress(start / len(transfers))
        apply_lines_of(partner, without_parked(transfers[start : start + TRANSFERS_AT_ONCE]), listener)


def line_facts(
    partner: Partner, shown: Mapping[TransferKey, list[StatementLine]], spans: dict[str, list[calendar.Interval]]
) -> dict[str, list[StatementLines]]:
    facts, lag = defaultdict[str, list[StatementLines]](list), coverage.statement_lag(partner)
    for (payout_id, number), own in shown.items():
        facts[payout_id].append(StatementLines(number, tuple(_matched_line(line, partner, spans, lag) for line in own)))
    return facts


def _matched_line(
    line: StatementLine, partner: Partner, spans: dict[str, list[calendar.Interval]], lag: timedelta
) -> MatchedLine:
    latest = line.at or datetime.combine(line.day, time.max, partner.statement_zone)
    is_covered_since = any(each.since <= latest and latest + lag <= each.until for each in spans.get(line.currency, ()))
    return MatchedLine(
        kind=LineKind(line.kind),
        amount=in_decimals(abs(line.amount), line.currency),
        currency=line.currency,
        sent_amount=line.sent_amount and in_decimals(line.sent_amount, line.sent_currency or ""),
        sent_currency=line.sent_currency,
        day=line.day,
        latest=latest,
        where=f"{line.file}, row {line.row}",  # type: ignore[attr-defined]
        partner_reference=line.partner_reference or "",
        is_other_account=line.is_other_account,
        is_past_refund=line.kind == LineKind.RESERVED and is_covered_since,
    )
