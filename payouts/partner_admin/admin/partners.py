"""Partners in Django's admin. Its addresses and permissions are Django's, and its pages are the desk's."""

from collections import Counter
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from partners.models import Partner
from partners.profiles import adapter_of
from payouts.approvals import proposals
from payouts.partner_admin.admin.deleting import delete
from payouts.partner_admin.admin.editing import edit
from payouts.partner_admin.admin.history import history


class PartnerAdmin(admin.ModelAdmin[Partner]):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """It has no actions, so no partner is deleted without being looked at."""
        _require(self.has_view_permission(request))
        waiting = list(proposals.waiting())
        counts = Counter(each.partner for each in waiting)
        partners = Partner.objects.select_related("gate").prefetch_related("routes")
        rows = [(each, adapter_of(each).name == each.adapter, _corridors(each), counts[each.slug]) for each in partners]
        return render(request, "partner_admin/partners/list.html", {"rows": rows, "proposals": waiting})

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        _require(self.has_add_permission(request))
        return edit(request, None, may_save=True)

    def change_view(self, request: HttpRequest, object_id: str, *more: Any, **named: Any) -> HttpResponse:
        may_save = self.has_change_permission(request)
        _require(may_save or (request.method != "POST" and self.has_view_permission(request)))
        return edit(request, _partner(object_id), may_save=may_save)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        _require(self.has_delete_permission(request))
        return delete(request, _partner(object_id))

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        _require(self.has_view_permission(request))
        return history(request, _partner(object_id))


def _corridors(partner: Partner) -> list[str]:
    return sorted({f"{route.country} {route.currency}" for route in partner.routes.all()})


def _partner(slug: str) -> Partner:
    return get_object_or_404(Partner, slug=slug if slug.isprintable() else "")


def _require(is_allowed: bool) -> None:
    if not is_allowed:
        raise PermissionDenied
