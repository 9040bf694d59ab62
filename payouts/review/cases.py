"""Handing payouts between people. Each function edits a case, and returns its line for the audit log."""

from collections.abc import Callable

from django.contrib.auth.models import User

from payouts.models import Case
from payouts.policy.facts import NotAllowedError
from payouts.policy.operator_actions import require_state
from payouts.policy.snapshot import Payout
from payouts.policy.states import NOT_OVER, State
from payouts.review.action_input import ActionInput

Edit = Callable[[Case, Payout, ActionInput, User], tuple[str, str]]


def claim(case: Case, payout: Payout, given: ActionInput, user: User) -> tuple[str, str]:
    _refuse_if_over(payout)
    if case.assignee:
        raise NotAllowedError("You have it already." if case.assignee == user else f"{case.assignee} has it.")
    case.assignee = user
    return "payout.claimed", ""


def assign(case: Case, payout: Payout, given: ActionInput, user: User) -> tuple[str, str]:
    _refuse_if_over(payout)
    case.assignee = User.objects.filter(username=given.assignee).first()
    return "payout.assigned", f"To {case.assignee or 'nobody'}."


def wait(case: Case, payout: Payout, given: ActionInput, user: User) -> tuple[str, str]:
    """It is left to whoever is on shift when the answer comes, or the day to chase."""
    if not payout.overdue:
        require_state(payout, State.UNSURE, State.DEAD_LETTER)
    case.assignee, case.ticket, case.chase_on, case.asked_in = None, given.ticket, given.chase_on, payout.state
    return "payout.waiting_on_the_partner", f"Ticket {given.ticket}, to chase on {given.chase_on}. {given.reason}"


def stop_waiting(case: Case, payout: Payout, given: ActionInput, user: User) -> tuple[str, str]:
    if case.asked_in != payout.state:
        raise NotAllowedError("It is not waiting on the partner.")
    case.asked_in = None
    return "payout.no_longer_waiting", f"Ticket {case.ticket}."


def note(case: Case, payout: Payout, given: ActionInput, user: User) -> tuple[str, str]:
    return "payout.note", given.reason


def _refuse_if_over(payout: Payout) -> None:
    if not payout.overdue:
        require_state(payout, *NOT_OVER)
