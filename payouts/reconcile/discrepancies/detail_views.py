"""One discrepancy's page, and the steps taken from it."""

import re
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from partners.codes import money_words
from payouts.approvals.people import APPROVAL_RULES
from payouts.models import ApprovalKind, Claim, Discrepancy, DiscrepancyOutcome, StatementLine
from payouts.models.fields import label
from payouts.policy import reports
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import FEE_KINDS, DiscrepancyKind, LineStatus, State
from payouts.reconcile.discrepancies import actions, queries
from payouts.reconcile.discrepancies.comparison import compare_sides, suggested
from payouts.reconcile.discrepancies.forms import DiscrepancyOwnerForm, OutcomeForm, RecordForm
from payouts.reconcile.discrepancies.posting_views import money_context
from payouts.reconcile.discrepancies.queries import visible
from payouts.reconcile.fees.views import first_lines
from payouts.ui.access import acts_on, may, needs, user_of
from payouts.ui.forms import HistoryNoteForm, given_reason
from payouts.ui.lists import ids_in

APPROVERS = APPROVAL_RULES[ApprovalKind.OUTCOME].approvers
PROPOSED = "Proposed. A second person must approve it."
_TO_DO = {
    DiscrepancyKind.PAID_TWICE: "ask {partner} to reverse one payment, then record what was recovered or written off",
    DiscrepancyKind.PAID_BUT_NOT_RECORDED: "make sure that nobody pays it again, and undo any refund to the customer",
    DiscrepancyKind.MISSING_AT_PARTNER: "ask {partner} for proof of payment, unless a later statement clears it",
    DiscrepancyKind.UNKNOWN_LINE: "ask {partner} what it is, then record it as that or give an outcome",
    DiscrepancyKind.AMOUNT_MISMATCH: "ask {partner} what the recipient got, and settle the difference",
    DiscrepancyKind.CURRENCY_MISMATCH: "ask {partner} what the recipient got, and at what rate",
    DiscrepancyKind.ACCOUNT_MISMATCH: "ask {partner} who was paid, and to reverse it if that is not the recipient",
    DiscrepancyKind.RETURNED: "see that the customer is refunded and the float credited, then explain it",
    DiscrepancyKind.RECALL: "follow it on the page of its recall, which has the letter to {partner}",
    DiscrepancyKind.REFUNDED_BUT_PAID: "ask the customer for the money back, and charge it again in the ledger",
    DiscrepancyKind.REFUNDED_TWICE: "ask the customer for it back or, if it was only booked twice, reverse one entry",
    DiscrepancyKind.REFUND_DUE: "refund the customer, and this clears when the ledger shows the refund",
    DiscrepancyKind.CHARGED_NOT_SENT: "unless it was paid another way, send it or refund the customer",
    DiscrepancyKind.PAID_NOT_CHARGED: "unless it was charged under another reference, charge the customer",
    DiscrepancyKind.LEDGER_MISMATCH: "charge or refund the difference or, if it is your fee, explain it",
    DiscrepancyKind.FEE_OVERCHARGED: "claim the difference from {partner}, or correct the tariff if that is wrong",
    DiscrepancyKind.SLA_CREDIT: "claim it from {partner}",
}


@needs("view_payout")
def discrepancy(request: HttpRequest, discrepancy_id: int) -> HttpResponse:
    return _page(request, discrepancy_id)


@needs("reconcile")
@require_POST
def take(request: HttpRequest, discrepancy_id: int) -> HttpResponse:
    if not actions.take(visible().filter(id=discrepancy_id), user=user_of(request)):
        shown = _get(discrepancy_id)
        messages.error(request, "This discrepancy is closed." if shown.closed_at else f"{shown.owner} has it.")
    return redirect("discrepancy", discrepancy_id)


@needs("reconcile")
@require_POST
def assign(request: HttpRequest, discrepancy_id: int) -> HttpResponse:
    if not (form := DiscrepancyOwnerForm(request.POST)).is_valid():
        messages.error(request, "Nothing was done. That person may not work on discrepancies.")
    elif not actions.assign(visible().filter(id=discrepancy_id), form.cleaned_data["owner"], user=user_of(request)):
        messages.error(request, "This discrepancy is closed.")
    return redirect("discrepancy", discrepancy_id)


