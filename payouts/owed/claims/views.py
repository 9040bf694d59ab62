"""One claim's page, its letter and its sheet, and the steps that move no money."""

from datetime import timedelta

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone

from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import Claim, ClaimItem
from payouts.owed.claims import actions, company, figures, recalls, replacements, sending, settling, sheet
from payouts.owed.claims.forms import ChaseForm, FollowUpForm, SendingForm
from payouts.owed.claims.letter import as_document
from payouts.policy.facts import NotAllowedError
from payouts.store import files
from payouts.tables.writing import as_download
from payouts.ui.access import acts_on, may, needs, reporting, user_of
from payouts.ui.forms import HistoryNoteForm, given_reason
from payouts.ui.lists import PAGE_SIZE, ids_in, page_of

DAYS_BETWEEN_CHASES = 7
PROPOSED = "Proposed. It takes effect once a second person approves it, under Approvals."


def get_claim(claim_id: int) -> Claim:
    return get_object_or_404(Claim.objects.select_related("partner", "owner", "recall__payout"), pk=claim_id)


def step_page(request: HttpRequest, claim: Claim, form: forms.Form, template: str, **more: object) -> HttpResponse:
    """A step's form, beside the claim's figures."""
    context = {"claim": claim, "form": form, "totals": figures.totals([claim])[claim.pk], **more}
    return render(request, f"owed/claims/{template}.html", context)


def report_outcome(request: HttpRequest, done: str, *, is_done: bool) -> None:
    messages.success(request, done if is_done else PROPOSED)


@needs("view_account")
def show(request: HttpRequest, claim_id: int) -> HttpResponse:
    claim = get_claim(claim_id)
    items = list(figures.items_of(claim))
    page = page_of(claim.items.select_related("finding__payout"), request.GET, ["id"])
    with_figures = {item.id: item for item in items}
    changed = figures.changes_since_sent(claim, items)
    context = {
        "claim": claim,
        "status": figures.with_status(Claim.objects.filter(pk=claim.pk)).values_list("status", flat=True).get(),
        "totals": figures.totals([claim])[claim.pk],
        "page": page,
        "rows": [(item.finding, with_figures[item.id]) for item in page.rows if item.id in with_figures],
        "may_take_out": claim.is_draft and not (claim.recall_id or claim.sending_by) and may(request, "reconcile"),
        "changed": changed[:PAGE_SIZE],
        "more_changed": len(changed[PAGE_SIZE:]),
        "has_company": company.known_to(claim.partner_id) is not None,
        "seen": settling.version_token(items),
        "can_recover": bool(claim.sent_at and settling.recoverable(items)),
        "suggested": settling.suggested_credits(claim, items),
        "proposals": actions.waiting(claim),
        "proposed_links": replacements.waiting(claim.recall) if claim.recall else [],
        "notes": claim.notes.order_by("id"),
        "today": timezone.localdate(clock.now()),
        "withdraws": claim.recall is not None and recalls.is_withdrawable(claim.recall, user_of(request)),
    }
    return render(request, "owed/claims/claim.html", context)


@needs("view_account")
def letter(request: HttpRequest, claim_id: int) -> HttpResponse:
    claim = get_claim(claim_id)
    with reporting(request):
        text = claim.letter or sending.draft_letter(claim)
        if "download" not in request.GET:
            return render(request, "owed/claims/letter_page.html", {"claim": claim, "letter": text})
        audit.record(user_of(request), "export.made", str(claim), "Its letter")
        return HttpResponse(as_document(claim, text), headers=as_download(claim.file_name("letter.html")))
    return redirect(claim)


@needs("view_account")
def download_sheet(request: HttpRequest, claim_id: int, extension: str) -> HttpResponseBase:
    claim = get_claim(claim_id)
    if extension not in sheet.CONTENT_TYPES:
        raise Http404
    with reporting(request):
        parts = files.parts_of(claim.files[extension]) if claim.sent_at else [sending.draft_sheet(claim, extension)]
        audit.record(user_of(request), "export.made", str(claim), "Its sheet")
        headers = as_download(claim.file_name(f"sheet.{extension}"))
        return StreamingHttpResponse(parts, sheet.CONTENT_TYPES[extension], headers=headers)
    return redirect(claim)


@needs("reconcile")
def send(request: HttpRequest, claim_id: int) -> HttpResponse:
    claim = get_claim(claim_id)
    if not company.known_to(claim.partner_id):
        return redirect("company_for_claim", claim.pk)
    initial = {"reply_by": sending.usual_reply_by(claim), "ticket": claim.ticket}
    form = SendingForm(request.POST or None, initial=initial)
    if form.is_valid():
        with reporting(request):
            sending.mark_as_sent(claim, **form.cleaned_data, seen=request.POST.get("seen", ""), by=user_of(request))
            if claim.sent_at:
                messages.success(request, f"The letter and the sheet are final. Now send them to {claim.partner}.")
        return redirect(claim)
    return step_page(request, claim, form, "send", seen=sending.version_token(sending.open_findings(claim)))


@needs("reconcile")
def follow_up(request: HttpRequest, claim_id: int) -> HttpResponse:
    claim = get_claim(claim_id)
    initial = {"owner": claim.owner and claim.owner.username, "ticket": claim.ticket, "chase_on": claim.chase_on}
    form = FollowUpForm(request.POST or None, initial=initial)
    if form.is_valid():
        with reporting(request, "Saved."):
            actions.follow_up(claim, **form.cleaned_data, user=user_of(request))
        return redirect(claim)
    return step_page(request, claim, form, "follow_up")


@needs("reconcile")
def chase(request: HttpRequest, claim_id: int) -> HttpResponse:
    claim = get_claim(claim_id)
    days = sending.DAYS_TO_REPLY_TO_RECALL if claim.recall_id else DAYS_BETWEEN_CHASES
    form = ChaseForm(request.POST or None, initial={"chase_on": timezone.localdate(clock.now()) + timedelta(days)})
    if form.is_valid():
        with reporting(request, "Noted. Home shows it again on that day."):
            actions.chase(claim, **form.cleaned_data, user=user_of(request))
        return redirect(claim)
    return step_page(request, claim, form, "chase")


@needs("reconcile")
@acts_on(Claim, "Taken out. They can go in another claim.")
def take_out(request: HttpRequest, claim: Claim) -> None:
    actions.take_out(claim, ids_in(ClaimItem, request.POST.getlist("only")), user=user_of(request))


@needs("reconcile")
@acts_on(Claim, "Noted.")
def add_note(request: HttpRequest, claim: Claim) -> None:
    form = HistoryNoteForm(request.POST)
    if not form.is_valid():
        raise NotAllowedError(f"Nothing was noted. {' '.join(map(str, form.errors['text']))}")
    actions.record(claim, user_of(request), "note", form.cleaned_data["text"])


@needs("reconcile")
@acts_on(Claim)
def cancel(request: HttpRequest, claim: Claim) -> None:
    cancel_it = recalls.cancel if claim.recall_id else actions.cancel
    if cancel_it(claim, given_reason(request.POST), user=user_of(request)):
        messages.success(request, "Cancelled. The payout is recalled no longer.")
    else:
        messages.success(request, "Cancelled. What is still owed stays in Money owed, and can be claimed again.")
