"""Everything that a person can do to a payout, on its page or in bulk."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from django.contrib.auth.models import User

from payouts.base.periods import day_in_words
from payouts.models import PayoutCase
from payouts.policy import facts
from payouts.policy.facts import NotAllowedError
from payouts.policy.operator_actions import require_state
from payouts.policy.snapshot import Payout
from payouts.policy.states import NOT_OVER, DecisionKind, State
from payouts.review import forms
from payouts.review.forms import ActionInput

_STOPS = "It is never sent again, and your system is told, so that it can refund the customer."
_CHECKED = "We first check with the partner, and change nothing if its answer disagrees."

# Hands a payout between people: it edits the case, and returns the action and the detail for the audit log.
CaseEdit = Callable[[PayoutCase, Payout, ActionInput, User], tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class PayoutAction:
    """It does one of three things: tells the policy a fact, proposes a decision, or edits the payout's case."""

    title: str
    effect: str
    done: str = "Proposed. It takes effect once a second person approves it."
    form: type[forms.ActionForm] = forms.ActionForm
    fact: Callable[[str, ActionInput], facts.Fact] | None = None
    decision: DecisionKind | None = None
    edit: CaseEdit | None = None
    permission: str = "operate"
    is_final: bool = False
    sends: bool = False
    cannot_wait: bool = False  # for a second person, even in bulk
    of_one_partner: bool = False  # it records what a partner said, which says nothing of another's payouts
    offered_in: Collection[State] = tuple(State)  # where the policy allows more than is useful

    @property
    def asks_nothing(self) -> bool:
        return not self.form.base_fields

    @property
    def takes_two_in_bulk(self) -> bool:
        return not (self.edit or self.cannot_wait)


def _claim(case: PayoutCase, payout: Payout, given: ActionInput, user: User) -> tuple[str, str]:
    _refuse_if_over(payout)
    if case.assignee:
        raise NotAllowedError("You have it already." if case.assignee == user else f"{case.assignee} has it.")
    case.assignee = user
    return "payout.claimed", ""


def _assign(case: PayoutCase, payout: Payout, given: ActionInput, user: User) -> tuple[str, str]:
    _refuse_if_over(payout)
    case.assignee = User.objects.filter(username=given.assignee).first()
    return "payout.assigned", f"To {case.assignee or 'nobody'}."


def _wait(case: PayoutCase, payout: Payout, given: ActionInput, user: User) -> tuple[str, str]:
    """It is left to whoever is on shift when the answer comes, or the day to chase."""
    if not payout.overdue:
        require_state(payout, State.UNSURE, State.DEAD_LETTER)
    replaced = ""
    if case.waits_on(payout.state, payout.partner) and case.ticket != given.ticket:
        if not given.replaces_ticket or given.seen_ticket not in (None, case.ticket):
            raise NotAllowedError(already_waits(case))
        replaced = f" It replaces ticket {case.ticket}."
    case.assignee, case.ticket, case.chase_on = None, given.ticket, given.chase_on
    case.asked_in, case.asked_of = payout.state, payout.partner
    day = day_in_words(given.chase_on) if given.chase_on else ""  # none while we only try whether it is allowed
    detail = f"Ticket {given.ticket}, to chase on {day}.{replaced} {given.reason}"
    return "payout.waiting_on_the_partner", detail


def already_waits(case: PayoutCase) -> str:
    return f"It already waits on ticket {case.ticket}."


def _stop_waiting(case: PayoutCase, payout: Payout, given: ActionInput, user: User) -> tuple[str, str]:
    if not case.waits_on(payout.state, payout.partner):
        raise NotAllowedError("It is not waiting on the partner.")
    case.asked_in = None
    return "payout.no_longer_waiting", f"Ticket {case.ticket}."


def _note(case: PayoutCase, payout: Payout, given: ActionInput, user: User) -> tuple[str, str]:
    return "payout.note", given.reason


def _refuse_if_over(payout: Payout) -> None:
    if not payout.overdue:
        require_state(payout, *NOT_OVER)


def _retry(actor: str, given: ActionInput) -> facts.Fact:
    return facts.Retry(actor, given.partner, reason=given.reason, seen=given.seen)


def _stop(state: State) -> Callable[[str, ActionInput], facts.Fact]:
    return lambda actor, given: facts.Stop(state, actor, reason=given.reason, seen=given.seen)


def _decision(kind: DecisionKind, effect: str, form: type[forms.ActionForm]) -> PayoutAction:
    of_one_partner = kind in (DecisionKind.PAID, DecisionKind.NOT_PAID)
    return PayoutAction(title=kind.in_words, effect=effect, form=form, decision=kind, of_one_partner=of_one_partner)


