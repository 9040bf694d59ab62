"""What a person may say that an unknown line is."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from django.db import transaction

from partners.models import Partner
from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import AuditEntry, Discrepancy, DiscrepancyNote, MatchSuggestion, StatementLine, Transfer
from payouts.models.fields import label
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import PAYMENTS, LineKind, LineStatus, TransferOutcome
from payouts.reconcile import lines
from payouts.reconcile.apply_lines import TransferKey, apply_lines_of
from payouts.reconcile.locks import partner_locked, require_frozen_months
from payouts.store import db

MAX_AT_ONCE = 500
RECORDABLE = (LineKind.FEE, LineKind.TOP_UP, LineKind.SWEEP, LineKind.BATCH, LineKind.OTHER)
OUT_OF_DATE = "This has changed since the page was made. Look at it again."

# Django's `bulk_update` would spend most of the transaction's time on building its SQL.
_CLOSE = """
    UPDATE payouts_discrepancy AS d
    SET outcome = 'explained', outcome_amount = NULL, reason = r.reason, decided_by = $3, closed_at = $4
    FROM unnest($1::bigint[], $2::text[]) AS r(id, reason) WHERE d.id = r.id
"""


def accept(suggestions: Iterable[MatchSuggestion], *, actor: str) -> int:
    """Each line becomes evidence about its transfer, as if it had our reference. Returns how many."""
    chosen = MatchSuggestion.objects.filter(pk__in=[each.pk for each in suggestions]).select_related(
        "discrepancy", "payout"
    )
    by_partner = defaultdict[str, list[int]](list)
    for slug, pk in chosen.values_list("discrepancy__partner", "pk"):
        by_partner[slug].append(pk)
    if sum(map(len, by_partner.values())) > MAX_AT_ONCE:
        raise NotAllowedError(f"At most {MAX_AT_ONCE} can be accepted at once.")
    accepted = 0
    for partner in Partner.objects.filter(slug__in=by_partner):
        with partner_locked(partner.slug), transaction.atomic():
            require_frozen_months(partner.slug)
            still_open = chosen.filter(pk__in=by_partner[partner.slug], discrepancy__closed_at=None)
            still_open = still_open.filter(discrepancy__statement__counts=True)
            accepted += _accept(partner, list(still_open.select_for_update(of=["discrepancy"]).order_by("pk")), actor)
    if not accepted:
        raise NotAllowedError(OUT_OF_DATE)
    return accepted


def could_change_a_payout(suggestions: Sequence[MatchSuggestion]) -> list[MatchSuggestion]:
    """All but the payments of transfers that are paid already. A payment may settle a payout, and a refund free one."""
    keys = [(each.discrepancy.statement_id, each.discrepancy.line_number) for each in suggestions]
    payments = set(StatementLine.objects.filter(pk__in=keys, kind__in=PAYMENTS).values_list("statement", "number"))
    transfers = Transfer.objects.filter(payout__in=[each.payout_id for each in suggestions])
    paid = set(transfers.filter(milestones__outcome=TransferOutcome.PAID).values_list("payout", "number"))
    return [
        each
        for each, key in zip(suggestions, keys, strict=True)
        if key not in payments or (each.payout_id, each.transfer_number) not in paid
    ]


def record_as(discrepancy: Discrepancy, kind: LineKind, *, actor: str, reason: str) -> None:
    assert discrepancy.partner_id
    with partner_locked(discrepancy.partner_id), transaction.atomic():
        require_frozen_months(discrepancy.partner_id)
        still_open = Discrepancy.objects.filter(pk=discrepancy.pk, closed_at=None, statement__counts=True)
        line = StatementLine.objects.filter(
            statement=discrepancy.statement_id, number=discrepancy.line_number or 0
        ).first()
        if not (line and still_open.select_for_update(of=["self"]).exists()):
            raise NotAllowedError(OUT_OF_DATE)
        if kind not in recordable(line):
            raise NotAllowedError(
                f"Money that {'went out' if line.amount < 0 else 'came in'} cannot be recorded as that."
            )
        _close([(discrepancy, f"Recorded as {label(kind).lower()}. {reason}".strip())], "recorded", actor)
        lines.update(
            discrepancy.partner_id, [lines.LineUpdate(line.statement_id, line.number, LineStatus.RECORDED, kind)]
        )


def recordable(line: StatementLine) -> list[LineKind]:
    impossible = (LineKind.TOP_UP,) if line.amount < 0 else (LineKind.SWEEP, LineKind.BATCH)
    return [kind for kind in RECORDABLE if kind not in impossible]


def record_history(notes: Sequence[tuple[Discrepancy, str]], action: str, actor: str) -> None:
    """Each note is a discrepancy, and what to say of it. It goes in that one's history, and in the audit log."""
    now = clock.now()
    DiscrepancyNote.objects.bulk_create(
        DiscrepancyNote(discrepancy=each, at=now, author=actor, action=action, text=text) for each, text in notes
    )
    AuditEntry.objects.bulk_create(
        audit.entry(actor, f"discrepancy.{action}", str(each), text, str(each.payout_id) if each.payout_id else None)
        for each, text in notes
    )


def _accept(partner: Partner, suggestions: list[MatchSuggestion], actor: str) -> int:
    keys = [(each.discrepancy.statement_id, each.discrepancy.line_number) for each in suggestions]
    unknown = {line.pk: line for line in StatementLine.objects.filter(pk__in=keys, status=LineStatus.UNKNOWN)}
    paid = StatementLine.objects.filter(payout__in=[each.payout_id for each in suggestions], kind__in=PAYMENTS)
    # A transfer takes one payment this way, so that a guess never shows as a double payment.
    taken = set(paid.filter(statement__counts=True).values_list("payout", "transfer_number"))
    updates, accepted = [], []
    for each, key in zip(suggestions, keys, strict=True):
        line, transfer = unknown.get(key), (each.payout_id, each.transfer_number)
        if line and not (line.kind in PAYMENTS and transfer in taken):
            taken.add(transfer)
            del unknown[key]
            accepted.append(each)
            updates.append(lines.LineUpdate(line.statement_id, line.number, LineStatus.NEW, None, *_transfer_of(each)))
    _close([(each.discrepancy, f"Matched by hand to {each.payout.reference}.") for each in accepted], "matched", actor)
    lines.update(partner.slug, updates)
    apply_lines_of(partner, set(map(_transfer_of, accepted)))
    MatchSuggestion.objects.filter(
        payout__in=[each.payout_id for each in accepted], discrepancy__closed_at=None
    ).delete()
    return len(accepted)


def _transfer_of(suggestion: MatchSuggestion) -> TransferKey:
    return str(suggestion.payout_id), suggestion.transfer_number


def _close(closed: list[tuple[Discrepancy, str]], action: str, actor: str) -> None:
    db.execute(_CLOSE, [[each.pk for each, _ in closed], [reason for _, reason in closed], actor, clock.now()])
    record_history(closed, action, actor)
