"""What a payout's page says first: what is known, why, and what happens next and when."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from django.utils import timezone

from partners.errors import ErrorCode
from partners.models import Partner
from payouts import models
from payouts.base import clock
from payouts.base.periods import day_in_words, moment_in_words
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


class StatusText(NamedTuple):
    """Each part is whole sentences."""

    known: str
    why: str = ""
    next_steps: str = ""  # empty where the payout is over

    def __str__(self) -> str:
        return _joined(self.known, self.why, self.next_steps and f"Next: {self.next_steps}")


PARKED = StatusText(
    "The state shown here may be out of date.",
    "This payout hit a bug in Payout Desk and is set aside. The partner's replies are kept in its history.",
    "We try it again every ten minutes.",
)

_KNOWN = {
    State.HELD: "This is held, and no money has moved.",
    State.QUEUED: "No money has moved yet.",
    State.SENDING: "This is being sent to {partner}.",
    State.PENDING: "{partner} has accepted this, and has not yet said if it was paid.",
    State.PAID: "The recipient was paid.",
    State.RETURNED: "This was paid, and the money came back.",
    State.UNSURE: "We don't know if this was paid.",
    State.DEAD_LETTER: "This was not paid, and no money has moved.",
    State.FAILED: "This failed, and no money moved.",
    State.CANCELLED: "This was cancelled, and no money moved.",
}
_WHY = {
    Reason.IN_DOUBT: "No reply has shown whether {partner} received it.",
    Reason.VANISHED: "{partner} accepted it, and now cannot find it.",
    Reason.MISMATCH: "The partner says that it paid another amount, currency or account.",
    Reason.UNCONFIRMED_FAILURE: "The partner said that it failed, but no check has confirmed that.",
    Reason.REVIVED: "A transfer that we had closed may still be paid.",
    Reason.DISPUTED: "The partner's statement has shown a debit for it, but its replies do not say that it paid.",
    Reason.CLAIMED: "Your system said that it would send it again, and has not reported doing so.",
    Reason.PAYMENT_WITHDRAWN: "The evidence that it was paid was taken back.",
    Reason.HALTED: "Sending was stopped while the payout was in question.",
    Reason.MARKED_NOT_PAID: "People decided, on evidence, that it was not paid.",
    Reason.EXPIRED: "It expired before it could be paid.",
    Reason.OUT_OF_ATTEMPTS: "It has used all the attempts that the partner's settings allow.",
    Reason.FAILED_REPEATEDLY: "Three transfers of it failed.",
    Reason.OUT_OF_TRANSFERS: "No partner took its last eight transfers, and it cannot have another.",
    Reason.RESTORED: "The database was restored from a backup.",
    Reason.FAILED_UNSEEN: (
        "Its transfer failed around the time when the database was restored. The customer may have been refunded."
    ),
    Reason.MAYBE_RESENT: "The database was restored, and may have lost a resend of it.",
    Reason.RECALLED: "We asked to have it back.",
    Reason.NO_ROUTE: "No partner has a route for it any more.",
    Reason.REFUNDED_IN_LEDGER: "The ledger shows that the customer was refunded.",
    Reason.REFUND_WITHDRAWN: "The ledger showed that the customer was refunded, and no longer does.",
    Reason.IN_FILE: "It came in a payout file.",
    Reason.OVER_CEILING: "It is over the ceiling for its currency.",
    Reason.OVER_DAILY_TOTAL: "It would take its API key past the day's total.",
}
_RESENDS = {
    ResendWith.SAME_REFERENCE: "Your system may now send it again, under the same reference only.",
    ResendWith.NEW_REFERENCE: "Your system may now send it again, under a new reference.",
}
_WRITTEN_WORD = "ask {partner} to answer in writing."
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
    (NotFoundDoubt.AGE, CanaryOutcome.MISSING): (
        f"It cannot find an older transfer that it once had, so {_WRITTEN_WORD}"
    ),
    (NotFoundDoubt.AGE, CanaryOutcome.NONE_KNOWN): (
        f"We know of no older transfer to test that with, so {_WRITTEN_WORD}"
    ),
    (NotFoundDoubt.CLOCK, None): "We believe it if {partner} says the same {when}.",
}
_A_PERSON_DECIDES = "It is not sent again until a person decides what to do with it."


def status_of(
    payout: Payout, partner: Partner | None, case: models.PayoutCase | None, registry: PartnerRegistry
) -> StatusText:
    if payout.reason is Reason.PARKED:
        return PARKED
    change = Change(payout, payout, registry.context, clock.now())
    known, why = _what_is_known(change, partner)
    chase = ""
    if case and case.waits_on(payout.state, payout.partner) and case.chase_on:
        chase = f"Chase ticket {case.ticket} with {partner} on {day_in_words(case.chase_on)}."
    step = _next_step(change, partner, registry, has_ticket=bool(chase))
    return StatusText(
        known,
        _joined(why, _explain_unproven_not_found(payout), "" if step else "Nothing more is sent."),
        _joined(step, *_restrictions(payout), chase),
    )


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _what_is_known(change: Change, partner: Partner | None) -> tuple[str, str]:
    """The answer to "was it paid?", and why. Where the state alone would mislead, the answer says so."""
    payout, control = change.payout, change.payout.control
    known = _KNOWN[payout.state].format(partner=partner)
    if control.paid_outside and payout.state is State.PAID:
        return "The recipient was paid another way.", ""
    if control.paid_outside:
        return known, "The recipient was paid another way."
    if control.in_restore_search and not change.live:
        return "This may have been sent already.", "The database was restored from a backup, which may not show that."
    if control.start_check and not change.live:
        return "This was waiting when the database restarted.", ""
    if payout.state in (State.QUEUED, State.DEAD_LETTER) and may_have_resent(change) and not change.disputed:
        why = "A restore may have lost a resend that paid it. Look in your own system before you decide anything."
        return "This may have been paid.", why
    if change.contested:
        return "The partner's replies disagree.", f"{partner} said that it paid, and then that it failed."
    if change.disputed and payout.state not in (State.UNSURE, State.PAID):
        why = f"We have it as {payout.state.in_words}, but the partner's statement shows a debit with no refund."
        return "This may have been paid.", why
    if back := _said_to_be_back(change):
        who = "your system" if back.return_reported else "a statement"
        return "The money may have come back.", f"We have it as paid, but {who} says that it came back."
    if control.recalled:
        return _of_recall(payout), ""
    if payout.returned_amount not in (None, payout.amount):
        part = f"{payout.returned_amount:,} of the {payout.amount:,} {payout.currency}"
        return f"This was paid, and {part} came back.", ""
    if control.stopped and change.live:
        return f"This was {payout.state}, but a transfer may still be paid.", ""
    if control.stopped and control.refunded and payout.is_refund_withdrawn:
        return known, "Your system was not asked to refund it, since the ledger once showed a refund."
    if control.stopped and control.refunded:
        return known, "The customer had already been refunded."
    if control.said_paid_outside and payout.state is State.DEAD_LETTER:
        known = "No partner has paid this."
    return known, _why(payout).format(partner=partner)


def _of_recall(payout: Payout) -> str:
    if (back := payout.returned_amount) is None:
        return "This was paid to the wrong account, and is recalled."
    part = "the money" if back == payout.amount else f"{back:,} of the {payout.amount:,} {payout.currency}"
    return f"This was recalled at our request, and {part} came back."


def _said_to_be_back(change: Change) -> Evidence | None:
    return next((each.evidence for each in change.paid if is_said_to_be_back(each.evidence)), None)


def _why(payout: Payout) -> str:
    if payout.reason and not (payout.reason is Reason.IN_DOUBT and payout.error_code):
        return _WHY[payout.reason]
    if payout.error_code is None or payout.error_code is ErrorCode.DUPLICATE:
        return ""
    if payout.loaded_by and payout.error_code is ErrorCode.UNRECOGNISED and not payout.reply:
        return ""  # there was no reply to recognise
    return payout.error_code.meaning


def _restrictions(payout: Payout) -> Iterator[str]:
    """Whatever else limits what may happen to it."""
    control = payout.control
    if control.refunded and not control.stopped and payout.state is not State.PAID:
        yield "It is never sent again, since the customer was refunded."
    if control.replaced_by:
        yield f"Do not refund it or send it again, since {control.replaced_by} replaced it."
    elif payout.is_refunded_in_ledger and payout.state in NOT_OVER and payout.reason is not Reason.REFUNDED_IN_LEDGER:
        yield "Nothing more is sent, since the ledger shows that the customer was refunded."
    elif payout.is_refund_withdrawn and payout.state in NOT_OVER and not control.decision:
        since = "" if payout.reason is Reason.REFUND_WITHDRAWN else ", since the ledger once showed a refund"
        yield f"Only two people can have it sent{since}."
    if request := control.stop_request:
        yield f"It will be {request.state}, as {request.actor} asked, unless it turns out paid."
    if control.said_paid_outside and not (control.decision or payout.state is State.PAID):
        yield "It is not sent again, since someone has said that it was paid another way."


def _next_step(change: Change, partner: Partner | None, registry: PartnerRegistry, *, has_ticket: bool) -> str:
    """Empty where there is none."""
    payout, decision = change.payout, change.payout.control.decision
    check_at, lease = next_check(change), payout.control.lease
    ask_support = "" if has_ticket else f"Ask the support team of {partner} what happened to it."
    if decision and not decision.approved_at:
        return f"A second person must approve “{decision.kind.in_words}”."
    if decision:
        when = _when(min((at for at, _ in fresh_checks_due(change)), default=change.now))
        return f"“{decision.kind.in_words}” is approved. Before it takes effect, we check with the partner {when}."
    if lease:
        return f"We are waiting for the reply to a {lease.kind}. We stop waiting {_when(lease.until)}."
    if (search := payout.control.restore_search) and search.awaits_word:
        partners = " and ".join(search.awaits_word)
        return f"{partners} cannot find it, which is no proof. Ask for their written word, and enter it under Recovery."
    if left := due_lookups(change):
        asking = f"We ask {left[0].partner} {_when(left[0].at)}."
        return f"It is neither sent nor stopped until every partner has been asked for it. {asking}"
    if payout.watched and payout.state is State.QUEUED and change.context.is_recovering:
        return "Your system is not told to send it again until recovery has ended."
    if payout.control.resend_claim and payout.state in NOT_OVER:
        return "We are waiting for your system to report the resend that it claimed."
    if payout.control.is_history and payout.state is State.QUEUED:
        return "It is imported history. Your system is not told to send it again unless a person makes it current."
    if payout.reason is Reason.REFUNDED_IN_LEDGER:
        return "It is not sent, so cancel it. If that refund is a mistake, reverse it in the ledger instead."
    if payout.resend_with:
        return _RESENDS[payout.resend_with]
    if payout.send_at and partner and payout.state is State.QUEUED:
        return _sending(payout, partner, payout.send_at, registry)
    if check_at:
        for_a_person = _A_PERSON_DECIDES if payout.state is State.DEAD_LETTER else ask_support if payout.overdue else ""
        return _joined(for_a_person, f"We check with {partner} again {_when(check_at)}.")
    if payout.send_at and partner:
        return _sending(payout, partner, payout.send_at, registry)
    if change.disputed:
        return "Two people must mark it paid or not paid. If the statement is wrong, withdraw it instead."
    if _said_to_be_back(change):
        return "If that is true, two people must mark it not paid."
    if change.live or change.contested or payout.state is State.QUEUED:
        return _joined(f"We cannot check with {partner} automatically.", ask_support)
    if payout.state is State.HELD and change.has_expired:
        return "It has expired, so it will not be sent."
    return {State.HELD: "It waits for approval.", State.DEAD_LETTER: _A_PERSON_DECIDES}.get(payout.state, "")


def _sending(payout: Payout, partner: Partner, at: datetime, registry: PartnerRegistry) -> str:
    send = "We send it again under the same reference" if payout.state is State.UNSURE else f"We send it to {partner}"
    if registry.profiles[partner.slug].paused:
        return f"{send} once someone resumes sending."
    if partner.slug in registry.context.unavailable:
        return f"{send} once the partner is up again."
    if network_holds.is_held_back(payout.id, clock.now()):
        return f"{send} once the recipient's network is up again there."
    if holds.is_held_back(payout.id):
        return f"{send} once the float is topped up."
    wait_until = models.PartnerThrottle.objects.filter(partner=partner).values_list("wait_until", flat=True).first()
    at = max(at, wait_until or at)
    return f"{send} {_when(at) if at > clock.now() else 'as soon as its turn comes'}."


def _when(moment: datetime) -> str:
    now, local = timezone.localtime(clock.now()), timezone.localtime(moment)
    if local <= now:
        return "now"
    return f"at {local:%H:%M}" if local.date() == now.date() else f"on {moment_in_words(moment)}"


def _explain_unproven_not_found(payout: Payout) -> str:
    """Why a "not found" is not believed, and what the payout waits for."""
    if (unproven := payout.control.unproven_not_found) is None or payout.state not in NOT_OVER:
        return ""
    transfer = payout.find_transfer(unproven.partner, unproven.reference)
    if transfer and transfer.evidence.decided_unpaid_at and not payout.control.in_restore_search:
        return ""
    partner = Partner.objects.filter(slug=unproven.partner).first() or unproven.partner
    waits_for = _WAITS_FOR.get((unproven.why, unproven.canary)) or _WAITS_FOR[unproven.why, None]
    said = f"{partner} says “not found”, but {unproven.why.in_words}."
    return f"{said} {waits_for.format(partner=partner, when=_when(unproven.ask_at))}"
