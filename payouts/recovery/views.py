"""The Recovery screen and its buttons."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from partners.models import Partner
from payouts.base import clock
from payouts.models import AuditEntry, Installation
from payouts.policy.transfer_status import all_landed_at
from payouts.recovery import actions
from payouts.store import registry
from payouts.store.registry import load_registry
from payouts.ui.access import needs, reporting, user_of
from payouts.ui.forms import given_reason


class RecoveryPartnerRow(NamedTuple):
    partner: Partner
    is_searched: bool
    asked_from: datetime
    next_to_ask: int  # payouts
    needs_word: bool
    awaiting_word: int  # payouts


@needs("view_payout")
def overview(request: HttpRequest) -> HttpResponse:
    installation, settings = Installation.objects.get(), load_registry().context.settings
    next_to_ask, awaiting_word, sought = Counter[str](), Counter[str](), 0
    groups = (
        registry.awaiting_lookup().values_list("check_partner", "control__search__awaits_word").annotate(Count("id"))
    )
    for partner, awaited, count in groups:
        sought += count
        next_to_ask[partner] += 0 if awaited else count
        awaiting_word.update(dict.fromkeys(awaited or (), count))
    began_at = installation.recovery_began_at
    partners = [
        RecoveryPartnerRow(
            each,
            installation.is_searched(each.slug),
            all_landed_at(began_at, settings[each.slug]),
            next_to_ask[each.slug],
            settings[each.slug].not_found_final_seconds is None,
            awaiting_word[each.slug],
        )
        for each in Partner.objects.all()
        if began_at and settings[each.slug].can_check
    ]
    context = {
        "installation": installation,
        "cause": AuditEntry.objects.filter(action="recovery.started").order_by("id").last()
        if installation.is_recovering
        else None,
        "sought": sought,
        "partners": partners,
        "suspended_keys": actions.suspended_keys(),
        "now": clock.now(),
    }
    return render(request, "recovery/recovery.html", context)


@needs("recover")
@require_POST
def start(request: HttpRequest) -> HttpResponse:
    with reporting(request, "Recovery has begun, and all sending is paused."):
        actions.start_after_restore(
            user_of(request), given_reason(request.POST), keep_session=request.session.session_key
        )
    return redirect("recovery")


@needs("recover")
@require_POST
def end(request: HttpRequest) -> HttpResponse:
    with reporting(request):
        proposal = actions.propose_ending(user_of(request), given_reason(request.POST))
        if proposal.is_waiting:
            return redirect(proposal)
        messages.success(request, "Recovery has ended. New payouts are no longer looked for first.")
    return redirect("recovery")


@needs("recover")
@require_POST
def rule_out(request: HttpRequest, slug: str) -> HttpResponse:
    partner = get_object_or_404(Partner, slug=slug)
    with reporting(request):
        return redirect(actions.propose_ruling_out(partner, user_of(request), given_reason(request.POST)))
    return redirect("recovery")


@needs("recover")
@require_POST
def word(request: HttpRequest, slug: str) -> HttpResponse:
    partner, listed = get_object_or_404(Partner, slug=slug), request.POST.get("references", "")
    with reporting(request):
        return redirect(actions.propose_written_word(partner, listed, user_of(request), given_reason(request.POST)))
    return redirect("recovery")


@needs("change_apikey")
@require_POST
def confirm_key(request: HttpRequest, key_id: int) -> HttpResponse:
    with reporting(request):
        proposal = actions.propose_confirming_key(key_id, user_of(request))
        if proposal.is_waiting:
            return redirect(proposal)
        messages.success(request, "The key works again.")
    return redirect("recovery")


@needs("change_apikey")
@require_POST
def revoke_key(request: HttpRequest, key_id: int) -> HttpResponse:
    with reporting(request, "The key is revoked."):
        actions.revoke_key(key_id, user_of(request))
    return redirect("recovery")
