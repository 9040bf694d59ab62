"""Partners in Django's admin: the list, the form, deleting and the history.

Its addresses and permissions are Django's, and its pages are the desk's.
"""

from collections import Counter
from collections.abc import Iterator
from copy import copy
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import models
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.debug import sensitive_post_parameters

from partners import credentials
from partners.adapters.base import Adapter, CallingAdapter
from partners.adapters.registry import ADAPTERS
from partners.errors import PartnerError
from partners.models import Partner
from partners.transport import is_loopback
from payouts.approvals import proposals
from payouts.approvals.proposals import FieldChange
from payouts.audit.changes import logged_changes
from payouts.audit.views import NEWEST_FIRST
from payouts.dispatch.sending_status import sending_statuses
from payouts.models import AuditEntry, Installation, Payout, ProposalState
from payouts.partner_admin import forms
from payouts.partner_admin.forms import PartnerAdminForm, route_formset, window_formset
from payouts.partner_admin.settings_changes import SaveResult, submit_settings
from payouts.partner_admin.settings_values import adapter_in, declared_adapter, label_of, value_in_words, values_of
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import State
from payouts.store.registry import awaiting_lookup, live_transfers, stop_leasing
from payouts.ui.access import user_of
from payouts.ui.lists import page_of

_TRIGGER_ACTIONS = [
    f"{kind}.{verb}"
    for kind in ("partner", "route", "source", "maintenance", "tariff", "credit")
    for verb in ("added", "changed", "removed")
]
_OTHER_ACTIONS = [
    "partner.credentials_changed",
    *(f"proposal.{verb}" for verb in ("proposed", "approved", "rejected", "withdrawn")),
]


class PartnerAdmin(admin.ModelAdmin[Partner]):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """It has no actions, so no partner is deleted without being looked at."""
        _require(self.has_view_permission(request))
        waiting = list(proposals.waiting())
        counts = Counter(each.partner for each in waiting)
        partners, statuses = Partner.objects.prefetch_related("routes"), sending_statuses()
        rows = [(each, statuses[each.slug], _corridors(each), counts[each.slug]) for each in partners]
        return render(request, "partner_admin/partners/list.html", {"rows": rows, "proposals": waiting})

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        _require(self.has_add_permission(request))
        return _edit_page(request, None, may_save=True)

    def change_view(self, request: HttpRequest, object_id: str, *more: Any, **named: Any) -> HttpResponse:
        may_save = self.has_change_permission(request)
        _require(may_save or (request.method != "POST" and self.has_view_permission(request)))
        return _edit_page(request, _partner(object_id), may_save=may_save)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        _require(self.has_delete_permission(request))
        return _delete_page(request, _partner(object_id))

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        _require(self.has_view_permission(request))
        return _history_page(request, _partner(object_id))


@sensitive_post_parameters()
def _edit_page(request: HttpRequest, partner: Partner | None, *, may_save: bool) -> HttpResponse:
    data = request.POST if request.method == "POST" else None
    adapter = ADAPTERS.get((data or request.GET).get("adapter", partner.adapter if partner else ""))
    if adapter is None:
        choice = {"partner": partner, "adapters": ADAPTERS.values()}
        return render(request, "partner_admin/partners/adapters.html", choice)

    form = PartnerAdminForm(data, partner=copy(partner), adapter=adapter, username=user_of(request).username)
    is_valid, calls = form.is_valid(), isinstance(adapter, CallingAdapter)
    is_same = partner is not None and partner.adapter == adapter.name
    configured = form.configured if form.is_bound else adapter_in(form.values) if is_same else adapter
    routes = route_formset(data, form.values, configured) if calls else None
    windows = window_formset(data, form.values)
    tariffs, credits = forms.tariff_formset(data, form.values), forms.credit_formset(data, form.values)
    if is_valid and all(rows is None or rows.is_valid() for rows in (routes, windows, tariffs, credits)):
        terms = [*tariffs.instances(), *credits.instances()]
        try:
            result = submit_settings(
                values_of(form.instance, routes.instances() if routes else [], windows.instances(), terms),
                seen=form.cleaned_data["seen"],
                same_account=form.cleaned_data["same_account"],
                reason=form.cleaned_data["reason"],
                user=user_of(request),
            )
        except NotAllowedError as error:
            form.add_error(None, str(error))
        else:
            return _redirect_after_save(request, form.instance.slug, result)

    context = {
        "partner": partner,
        "adapter": adapter,
        "calls": calls,
        "is_same_adapter": is_same,
        "may_save": may_save,
        "form": form,
        "first_sections": forms.first_sections(form),
        "later_sections": forms.later_sections(form),
        "routes": routes,
        "windows": windows,
        "tariffs": tariffs,
        "credits": credits,
        "installation_zone": settings.TIME_ZONE,
    }
    if partner:
        context |= _stored_partner_context(partner, adapter)
    return render(request, "partner_admin/partners/form.html", context)


