"""Limits on callbacks that anyone could have posted. Such a callback is no evidence: it only prompts a check."""

from datetime import timedelta

from django.db.models import Exists, OuterRef

from payouts.models import StoredCallback, Transfer
from payouts.store import db

MAX_REFERENCE_CHARACTERS = 200  # no transfer has a longer one
MAX_KEPT_BYTES = 8 * 1024
MAX_KEPT_PER_TRANSFER = 5
# Each check's reply is stored too, so callbacks past that number prompt one check between them.
PROMPT_EVERY = timedelta(minutes=5)
MAX_WAITING = 1000  # for each partner, before those about transfers that we do not know are refused
MAKES_ROOM_AFTER = timedelta(minutes=10)  # a watched sender has reported its transfer by then

# One statement, since most vendors sign none of their callbacks.
_SO_FAR = """
    WITH known AS (SELECT payout_id, number FROM payouts_transfer WHERE partner = $1 AND reference = $2)
    SELECT
        count(*) FILTER (WHERE only_prompts AND apply_at > $3 AND apply_at <= $4) > 0,
        count(*) + (
            SELECT count(*) FROM known JOIN payouts_call USING (payout_id)
            WHERE transfer_number = number AND kind = 'callback' AND NOT authenticated),
        EXISTS (SELECT FROM known) OR $5::bigint > (
            SELECT count(*) FROM (
                SELECT FROM payouts_storedcallback WHERE partner_id = $1 AND NOT authenticated LIMIT $5) AS waiting)
    FROM payouts_storedcallback WHERE partner_id = $1 AND transfer_reference = $2 AND NOT authenticated
"""


class NoRoomError(Exception):
    """The sender should try again later."""


def store_unsigned(callback: StoredCallback) -> None:
    """Stores as much of it as there is room for. One about a transfer that we know always leads to a check."""
    partner, reference, now = callback.partner_id, callback.transfer_reference, callback.received_at
    if not 0 < len(reference) <= MAX_REFERENCE_CHARACTERS:
        return
    ((is_prompted, kept, has_room),) = db.execute(_SO_FAR, [partner, reference, now, now + PROMPT_EVERY, MAX_WAITING])
    if is_prompted:
        return
    if not (has_room or _make_room(callback)):
        raise NoRoomError
    if len(callback.body) > MAX_KEPT_BYTES:
        callback.body = b""
    if kept >= MAX_KEPT_PER_TRANSFER:
        callback.body, callback.only_prompts, callback.apply_at = b"", True, now + PROMPT_EVERY
    callback.save(force_insert=True)


def _make_room(callback: StoredCallback) -> bool:
    waiting = StoredCallback.objects.filter(partner=callback.partner_id, authenticated=False)
    known = Transfer.objects.filter(partner=OuterRef("partner"), reference=OuterRef("transfer_reference"))
    old = waiting.filter(~Exists(known), purpose="", received_at__lt=callback.received_at - MAKES_ROOM_AFTER)
    removed, _ = StoredCallback.objects.filter(id__in=old.order_by("received_at").values("id")[:1]).delete()
    return bool(removed)
