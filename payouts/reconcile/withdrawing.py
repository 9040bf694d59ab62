"""Takes back what rested on a statement alone. The caller holds the partner's lock."""

from django.db import transaction

from payouts.models import Line, Statement, StatementState
from payouts.policy.states import PAYMENTS, RETURNS, LineStatus
from payouts.reconcile import importing, lines
from payouts.reconcile.apply_lines import Listener, TransferKey, hear
from payouts.reconcile.progress import Progress
from payouts.reconcile.unknown import look_again


def withdraw_statement(statement: Statement, progress: Progress, listener: Listener) -> None:
    """It has stopped counting already."""

    def forget(transfers: list[TransferKey], share: float) -> None:
        progress.reach(share)
        hear(statement.partner, transfers, listener)

    # First, so that a payment that another statement shows too is never without its line.
    progress.begin("Going over the statements that overlap it", until=30)
    if statement.first_day and statement.last_day and statement.sections.exists():
        others = overlapping(statement)
        had_itemised = _restore_itemised(statement, others)
        for other in others:
            if had_itemised or other.summary.get("repeated"):
                importing.restore_repeats(other)
        look_again(statement.partner, statement.first_day, statement.last_day)

    progress.begin("Removing its lines", until=85)
    lines.delete_all(statement, forget)
    importing.follow_up(statement, progress, listener)
    statement.sections.all().delete()
    statement.end(StatementState.WITHDRAWN)


def overlapping(statement: Statement) -> list[Statement]:
    if not (statement.first_day and statement.last_day):
        return []
    others = Statement.objects.filter(partner=statement.partner, counts=True).exclude(pk=statement.pk)
    return list(others.filter(first_day__lte=statement.last_day, last_day__gte=statement.first_day).order_by("pk"))


def _restore_itemised(statement: Statement, others: list[Statement]) -> bool:
    itemised = Line.objects.filter(statement__in=others, status=LineStatus.ITEMISED)
    updates = [
        lines.Update(statement_id, number, LineStatus.UNKNOWN if kind in PAYMENTS + RETURNS else LineStatus.RECORDED)
        for statement_id, number, kind in itemised.values_list("statement", "number", "kind")
    ]
    if updates:  # remembered, in case this is cut short
        with transaction.atomic():
            lines.update(statement.partner_id, updates)
            statement.summary["had_itemised"] = True
            statement.save(update_fields=["summary"])
    return bool(statement.summary.get("had_itemised"))
