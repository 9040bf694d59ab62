"""A form that was left open undoes no newer change, and one that is sent twice is carried out once."""

import json
import secrets
from typing import Any, TypeVar
from urllib.parse import urlencode

from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.crypto import salted_hmac
from django.utils.functional import cached_property

from payouts.models import SubmittedForm

M = TypeVar("M", bound=Model)

SEEN = "seen"  # the hidden field: a digest of each value that the page showed
PAGE = "page"  # the hidden field that tells one showing of a form from another


class KeepsNewerChanges(forms.BaseForm):
    """Takes only the fields that the user edited. Bind it to what is stored now, with that row locked."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        stored = {
            each.name: _as_sent(each.field.prepare_value(each.initial)) for each in self if not each.field.disabled
        }
        digests = {name: _digest(values) for name, values in stored.items()}
        self.fields[SEEN] = forms.CharField(required=False, widget=forms.HiddenInput, initial=json.dumps(digests))
        self._clashes: list[str] = []
        if not (isinstance(self.data, QueryDict) and SEEN in self.data):
            return
        seen, data = _read_seen(str(self.data[SEEN])), self.data.copy()
        for name, values in stored.items():
            if seen.get(name) != digests[name]:
                if _digest(_as_sent(self[name].data)) not in (seen.get(name), digests[name]):
                    self._clashes.append(name)
                data.setlist(name, values)
        data[SEEN] = self.fields[SEEN].initial
        self.data = data

    def clean(self) -> dict[str, Any] | None:
        for name in self._clashes:
            self.add_error(
                name,
                "Someone changed this after you opened the page, so nothing was saved. "
                "It now shows their change. Make yours again if you still want it.",
            )
        self.cleaned_data.pop(SEEN, None)
        return super().clean()

    @cached_property
    def changed_data(self) -> list[str]:
        return [name for name in super().changed_data if name != SEEN]


class GuardedAdmin(admin.ModelAdmin[M]):
    """The base of every admin page that uses Django's own form."""

    audit_kind = ""  # under which the audit log has its changes

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        """The audit log has every change, where Django's own history has only those made on these pages."""
        record = self.get_object(request, object_id)
        if not (record and self.has_view_or_change_permission(request, record)):
            raise Http404
        filters = {"kind": self.audit_kind, "text": self.audit_subject(record)}
        return redirect(f"{reverse('audit')}?{urlencode(filters)}")

    def audit_subject(self, record: M) -> str:
        return str(record)

    def get_form(self, request: HttpRequest, obj: M | None = None, change: bool = False, **options: Any) -> Any:
        form = super().get_form(request, obj, change=change, **options)
        return type(form.__name__, (KeepsNewerChanges, form), {}) if obj else form

    def get_queryset(self, request: HttpRequest) -> QuerySet[M]:
        rows = super().get_queryset(request)
        is_saving = request.method == "POST" and SEEN in request.POST
        return rows.select_for_update(of=["self"], no_key=True) if is_saving else rows

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *more: Any, **options: Any) -> Any:
        return super().render_change_form(request, context | {"page_token": secrets.token_hex(16)}, *more, **options)

    def changeform_view(self, request: HttpRequest, *more: Any, **options: Any) -> HttpResponse:
        if PAGE not in request.POST:
            return super().changeform_view(request, *more, **options)
        with transaction.atomic():
            # Of two at once, the second waits here for the first.
            sent, is_first = SubmittedForm.objects.get_or_create(digest=_digest(sorted(request.POST.lists())))
            if not is_first:
                messages.warning(request, "You had already sent that form, so it was not carried out again.")
                return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist")
            response = super().changeform_view(request, *more, **options)
            if (getattr(response, "context_data", None) or {}).get("errors"):
                sent.delete()
            return response


def _as_sent(value: object) -> list[str]:
    return sorted(
        str(each) for each in (value if isinstance(value, list | tuple) else [value]) if each not in (None, "")
    )


def _digest(value: object) -> str:
    return salted_hmac("form", json.dumps(value), algorithm="sha256").hexdigest()[:32]


def _read_seen(text: str) -> dict[str, str]:
    try:
        return dict(json.loads(text))
    except (TypeError, ValueError):
        return {}
