"""A payout in one sentence: what is known, why it waits, and what happens next and when."""

from datetime import datetime

from django.utils import dateformat, timezone

from partners.errors import ErrorCode
from partners.models import Partner
from payouts import models
from payouts.base import clock
from payouts.dispatch import network_holds
from payouts.dispatch.floats import holds
from payouts.policy.canaries import CanaryOutcome, NotFoundDoubt
from payouts.policy.change import Change
from payouts.policy.decisions import fresh_checks_due
from payouts.policy.restore_search import due_lookups
from payouts.policy.scheduling import next_check
from payouts.policy.snapshot import Evidence, Payout
from payouts.policy.states import NOT_OVER, Reason, ResendWith, State
from payouts.policy.transfer_status import is_said_to_be_back
from payouts.policy.watched_senders import may_have_resent
from payouts.store.registry import PartnerRegistry

PARKED = (
    "This payout hit a bug in Payout Desk and is set aside, so its state may be out of date. "
    "The partner's replies are kept in its history. It is tried again every ten minutes."
)

_KNOWN = {
    State.HELD: "No money has moved, and it is held",
    State.QUEUED: "No money has moved",
    State.SENDING: "It is being sent to {partner}",
    State.PENDING: "{partner} has it, and has not yet said how it ended",
    State.PAID: "The recipient was paid",
    State.RETURNED: "It was paid, and the money came back",
    State.UNSURE: "The money may or may not have moved",
    State.DEAD_LETTER: "No money has moved",
    State.FAILED: "It failed with no money moved",
    State.CANCELLED: "It was cancelled with no money moved",
}
_BECAUSE = {
    Reason.IN_DOUBT: "no reply has shown whether the partner got it",
    Reason.VANISHED: "the partner accepted it and now cannot find it",
    Reason.MISMATCH: "the partner says that it paid another amount, currency or account",
    Reason.UNCONFIRMED_FAILURE: "the partner said that it failed, and no check has confirmed that",
    Reason.REVIVED: "a transfer that we had closed may still be paid",
    Reason.DISPUTED: "the partner's statement has shown a debit for it, and its replies do not say that it paid",
    Reason.CLAIMED: "its sender claimed a resend, and has not reported sending it",
    Reason.PAYMENT_WITHDRAWN: "what had made it paid was taken back",
    Reason.HALTED: "sending stopped while it was in question",
    Reason.MARKED_NOT_PAID: "people decided, on evidence, that it was not paid",
    Reason.EXPIRED: "it expired before it could be paid",
    Reason.OUT_OF_ATTEMPTS: "it has used all the attempts that the partner's settings allow",
    Reason.FAILED_REPEATEDLY: "three transfers failed",
    Reason.OUT_OF_TRANSFERS: "no partner took its last eight transfers, and it may have no more",
    Reason.RESTORED: "the books were restored from a backup",
    Reason.FAILED_UNSEEN: "its transfer failed around the time of a restore, and its sender may have been refunded",
    Reason.MAYBE_RESENT: "a restore may have lost a resend of it",
    Reason.RECALLED: "we asked to have it back",
    Reason.NO_ROUTE: "no partner has a route for it any more",
    Reason.REFUNDED_IN_LEDGER: "the ledger shows that the customer was refunded",
    Reason.REFUND_WITHDRAWN: "the ledger showed that the customer was refunded, and no longer does",
    Reason.IN_FILE: "it came in a payout file",
    Reason.OVER_CEILING: "it is over the ceiling for its currency",
    Reason.OVER_DAILY_TOTAL: "it would take its API key past the day's total",
}
_RESENDS = {
    ResendWith.SAME_REFERENCE: "its sender may now send it again, under the same reference only",
    ResendWith.NEW_REFERENCE: "its sender may now send it again, under a new reference",
}
_WRITTEN_WORD = "ask {partner} for its written word."
_WAITS_FOR = {
    (NotFoundDoubt.CREDENTIALS, None): "We believe it once the new ones find a transfer that we know {partner} has.",
    (NotFoundDoubt.CREDENTIALS, CanaryOutcome.MISSING): (
        "The new ones cannot find a transfer that we know {partner} has, so they may be another account's. "
        f"Put the right ones back, or {_WRITTEN_WORD}"
    ),
    (NotFoundDoubt.CREDENTIALS, CanaryOutcome.NONE_KNOWN): (
        f"We know of no transfer to test the new ones with. Put the earlier ones back, or {_WRITTEN_WORD}"
    ),
    (NotFoundDoubt.AGE, None): "We believe it once {partner} finds a transfer that is as old.",
    (
        NotFoundDoubt.AGE,
        CanaryOutcome.MISSING,
    ): f"It cannot find an older transfer that it once had, so {_WRITTEN_WORD}",
    (
        NotFoundDoubt.AGE,
        CanaryOutcome.NONE_KNOWN,
    ): f"We know of no older transfer to test that with, so {_WRITTEN_WORD}",
    (NotFoundDoubt.CLOCK, None): "We believe it if {partner} says the same {when}.",
}


