"""What people and other systems ask for: to preview a statement, import it, read it again or withdraw it."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from partners.models import Partner
from payouts.audit import log as audit
from payouts.base import clock
from payouts.imports.periods import StatedPeriod
from payouts.jobs.scheduler import Job
from payouts.models import SignOff, Statement, UploadState
from payouts.models.uploads import STOPPED, set_aside
from payouts.policy.facts import NotAllowedError
from payouts.reconcile import cut_short
from payouts.reconcile.effects import Effect, Effects, preview_of
from payouts.reconcile.locks import partner_locked
from payouts.store import db, files

OUT_OF_DATE = "Payouts may have changed since that was worked out. Look at it again."
_AS_UPLOADED = (
    *("partner", "name", "file", "sha256", "uploaded_at", "uploaded_by"),
    *("covers_from", "covers_to", "is_partial", "is_vouched_for", "is_fetched"),
)


class Origin(NamedTuple):
    is_fetched: bool = False
    archive: UUID | None = None


_ALONE = Origin()


class Received(NamedTuple):
    statement: Statement
    is_new: bool


def receive(
    partner: Partner,
    name: str,
    pieces: Iterable[bytes],
    period: StatedPeriod,
    *,
    actor: str,
    asks_first: bool = False,
    origin: Origin = _ALONE,
) -> Received:
    """Keeps one statement for importing or, if it `asks_first`, for a preview, unless the partner has it already.

    Then a period that is given with it corrects the one that it has. That can raise `NotAllowedError`.
    """
    file = files.keep(name, pieces)
    same = partner.statements.filter(sha256=file.sha256)
    replaced = cut_short.take_over(partner.statements.filter(uploaded_by=actor), file) if origin.is_fetched else None
    with transaction.atomic():
        db.execute("SELECT pg_advisory_xact_lock(hashtext($1))", [file.sha256])  # two sources may bring it at once
        if not (known := same.filter(_counts_as_known(origin)).order_by("counts", "pk").last()):
            set_aside(same, "It was fetched from a source." if origin.is_fetched else "It was uploaded again.")
            statement = partner.statements.create(
                name=file.name,
                file=file.id,
                sha256=file.sha256,
                uploaded_at=clock.now(),
                uploaded_by=actor,
                covers_from=period.first,
                covers_to=period.last,
                is_partial=period.is_partial,
                state=UploadState.UNCONFIRMED if asks_first else UploadState.IMPORTING,
                is_preview_due=asks_first,
                replaces=None if replaced is None or obstacle_to_withdrawing(replaced) else replaced,
                **origin._asdict(),
            )
            _record(statement, "fetched" if origin.is_fetched else "uploaded", actor)
            return Received(statement, is_new=True)
    files.delete(file.id)
    if not (asks_first or known.is_report) and period not in (StatedPeriod(), StatedPeriod.of(known)):
        correct_period(known, period, actor=actor, reason="The file was given again, with this period.")
    return Received(known, is_new=False)


def _counts_as_known(origin: Origin) -> Q:
    """A source never brings back what a person has withdrawn, or what waits for one on Home."""
    if origin.is_fetched:
        return Q(is_fetched=True) | ~Q(state__in=STOPPED)
    is_taken = Q(state__in=[UploadState.IMPORTING, UploadState.IMPORTED])
    return is_taken | Q(archive=origin.archive) if origin.archive else is_taken


@transaction.atomic
def refuse(partner: Partner, name: str, problem: str, *, actor: str, origin: Origin) -> Received:
    """For a file whose content cannot be had, so that a person learns of it as of any refused statement."""
    file = files.keep(name, [])
    kept = {"file": file.id, "uploaded_at": clock.now(), "uploaded_by": actor}
    statement = partner.statements.create(
        name=file.name, sha256="", state=UploadState.REFUSED, problem=problem, **kept, **origin._asdict()
    )
    earlier = partner.statements.filter(name=file.name, sha256="", problem=problem).exclude(pk=statement.pk)
    set_aside(earlier, "It came again.")
    _record(statement, "refused", actor, problem)
    return Received(statement, is_new=True)


def confirm(statement: Statement, *, actor: str, seen: str) -> None:
    """Imports it. `seen` is the time of the preview that the person was shown."""
    if statement.state == UploadState.UNCONFIRMED:
        _require_fresh_preview(statement, seen)
    _start_import(statement, actor, seen)


def confirm_together(statements: Sequence[Statement], *, actor: str, seen: str) -> None:
    """`seen` is what `previews_seen` gave for the page that the person was shown."""
    if not statements:
        raise NotAllowedError("None of these statements is waiting to be imported.")
    are_fresh = [_has_fresh_preview(each) for each in statements]
    if not all(are_fresh) or seen != previews_seen(statements):
        raise NotAllowedError(OUT_OF_DATE)
    with transaction.atomic():
        for statement in statements:
            _start_import(statement, actor, _previewed_at(statement))


def previews_seen(statements: Sequence[Statement]) -> str:
    return hashlib.sha256(repr([(each.pk, _previewed_at(each)) for each in statements]).encode()).hexdigest()


@transaction.atomic
def cancel(statement: Statement, *, actor: str) -> None:
    if not set_aside(Statement.objects.filter(pk=statement.pk, is_preview_due=False), f"{actor} cancelled it."):
        raise NotAllowedError("This statement is no longer waiting to be imported.")
    _record(statement, "cancelled", actor)


def ask_for_preview(statement: Statement) -> None:
    """Of its import or, once it is imported, of its withdrawal."""
    idle = Statement.objects.filter(pk=statement.pk, state__in=[UploadState.UNCONFIRMED, UploadState.IMPORTED])
    idle.update(is_preview_due=True, preview=None)
    Job.PROCESS_STATEMENTS.request()


@transaction.atomic
def read_again(
    statement: Statement, *, actor: str, vouching: bool = False, mapping: dict[str, Any] | None = None
) -> Statement:
    """As far as a preview. One that is imported gets a new reading, which is returned, to take its place.

    Vouching says that it is its partner's, whatever its references suggest. Without `mapping`, saved ones are tried.
    """
    statement.refresh_from_db(from_queryset=Statement.objects.select_for_update())
    if statement.state == UploadState.IMPORTED:
        statement = _new_reading(statement)
    elif statement.state not in STOPPED or statement.is_preview_due:
        raise NotAllowedError("This statement is no longer waiting for a person.")
    elif not statement.sha256:
        raise NotAllowedError("This file's content never reached us, so it cannot be read again.")
    if not vouching:
        statement.mapping, statement.summary["is_mapped"] = mapping, mapping is not None
        statement.is_report = False  # until it is read
    statement.summary.pop("foreseen", None)
    statement.is_vouched_for |= vouching
    statement.state, statement.problem = UploadState.UNCONFIRMED, ""
    statement.is_preview_due, statement.preview = True, None
    statement.save()
    _record(statement, "vouched_for" if vouching else "read_again", actor)
    Job.PROCESS_STATEMENTS.request()
    return statement


@transaction.atomic
def correct_period(statement: Statement, period: StatedPeriod, *, actor: str, reason: str) -> None:
    """Its lines stay. A job takes it through the last steps of an import again, which look for missing payouts."""
    statement.refresh_from_db(from_queryset=Statement.objects.select_for_update())
    if statement.is_report:
        raise NotAllowedError("A status report covers no period.")
    if statement.state != UploadState.IMPORTED or statement.is_preview_due:
        raise NotAllowedError(
            "The period can be corrected only when the statement is imported, and not being worked on."
        )
    if (old := StatedPeriod.of(statement)) == period:
        raise NotAllowedError("The statement has this period already.")
    if objection := period.objection(statement):
        raise NotAllowedError(objection)
    period.note_on(statement)
    statement.state, statement.preview = UploadState.IMPORTING, None
    statement.save(update_fields=["covers_from", "covers_to", "is_partial", "state", "preview"])
    set_aside(statement.replacements.all(), "The period of the statement that it was to replace was corrected.")
    _record(statement, "period_corrected", actor, f"Period: {old} → {period}. {reason}")
    Job.PROCESS_STATEMENTS.request()


def withdraw(statement: Statement, *, actor: str, reason: str, seen: str = "") -> None:
    if seen and statement.state == UploadState.IMPORTED:
        _require_fresh_preview(statement, seen)
    with partner_locked(statement.partner_id), transaction.atomic():
        statement.refresh_from_db(from_queryset=Statement.objects.select_for_update())
        if statement.state in (UploadState.WITHDRAWING, UploadState.WITHDRAWN):
            return
        if refusal := obstacle_to_withdrawing(statement):
            raise NotAllowedError(refusal)
        set_aside(statement.replacements.all(), "The statement that it was to replace was withdrawn.")
        stop_counting(statement)
        _record(statement, "withdrawn", actor, reason)
        Job.PROCESS_STATEMENTS.request()


def stop_counting(statement: Statement) -> None:
    statement.counts = False
    statement.summary.pop("effects", None)  # from here on, those of its withdrawal
    statement.save(update_fields=["counts"])
    statement.end(UploadState.WITHDRAWING)


def obstacle_to_withdrawing(statement: Statement) -> str:
    signed = SignOff.objects.filter(partner=statement.partner)
    signed = signed.filter(Exists(statement.sums.filter(currency=OuterRef("currency"), month=OuterRef("month"))))
    if statement.counts and (sign_off := signed.order_by("month").first()):
        return f"It has lines in {sign_off.month:%B %Y}, which is signed off."
    return ""


def fingerprint(statements: QuerySet[Statement]) -> str:
    """A preview holds only among the statements that counted when it was made."""
    return hashlib.sha256(repr(list(statements.order_by("pk").values_list("pk", flat=True))).encode()).hexdigest()


@transaction.atomic
def _start_import(statement: Statement, actor: str, seen: str) -> None:
    waiting = Statement.objects.filter(pk=statement.pk, state=UploadState.UNCONFIRMED, preview__at=seen)
    if not waiting.update(state=UploadState.IMPORTING, preview=None):
        raise NotAllowedError("This statement is no longer waiting to be imported.")
    _record(statement, "confirmed", actor, " ".join(map(Effect.sentence, Effects.load(statement.preview).listed)))
    if statement.mapping:
        _try_saved_mappings(statement, actor)
    Job.PROCESS_STATEMENTS.request()


def _try_saved_mappings(confirmed: Statement, actor: str) -> None:
    """A person has seen a mapping read one file rightly. Those that none fits then stop again, as they are now."""
    others = Statement.objects.filter(partner=confirmed.partner_id, state=UploadState.NEEDS_MAPPING)
    for other in others.filter(Q(is_fetched=True) | Q(archive__isnull=False), mapping__isnull=True).select_for_update():
        other.state = UploadState.IMPORTING if other.is_fetched else UploadState.UNCONFIRMED
        other.problem, other.is_preview_due, other.is_report = "", not other.is_fetched, False
        other.summary.pop("foreseen", None)
        other.save()
        _record(other, "read_again", actor, f"It follows statement {confirmed.pk}.")


def _previewed_at(statement: Statement) -> str:
    return str(statement.preview["at"]) if statement.preview else ""


def _require_fresh_preview(statement: Statement, seen: str) -> None:
    if not (_has_fresh_preview(statement) and _previewed_at(statement) == seen):
        raise NotAllowedError(OUT_OF_DATE)


def _has_fresh_preview(statement: Statement) -> bool:
    """One that is stale is made again."""
    preview = preview_of(statement)
    among = fingerprint(statement.partner.statements.filter(Q(counts=True) | Q(state=UploadState.IMPORTING)))
    is_fresh = preview and preview.is_fresh and statement.summary.get("previewed_among") == among
    if preview and not is_fresh:
        ask_for_preview(statement)
    return bool(is_fresh)


def _new_reading(old: Statement) -> Statement:
    if obstacle := obstacle_to_withdrawing(old):
        raise NotAllowedError(f"This statement cannot be read again. {obstacle}")
    set_aside(old.replacements.all(), "The file was read again.")
    return Statement(replaces=old, **{name: getattr(old, name) for name in _AS_UPLOADED})


def _record(statement: Statement, action: str, actor: str, reason: str = "") -> None:
    detail = f"Statement {statement.pk}, {statement.name}. {reason}"
    audit.record(actor, f"statement.{action}", statement.partner_id, detail)
