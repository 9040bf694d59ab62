"""The one place where a partner's settings are validated, for the admin and the partners file alike."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.core.exceptions import ValidationError

from partners import credentials, transport
from partners.adapters.base import Adapter, CallingAdapter, Corridor, OptionsError
from partners.adapters.registry import ADAPTERS
from partners.codes import country_code, currency_code
from partners.errors import PartnerError
from partners.models import MAX_WAIT_SECONDS, Partner, Route
from partners.repointing import readable_credentials, repointing_objection

MAX_LIST_ITEMS = 50
MAX_VALUE_CHARACTERS = 20_000  # room for a certificate chain, or a long request

_DETAIL = re.compile(r"purpose|narration|(sender|recipient\.details)\.[-\w]{1,100}")
UNSAFE_ADDRESS = "Give an HTTPS address (or HTTP on loopback), with no query and no password."


class _CodeField(forms.CharField):
    """It has no `max_length`, by which a browser would cut Nigeria down to NI, which is Nicaragua."""

    normalise: Callable[[str], str]

    def __init__(self, **options: Any) -> None:
        options["max_length"] = None
        super().__init__(**options)

    def to_python(self, value: object) -> str:
        text = super().to_python(value)
        try:
            return self.normalise(text) if text else ""
        except ValueError as error:
            raise ValidationError(str(error)) from None


class CountryField(_CodeField):
    normalise = staticmethod(country_code)


class CurrencyField(_CodeField):
    normalise = staticmethod(currency_code)


class ListField(forms.Field):
    """A list, or text with commas or spaces between its items."""

    example = ""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, help_text=options.get("help_text", ""))

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(map(str, value)) if isinstance(value, list | tuple) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.prepare_value(initial or "") != (data or ""))

    def items(self, value: object) -> list[Any]:
        found = re.findall(r"[^\s,\[\]]+", value) if isinstance(value, str) else value or []
        if not isinstance(found, list):
            raise ValidationError(f"Give a list, such as {self.example}.")
        if len(found) > MAX_LIST_ITEMS:
            raise ValidationError(f"Give at most {MAX_LIST_ITEMS}.")
        return found


class WaitsField(ListField):
    example = "5, 30, 120"

    def to_python(self, value: object) -> list[float] | None:
        if value is None or (isinstance(value, str) and not value.strip()):
            return None
        with suppress(ValueError):  # not a number, which is refused below
            waits = [float(str(wait)) for wait in self.items(value)]
            if waits and all(0 <= wait <= MAX_WAIT_SECONDS for wait in waits):
                return [plain_number(wait) for wait in waits]
        raise ValidationError(f"Give waits in seconds, of up to 30 days each, such as {self.example}.")


class DetailsField(ListField):
    example = "purpose, sender.name"

    def to_python(self, value: object) -> list[str]:
        details = self.items(value)
        for detail in details:
            if not (isinstance(detail, str) and _DETAIL.fullmatch(detail)):
                raise ValidationError(f"“{detail}” is none of purpose, narration, sender.KEY or recipient.details.KEY.")
        return list(dict.fromkeys(details))


class TableField(forms.Field):
    """Text by name. Its errors quote no value, since one may be a secret."""

    def __init__(self, *, takes_literals: bool) -> None:
        super().__init__(required=False)
        self._types = (str, int, bool) if takes_literals else (str,)

    def to_python(self, value: object) -> dict[str, str] | None:
        if value is None:
            return None
        if not isinstance(value, dict):
            raise ValidationError("Give a table of names and values.")
        if wrong := [name for name, each in value.items() if type(each) not in self._types]:
            raise ValidationError(f"{', '.join(wrong)}: Give text in quotes.")
        return {name: clean_text(each) if isinstance(each, str) else str(each).lower() for name, each in value.items()}


class PartnerForm(forms.ModelForm[Partner]):
    """It takes credentials and options as two tables. The admin has a field for each, and overrides the hooks."""

    credentials = TableField(takes_literals=False)
    options = TableField(takes_literals=True)
    same_account = forms.BooleanField(required=False)

    class Meta:
        model = Partner
        exclude = ["options"]
        field_classes = {"check_after_seconds": WaitsField}

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        self.stored = copy(self.instance)
        self.stored_credentials = readable_credentials(self.stored)
        self.configured: Adapter | None = None  # once its options are found valid

    def given_options(self) -> Mapping[str, str]:
        return self.cleaned_data["options"] or {}

    def given_credentials(self) -> Mapping[str, str]:
        given: dict[str, str] | None = self.cleaned_data["credentials"]
        if given is None:
            return self.stored_credentials if ADAPTERS[self.cleaned_data["adapter"]].credentials else {}
        return given

    def refuse(self, table: str, name: str, problem: str) -> None:
        self.add_error(table, f"{name}: {problem}")

    def refuse_repointing(self, setting: str, reason: str) -> None:
        self.add_error(setting, f"{reason} If the new settings reach the same account, set same_account.")

    def clean_slug(self) -> str:
        slug: str = self.cleaned_data["slug"]
        if other := Partner.objects.filter(slug__iexact=slug).exclude(slug=slug).first():
            raise ValidationError(f"It differs only in letter case from {other.slug}, which is another partner.")
        return slug

    def clean_base_url(self) -> str:
        base_url: str = self.cleaned_data["base_url"].rstrip("/")
        if base_url and not is_safe_address(base_url):
            raise ValidationError(UNSAFE_ADDRESS)
        return base_url

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        pair = ("sla_paid_percent", "sla_paid_within_minutes")
        if len(missing := [name for name in pair if data.get(name) is None]) == 1 and missing[0] not in self.errors:
            self.add_error(missing[0], "A paid-in-time target needs both its share and its minutes.")
        if not data.get("paused"):
            data["paused_reason"] = ""
        adapter = ADAPTERS.get(data.get("adapter", ""))
        if adapter is None or {"credentials", "options"} & set(self.errors):
            return data
        if isinstance(adapter, CallingAdapter) and data.get("base_url") == "":
            self.add_error("base_url", f"The {adapter.name} adapter needs the partner's address.")
        self._clean_credentials(adapter, self._clean_options(adapter))
        if not (self.errors or data.get("same_account")):
            new = copy(self.instance)
            new.adapter, new.base_url = adapter.name, data.get("base_url", new.base_url)
            if objected := repointing_objection(self.stored, new):
                self.refuse_repointing(*objected)
        return data

    def _clean_options(self, adapter: Adapter) -> Adapter:
        """Keeps those that apply and are not the default. Returns the adapter, configured as far as it can be."""
        given, partly = self.given_options(), copy(adapter)
        partly.chosen = chosen = {each.name: each.default for each in adapter.options}
        kept = {name: value for name, value in given.items() if name not in chosen}
        for option in filter(partly.applies, adapter.options):
            value = given.get(option.name) or option.default
            if value != option.default and self._is_storable("options", option.name, value):
                kept[option.name] = chosen[option.name] = value
        self.instance.options = kept
        try:
            self.configured = adapter.configured(kept)
        except OptionsError as error:
            for name, problem in error.problems.items():
                self.refuse("options", name, problem)
        return self.configured or partly

    def _clean_credentials(self, adapter: Adapter, configured: Adapter) -> None:
        given, values = self.given_credentials(), {}
        names = [each.name for each in adapter.credentials]
        for name in given:
            if name not in names:
                self.refuse(
                    "credentials", name, f"Unknown. The {adapter.name} adapter takes {', '.join(names) or 'none'}."
                )
        for each in filter(configured.applies, configured.credentials):
            if not (value := given.get(each.name)):
                if each.required:
                    self.refuse("credentials", each.name, "This is required.")
            elif self._is_storable("credentials", each.name, value):
                values[each.name] = value
                try:
                    if not credentials.variable_of(value) and each.choices and value not in each.choices:
                        self.refuse("credentials", each.name, f"Give one of {', '.join(each.choices)}.")
                except PartnerError as error:
                    self.refuse("credentials", each.name, error.message)
        self._clean_transport(values)
        if not values or values != self.stored_credentials:  # the audit log shows every change of the stored text
            self.instance.encrypted_credentials = credentials.encrypt(values) if values else ""

    def _clean_transport(self, values: Mapping[str, str]) -> None:
        """What comes from the environment may differ between machines, so a connection test tries that."""
        given = {each.name: values[each.name] for each in transport.SETTINGS if each.name in values}
        for each in (transport.CERTIFICATE, transport.AUTHORITY):
            if "PRIVATE KEY-----" in given.get(each.name, ""):
                self.refuse("credentials", each.name, "Take the private key out of this field, which is not secret.")
        if not any(value.startswith(credentials.ENV_PREFIX) for value in given.values()):
            try:
                transport.transport_of("", {transport.PROXY.name: transport.NO_PROXY} | given)
            except transport.TransportError as error:
                self.refuse("credentials", error.setting.name, error.message)

    def _is_storable(self, table: str, name: str, value: str) -> bool:
        if "\0" in value or len(value) > MAX_VALUE_CHARACTERS:
            self.refuse(table, name, f"Give at most {MAX_VALUE_CHARACTERS:,} characters, and no NUL.")
            return False
        return True


class RouteForm(forms.ModelForm[Route]):
    class Meta:
        model = Route
        fields = ["country", "currency", "method", "provider", "provider_code", "priority", "requires"]
        field_classes = {"country": CountryField, "currency": CurrencyField, "requires": DetailsField}

    def __init__(self, *given: Any, adapter: Adapter | None, **named: Any) -> None:
        """The adapter is the configured one. There is none while the partner's own settings are invalid."""
        super().__init__(*given, **named)
        self.adapter = adapter

    def clean_method(self) -> str:
        method: str = self.cleaned_data["method"]
        if self.adapter and method not in self.adapter.methods:
            raise ValidationError(f"The {self.adapter.name} adapter cannot send by {method}.")
        return method

    def clean(self) -> dict[str, Any] | None:
        data = self.cleaned_data
        if self.adapter and not self.errors:
            try:
                self.adapter.demands(Corridor(data["country"], data["currency"], data["method"]))
            except ValueError as error:
                self.add_error("country", str(error))
        return super().clean()


def clean_text(text: str) -> str:
    """A browser sends line ends as CRLF."""
    return text.replace("\r\n", "\n").strip()


def plain_number(number: float) -> float:
    return int(number) if float(number).is_integer() else number


def is_safe_address(address: str) -> bool:
    try:
        url = urlsplit(address)
        if not url.hostname or url.port == 0 or any(mark in address for mark in "?#@ ") or not address.isprintable():
            return False
        if url.scheme == "http":
            return transport.is_loopback(url.hostname)
    except ValueError:
        return False
    return url.scheme == "https"
