"""Turns stored callbacks into calls of their payouts."""

from datetime import timedelta

from partners.readings import CallKind
from partners.rules import Response
from payouts import clock, store
from payouts.directory import Directory, load_directory
from payouts.models import StoredCallback, Transfer
from payouts.policy.facts import Reply
from payouts.ticker import APPLY_CALLBACKS
from payouts.wakeups import CHORES_QUEUE, request_job, wake_dispatchers

BATCH = 200
# A callback can come before a watched sender reports the transfer. Until then it is tried ever more rarely.
SHORTEST_WAIT = timedelta(seconds=2)
LONGEST_WAIT = timedelta(hours=1)
KEEP_UNAUTHENTICATED = timedelta(days=1)  # anyone can post these


def apply_callbacks() -> None:
    callbacks = list(StoredCallback.objects.filter(apply_at__lte=clock.now()).order_by("apply_at")[:BATCH])
    if not callbacks:
        return
    directory = load_directory()
    transfers = Transfer.objects.filter(reference__in=[callback.transfer_reference for callback in callbacks])
    payout_ids = {(each[0], each[1]): str(each[2]) for each in transfers.values_list("partner", "reference", "payout")}
    done = []
    for callback in callbacks:
        payout_id = payout_ids.get((callback.partner_id, callback.transfer_reference))
        age = clock.now() - callback.received_at
        is_applied = payout_id is not None and _apply(callback, payout_id, directory)
        if is_applied or (not callback.authenticated and age > KEEP_UNAUTHENTICATED):
            done.append(callback.id)
        else:
            wait = min(max(age, SHORTEST_WAIT), LONGEST_WAIT)
            StoredCallback.objects.filter(id=callback.id).update(apply_at=clock.now() + wait)
    StoredCallback.objects.filter(id__in=done).delete()
    wake_dispatchers()
    if len(callbacks) == BATCH:
        request_job(CHORES_QUEUE, APPLY_CALLBACKS)


def _apply(callback: StoredCallback, payout_id: str, directory: Directory) -> bool:
    kind = CallKind.CHECK if callback.asked_at else CallKind.CALLBACK
    response = Response(200, bytes(callback.body).decode("utf-8-sig", "replace"))
    try:
        reply = Reply(
            id=str(callback.id),
            partner=callback.partner_id,
            transfer=callback.transfer_reference,
            kind=kind,
            began_at=callback.asked_at or callback.received_at,
            ended_at=callback.received_at,
            reading=directory.profiles[callback.partner_id].read(kind, response, callback.transfer_reference),
            authenticated=callback.authenticated,
        )
        store.apply(payout_id, reply, directory.world)
    except Exception as error:
        if store.is_outage(error):
            raise
        store.park(payout_id, error)
        return False
    return True
