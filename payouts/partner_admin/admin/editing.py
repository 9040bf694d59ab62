"""The page on which a partner is added or changed."""

from copy import copy
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters

from partners import credentials
from partners.adapters.base import Adapter, CallingAdapter
from partners.adapters.registry import ADAPTERS
from partners.errors import PartnerError
from partners.models import Partner
from payouts.approvals import proposals
from payouts.models import ProposalState
from payouts.partner_admin.admin import layout
from payouts.partner_admin.admin.form import FittedForm
from payouts.partner_admin.admin.rows import route_rows, window_rows
from payouts.partner_admin.settings.saving import Outcome, submit
from payouts.partner_admin.settings.values import adapter_in, values_of
from payouts.policy.facts import NotAllowedError
from payouts.ui.access import user_of


@sensitive_post_parameters()
def edit(request: HttpRequest, partner: Partner | None, *, may_save: bool) -> HttpResponse:
    data = request.POST if request.method == "POST" else None
    adapter = ADAPTERS.get((data or request.GET).get("adapter", partner.adapter if partner else ""))
    if adapter is None:
        return render(
            request, "partner_admin/partners/adapters.html", {"partner": partner, "adapters": ADAPTERS.values()}
        )

    form = FittedForm(data, partner=copy(partner), adapter=adapter, username=user_of(request).username)
    is_valid, calls = form.is_valid(), isinstance(adapter, CallingAdapter)
    is_same = partner is not None and partner.adapter == adapter.name
    configured = form.configured if form.is_bound else adapter_in(form.values) if is_same else adapter
    routes = route_rows(data, form.values, configured) if calls else None
    windows = window_rows(data, form.values)
    if is_valid and windows.is_valid() and (routes is None or routes.is_valid()):
        try:
            outcome = submit(
                values_of(form.instance, routes.instances() if routes else [], windows.instances()),
                seen=form.cleaned_data["seen"],
                same_account=form.cleaned_data["same_account"],
                reason=form.cleaned_data["reason"],
                user=user_of(request),
            )
        except NotAllowedError as error:
            form.add_error(None, str(error))
        else:
            return _report(request, form.instance.slug, outcome)

    context = {
        "partner": partner,
        "adapter": adapter,
        "calls": calls,
        "is_same_adapter": is_same,
        "may_save": may_save,
        "form": form,
        "first_sections": layout.first_sections(form),
        "later_sections": layout.later_sections(form),
        "routes": routes,
        "windows": windows,
        "installation_zone": settings.TIME_ZONE,
    }
    return render(request, "partner_admin/partners/form.html", context | (_facts(partner, adapter) if partner else {}))


def _facts(partner: Partner, adapter: Adapter) -> dict[str, Any]:
    try:
        credentials.resolve(partner.encrypted_credentials)
        trouble = ""
    except PartnerError as error:
        trouble = error.message
    return {
        "proposals": proposals.waiting(partner=partner.slug),
        "credentials_trouble": trouble,
        "callback_address": f"{settings.PUBLIC_URL}/callbacks/{partner.slug}/",
        "makes_addresses": bool(adapter.trusts_address),
        "is_loopback": _is_loopback(urlsplit(settings.PUBLIC_URL).hostname or ""),
    }


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _report(request: HttpRequest, slug: str, outcome: Outcome) -> HttpResponse:
    saved, proposal = outcome
    if proposal and proposal.state == ProposalState.PROPOSED:
        if saved:
            messages.success(request, f"Saved, and in force now: {', '.join(each.label for each in saved)}.")
        messages.warning(request, f"{'The rest' if saved else 'This'} waits for a second person to approve it.")
        return redirect(proposal)
    messages.success(request, "Saved. It is in force now." if saved or proposal else "Nothing was changed.")
    return redirect("admin:partners_partner_change", slug)
