"""What people do to a payout file: upload and map it, submit or discard its preview, approve, withdraw or reject it."""

from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q

from partners.codes import money_words
from payouts.approvals import two_people
from payouts.audit import log as audit
from payouts.base import clock
from payouts.batches import labels
from payouts.batches.copies import close_withdrawn
from payouts.batches.given import NOTHING_GIVEN, Given
from payouts.batches.sums import to_pay
from payouts.jobs.worklist import change_state
from payouts.mappings.screen import summary_of
from payouts.models import ApprovalKind, Batch, BatchRowStatus, BatchState
from payouts.models.batches import UNSUBMITTED
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import State
from payouts.store import files
from payouts.tables.mappings import TableMapping

_READ_AS_CHOSEN = Q(mapping__isnull=False) | ~Q(label="")


def receive(
    name: str, data: bytes, *, decimal_mark: str = "", given: Given = NOTHING_GIVEN, user: User | None
) -> Batch:
    stored = files.keep(name, [data])
    return Batch.objects.create(
        name=stored.name,
        file=stored.id,
        sha256=stored.sha256,
        decimal_mark=decimal_mark,
        uploaded_by=user,
        uploaded_at=clock.now(),
        **given.as_fields(),
    )


def check_may_map(batch: Batch, user: User) -> None:
    if not batch.can_be_mapped:
        raise NotAllowedError("This file is not waiting for a mapping.")
    if batch.uploaded_by != user:
        raise NotAllowedError("Only the person who uploaded this file can map it.")


@transaction.atomic
def apply_mapping(batch: Batch, mapping: TableMapping[str], given: Given, user: User) -> Batch:
    """Returns the file to read. One that had a preview gets a new number, so that no stale page can submit it."""
    locked = Batch.objects.select_for_update().filter(pk=batch.pk).first()
    if locked is None:
        raise NotAllowedError("This preview has been mapped again or discarded.")
    check_may_map(locked, user)
    as_uploaded = {name: getattr(locked, name) for name in ("name", "file", "sha256", "uploaded_by", "uploaded_at")}
    mapped = Batch(
        **as_uploaded, **given.as_fields(), mapping=mapping.settings(), decimal_mark=mapping.decimal_mark or ""
    )
    if locked.state == BatchState.DRAFT:
        locked.delete()
    else:
        mapped.pk = locked.pk
    mapped.save()
    return mapped


@transaction.atomic
def submit(batch: Batch, user: User | None, *, and_send: bool = False) -> None:
    """`and_send` is what a lone operator was offered. Without it the payouts are held, whatever the setting is now."""
    if batch.uploaded_by != user:
        raise NotAllowedError("Only the person who uploaded this file can submit it.")
    if batch.state == BatchState.DRAFT and not to_pay(batch).count:
        raise NotAllowedError("It has no new payout.")
    if Batch.objects.filter(_READ_AS_CHOSEN).exists():  # this one, or one that it may be a copy of
        _refuse_other_references(batch)
    if batch.label_key and batch.state == BatchState.DRAFT:
        labels.refuse_if_outdated(batch)
    approval = two_people.ask(ApprovalKind.PAYOUT_FILE, user)
    answer = _answer(user) if user and and_send and not approval.takes_two else {}
    notes = [summary_of(batch.mapping), Given.of(batch), answer and "Two-person approval is switched off."]
    detail = "\n".join([f"{batch.name}, SHA-256 {batch.sha256}", *(str(each) for each in notes if each)])
    _move(batch, BatchState.DRAFT, BatchState.STORING, batch.uploader, "submitted", detail, approval=approval, **answer)


def discard(batch: Batch, user: User) -> None:
    if batch.uploaded_by != user:
        raise NotAllowedError("Only the person who uploaded this file can discard it.")
    if not delete_unsubmitted(batch.pk):
        raise NotAllowedError("This file cannot be discarded now.")


@transaction.atomic
def delete_unsubmitted(batch_id: int) -> bool:
    batch = Batch.objects.select_for_update().filter(pk=batch_id, state__in=UNSUBMITTED).first()
    return bool(batch and batch.delete())


@transaction.atomic
def vouch(batch: Batch, user: User) -> None:
    """For a file that a command brought, naming nobody."""
    if batch.state != BatchState.HELD or not batch.approval:
        raise NotAllowedError("This file does not wait for approval.")
    two_people.become_asker(batch.approval, user)
    audit.record(user, "batch.vouched_for", str(batch), f"{batch.name}, SHA-256 {batch.sha256}")


@transaction.atomic
def approve(batch: Batch, user: User) -> None:
    if batch.state != BatchState.HELD or not batch.approval:
        raise NotAllowedError("This file cannot be approved now.")
    held = batch.rows.filter(status=BatchRowStatus.NEW, payout__state=State.HELD)
    if held.exists() and not held.exclude(payout__expires_at__lte=clock.now()).exists():
        raise NotAllowedError("All its payouts have expired, so none can be sent. Reject it.")
    two_people.Approver(user).approve(batch.approval)
    detail = f"Uploaded by {batch.uploader}."
    _move(batch, BatchState.HELD, BatchState.RELEASING, user.username, "approved", detail, **_answer(user))


def withdraw(batch: Batch, reason: str, user: User) -> None:
    """Its payouts stay held, for a corrected copy to take up."""
    answer = _answer(user) | {"rejection": reason}
    was = BatchState.REPLACED if batch.state == BatchState.REPLACED else BatchState.HELD
    _move(batch, was, BatchState.WITHDRAWN, user.username, "withdrawn", reason, **answer)
    close_withdrawn()


def reject(batch: Batch, reason: str, user: User) -> None:
    """Cancels the payouts that no other file answers for."""
    answer = _answer(user) | {"rejection": reason}
    was = BatchState.WITHDRAWN if batch.state == BatchState.WITHDRAWN else BatchState.HELD
    _move(batch, was, BatchState.REJECTING, user.username, "rejected", reason, **answer)


def _refuse_other_references(batch: Batch) -> None:
    from payouts.batches.other_references import other_references_refusal  # it loads polars

    # Two previews of one file, each with other references, may be submitted at once.
    previews = Batch.objects.filter(_READ_AS_CHOSEN, state=BatchState.DRAFT)
    list(previews.select_for_update(no_key=True).order_by("pk").values("pk"))
    if refusal := other_references_refusal(batch, batch.mapping, Given.of(batch)):
        raise NotAllowedError(refusal)


def _answer(user: User) -> dict[str, Any]:
    return {"answered_by": user.username, "answered_at": clock.now()}


@transaction.atomic
def _move(batch: Batch, was: BatchState, state: BatchState, actor: str, verb: str, detail: str, **more: Any) -> None:
    change_state(batch, [was], f"This file cannot be {verb} now.", state=state, done=0, **more)
    new = to_pay(batch)
    value = ", ".join(money_words(amount, currency) for currency, amount in new.amounts.items())
    audit.record(actor, f"batch.{verb}", str(batch), f"Payouts: {new.count:,}, of {value}.\n{detail}")
