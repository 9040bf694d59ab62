"""The screen for one person's data. A number is always posted, so that no address, log or history holds it."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.text import slugify
from django.views.decorators.http import require_POST

from payouts.models import Erasure, Installation, LegalHold
from payouts.personal_data import actions
from payouts.personal_data.erasing import ErasureReport
from payouts.personal_data.people import DataSubject
from payouts.policy.facts import NotAllowedError
from payouts.ui.access import needs, reporting, user_of
from payouts.ui.forms import given_reason

MAX_RECENT = 20


class AccountForm(forms.Form):
    account = forms.CharField(
        label="Mobile number or account number",
        widget=forms.TextInput({"autocomplete": "off"}),
        help_text="The whole number, such as +260761234567. The audit log notes that you looked, without the number.",
    )
    name = forms.CharField(
        required=False,
        widget=forms.TextInput({"autocomplete": "off"}),
        help_text="Needed only where two banks have given this number to two people.",
    )

    def clean(self) -> None:
        if not self.errors:
            try:
                self.person = DataSubject(self.cleaned_data["account"], self.cleaned_data["name"])
            except NotAllowedError as error:
                self.add_error("account", str(error))


@needs("erase")
def page(request: HttpRequest) -> HttpResponse:
    form = AccountForm(request.POST or None)
    erasures = Erasure.objects.order_by("-pk")
    if not form.is_valid():
        context: dict[str, Any] = {
            "form": form,
            "erasures": erasures[:MAX_RECENT],
            "holds": LegalHold.objects.order_by("-pk"),
            "days": Installation.objects.get().keep_personal_data_days,
        }
        return render(request, "personal_data/start.html", context)
    person, user, step = form.person, user_of(request), request.POST.get("step")
    with reporting(request):
        if step == "export":
            response = HttpResponse(actions.export(person, user), "application/json; charset=utf-8")
            response["Content-Disposition"] = f'attachment; filename="{slugify(person.pseudonym)}.json"'
            return response
        if step == "hold":
            actions.place_hold(person, reason=given_reason(request.POST), user=user)
            messages.success(request, "The legal hold is in place. Nothing of this account is erased or purged.")
            return redirect("personal_data")
        if step == "erase":
            proposal = actions.propose_erasure(person, reason=given_reason(request.POST), user=user)
            if proposal.is_waiting:
                return redirect(proposal)
            return redirect("erasure", erasures.filter(pseudonym=person.pseudonym)[0].pk)
    context = {
        "person": person,
        "report": actions.look_up(person, user),
        "holds": person.legal_holds(),
        "erasures": erasures.filter(pseudonym=person.pseudonym)[:MAX_RECENT],
    }
    return render(request, "personal_data/person.html", context)


@needs("erase")
def show_erasure(request: HttpRequest, erasure_id: int) -> HttpResponse:
    erasure = get_object_or_404(Erasure, pk=erasure_id)
    return render(request, "personal_data/erasure.html", {"erasure": erasure, "report": ErasureReport.of(erasure)})


@needs("erase")
@require_POST
def lift_hold(request: HttpRequest, hold_id: int) -> HttpResponse:
    hold = get_object_or_404(LegalHold, pk=hold_id)
    with reporting(request):
        return redirect(actions.propose_lifting(hold, reason=given_reason(request.POST), user=user_of(request)))
    return redirect("personal_data")