def _stored_partner_context(partner: Partner, adapter: Adapter) -> dict[str, Any]:
    try:
        credentials.resolve(partner.encrypted_credentials)
        error_message = ""
    except PartnerError as error:
        error_message = error.message
    return {
        "proposals": proposals.waiting(partner=partner.slug),
        "credentials_error": error_message,
        "callback_address": f"{settings.PUBLIC_URL}/callbacks/{partner.slug}/",
        "makes_addresses": bool(adapter.trusts_address),
        "is_loopback": is_loopback(urlsplit(settings.PUBLIC_URL).hostname or ""),
    }


def _redirect_after_save(request: HttpRequest, slug: str, result: SaveResult) -> HttpResponse:
    saved, proposal = result
    if proposal and proposal.state == ProposalState.PROPOSED:
        if saved:
            messages.success(request, f"Saved, and in force now: {', '.join(each.label for each in saved)}.")
        messages.warning(request, f"{'The rest' if saved else 'This'} waits for a second person to approve it.")
        return redirect(proposal)
    messages.success(request, "Saved. It is in force now." if saved or proposal else "Nothing was changed.")
    return redirect("admin:partners_partner_change", slug)


def _delete_page(request: HttpRequest, partner: Partner) -> HttpResponse:
    if request.method == "POST":
        stop_leasing(partner)
    obstacle = _why_not_deletable(partner)
    if obstacle or request.method != "POST":
        return render(request, "partner_admin/partners/delete.html", {"partner": partner, "obstacle": obstacle})
    messages.success(request, f"{partner} was deleted.")
    partner.delete()
    return redirect("admin:partners_partner_changelist")


def _why_not_deletable(partner: Partner) -> str:
    """A partner can be deleted only while our records have nothing of it."""
    if count := live_transfers(partner):
        return f"It has open transfers ({count:,}). They may still be paid, and only this partner can say."
    installation = Installation.objects.get()
    if installation.is_searched(partner.slug) and (installation.is_recovering or awaiting_lookup().exists()):
        return "Payouts are being looked for there, after a restore. Have it ruled out first."
    unfinished = Payout.objects.filter(state__in=[State.QUEUED, State.DEAD_LETTER])
    if count := unfinished.filter(Q(partner=partner) | Q(pinned_partner=partner.slug)).count():
        return f"It has payouts that are queued or are dead letters ({count:,})."
    for relation in Partner._meta.get_fields(include_hidden=True):
        if isinstance(relation, models.ManyToOneRel) and relation.on_delete is models.PROTECT:
            model = relation.field.model
            if model._default_manager.filter(**{relation.field.name: partner}).exists():
                return f"Its {model._meta.verbose_name_plural} are part of the history, which is never removed."
    if proposals.waiting(partner=partner.slug).exists():
        return "A change of it waits for a second person. Have that dropped first."
    return ""


def _history_page(request: HttpRequest, partner: Partner) -> HttpResponse:
    """Who changed what, read back from the audit log."""
    about = Q(subject=partner.slug) | Q(subject__startswith=f"{partner.slug} ")
    page = page_of(
        AuditEntry.objects.filter(about, action__in=_TRIGGER_ACTIONS + _OTHER_ACTIONS), request.GET, NEWEST_FIRST
    )
    adapter = declared_adapter({"adapter": partner.adapter})
    entries = [(each, each.subject.partition(" ")[2], list(_field_changes(each, adapter))) for each in page.rows]
    context = {"partner": partner, "page": page, "entries": entries}
    return render(request, "partner_admin/partners/history.html", context)


def _field_changes(entry: AuditEntry, adapter: Adapter) -> Iterator[FieldChange]:
    for key, old, new in logged_changes(entry):
        if key != "partner_id" and (old or new or entry.action.endswith(".changed")):
            was = "" if entry.action.endswith(".added") else value_in_words(key, old, adapter)
            yield FieldChange(label_of(key, adapter), was, value_in_words(key, new, adapter))


def _corridors(partner: Partner) -> list[str]:
    return sorted({f"{route.country} {route.currency}" for route in partner.routes.all()})


def _partner(slug: str) -> Partner:
    return get_object_or_404(Partner, slug=slug if slug.isprintable() else "")


def _require(is_allowed: bool) -> None:
    if not is_allowed:
        raise PermissionDenied