def status_sentence(
    payout: Payout, partner: Partner | None, case: models.PayoutCase | None, registry: PartnerRegistry
) -> str:
    if payout.reason is Reason.PARKED:
        return PARKED
    change = Change(payout, payout, registry.context, clock.now())
    known = _KNOWN[payout.state].format(partner=partner)
    if payout.control.paid_outside:
        known += " outside the desk"
    elif payout.control.in_restore_search and not change.live:
        known = "It may have been sent before the books were restored from a backup"
    elif payout.control.start_check and not change.live:
        known = "It was waiting when the database restarted"
    elif payout.state in (State.QUEUED, State.DEAD_LETTER) and may_have_resent(change) and not change.disputed:
        known = "A restore may have lost a resend that paid it, so ask its sender before you decide anything"
    elif change.contested:
        known = f"{partner} said that it paid, and then that it failed"
    elif change.disputed and payout.state not in (State.UNSURE, State.PAID):
        known = f"We have it as {payout.state.in_words}, but the partner's statement shows a debit with no refund"
    elif back := _said_to_be_back(change):
        known = (
            f"We have it as paid, but {'its sender' if back.return_reported else 'a statement'} says that it came back"
        )
    elif payout.control.recalled:
        known = _of_recall(payout)
    elif payout.returned_amount not in (None, payout.amount):
        known = f"It was paid, and {payout.returned_amount:,} of the {payout.amount:,} {payout.currency} came back"
    elif payout.control.stopped and change.live:
        known = f"It was {payout.state}, but a transfer may still be paid"
    elif payout.control.stopped and payout.control.refunded and payout.is_refund_withdrawn:
        known += ", and its caller was not asked to refund it, since the ledger once showed a refund"
    elif payout.control.stopped and payout.control.refunded:
        known += ", and its sender had already been refunded"
    elif because := _because(payout):
        known += f", because {because}"
    steps = [_next_step(change, partner, registry)]
    if payout.control.refunded and not payout.control.stopped and payout.state is not State.PAID:
        steps.append("it is never sent again, since its sender was refunded")
    if payout.control.replaced_by:
        steps.append(f"{payout.control.replaced_by} replaced it, so nobody is to refund it or send it again")
    elif payout.is_refunded_in_ledger and payout.state in NOT_OVER and payout.reason is not Reason.REFUNDED_IN_LEDGER:
        steps.append("nothing more is sent, since the ledger shows that the customer was refunded")
    elif payout.is_refund_withdrawn and payout.state in NOT_OVER and not payout.control.decision:
        since = "" if payout.reason is Reason.REFUND_WITHDRAWN else ", since the ledger once showed a refund"
        steps.append(f"only two people can have it sent{since}")
    if request := payout.control.stop_request:
        steps.append(f"it will be {request.state}, as {request.actor} asked, unless it turns out paid")
    if payout.control.said_paid_outside and not (payout.control.decision or payout.state is State.PAID):
        steps.append("it is not sent again, since someone has said that it was paid outside the desk")
    if case and case.waits_on(payout.state, payout.partner) and case.chase_on:
        steps.append(f"ticket {case.ticket} is to be chased on {dateformat.format(case.chase_on, 'j M')}")
    return f"{known}; {', and '.join(steps)}.{_explain_unproven_not_found(payout)}"


def _of_recall(payout: Payout) -> str:
    if (back := payout.returned_amount) is None:
        return "It was paid to the wrong account, and is recalled"
    part = "the money" if back == payout.amount else f"{back:,} of the {payout.amount:,} {payout.currency}"
    return f"It was recalled at our request, and {part} came back"


def _said_to_be_back(change: Change) -> Evidence | None:
    return next((each.evidence for each in change.paid if is_said_to_be_back(each.evidence)), None)


def _because(payout: Payout) -> str:
    if payout.reason and not (payout.reason is Reason.IN_DOUBT and payout.error_code):
        return _BECAUSE[payout.reason]
    if payout.error_code in (None, ErrorCode.DUPLICATE):
        return ""
    if payout.loaded_by and payout.error_code is ErrorCode.UNRECOGNISED and not payout.reply:
        return ""  # there was no reply to recognise
    assert payout.error_code
    return f"{payout.error_code.meaning[0].lower()}{payout.error_code.meaning[1:-1]}"


