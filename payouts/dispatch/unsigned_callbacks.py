"""Limits on callbacks that anyone could have posted. Such a callback is no evidence: it only prompts a check."""

from datetime import timedelta

from django.db.models import Exists, OuterRef

from partners.readings import CallKind
from payouts.models import Call, StoredCallback, Transfer

MAX_REFERENCE_CHARACTERS = 200  # no transfer has a longer one
MAX_KEPT_BYTES = 8 * 1024
MAX_KEPT_PER_TRANSFER = 5
# Each check's reply is stored too, so callbacks past that number prompt one check between them.
PROMPT_EVERY = timedelta(minutes=5)
MAX_WAITING = 1000  # for each partner, before those about transfers that we do not know are refused
MAKES_ROOM_AFTER = timedelta(minutes=10)  # a watched sender has reported its transfer by then


class NoRoomError(Exception):
    """The sender should try again later."""


def store_unsigned(callback: StoredCallback) -> None:
    """Stores as much of it as there is room for. One about a transfer that we know always leads to a check."""
    partner, reference, now = callback.partner_id, callback.transfer_reference, callback.received_at
    if not 0 < len(reference) <= MAX_REFERENCE_CHARACTERS:
        return
    waiting = StoredCallback.objects.filter(partner=partner, transfer_reference=reference, authenticated=False)
    if waiting.filter(only_prompts=True, apply_at__gt=now, apply_at__lte=now + PROMPT_EVERY).exists():
        return
    kept = waiting[:MAX_KEPT_PER_TRANSFER].count()
    if transfer := Transfer.objects.filter(partner=partner, reference=reference).values("payout", "number").first():
        calls = Call.objects.filter(payout=transfer["payout"], transfer_number=transfer["number"])
        kept += calls.filter(kind=CallKind.CALLBACK, authenticated=False).count()
    elif not _make_room(callback):
        raise NoRoomError
    if len(callback.body) > MAX_KEPT_BYTES:
        callback.body = b""
    if kept >= MAX_KEPT_PER_TRANSFER:
        callback.body, callback.only_prompts, callback.apply_at = b"", True, now + PROMPT_EVERY
    callback.save(force_insert=True)


def _make_room(callback: StoredCallback) -> bool:
    waiting = StoredCallback.objects.filter(partner=callback.partner_id, authenticated=False)
    if waiting[:MAX_WAITING].count() < MAX_WAITING:
        return True
    known = Transfer.objects.filter(partner=OuterRef("partner"), reference=OuterRef("transfer_reference"))
    old = waiting.filter(~Exists(known), purpose="", received_at__lt=callback.received_at - MAKES_ROOM_AFTER)
    removed, _ = StoredCallback.objects.filter(id__in=old.order_by("received_at").values("id")[:1]).delete()
    return bool(removed)