@needs("reconcile")
@require_POST
def note(request: HttpRequest, discrepancy_id: int) -> HttpResponse:
    if not (form := HistoryNoteForm(request.POST)).is_valid():
        return _page(request, discrepancy_id, note_form=form)
    actions.add_note(_get(discrepancy_id), form.cleaned_data["text"], user=user_of(request))
    return redirect("discrepancy", discrepancy_id)


@needs("reconcile")
@require_POST
def decide(request: HttpRequest, discrepancy_id: int) -> HttpResponse:
    form = OutcomeForm(request.POST, discrepancy=_get(discrepancy_id))
    if not form.is_valid():
        return _page(request, discrepancy_id, form=form)
    try:
        is_done = actions.decide(discrepancy_id, **form.cleaned_data, seen=_seen(request), user=user_of(request))
    except NotAllowedError as error:
        messages.error(request, str(error))
        return _page(request, discrepancy_id, form=form)  # with what was typed, under what there now is to see
    messages.success(request, (_what_is_left(discrepancy_id) or "Closed.") if is_done else PROPOSED)
    return redirect("discrepancy", discrepancy_id)


@needs(*APPROVERS)
@acts_on(Discrepancy)
def approve(request: HttpRequest, target: Discrepancy) -> None:
    actions.approve(target.id, seen=_seen(request), user=user_of(request))
    messages.success(request, f"Approved. {left}" if (left := _what_is_left(target.id)) else "Approved, and closed.")


@needs("reconcile", *APPROVERS)
@acts_on(Discrepancy, "The outcome is dropped, and the discrepancy stays open.")
def reject(request: HttpRequest, target: Discrepancy) -> None:
    actions.reject(target.id, given_reason(request.POST), seen=_seen(request), user=user_of(request))


@needs("reconcile")
@acts_on(Discrepancy)
def accept(request: HttpRequest, target: Discrepancy) -> None:
    shown = actions.undecided(target.id, _seen(request))
    chosen = shown.suggestions.filter(id__in=ids_in(shown.suggestions.model, request.POST.getlist("suggestion")))
    messages.success(request, PROPOSED if actions.accept(chosen, user=user_of(request)).proposed else "Matched.")


@needs("reconcile")
@acts_on(Discrepancy)
def record(request: HttpRequest, target: Discrepancy) -> None:
    shown = actions.undecided(target.id, _seen(request))
    if (line := compare_sides([shown])[0].unknown_line) is None:
        raise NotAllowedError("Only an unknown line can be recorded as something else.")
    if not (form := RecordForm(request.POST, line=line)).is_valid():
        raise NotAllowedError("Nothing was done. Choose what it is, and say how you know.")
    is_closed = actions.record_as(shown.id, **form.cleaned_data, seen=_seen(request), user=user_of(request))
    messages.success(request, "Recorded." if is_closed else PROPOSED)


def _what_is_left(discrepancy_id: int) -> str:
    it = Discrepancy.objects.get(id=discrepancy_id)
    return "" if it.closed_at else f"The other {money_words(it.open_amount, it.currency)} stays open."


def _seen(request: HttpRequest) -> str:
    return request.POST.get("seen", "")


def _get(discrepancy_id: int) -> Discrepancy:
    return get_object_or_404(visible().select_related("payout", "partner", "owner"), id=discrepancy_id)


def _page(request: HttpRequest, discrepancy_id: int, **typed: Any) -> HttpResponse:
    shown = _get(discrepancy_id)
    (sides,) = compare_sides([shown])
    is_undecided = not (shown.closed_at or shown.outcome)
    suggestions = [] if shown.closed_at else suggested(shown)
    context = {
        "discrepancy": shown,
        "sides": sides,
        "seen": sides.version_token,
        "sentence": _sentence(shown, sides.unknown_line, has_suggestions=bool(suggestions)),
        "suggestions": suggestions,
        "covering": queries.statements_covering(shown).order_by("id") if sides.is_missing else [],
        "others": shown.payout.discrepancies.exclude(id=shown.id).order_by("id")[:10] if shown.payout else [],
        "claim": Claim.objects.filter(items__finding=shown, items__ended_at=None).defer("letter").first(),
        "fee_lines": first_lines(shown) if shown.kind in FEE_KINDS else None,
        "stray_lines": [] if shown.payout else queries.unknown_lines_naming(shown.ledger_reference)[:10],
        "notes": shown.notes.order_by("id"),
        "may_decide": is_undecided and may(request, "reconcile"),
        "may_approve": any(may(request, permission) for permission in APPROVERS),
        "form": OutcomeForm(discrepancy=shown),
        "record_form": RecordForm(line=sides.unknown_line) if sides.unknown_line else None,
        "owner_form": DiscrepancyOwnerForm(initial={"owner": shown.owner}),
        "note_form": HistoryNoteForm(),
    }
    return render(request, "reconcile/discrepancies/discrepancy.html", context | money_context(shown) | typed)


