"""What one person may do to a payout, and the guards that every operator's action shares."""

from msgspec.structs import replace

from payouts.policy.change import Change
from payouts.policy.facts import CheckNow, HoldForApproval, MoveToPartner, NeverSend, NotAllowedError, Release, Retry
from payouts.policy.snapshot import MAX_UNTRACED, Payout, Transfer, numbers_left
from payouts.policy.states import NOT_OVER, Reason, State
from payouts.policy.transfer_status import has_been_sent

DISPUTED = (
    "The partner's statement shows a debit for it that was never refunded. "
    "Two people must first mark it paid or not paid."
)
REFUNDED_IN_LEDGER = "The ledger shows that the customer was refunded, so it is not sent."


def hold(change: Change, fact: HoldForApproval) -> None:
    payout = change.payout
    if payout.event_count or payout.watched:
        raise NotAllowedError("Only a payout that is being ordered can be held.")
    payout.control.hold, payout.control.batch = fact.why, fact.batch
    payout.control.held_by_limit, payout.control.held_from_key = fact.limit, fact.key
    payout.partner = change.context.first_choice(payout)  # for the approver to see. It is chosen again on release.


def release(change: Change, fact: Release) -> None:
    payout = change.payout
    refuse_if_unseen(payout, fact.seen)
    # A search may have found a transfer of it, and then its state does not show that it is held.
    require_state(payout, *(NOT_OVER if payout.control.hold else [State.HELD]))
    if fact.batch != payout.control.batch:
        raise NotAllowedError("It is approved with the payout file that brought it.")
    refuse_while_stopping(payout)
    if payout.is_refunded_in_ledger and fact.batch is None:  # the rest of a file goes on, while this one waits
        raise NotAllowedError(REFUNDED_IN_LEDGER)
    if change.has_expired and payout.state is State.HELD and fact.batch is None:  # a file's becomes a dead letter
        raise NotAllowedError("It has expired, so it cannot be sent. Reject it.")
    payout.control.hold = None
    if payout.state is State.HELD:
        start_afresh(change)  # so that the wait for approval does not make it overdue
    change.announce("release", fact.actor, fact.reason)
    if fact.batch is None:  # a file's approval is logged once
        change.record("payout.released", fact.actor, fact.reason)


def check_now(change: Change, fact: CheckNow) -> None:
    transfers = checkable_transfers(change, change.live) or checkable_transfers(change, change.payout.transfers)
    if not transfers:
        raise NotAllowedError("There is no transfer that a partner can be asked about.")
    for transfer in transfers:
        transfer.evidence.prompted_at = change.now
    change.record("check.requested", fact.actor, fact.reason)


def retry(change: Change, fact: Retry) -> None:
    payout = change.payout
    refuse_if_unseen(payout, fact.seen)
    require_state(payout, State.DEAD_LETTER)
    refuse_while_deciding(payout)
    if fact.partner:
        _pin(change, fact.partner)
    if obstacle := obstacle_to_new_start(change) or obstacle_to_routing(change, payout):
        raise NotAllowedError(obstacle)
    if payout.is_refund_withdrawn:
        raise NotAllowedError("The ledger has shown a refund for it, so sending it again takes two people.")
    if takes_two_to_send(payout):
        raise NotAllowedError("Its caller may have been told that it is over, so sending it again takes two people.")
    start_afresh(change)
    through = f"Through {fact.partner}. " if fact.partner else ""
    change.record("payout.retried", fact.actor, f"{through}{fact.reason}")
    change.announce("retry", fact.actor, fact.reason)


def move(change: Change, fact: MoveToPartner) -> None:
    payout = change.payout
    refuse_if_unseen(payout, fact.seen)
    require_state(payout, State.QUEUED, State.HELD)
    refuse_while_deciding(payout)
    _pin(change, fact.partner)
    payout.partner = fact.partner
    change.record("payout.moved", fact.actor, f"To {fact.partner}. {fact.reason}")


def never_send(change: Change, fact: NeverSend) -> None:
    """The refund is a fact, whatever has become of the payout since it was shown."""
    control = change.payout.control
    require_state(change.payout, *NOT_OVER)
    if control.refunded:
        raise NotAllowedError("It is already marked never to be sent again.")
    control.refunded = True
    change.record("payout.never_send_again", fact.actor, fact.reason)
    change.announce("never_send", fact.actor, fact.reason)


def takes_two_to_send(payout: Payout) -> bool:
    """It was once called paid or refunded, or a restore may have lost its refund or its resend."""
    is_withdrawn = payout.control.paid_withdrawn or payout.is_refund_withdrawn
    return is_withdrawn or payout.reason in (Reason.FAILED_UNSEEN, Reason.MAYBE_RESENT)


def obstacle_to_new_start(change: Change) -> str:
    payout = change.payout
    if payout.control.erased_at:
        return "Its personal data was erased, so it is never sent again."
    if payout.control.refund_signalled:
        return "The caller was already told that this payout is over, and may have refunded it."
    if payout.control.refunded:
        return "Its sender was refunded, so it is never sent again."
    if payout.control.replaced_by:
        return f"{payout.control.replaced_by} replaced it, so it is never sent again."
    if payout.is_refunded_in_ledger:
        return REFUNDED_IN_LEDGER
    if payout.control.said_paid_outside:
        return "Someone has said that it was paid another way. Propose that again, to have it approved or rejected."
    if change.disputed:
        return DISPUTED
    if payout.control.is_history:
        return "It is imported history, and may have been settled long ago. If it was not, make it current first."
    if change.has_expired:
        return "The payout has expired."
    if not payout.watched and numbers_left(payout) <= 0:
        return f"No partner took its last {MAX_UNTRACED} transfers. Fail it, and order it under a new reference."
    return ""


def obstacle_to_routing(change: Change, payout: Payout) -> str:
    if payout.watched or change.context.route_options(payout):
        return ""
    unmet = next((route.unmet(payout) for route in change.context.routes_for(payout)), {})
    causes = "".join(f" {name}: {problem}." for name, problem in unmet.items())
    return f"No partner has a route for this recipient.{causes}"


def start_afresh(change: Change) -> None:
    control = change.payout.control
    control.halted, control.retried_at, control.retry_at = False, change.now, None
    control.paid_withdrawn = False
    for transfer in change.payout.transfers:
        transfer.evidence.misses = 0


def checkable_transfers(change: Change, transfers: list[Transfer]) -> list[Transfer]:
    return [
        each
        for each in transfers
        if change.settings(each).can_check and (has_been_sent(each.evidence) or not each.evidence.sends)
    ]


def refuse_if_unseen(payout: Payout, seen: str | None) -> None:
    if seen not in (None, payout.version_token):
        raise NotAllowedError("The payout has changed since it was shown.")


def require_state(payout: Payout, *states: State) -> None:
    if payout.state not in states:
        raise NotAllowedError(f"It is {payout.state.in_words}.")


def refuse_while_deciding(payout: Payout) -> None:
    if payout.control.decision:
        raise NotAllowedError("A decision on this payout is still open.")


def refuse_while_stopping(payout: Payout) -> None:
    if request := payout.control.stop_request:
        raise NotAllowedError(f"It is already to be {request.state}, unless it turns out paid.")


def _pin(change: Change, partner: str) -> None:
    payout = change.payout
    if payout.watched:
        raise NotAllowedError("It is watched, so its own sender chooses the partner.")
    if partner == payout.partner:
        raise NotAllowedError("It is with that partner already.")
    if not (partner and change.context.route_options(replace(payout, pinned_partner=partner))):
        raise NotAllowedError("That partner has no route for this recipient.")
    payout.pinned_partner = partner
