"""Recording what a claim has recovered, and writing off the rest."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Min
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from payouts.models import Claim
from payouts.owed.claims import credits, figures, settling
from payouts.owed.claims.forms import CreditForm, RecoveryByHandForm
from payouts.owed.claims.views import get_claim, report_outcome, step_page
from payouts.ui.access import acts_on, needs, reporting, user_of
from payouts.ui.forms import given_reason

CREDITS_PER_PAGE = 20
RECOVERED = "Recorded as recovered."


@needs("reconcile")
def recover(request: HttpRequest, claim_id: int) -> HttpResponse:
    """The credits to choose from, and the form for money that no statement shows."""
    claim = get_claim(claim_id)
    items = list(figures.items_of(claim))
    if not (room := settling.recoverable(items)):
        messages.error(request, f"Nothing is left to recover under {claim}.")
        return redirect(claim)
    currency = request.GET["currency"] if request.GET.get("currency") in room else min(room)
    first_day = claim.items.aggregate(first=Min("finding__day"))["first"]
    form = RecoveryByHandForm(request.POST or None, most=room[currency], currency=currency, first_day=first_day)
    if form.is_valid():
        with reporting(request):
            seen, user = request.POST.get("seen", ""), user_of(request)
            is_done = settling.recover_by_hand(claim, currency, **form.cleaned_data, seen=seen, user=user)
            report_outcome(request, RECOVERED, is_done=is_done)
        return redirect(claim)
    found = credits.credits_for(claim, [currency])
    if words := request.GET.get("words", "").replace("\0", "").strip():
        found = found.filter(words__icontains=words)
    return step_page(
        *(request, claim, form, "recover"),
        seen=request.POST.get("seen") or settling.version_token(items),
        currency=currency,
        currencies=sorted(room),
        words=words,
        credits=Paginator(found, CREDITS_PER_PAGE).get_page(request.GET.get("page")),
    )


@needs("reconcile")
def use_credit(request: HttpRequest, claim_id: int, statement_id: int, number: int) -> HttpResponse:
    claim, place = get_claim(claim_id), (statement_id, number)
    items = list(figures.items_of(claim))
    room = settling.recoverable(items)
    if (line := credits.credits_for(claim, list(room)).filter(pk=place).first()) is None:
        messages.error(request, settling.CREDIT_IS_USED)
        return redirect(claim)
    form = CreditForm(request.POST or None, most=min(line.unused, room[line.currency]), currency=line.currency)
    if form.is_valid():
        with reporting(request):
            seen, user = request.POST.get("seen", ""), user_of(request)
            is_done = settling.use_credit(claim, place, **form.cleaned_data, seen=seen, user=user)
            report_outcome(request, RECOVERED, is_done=is_done)
        return redirect(claim)
    return step_page(
        *(request, claim, form, "credit"),
        seen=request.POST.get("seen") or settling.version_token(items),
        line=line,
    )


@needs("reconcile")
@acts_on(Claim)
def write_off(request: HttpRequest, claim: Claim) -> None:
    reason, seen = given_reason(request.POST), request.POST.get("seen", "")
    is_done = settling.write_off(claim, reason=reason, seen=seen, user=user_of(request))
    report_outcome(request, "Written off.", is_done=is_done)
