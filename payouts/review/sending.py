"""Stopping and resuming sends, and reporting a top-up. Checks go on meanwhile."""

from collections import Counter
from urllib.parse import urlencode

from django.contrib import messages
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST

from partners.models import Partner
from partners.profiles import profile_of
from payouts.audit import log as audit
from payouts.base import clock
from payouts.dispatch.floats import WalletKey
from payouts.jobs.queues import wake_dispatchers
from payouts.models import Installation
from payouts.policy.facts import NotAllowedError
from payouts.review import top_ups
from payouts.ui.access import needs, reporting, user_of
from payouts.ui.forms import given_reason


@needs("pause")
@require_POST
def switch(request: HttpRequest, paused: bool, slug: str | None = None) -> HttpResponse:
    partner = get_object_or_404(Partner, slug=slug) if slug else None
    with reporting(request, "" if paused else f"{partner or 'All sending'} is resumed."):
        _set_paused(partner=partner, paused=paused, reason=given_reason(request.POST), user=user_of(request))
    return redirect(partner or "partners")


@needs("pause")
@require_POST
def topped_up(request: HttpRequest, slug: str, currency: str) -> HttpResponse:
    """Whether the money has arrived is known only once a worker has asked. The partner's page then says so."""
    partner = get_object_or_404(Partner, slug=slug)
    wallet = WalletKey.paying(profile_of(partner), currency, request.POST.get("country", ""))
    with reporting(request):
        done = top_ups.report_top_up(wallet, user_of(request))
        if done.retried:
            messages.success(
                request, f"{done.retried:,} dead letter{pluralize(done.retried, ' is,s are')} queued again."
            )
        for why, count in Counter(done.left.values()).items():
            messages.error(request, f"{count:,} dead letter{pluralize(count, ' was,s were')} not retried. {why}")
    return redirect(f"{partner.get_absolute_url()}?{urlencode({'topped_up': wallet})}")


@transaction.atomic
def _set_paused(*, partner: Partner | None, paused: bool, reason: str, user: User) -> None:
    """With no partner, all sending. A partner that was paused by itself stays so when all sending resumes."""
    audit.act_as(user.username)
    switch = (Partner.objects.filter(pk=partner.pk) if partner else Installation.objects).exclude(paused=paused)
    changed = {"changed_at": clock.now()} if partner else {}
    if not switch.update(paused=paused, paused_reason=reason if paused else "", **changed):
        raise NotAllowedError(f"{partner or 'All sending'} {'is already' if paused else 'is not'} paused.")
    audit.record(
        user, f"sending.{'paused' if paused else 'resumed'}", partner.slug if partner else "All partners", reason
    )
    wake_dispatchers()
