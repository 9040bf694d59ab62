"""What people and other systems ask for: to import a statement, to try one again, and to withdraw one."""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef

from partners.models import Partner
from payouts import clock, files
from payouts.audit import log as audit
from payouts.models import FilePart, SignOff, Statement, StatementState
from payouts.policy.facts import NotAllowedError
from payouts.reconcile.locks import partner_locked
from payouts.ticker import TEND_STATEMENTS
from payouts.wakeups import STATEMENTS_QUEUE, request_job

MAX_NAME_CHARACTERS = 120
_STOPPED = (StatementState.NEEDS_MAPPING, StatementState.HELD, StatementState.REFUSED)


class Period(NamedTuple):
    """What the uploader knows of the file's extent. Without it, the file speaks for itself."""

    first: date | None = None
    last: date | None = None
    is_partial: bool = False


class Received(NamedTuple):
    statement: Statement
    is_new: bool


def receive(partner: Partner, name: str, pieces: Iterable[bytes], period: Period, *, actor: str) -> Received:
    """Keeps the file for importing. One that the partner has already is not kept again."""
    digest = hashlib.sha256()

    def digested() -> Iterator[bytes]:
        for piece in pieces:
            digest.update(piece)
            yield piece

    file = files.keep(digested())
    same = partner.statements.filter(sha256=digest.hexdigest())
    if known := same.filter(state__in=[StatementState.IMPORTING, StatementState.IMPORTED]).first():
        FilePart.objects.filter(file=file).delete()
        return Received(known, is_new=False)
    with transaction.atomic():
        same.filter(state__in=_STOPPED).update(state=StatementState.WITHDRAWN, problem="It was uploaded again.")
        statement = partner.statements.create(
            name="".join(filter(str.isprintable, name))[-MAX_NAME_CHARACTERS:] or "statement",
            file=file,
            sha256=digest.hexdigest(),
            uploaded_at=clock.now(),
            uploaded_by=actor,
            covers_from=period.first,
            covers_to=period.last,
            is_partial=period.is_partial,
            state=StatementState.IMPORTING,
        )
        _record(statement, "uploaded", actor)
    return Received(statement, is_new=True)


@transaction.atomic
def read_again(statement: Statement, *, actor: str, vouching: bool = False) -> None:
    """With `statement.mapping`. Vouching says that it is its partner's, whatever its references suggest."""
    stopped = Statement.objects.filter(pk=statement.pk, state__in=_STOPPED)
    changes = {"mapping": statement.mapping, "is_vouched_for": vouching or statement.is_vouched_for}
    if not stopped.update(state=StatementState.IMPORTING, problem="", **changes):
        raise NotAllowedError("This statement is no longer waiting for a person.")
    _record(statement, "vouched_for" if vouching else "read_again", actor)
    wake()


def withdraw(statement: Statement, *, actor: str, reason: str) -> None:
    with partner_locked(statement.partner_id), transaction.atomic():
        statement.refresh_from_db(from_queryset=Statement.objects.select_for_update())
        if statement.state in (StatementState.WITHDRAWING, StatementState.WITHDRAWN):
            return
        if refusal := obstacle_to_withdrawing(statement):
            raise NotAllowedError(refusal)
        statement.counts = False
        statement.save(update_fields=["counts"])
        statement.end(StatementState.WITHDRAWING)
        _record(statement, "withdrawn", actor, reason)
        wake()


def obstacle_to_withdrawing(statement: Statement) -> str:
    signed = SignOff.objects.filter(partner=statement.partner)
    signed = signed.filter(Exists(statement.sums.filter(currency=OuterRef("currency"), month=OuterRef("month"))))
    if statement.counts and (sign_off := signed.order_by("month").first()):
        return f"It has lines in {sign_off.month:%B %Y}, which is signed off."
    return ""


def wake() -> None:
    request_job(STATEMENTS_QUEUE, TEND_STATEMENTS)


def _record(statement: Statement, action: str, actor: str, reason: str = "") -> None:
    detail = f"Statement {statement.pk}, {statement.name}. {reason}"
    audit.record(actor, f"statement.{action}", statement.partner_id, detail)