def _sentence(discrepancy: Discrepancy, unknown_line: StatementLine | None, *, has_suggestions: bool) -> str:
    """What disagrees, and what to do."""
    if discrepancy.closed_at and unknown_line and (became := _what_became_of(unknown_line)):
        return format_html("This line was {}, so there is nothing to do.", became)
    gist = re.split(r"\. |\.$| \(", discrepancy.detail)[0]  # the rest says where, which the two sides show
    gist = discrepancy.detail.removesuffix(".") if discrepancy.kind in FEE_KINDS else gist
    if ending := _why_nothing_is_to_do(discrepancy):
        return f"{gist}. {ending}, so there is nothing to do."
    return f"{gist}. Next: {_next_step(discrepancy, has_suggestions)}."


def _what_became_of(line: StatementLine) -> str:
    if line.payout:
        return format_html(
            'matched to <a href="{}">payout {}</a>', line.payout.get_absolute_url(), line.payout.reference
        )
    if line.status == LineStatus.RECORDED:
        return f"recorded as “{label(line.kind).lower()}”"
    return "replaced by another statement's" if line.status == LineStatus.ITEMISED else ""


def _may_have_been_paid(it: Discrepancy) -> bool:
    """Then refunding the customer, or sending it, could lose the money a second time."""
    if it.kind == DiscrepancyKind.REFUND_DUE and it.payout:
        return it.payout.discrepancies.filter(queries.OPEN, kind=DiscrepancyKind.PAID_BUT_NOT_RECORDED).exists()
    return it.kind == DiscrepancyKind.CHARGED_NOT_SENT and queries.unknown_lines_naming(it.ledger_reference).exists()


def _why_nothing_is_to_do(discrepancy: Discrepancy) -> str:
    if discrepancy.outcome == DiscrepancyOutcome.CLEARED:
        return "That no longer holds"
    if discrepancy.kind == DiscrepancyKind.FEE_UNDERCHARGED:
        return "That is claimed from nobody"
    return f"It is closed as {label(discrepancy.outcome).lower()}" if discrepancy.closed_at else ""


def _next_step(discrepancy: Discrepancy, has_suggestions: bool) -> str:
    if discrepancy.match_payout:
        return f"matching it to payout {discrepancy.match_payout.reference} waits for a second person's approval"
    if discrepancy.outcome:
        return f"closing it as {label(discrepancy.outcome).lower()} waits for a second person's approval"
    if _may_have_been_paid(discrepancy):
        return "a statement shows that it may have been paid all the same, so ask the partner before you do anything"
    if has_suggestions:
        return "accept the payout that it is, if one of those suggested fits"
    state, is_first = discrepancy.payout and discrepancy.payout.state, discrepancy.occurrence == 0
    if discrepancy.occurrence == reports.OCCURRENCE:
        return f"ask {discrepancy.partner} which is true, and have two people decide the payout if we have it wrong"
    if discrepancy.kind == DiscrepancyKind.RETURNED and is_first and state in (State.PAID, State.PENDING):
        return f"ask {discrepancy.partner} whether it came back, and if so mark the payout not paid on its own page"
    is_unconfirmed = discrepancy.kind == DiscrepancyKind.PAID_BUT_NOT_RECORDED and state not in (None, State.PAID)
    if (state == State.UNSURE and not discrepancy.ledger_reference) or is_unconfirmed:
        return f"ask {discrepancy.partner} what was paid, and mark the payout paid or not paid on its own page"
    return _TO_DO[DiscrepancyKind(discrepancy.kind)].format(partner=discrepancy.partner)
