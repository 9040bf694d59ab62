"""Webhook endpoints, in the admin: adding one, seeing how it is doing, and rotating its secret."""

from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html

from partners.forms import UNSAFE_ADDRESS, is_safe_address
from payouts.events import endpoints
from payouts.events.endpoint_status import statuses
from payouts.events.feed import ENDINGS, EVENT_TYPES
from payouts.models import Endpoint
from payouts.ui.stale_forms import GuardedAdmin

_ROTATE = "_rotate"
_TO_SHOW = "endpoint_with_new_secret"  # in the session


class EndpointForm(forms.ModelForm[Endpoint]):
    event_types = forms.MultipleChoiceField(
        label="Events to send",
        choices=[(name, name) for name in EVENT_TYPES],
        initial=ENDINGS,
        widget=forms.CheckboxSelectMultiple,
        help_text="It gets those that happen from now on.",
    )

    class Meta:
        model = Endpoint
        fields = ["name", "url", "event_types", "max_in_flight", "enabled"]

    def clean_url(self) -> str:
        url: str = self.cleaned_data["url"]
        if not is_safe_address(url):
            raise ValidationError(UNSAFE_ADDRESS)
        return url


class EndpointAdmin(GuardedAdmin[Endpoint]):
    form = EndpointForm
    audit_kind = "webhooks"
    change_form_template = "events/endpoint_form.html"
    list_display = ["name", "url", "types", "status", "deliveries"]

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listed, found = super().get_changelist_instance(request), statuses()
        for endpoint in listed.result_list:
            endpoint.status_now = found.get(endpoint.id)
        return listed

    def has_delete_permission(self, request: HttpRequest, obj: Endpoint | None = None) -> bool:
        """What was sent stays on record, so one that has been used can only be disabled."""
        return super().has_delete_permission(request, obj) and not (obj and obj.webhooks.first())

    def save_model(self, request: HttpRequest, obj: Endpoint, form: Any, change: bool) -> None:
        if not change:
            endpoints.add_endpoint(obj)
            return
        # So that saving does not undo a rotation that has just been made.
        obj.refresh_from_db(
            fields=["encrypted_credentials", "rotated_at"], from_queryset=Endpoint.objects.select_for_update()
        )
        if _ROTATE in request.POST:
            endpoints.renew_secret(obj)
        obj.save()

    def response_add(self, request: HttpRequest, obj: Endpoint, post_url_continue: str | None = None) -> HttpResponse:
        return self._show_secret_next(request, obj)

    def response_change(self, request: HttpRequest, obj: Endpoint) -> HttpResponse:
        is_rotated = _ROTATE in request.POST
        return self._show_secret_next(request, obj) if is_rotated else super().response_change(request, obj)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *more: Any, **options: Any) -> Any:
        if endpoint := context["original"]:
            context["status"] = statuses().get(endpoint.id)
            context["overlap_until"] = endpoints.overlap_until(endpoint)
            if request.session.pop(_TO_SHOW, None) == endpoint.id:
                context["secret"] = endpoints.secrets_of(endpoint)[0]
        return super().render_change_form(request, context, *more, **options)

    def _show_secret_next(self, request: HttpRequest, endpoint: Endpoint) -> HttpResponse:
        """On a page of its own, so that reloading it does not make another."""
        request.session[_TO_SHOW] = endpoint.id
        return redirect("admin:payouts_endpoint_change", endpoint.id)

    @admin.display(description="Events")
    def types(self, endpoint: Endpoint) -> str:
        names = [name.removeprefix("payout.") for name in endpoint.event_types]
        if len(names) == len(EVENT_TYPES):
            return "Every type"
        return ", ".join(names) if len(names) <= len(ENDINGS) else f"{len(names)} of {len(EVENT_TYPES)} types"

    @admin.display
    def status(self, endpoint: Any) -> str:
        if not (status := endpoint.status_now):
            return ""
        return format_html(
            '<span class="badge {}">{}</span><small class="muted">{}</small>', *status.badge, status.detail
        )

    @admin.display(description="Webhooks")
    def deliveries(self, endpoint: Endpoint) -> str:
        return format_html('<a href="{}?endpoint={}">See them</a>', reverse("webhooks"), endpoint.id)
