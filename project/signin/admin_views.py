"""The administrator's pages: the first steps, and the security settings."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db.models import Count, Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from payouts.approvals.admin import redirect_to_proposal
from payouts.base import clock
from payouts.models import Installation, LoginAttempt
from payouts.pages.first_steps import steps_for
from payouts.ui.access import reporting, user_of
from payouts.ui.stale_forms import KeepsNewerChanges
from payouts.user_admin import oidc
from payouts.user_admin.admin import may_manage
from payouts.user_admin.security import LABELS, change_settings, propose_two_step_reset
from project.signin import throttling

MAX_GUESSES_LISTED = 20


class SecurityForm(KeepsNewerChanges, forms.Form):
    requires_two_step = forms.BooleanField(
        required=False,
        label=LABELS["requires_two_step"],
        help_text="Whoever lacks it must set it up before seeing another page, even in a session that is open now.",
    )
    requires_sso = forms.BooleanField(
        required=False,
        label=LABELS["requires_sso"],
        help_text="Whoever has not connected single sign-on is signed out, and needs a new sign-in link. "
        "If it ever stops working, “payoutdesk resetsignin --password USER” on the server is the way back in.",
    )
    keep_replies_days = forms.IntegerField(
        required=False,
        min_value=7,
        max_value=36_500,
        label=LABELS["keep_replies_days"],
        help_text="Counted from a finished payout's last event. Empty keeps them for ever. A purge cannot be undone. "
        "Replies behind a decision or a discrepancy are always kept, and so is how each reply was read.",
    )
    keep_personal_data_days = forms.IntegerField(
        required=False,
        min_value=90,  # a late return, and the warning of a likely duplicate, both need the account
        max_value=36_500,
        label=LABELS["keep_personal_data_days"],
        help_text="After this, a finished payout's personal data is erased for good. Its amount and reference stay. "
        "Counted from its last event. Empty keeps them for ever.",
    )


def first_steps(request: HttpRequest) -> HttpResponse:
    require_administrator(request)
    user = user_of(request)
    context = {"steps": steps_for(user), "has_two_step": hasattr(user, "authenticator")}
    return render_in_admin(request, "admin/first_steps.html", title="First steps", **context)


def security(request: HttpRequest) -> HttpResponse:
    require_administrator(request)
    stored = Installation.objects.select_for_update() if request.POST else Installation.objects.all()
    form = SecurityForm(request.POST or None, initial=stored.values(*SecurityForm.base_fields).get())
    if not oidc.is_set_up():
        del form.fields["requires_sso"]
    if form.is_valid():
        with reporting(request):
            wanted = {name: form.cleaned_data[name] for name in form.changed_data}
            proposal = change_settings(wanted, actor=user_of(request))
            if proposal and proposal.is_waiting:
                return redirect_to_proposal(request, proposal)
            messages.success(request, "Saved.")
        return redirect("security")
    people = User.objects.filter(is_active=True).select_related("authenticator").order_by("username")
    recent = LoginAttempt.objects.filter(at__gt=clock.now() - throttling.LONG_WINDOW).values("user__username", "source")
    return render_in_admin(
        request,
        "admin/security.html",
        title="Security",
        form=form,
        people=[(person, _may_reset(request, person)) for person in people],
        guesses=recent.annotate(count=Count("*"), last=Max("at")).order_by("-last")[:MAX_GUESSES_LISTED],
    )


@require_POST
def lift_throttling(request: HttpRequest) -> HttpResponse:
    require_administrator(request)
    throttling.lift(user_of(request))
    messages.success(request, "Everyone can try again now.")
    return redirect("security")


@require_POST
def reset_two_step(request: HttpRequest, user_id: int) -> HttpResponse:
    require_administrator(request)
    person = get_object_or_404(User, pk=user_id)
    if not _may_reset(request, person):
        raise PermissionDenied
    if hasattr(person, "authenticator"):
        proposal = propose_two_step_reset(person.authenticator, actor=user_of(request))
        if proposal.is_waiting:
            return redirect_to_proposal(request, proposal)
    messages.success(request, f"{person} is signed out everywhere, and can set up two-step sign-in afresh.")
    return redirect("security")


def _may_reset(request: HttpRequest, person: User) -> bool:
    """One's own takes a code."""
    return person != request.user and may_manage(request, person)


def require_administrator(request: HttpRequest) -> None:
    if not request.user.has_perm("auth.change_user"):
        raise PermissionDenied


def render_in_admin(request: HttpRequest, template: str, **context: Any) -> HttpResponse:
    return render(request, template, admin.site.each_context(request) | context)
