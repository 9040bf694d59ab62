"""Previews, imports or withdraws a statement, whichever is due. The caller holds the partner's lock."""

from payouts.models import Statement, StatementState
from payouts.reconcile import importing, previewing
from payouts.reconcile.effects import effects_recorder
from payouts.reconcile.importing import withdraw_statement
from payouts.reconcile.progress import Progress
from payouts.reconcile.uploads import fingerprint


def take_step(statement: Statement, progress: Progress) -> None:
    try:
        if statement.state == StatementState.IMPORTING:
            _import(statement, progress)
        elif statement.state == StatementState.WITHDRAWING:
            withdraw_statement(statement, progress, effects_recorder(statement))
        else:
            _preview(statement, progress)
    except importing.ImportStoppedError as stopped:
        statement.save(update_fields=importing.DESCRIBED)
        statement.end(stopped.state, str(stopped))


def _import(statement: Statement, progress: Progress) -> None:
    if not statement.counts:
        importing.store_statement(statement, progress)
    listener = effects_recorder(statement)
    # The new lines count already, so a payout that both readings show paid is never without its line.
    if (old := statement.replaces) and old.state == StatementState.WITHDRAWING:
        withdraw_statement(old, Progress(old), listener)
    importing.apply_statement(statement, progress, listener)
    statement.end(StatementState.IMPORTED)


def _preview(statement: Statement, progress: Progress) -> None:
    if statement.counts:
        effects = previewing.preview_withdrawal(statement, progress)
    else:
        effects = previewing.preview_import(statement, importing.read_and_match(statement, progress), progress)
    statement.summary.pop("tries", None)
    statement.summary["previewed_among"] = fingerprint(statement.partner.statements.filter(counts=True))
    statement.preview, statement.is_preview_due = effects.stored(), False
    statement.step, statement.percent = "", 0
    statement.save(update_fields=["preview", "is_preview_due", "step", "percent", *importing.DESCRIBED])
