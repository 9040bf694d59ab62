"""Recalling a payout, and naming the payout that replaces it."""

from uuid import UUID

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from payouts import store
from payouts.models import Claim, Payout
from payouts.owed.claims import recalls, replacements
from payouts.owed.claims.forms import RecallForm, ReplacementForm
from payouts.owed.claims.views import get_claim, report_outcome, step_page
from payouts.policy.facts import NotAllowedError
from payouts.store.registry import load_registry
from payouts.ui.access import acts_on, needs, user_of


@needs("operate")
def recall(request: HttpRequest, payout_id: UUID) -> HttpResponse:
    payout = get_object_or_404(Payout.objects.select_related("partner"), id=payout_id)
    snapshot = store.get(str(payout_id))
    if obstacle := recalls.obstacle(snapshot, load_registry().context):
        messages.error(request, f"Nothing was done. {obstacle}")
        return redirect(payout)
    form = RecallForm(request.POST or None, payout=payout)
    if form.is_valid():
        try:
            seen = request.POST.get("seen", "")
            return redirect(recalls.ask_back(payout, **form.cleaned_data, seen=seen, user=user_of(request)))
        except NotAllowedError as error:
            form.add_error(None, f"Nothing was done. {error}")
    return render(request, "owed/claims/recall.html", {"payout": payout, "form": form, "seen": snapshot.version_token})


@needs("operate")
def name_replacement(request: HttpRequest, claim_id: int) -> HttpResponse:
    claim = get_claim(claim_id)
    if not claim.recall:
        raise Http404
    is_late = replacements.may_be_refunded(claim.recall.payout)
    initial = {"replacement": claim.recall.replacement}
    form = ReplacementForm(request.POST or None, may_be_refunded=is_late, initial=initial)
    if form.is_valid():
        try:
            is_done = replacements.propose(claim, form.cleaned_data["replacement"], user=user_of(request))
        except NotAllowedError as error:
            form.add_error("replacement", str(error))
        else:
            report_outcome(request, "Saved.", is_done=is_done)
            return redirect(claim)
    return step_page(request, claim, form, "replacement", may_be_refunded=is_late)


@needs("reconcile")
@acts_on(Claim)
def claim_again(request: HttpRequest, claim: Claim) -> Claim:
    if not claim.recall:
        raise Http404
    return recalls.claim_again(claim.recall, user=user_of(request))
