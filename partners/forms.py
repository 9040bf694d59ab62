"""The one place where a partner's settings are validated, for the admin and the partners file alike."""

import ipaddress
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.core.exceptions import ValidationError
from django.dispatch import Signal

from partners import codes, credentials
from partners.adapters import ADAPTERS
from partners.adapters.base import Adapter, CallingAdapter
from partners.errors import PartnerError
from partners.models import MAX_WAIT_SECONDS, Partner, Route

MAX_CHECK_STEPS = 50

# Sent with `partner` before its adapter, address or account changes. A receiver objects by returning its reason.
repointing = Signal()


class _SecretTextarea(forms.Textarea):
    def format_value(self, value: Any) -> str:
        return ""


class PartnerForm(forms.ModelForm[Partner]):
    credentials = forms.JSONField(
        required=False,
        widget=_SecretTextarea(attrs={"rows": 3, "autocomplete": "off"}),
        help_text='As {"token": "..."}, or {"token": "env:VARIABLE"}. Never shown again; leave empty to keep them.',
    )
    same_account = forms.BooleanField(
        required=False,
        help_text="Tick when a new address or credentials still reach the account that earlier transfers went to.",
    )

    class Meta:
        model = Partner
        fields = "__all__"
        widgets = {"base_url": forms.TextInput({"size": 60}), "check_after_seconds": forms.TextInput}

    def clean_base_url(self) -> str:
        base_url: str = self.cleaned_data["base_url"].rstrip("/")
        if base_url and not _is_safe_address(base_url):
            raise ValidationError("Give an HTTPS address (or HTTP on loopback), with no query and no password.")
        return base_url

    def clean_options(self) -> dict[str, str]:
        return self.cleaned_data["options"] or {}

    def clean_check_after_seconds(self) -> list[float] | None:
        waits = self.cleaned_data["check_after_seconds"]
        if waits is None:
            return None
        if not (
            isinstance(waits, list)
            and 0 < len(waits) <= MAX_CHECK_STEPS
            and all(type(wait) in (int, float) and 0 <= wait <= MAX_WAIT_SECONDS for wait in waits)
        ):
            raise ValidationError("Give a list of waits in seconds, such as [5, 30, 120].")
        return waits

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        adapter = ADAPTERS.get(data.get("adapter", ""))
        if adapter is None:
            return data
        if isinstance(adapter, CallingAdapter) and data.get("base_url") == "":
            self.add_error("base_url", f"The {adapter.name} adapter needs the partner's address.")
        stored = self._stored_credentials()
        if "credentials" in data:
            self._clean_credentials(adapter, stored if data["credentials"] is None else data["credentials"])
        self._refuse_unaware_repointing(adapter, stored)
        pair = ("sla_paid_percent", "sla_paid_within_minutes")
        if len(missing := [name for name in pair if data.get(name) is None]) == 1 and missing[0] not in self.errors:
            self.add_error(missing[0], "A paid-in-time target needs both its share and its minutes.")
        if not data.get("paused"):
            data["paused_reason"] = ""
        return data

    def _stored_credentials(self) -> dict[str, str]:
        try:
            return credentials.decrypt(self.instance.encrypted_credentials)
        except PartnerError:
            return {}

    def _clean_credentials(self, adapter: Adapter, given: object) -> None:
        if not adapter.credentials and not self.cleaned_data["credentials"]:
            given = {}
        if not isinstance(given, dict) or not all(isinstance(value, str) for value in given.values()):
            self.add_error("credentials", "Give names with text values.")
            return
        values = {name: value.strip() for name, value in given.items() if value.strip()}
        names = [each.name for each in adapter.credentials]
        if unknown := [name for name in values if name not in names]:
            takes = ", ".join(names) or "none"
            self.add_error("credentials", f"Unknown: {', '.join(unknown)}. The {adapter.name} adapter takes {takes}.")
        elif missing := [each.name for each in adapter.credentials if each.required and each.name not in values]:
            self.add_error("credentials", f"Missing: {', '.join(missing)}.")
        elif not values or values != self._stored_credentials():  # the audit log shows every change of the stored text
            self.instance.encrypted_credentials = credentials.encrypt(values) if values else ""

    def _refuse_unaware_repointing(self, adapter: Adapter, stored: dict[str, str]) -> None:
        """Another host or account would answer "not found" for transfers that the old one may still pay."""
        old, data = self.instance, self.cleaned_data
        changed: list[str] = [
            name for name in ("adapter", "base_url") if name in data and data[name] != getattr(old, name)
        ]
        new = self._stored_credentials()
        if stored and any(
            each.names_account and stored.get(each.name) != new.get(each.name) for each in adapter.credentials
        ):
            changed.append("credentials")
        if changed and old.base_url and not data.get("same_account"):
            for _, objection in repointing.send(Partner, partner=old):
                if objection:
                    self.add_error(
                        changed[0], f"{objection} If the new settings reach the same account, set same_account."
                    )


class RouteForm(forms.ModelForm[Route]):
    class Meta:
        model = Route
        fields = ["country", "currency", "method", "provider", "provider_code", "priority", "requires"]
        widgets = {
            name: forms.TextInput({"size": size})
            for name, size in {"country": 4, "currency": 5, "provider": 12, "provider_code": 18}.items()
        }

    def clean_country(self) -> str:
        return self._code("country", codes.country_code)

    def clean_currency(self) -> str:
        return self._code("currency", codes.currency_code)

    def clean_requires(self) -> list[str]:
        return self.cleaned_data["requires"] or []

    def clean_method(self) -> str:
        method: str = self.cleaned_data["method"]
        adapter = ADAPTERS.get(self.instance.partner.adapter)
        if adapter and method not in adapter.methods:
            raise ValidationError(f"The {adapter.name} adapter cannot send by {method}.")
        return method

    def _code(self, field: str, normalise: Callable[[str], str]) -> str:
        try:
            return normalise(self.cleaned_data[field])
        except ValueError as error:
            raise ValidationError(str(error)) from None


def _is_safe_address(address: str) -> bool:
    try:
        url = urlsplit(address)
        if not url.hostname or url.port == 0 or any(mark in address for mark in "?#@ ") or not address.isprintable():
            return False
        if url.scheme == "http":
            return url.hostname == "localhost" or ipaddress.ip_address(url.hostname).is_loopback
    except ValueError:
        return False
    return url.scheme == "https"
