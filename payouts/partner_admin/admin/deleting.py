"""A partner can be deleted only while the books have nothing of it."""

from django.contrib import messages
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from partners.models import Partner
from payouts.approvals import proposals
from payouts.models import Installation, Payout
from payouts.policy.states import State
from payouts.store.queries import awaiting_lookup
from payouts.store.registry import live_transfers, stop_leasing


def delete(request: HttpRequest, partner: Partner) -> HttpResponse:
    if request.method == "POST":
        stop_leasing(partner)
    obstacle = _obstacle(partner)
    if obstacle or request.method != "POST":
        return render(request, "partner_admin/partners/delete.html", {"partner": partner, "obstacle": obstacle})
    messages.success(request, f"{partner} was deleted.")
    partner.delete()
    return redirect("admin:partners_partner_changelist")


def _obstacle(partner: Partner) -> str:
    if count := live_transfers(partner):
        return f"It has open transfers ({count:,}). They may still be paid, and only this partner can say."
    installation = Installation.objects.get()
    if installation.is_searched(partner.slug) and (installation.is_recovering or awaiting_lookup().exists()):
        return "Payouts are being looked for there, after a restore. Have it ruled out first."
    unfinished = Payout.objects.filter(state__in=[State.QUEUED, State.DEAD_LETTER])
    if count := unfinished.filter(models.Q(partner=partner) | models.Q(pinned_partner=partner.slug)).count():
        return f"It has payouts that are queued or are dead letters ({count:,})."
    for relation in Partner._meta.get_fields(include_hidden=True):
        if isinstance(relation, models.ManyToOneRel) and relation.on_delete is models.PROTECT:
            model = relation.field.model
            if model._default_manager.filter(**{relation.field.name: partner}).exists():
                return f"Its {model._meta.verbose_name_plural} are part of the history, which is never removed."
    if proposals.waiting(partner=partner.slug).exists():
        return "A change of it waits for a second person. Have that dropped first."
    return ""
