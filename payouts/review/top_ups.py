"""The one step that a person takes after topping a wallet up: its hold is reviewed, and its dead letters retried."""

from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction

from payouts import store
from payouts.audit import log as audit
from payouts.base import clock
from payouts.base.ids import first_id
from payouts.dispatch.floats import WalletKey, payouts_of
from payouts.dispatch.floats.holds import note_top_up
from payouts.dispatch.floats.positions import refused_for_funds
from payouts.jobs.queues import wake_dispatchers
from payouts.policy import snapshot
from payouts.policy.facts import NotAllowedError
from payouts.policy.transfer_status import last_active_at
from payouts.review.bulk import ROWS_AT_ONCE
from payouts.review.execute import ActionRequest, perform
from payouts.review.forms import ActionInput
from payouts.store.duplicates import LikelyDuplicate, likely_duplicates

MAX_RETRIED = 5000  # in one request
RETRIED_WITHIN = timedelta(days=7)


class TopUp(NamedTuple):
    retried: int
    left: Mapping[str, str]  # by reference, why it is still a dead letter


def report_top_up(key: WalletKey, user: User) -> TopUp:
    """The refused payouts join the queue first, so that the balance is shared out with them in their old places."""
    refused = refused_for_funds(payouts_of(key)).order_by("id").values_list("id", flat=True)
    ids = [str(each) for each in refused[:MAX_RETRIED]] if user.has_perm("payouts.operate") else []
    not_retried: dict[str, str] = {}
    for start in range(0, len(ids), ROWS_AT_ONCE):
        not_retried |= _retry(ids[start : start + ROWS_AT_ONCE], user)
    with transaction.atomic():
        was_held = note_top_up(key, clock.now())
        if not (was_held or ids):
            raise NotAllowedError("The top-up has already been seen, and sending has resumed.")
        audit.record(user, "sending.topped_up", key.partner, str(key))
        wake_dispatchers()
    return TopUp(len(ids) - len(not_retried), not_retried)


def _retry(ids: list[str], user: User) -> dict[str, str]:
    payouts = store.load("WHERE id = ANY($1::uuid[])", ids)
    alike = likely_duplicates(payouts)
    not_retried = {each.reference: why for each in payouts if (why := _why_not_retried(each, alike.get(each.id)))}
    chosen = [each for each in payouts if each.reference not in not_retried]
    steps = [
        ActionRequest(each.id, "retry", ActionInput(reason="The float was topped up.", seen=each.version_token))
        for each in chosen
    ]
    results = zip(chosen, perform(steps, user), strict=True)
    return not_retried | {each.reference: result.refusal for each, result in results if result.refusal}


def _why_not_retried(payout: snapshot.Payout, alike: LikelyDuplicate | None) -> str:
    """Nobody has looked at each payout, so one that may have been paid another way is left for a person."""
    if payout.control.halted:
        return "Sending it was stopped for another reason too. Read its history first."
    if alike and alike.id > first_id(min(each.opened_at for each in payout.transfers)):
        return "The same amount has since been ordered again for the same account."
    if clock.now() > max(map(last_active_at, payout.transfers)) + RETRIED_WITHIN:
        return f"After {RETRIED_WITHIN.days} days, first see that the recipient was not paid another way."
    return ""
