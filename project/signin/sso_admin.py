"""The administrator's page for single sign-on: groups and their roles, and the people who wait to be confirmed."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import Group, User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.text import capfirst
from django.views.decorators.http import require_POST

from payouts import roles
from payouts.approvals import proposals
from payouts.approvals.admin import redirect_to_proposal
from payouts.models import Identity, ProposalKind
from payouts.ui.access import reporting, user_of
from payouts.ui.stale_forms import KeepsNewerChanges
from payouts.user_admin import access, group_mappings, identities, oidc
from payouts.user_admin.administrators import lock_access, passwords_work
from project.signin.admin_views import render_in_admin, require_administrator
from project.signin.sso import return_address


class GroupsField(forms.CharField):
    """One to a line, since a name such as CN=Payouts,OU=Groups has commas."""

    def to_python(self, value: Any) -> str:
        lines = (super().to_python(value) or "").splitlines()
        return "\r\n".join(sorted({line.strip() for line in lines} - {""}))


class _GroupFields(forms.Form):
    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.roles = {f"role_{role.pk}": role for role in roles.every_role()}
        for name, role in self.roles.items():
            self.fields[name] = GroupsField(
                label=capfirst(role.name),
                help_text=roles.describe(role),
                initial="\r\n".join(sorted(access.groups_of(role))),  # as a browser sends it
                required=False,
                max_length=2000,
                widget=forms.Textarea({"rows": 2, "spellcheck": "false"}),
            )

    def wanted(self) -> dict[Group, set[str]]:
        return {self.roles[name]: set(self.cleaned_data[name].splitlines()) for name in self.changed_data}


class GroupsForm(KeepsNewerChanges, _GroupFields):
    pass


def single_sign_on(request: HttpRequest) -> HttpResponse:
    require_administrator(request)
    if request.POST:
        lock_access()
    form = GroupsForm(request.POST or None)
    if form.is_valid():
        with reporting(request):
            proposal = group_mappings.change_mappings(form.wanted(), actor=user_of(request))
            if proposal and proposal.is_waiting:
                return redirect_to_proposal(request, proposal)
            messages.success(request, "Saved. People's roles follow it now.")
            return redirect("single_sign_on")
    waiting = proposals.waiting().filter(kind__in=[ProposalKind.IDENTITY, ProposalKind.GROUP_MAPPING])
    asked = {each.subject: each for each in waiting if each.kind == ProposalKind.IDENTITY}
    unconfirmed = Identity.objects.filter(is_confirmed=False, user__is_active=True).select_related("user")
    return render_in_admin(
        request,
        "user_admin/single_sign_on.html",
        title="Single sign-on",
        form=form,
        is_set_up=oidc.is_set_up(),
        issuer=settings.OIDC_ISSUER,
        return_address=return_address(),
        passwords_work=passwords_work(),
        proposals=[each for each in waiting if each.kind == ProposalKind.GROUP_MAPPING],
        newcomers=[
            (each.user, withheld, asked.get(each.user.username))
            for each in unconfirmed.order_by("user__username")
            if (withheld := identities.withheld_roles(each))
        ],
        unconnected=User.objects.filter(is_active=True)
        .exclude(identity__issuer=settings.OIDC_ISSUER)
        .order_by("username"),
    )


@require_POST
def confirm(request: HttpRequest, user_id: int) -> HttpResponse:
    require_administrator(request)
    identity = get_object_or_404(Identity, user=user_id)
    if not identity.is_confirmed:
        proposal = identities.propose_confirming(identity, actor=user_of(request))
        if proposal.is_waiting:
            return redirect_to_proposal(request, proposal)
    messages.success(request, f"{identity.user} is confirmed. Their roles follow their groups.")
    return redirect("single_sign_on")