def _next_step(change: Change, partner: Partner | None, registry: PartnerRegistry) -> str:
    payout, decision = change.payout, change.payout.control.decision
    check_at, lease = next_check(change), payout.control.lease
    if decision and not decision.approved_at:
        return f"“{decision.kind.in_words}” waits for a second person's approval"
    if decision:
        when = _when(min((at for at, _ in fresh_checks_due(change)), default=change.now))
        return f"“{decision.kind.in_words}” is approved, and its fresh check runs {when}"
    if lease:
        return f"we wait for the reply to a {lease.kind}, and give up on it {_when(lease.until)}"
    if (search := payout.control.restore_search) and search.awaits_word:
        partners = " and ".join(search.awaits_word)
        return f"{partners} cannot find it, which is no proof, so it waits for their written word under Recovery"
    if left := due_lookups(change):
        asking = f"we ask {left[0].partner} {_when(left[0].at)}"
        return f"it is neither sent nor stopped until every partner has been asked for it, and {asking}"
    if payout.watched and payout.state is State.QUEUED and change.context.is_recovering:
        return "its sender is not told to send it again until recovery has ended"
    if payout.control.resend_claim and payout.state in NOT_OVER:
        return "we wait for its sender to report the resend that it claimed"
    if payout.control.is_history and payout.state is State.QUEUED:
        return "it is imported history, so its sender is not told to send it again unless a person makes it current"
    if payout.reason is Reason.REFUNDED_IN_LEDGER:
        return "it is not sent, so cancel it or, if that refund is a mistake, reverse it in the ledger"
    if payout.resend_with:
        return _RESENDS[payout.resend_with]
    if payout.send_at and partner and payout.state is State.QUEUED:
        return _sending(payout, partner, payout.send_at, registry)
    if check_at:
        needs_a_person = payout.overdue or payout.state is State.DEAD_LETTER
        overdue = "it waits for a person to decide, while " if needs_a_person else ""
        return f"{overdue}we ask {partner} again {_when(check_at)}"
    if payout.send_at and partner:
        return _sending(payout, partner, payout.send_at, registry)
    if change.disputed:
        return "two people must mark it paid or not paid, unless the statement is wrong and is withdrawn"
    if _said_to_be_back(change):
        return "if that is true, two people must mark it not paid"
    if change.live or change.contested or payout.state is State.QUEUED:
        return f"{partner} cannot be checked, so a person must ask it"
    if payout.state is State.HELD and change.has_expired:
        return "it has expired, so it will not be sent"
    waits = {State.HELD: "it waits for approval", State.DEAD_LETTER: "it waits for a person to decide"}
    return waits.get(payout.state, "nothing more is sent")


def _sending(payout: Payout, partner: Partner, at: datetime, registry: PartnerRegistry) -> str:
    sent = "it is sent again under the same reference" if payout.state is State.UNSURE else f"it is sent to {partner}"
    if registry.profiles[partner.slug].paused:
        return f"{sent} once someone resumes sending"
    if partner.slug in registry.context.unavailable:
        return f"{sent} once the partner is up again"
    if network_holds.is_held_back(payout.id, clock.now()):
        return f"{sent} once the recipient's network is up again there"
    if holds.is_held_back(payout.id):
        return f"{sent} once the float is topped up"
    wait_until = models.PartnerThrottle.objects.filter(partner=partner).values_list("wait_until", flat=True).first()
    at = max(at, wait_until or at)
    return f"{sent} {_when(at) if at > clock.now() else 'as soon as its turn comes'}"


def _when(moment: datetime) -> str:
    now, local = timezone.localtime(clock.now()), timezone.localtime(moment)
    if local <= now:
        return "now"
    return dateformat.format(local, r"\a\t H:i:s" if local.date() == now.date() else r"\o\n j M \a\t H:i")


def _explain_unproven_not_found(payout: Payout) -> str:
    """Why a "not found" is not believed, and what the payout waits for. Empty, or sentences to follow another."""
    if (unproven := payout.control.unproven_not_found) is None or payout.state not in NOT_OVER:
        return ""
    transfer = payout.find_transfer(unproven.partner, unproven.reference)
    if transfer and transfer.evidence.decided_unpaid_at and not payout.control.in_restore_search:
        return ""
    partner = Partner.objects.filter(slug=unproven.partner).first() or unproven.partner
    waits_for = _WAITS_FOR.get((unproven.why, unproven.canary)) or _WAITS_FOR[unproven.why, None]
    said = f"{partner} says “not found”, but {unproven.why.in_words}."
    return f" {said} {waits_for.format(partner=partner, when=_when(unproven.ask_at))}"
