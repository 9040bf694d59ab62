"""What a person can do from a payout's page. The policy says what is offered, and checks again when it is done."""

from collections.abc import Callable
from typing import Any, NamedTuple
from uuid import UUID

from django import forms
from django.contrib import messages
from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from payouts import clock, models, store
from payouts.access import needs
from payouts.ids import new_id
from payouts.policy import decide
from payouts.policy.facts import Approve, CheckNow, Fact, NotAllowedError, Propose, Reject, Retry, Stop
from payouts.policy.snapshot import OpenDecision, Payout
from payouts.policy.states import DecisionKind, State
from payouts.policy.world import World
from payouts.review import decisions
from payouts.wakeups import wake_dispatchers

Given = dict[str, Any]


class ActionForm(forms.Form):
    """Each action requires some of these."""

    seen_events = forms.IntegerField()
    decision = forms.CharField(max_length=36)
    note = forms.CharField(label="Reason", max_length=500)
    evidence = forms.CharField(label="Evidence", max_length=4000)
    partner_reference = forms.CharField(label="The partner's reference", max_length=200)
    written_word = forms.BooleanField()


class Action(NamedTuple):
    permission: str
    requires: tuple[str, ...]
    fact: Callable[[str, Given], Fact]
    done: str


def _proposal(kind: DecisionKind) -> Callable[[str, Given], Fact]:
    def fact(actor: str, given: Given) -> Fact:
        decision = OpenDecision(
            id=new_id(clock.now()),
            kind=kind,
            proposed_by=actor,
            written_word=given["written_word"],
            partner_reference=given["partner_reference"],
        )
        return Propose(decision, given["seen_events"])

    return fact


def _stop(state: State) -> Callable[[str, Given], Fact]:
    return lambda actor, given: Stop(state, actor, given["note"], given["seen_events"])


_PROPOSED = "Proposed. It takes effect once a second person approves it."
ACTIONS = {
    "check": Action("operate", (), lambda actor, _: CheckNow(actor), "The partner is being asked."),
    "retry": Action(
        "operate", ("seen_events",), lambda actor, given: Retry(actor, given["seen_events"]), "Queued again."
    ),
    "fail": Action("operate", ("seen_events", "note"), _stop(State.FAILED), "Failed. The caller is told."),
    "cancel": Action("operate", ("seen_events", "note"), _stop(State.CANCELLED), "Cancelled. The caller is told."),
    "mark_paid": Action(
        "operate", ("seen_events", "evidence", "partner_reference"), _proposal(DecisionKind.PAID), _PROPOSED
    ),
    "mark_not_paid": Action("operate", ("seen_events", "evidence"), _proposal(DecisionKind.NOT_PAID), _PROPOSED),
    "approve": Action("approve", ("decision",), lambda actor, given: Approve(given["decision"], actor), "Approved."),
    "reject": Action("operate", ("decision",), lambda actor, given: Reject(given["decision"], actor), "Rejected."),
}


def offered(payout: Payout, user: User | AnonymousUser, world: World) -> set[str]:
    """Found by trying each action on the policy, and writing nothing."""
    decision = payout.course.decision
    given = {
        "seen_events": None,
        "decision": decision.id if decision else "",
        "note": "",
        "partner_reference": "",
        "written_word": False,
    }
    names = set()
    for name, action in ACTIONS.items():
        if user.has_perm(f"payouts.{action.permission}"):
            try:
                if decide(payout, [action.fact(user.username, given)], world, clock.now()).rows:
                    names.add(name)
            except NotAllowedError:
                continue
    return names


@require_POST
@needs("view_payout")
def act(request: HttpRequest, payout_id: UUID, action: str) -> HttpResponse:
    payout, user = get_object_or_404(models.Payout, id=payout_id), request.user
    if (chosen := ACTIONS.get(action)) is None:
        raise Http404
    if not (isinstance(user, User) and user.has_perm(f"payouts.{chosen.permission}")):
        raise PermissionDenied
    form = ActionForm(request.POST)
    for name, field in form.fields.items():
        field.required = name in chosen.requires
    if not form.is_valid():
        messages.error(request, " ".join(f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items()))
        return redirect(payout)

    fact = chosen.fact(user.username, form.cleaned_data)
    try:
        if isinstance(fact, Propose):
            decisions.propose(payout_id=str(payout_id), fact=fact, user=user, evidence=form.cleaned_data["evidence"])
        elif isinstance(fact, Approve):
            decisions.approve(payout_id=str(payout_id), fact=fact, user=user)
        else:
            store.apply(str(payout_id), fact)
    except NotAllowedError as error:
        messages.error(request, str(error))
    else:
        wake_dispatchers()
        messages.success(request, chosen.done)
    return redirect(payout)
