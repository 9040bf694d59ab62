"""The parts of a partner's form that have a row for each route, or maintenance window."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from django import forms
from django.http import QueryDict

from partners.adapters.base import Adapter, Corridor
from partners.forms import RouteForm
from partners.models import MaintenanceWindow, Route
from partners.profiles import route_objections
from payouts.partner_admin.settings.values import WINDOW_FIELDS, Values, route_key, window_key, within

MAX_ROWS = 500


def demands_in_words(adapter: Adapter, route: Mapping[str, Any]) -> str:
    with suppress(ValueError):
        demands = adapter.demands(Corridor(route["country"], route["currency"], route["method"]))
        decimals = {None: [], 0: ["whole amounts"]}.get(demands.decimals, [f"at most {demands.decimals} decimals"])
        provider = (
            ["a provider"] if adapter.needs_provider and not (route["provider"] or route["provider_code"]) else []
        )
        return ", ".join([*demands.details, *decimals, *provider])
    return ""


class RouteRow(RouteForm):
    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        if self.adapter and self.adapter.methods and not self.initial.get("country"):
            self.initial["method"] = self.adapter.methods[0]

    def has_changed(self) -> bool:
        """A new row in which nothing is typed is left out, whatever its method."""
        return bool(set(self.changed_data) - {"method"})

    @property
    def demands(self) -> str:
        route = self.cleaned_data if self.is_bound and not self.errors else {} if self.is_bound else self.initial
        return demands_in_words(self.adapter, route) if self.adapter and route.get("country") else ""


class WindowRow(forms.ModelForm[MaintenanceWindow]):
    class Meta:
        model = MaintenanceWindow
        fields = WINDOW_FIELDS
        widgets = {
            "day": forms.DateInput({"type": "date"}),
            "last_day": forms.DateInput({"type": "date"}),
            "time": forms.TimeInput({"type": "time"}, "%H:%M"),
        }


class _Rows(forms.BaseFormSet[Any]):
    key_of: Callable[[Mapping[str, Any]], str]
    twice: str

    def clean(self) -> None:
        keys = [self.key_of(form.cleaned_data) for form in self._kept()]
        if len(set(keys)) < len(keys):
            raise forms.ValidationError(self.twice)

    def add_fields(self, form: forms.BaseForm, index: int | None) -> None:
        super().add_fields(form, index)
        form.fields["DELETE"].label = "Remove"

    def instances(self) -> list[Any]:
        return [form.instance for form in self._kept()]

    def _kept(self) -> list[Any]:
        return [form for form in self if form.is_valid() and form.cleaned_data and not form.cleaned_data["DELETE"]]


class _Routes(_Rows):
    key_of, twice = staticmethod(route_key), "Two routes have the same country, currency, method and provider."

    def clean(self) -> None:
        super().clean()
        if objections := self._objections(self.instances()):
            raise forms.ValidationError(objections)

    @property
    def unused(self) -> list[str]:
        """Why stored routes are not paid through."""
        return self._objections([Route(**each) for each in self.initial or ()])

    def _objections(self, routes: list[Route]) -> list[str]:
        adapter = self.form_kwargs["adapter"]
        return list(dict.fromkeys(filter(None, route_objections(adapter, routes)))) if adapter else []


class _Windows(_Rows):
    key_of, twice = staticmethod(window_key), "Two windows start at the same time."


def route_rows(data: QueryDict | None, values: Values, adapter: Adapter | None) -> Any:
    return _rows(RouteRow, _Routes, data, values, "route", adapter=adapter)


def window_rows(data: QueryDict | None, values: Values) -> Any:
    return _rows(WindowRow, _Windows, data, values, "window")


def _rows(row: type[Any], rows: type[_Rows], data: QueryDict | None, values: Values, group: str, **more: Any) -> Any:
    formset = forms.formset_factory(row, rows, extra=0, can_delete=True, max_num=MAX_ROWS, validate_max=True)
    initial = list(within(values, group).values()) if data is None else None
    return formset(data, prefix=group, initial=initial, form_kwargs=more)
