from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.db import models
from django.http import HttpRequest

from partners import credentials
from partners.adapters import ADAPTERS
from partners.errors import PartnerError
from partners.forms import PartnerForm, RouteForm
from partners.models import MaintenanceWindow, Partner, Route


class RouteFormSet(forms.BaseInlineFormSet[Route, Partner, forms.ModelForm[Route]]):
    def _construct_form(self, i: int, **kwargs: Any) -> RouteForm:
        # A route is validated against its partner's adapter, as it is being saved.
        form: RouteForm = super()._construct_form(i, **kwargs)  # type: ignore[misc]
        form.instance.partner = self.instance
        return form


class RouteInline(admin.TabularInline[Route, Partner]):
    model = Route
    form = RouteForm
    formset = RouteFormSet
    extra = 0


class MaintenanceInline(admin.TabularInline[MaintenanceWindow, Partner]):
    model = MaintenanceWindow
    extra = 0
    verbose_name_plural = f"Agreed maintenance windows, in {settings.TIME_ZONE} time"
    # The admin's own pickers offer "now" in the browser's zone.
    formfield_overrides = {
        models.DateField: {"widget": forms.DateInput({"type": "date"})},
        models.TimeField: {"widget": forms.TimeInput({"type": "time"}, "%H:%M")},
    }


@admin.register(Partner)
class PartnerAdmin(admin.ModelAdmin[Partner]):
    form = PartnerForm
    inlines = [MaintenanceInline, RouteInline]
    list_display = ["slug", "name", "adapter", "base_url", "paused", "paused_reason"]
    fieldsets = [
        (None, {"fields": ["slug", "name", "adapter", "base_url", "same_account", "callback_address"]}),
        ("Credentials", {"fields": ["stored_credentials", "credentials"]}),
        ("Pause", {"fields": ["paused", "paused_reason"]}),
        (
            "Limits",
            {
                "description": "A setting left empty takes the adapter's default.",
                "fields": [
                    "timeout_seconds",
                    "max_in_flight",
                    "max_per_second",
                    "max_attempts",
                    "rate_limit_wait_seconds",
                ],
            },
        ),
        (
            "Checks",
            {
                "fields": [
                    "check_after_seconds",
                    "resend_after_seconds",
                    "not_found_final_seconds",
                    "overdue_after_seconds",
                ]
            },
        ),
        ("Statements", {"fields": ["statement_lag_seconds", "statement_time_zone"]}),
        ("SLA", {"fields": ["sla_target_percent", "sla_paid_percent", "sla_paid_within_minutes"]}),
    ]

    def get_readonly_fields(self, request: HttpRequest, obj: Partner | None = None) -> list[str]:
        return ["callback_address", "stored_credentials", *(["slug"] if obj else [])]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **options: Any) -> forms.Field | None:
        return super().formfield_for_dbfield(
            db_field, request, show_hidden_initial=db_field.name == "paused", **options
        )

    def save_model(self, request: HttpRequest, obj: Partner, form: Any, change: bool) -> None:
        """A form that was opened before an operator's pause must not undo it."""
        if change and form["paused"].html_initial_name in form.data and "paused" not in form.changed_data:
            stored = Partner.objects.select_for_update(no_key=True).get(pk=obj.pk)
            if stored.paused != obj.paused:
                obj.paused, obj.paused_reason = stored.paused, stored.paused_reason
        super().save_model(request, obj, form, change)

    @admin.display
    def callback_address(self, partner: Partner) -> str:
        return f"{settings.PUBLIC_URL}/callbacks/{partner.slug or '<slug>'}/"

    @admin.display(description="Stored")
    def stored_credentials(self, partner: Partner) -> str:
        try:
            stored = credentials.decrypt(partner.encrypted_credentials)
        except PartnerError as error:
            return error.message
        wanted = (
            f"{adapter.label} takes {', '.join(each.name for each in adapter.credentials)}."
            for adapter in ADAPTERS.values()
            if adapter.credentials and partner.adapter in ("", adapter.name)
        )
        return " ".join([f"{', '.join(stored) or 'Nothing'}.", *wanted])