ACTIONS = {
    # The approver is the second person already, so these wait for no other.
    "release": PayoutAction(
        title="Approve and send",
        effect="The payout is no longer held, and is sent.",
        done="Approved.",
        fact=lambda actor, given: facts.Release(actor, reason=given.reason, seen=given.seen),
        permission="approve",
        sends=True,
        cannot_wait=True,
    ),
    "turn_down": PayoutAction(
        title="Reject",
        effect=f"It is cancelled. {_STOPS}",
        done="Rejected. Your system is told.",
        form=forms.ReasonForm,
        fact=_stop(State.CANCELLED),
        cannot_wait=True,
        offered_in=[State.HELD],
        is_final=True,
    ),
    "retry": PayoutAction(
        title="Retry",
        effect="The payout is sent again as a new transfer. If needed, we first check with the partner.",
        done="Queued again.",
        fact=_retry,
        sends=True,
    ),
    "check": PayoutAction(
        title="Check now",
        effect="We ask the partner for its status. This moves no money.",
        done="The partner is being asked.",
        fact=lambda actor, given: facts.CheckNow(actor, reason=given.reason),
        cannot_wait=True,
    ),
    "mark_paid": _decision(DecisionKind.PAID, f"The payout is marked as paid. {_CHECKED}", forms.PaidForm),
    "mark_not_paid": _decision(
        DecisionKind.NOT_PAID,
        f"The payout becomes a dead letter, which you can retry or fail. {_CHECKED}",
        forms.NotPaidForm,
    ),
    "never_send": PayoutAction(
        title="Never send again",
        effect="Use this if the customer was refunded. Checks go on, and an urgent alert opens if it turns out paid.",
        done="It is never sent again. Checks go on.",
        form=forms.ReasonForm,
        fact=lambda actor, given: facts.NeverSend(actor, reason=given.reason),
        cannot_wait=True,
        offered_in=[State.UNSURE, State.PENDING, State.QUEUED, State.DEAD_LETTER],
        is_final=True,
    ),
    "send_again": _decision(
        DecisionKind.SEND_AGAIN,
        "It is sent as a new transfer, after a fresh check. First make sure that it was neither paid nor refunded.",
        forms.EvidenceForm,
    ),
    "make_current": PayoutAction(
        title="Make it current",
        effect="It was imported as history. From now on your system is told when to send it again, or to refund it.",
        done="It is now treated as a current payout.",
        form=forms.ReasonForm,
        fact=lambda actor, given: facts.MakeCurrent(actor, reason=given.reason, seen=given.seen),
    ),
    "correct_recipient": _decision(
        DecisionKind.CORRECT_RECIPIENT, "The payout is sent to the new details, as a new transfer.", forms.RecipientForm
    ),
    "send_through": PayoutAction(
        title="Send through another partner",
        effect="It is sent there as a new transfer. If needed, we first check with its present partner.",
        done="Queued at the other partner.",
        form=forms.PartnerChoiceForm,
        fact=_retry,
        sends=True,
    ),
    "paid_outside": _decision(
        DecisionKind.PAID_OUTSIDE,
        "The recipient was paid another way, so it is never sent again.",
        forms.PaidOutsideForm,
    ),
    "move": PayoutAction(
        title="Move to another partner",
        effect="It waits for that partner instead. If needed, we first check with its present partner.",
        done="Moved.",
        form=forms.PartnerChoiceForm,
        fact=lambda actor, given: facts.MoveToPartner(actor, given.partner, reason=given.reason, seen=given.seen),
    ),
    "fail": PayoutAction(
        title="Fail",
        effect=_STOPS,
        done="Failed. Your system is told.",
        form=forms.ReasonForm,
        fact=_stop(State.FAILED),
        is_final=True,
    ),
    "cancel": PayoutAction(
        title="Cancel",
        effect=_STOPS,
        done="Cancelled. Your system is told.",
        form=forms.ReasonForm,
        fact=_stop(State.CANCELLED),
        offered_in=[State.QUEUED],
        is_final=True,
    ),
    "approve": PayoutAction(
        title="Approve",
        effect="We check with the partner, and the decision takes effect if its answer allows.",
        done="Approved.",
        form=forms.DecisionForm,
        fact=lambda actor, given: facts.Approve(given.decision, actor, reason=given.reason),
        permission="approve",
    ),
    "reject": PayoutAction(
        title="Reject",
        effect="The payout goes on as it was.",
        done="The decision is dropped.",
        form=forms.RejectionForm,
        fact=lambda actor, given: facts.Reject(given.decision, actor, reason=given.reason),
    ),
    "claim": PayoutAction(
        title="Assign to me", effect="Shows others that you are dealing with it.", done="It is yours.", edit=_claim
    ),
    "assign": PayoutAction(
        title="Assign",
        effect="Shows who is dealing with it.",
        done="Assigned.",
        form=forms.AssignForm,
        edit=_assign,
    ),
    "wait": PayoutAction(
        title="Wait on the partner",
        effect="Use this once you have asked the partner. It comes back on the day to chase, and checks go on.",
        done="It is waiting on the partner.",
        form=forms.WaitForm,
        edit=_wait,
        of_one_partner=True,
    ),
    "stop_waiting": PayoutAction(
        title="Stop waiting",
        effect="It is back in its queue.",
        done="It is back in its queue.",
        edit=_stop_waiting,
    ),
    "note": PayoutAction(
        title="Add a note",
        effect="The note stays in the payout's history, and cannot be removed.",
        done="Noted.",
        form=forms.NoteForm,
        edit=_note,
    ),
}
