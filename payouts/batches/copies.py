"""A file and its corrected copy share the payouts that both have.

The first to be approved releases such a payout, and only the last to be rejected cancels it. It stays one payout under
one reference throughout, and is shared only while it is held, so before anyone is told to refund it.
"""

from collections.abc import Collection

from django.db.models import Q, QuerySet

from payouts import models
from payouts.approvals import people
from payouts.batches.sums import to_pay
from payouts.models import Batch, BatchRow, BatchRowStatus, BatchState
from payouts.policy.snapshot import Payout
from payouts.policy.states import NOT_OVER, Reason, State
from payouts.store import db

References = QuerySet[BatchRow, str]

_MAY_RELEASE = (BatchState.STORING, BatchState.HELD, BatchState.RELEASING)
_BROUGHT_BY = "SELECT DISTINCT (course ->> 'batch')::int FROM payouts_payout WHERE reference = ANY($1::text[])"


def can_be_shared(payout: Payout) -> bool:
    control = payout.control
    return payout.state is State.HELD and control.hold is Reason.IN_FILE and not control.stop_request


def identical_file(references: set[str]) -> Batch | None:
    """A file that waits with the very same payouts, so that a second would add nothing."""
    waiting = (each for each in Batch.objects.filter(state__in=_MAY_RELEASE) if to_pay(each).count == len(references))
    return next((each for each in waiting if set(_references(batch=each)) == references), None)


def was_submitted_twice(batch: Batch) -> bool:
    """From two previews, neither of which could know of the other. The first to be submitted is not the repeat."""
    same = Batch.objects.filter(sha256=batch.sha256, state__in=_MAY_RELEASE, approval__lt=batch.approval_id or 0)
    return any(to_pay(each).count == to_pay(batch).count for each in same)


def files_that_may_have_ordered(references: Collection[str]) -> QuerySet[Batch]:
    # These first: one that is done by the second query has stored its payouts by then.
    storing = list(Batch.objects.filter(state=BatchState.STORING).values_list("pk", flat=True))
    brought_by = [number for (number,) in db.execute(_BROUGHT_BY, [list(references)])]
    return Batch.objects.filter(pk__in=storing + brought_by).order_by("pk")


def ordered_by(batch: Batch) -> set[str]:
    """The references of a submitted file, but for those of cancelled payouts."""
    return set(_references(batch=batch)) - set(_references(batch=batch, payout__state=State.CANCELLED))


def was_held_for_two(batch: Batch) -> bool:
    """Whether another file has held any of its payouts for a second person. Switching approval off frees none.

    Only someone who has no colleague can withdraw that file, and then send them alone.
    """
    held, of_two = _held(batch), Batch.objects.filter(approval__takes_two=True).exclude(pk=batch.pk)
    waiting = list(of_two.filter(state__in=[BatchState.STORING, BatchState.HELD]))
    if waiting and held.intersection(_references(batch__in=waiting)).exists():
        return True
    has_colleague = people.has_second_person(batch.uploaded_by) if batch.uploaded_by else people.head_count() > 1
    brought_by = held.values_list("payout__control__batch", flat=True).distinct()
    return has_colleague and of_two.filter(pk__in=list(brought_by)).exists()


def left_over(batch: Batch) -> References:
    """Its held payouts that no other file answers for."""
    held = _held(batch)
    return held.difference(_references(batch__in=others)) if (others := _files_that_may_release(batch)) else held


def kept_by_others(batch: Batch, references: list[str]) -> set[str]:
    return set(_references(batch__in=_files_that_may_release(batch), reference__in=references))


def note_copy(copy: Batch, earlier: set[int]) -> None:
    """On the files that it shares payouts with, for whoever would approve those."""
    remark = (
        f"{copy} has some of the same payouts, and may be a corrected copy. "
        "They are paid once, with whichever file is approved first."
    )
    for batch in Batch.objects.select_for_update(no_key=True).filter(pk__in=earlier, pk__lt=copy.pk).order_by("pk"):
        if remark not in batch.remarks:
            batch.remarks.append(remark)
            batch.save(update_fields=["remarks"])


def close_withdrawn() -> None:
    """Each waits in the list of approvals until a copy has taken up its payouts, or they are cancelled."""
    for batch in Batch.objects.filter(state=BatchState.WITHDRAWN):
        if not left_over(batch).exists():
            Batch.objects.filter(pk=batch.pk, state=BatchState.WITHDRAWN).update(state=BatchState.CLOSED)
            reopen_for_orphans()  # its copy may have dropped a row meanwhile


def reopen_for_orphans() -> None:
    """A copy that is still being stored may yet leave out a payout that was left to it. Someone must then be told."""
    held = models.Payout.objects.filter(state=State.HELD).exclude(control__has_key="stop_request")
    ended = Batch.objects.filter(state__in=[BatchState.CLOSED, BatchState.REJECTED])
    waiting = list(Batch.objects.filter(state__in=[*_MAY_RELEASE, BatchState.REJECTING, BatchState.WITHDRAWN]))
    for batch in ended.filter(pk__in=list(held.values_list("control__batch", flat=True).distinct())):
        brought = held.filter(control__batch=batch.pk).values_list("reference", flat=True)
        if brought.difference(_references(batch__in=waiting)).exists():
            ended.filter(pk=batch.pk).update(state=BatchState.WITHDRAWN)


def close_replaced_by(approved: Batch) -> None:
    """A file has nothing left to approve once its copy has released all that it had."""
    for batch in Batch.objects.filter(state=BatchState.HELD):
        has_none_left = not _held(batch).exists()
        if has_none_left and _references(batch=batch).intersection(_references(batch=approved)).exists():
            Batch.objects.filter(pk=batch.pk, state=BatchState.HELD).update(state=BatchState.REPLACED)


def _files_that_may_release(batch: Batch) -> list[int]:
    """The other files that may yet have a payout released, themselves or by a copy."""
    others = Batch.objects.filter(Q(state__in=_MAY_RELEASE) | Q(state=BatchState.WITHDRAWN, pk__gt=batch.pk))
    return list(others.exclude(pk=batch.pk).values_list("pk", flat=True))


def _held(batch: Batch) -> References:
    """One whose transfer was found after a restore has another state, and may come back to being held."""
    return _references(batch=batch, payout__state__in=NOT_OVER, payout__control__has_key="hold")


def _references(**conditions: object) -> References:
    """Compare them as sets. Rows that were just stored have no statistics, and a join of two files took minutes."""
    return BatchRow.objects.filter(status=BatchRowStatus.NEW, **conditions).values_list("reference", flat=True)
