"""API keys, in the admin. Making one takes a second person, and the key is shown once."""

from datetime import datetime
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse

from payouts.approvals import proposals
from payouts.approvals.admin import ProposingAdmin
from payouts.base import clock
from payouts.base.periods import moment_in_words
from payouts.models import ApiKey, KeyScope, Proposal, ProposalKind
from payouts.policy.facts import NotAllowedError
from payouts.ui.access import user_of
from payouts.ui.stale_forms import GuardedAdmin
from payouts.user_admin.administrators import signing_in_with

_TO_REVOKE = "_revoke"


class ApiKeyForm(forms.ModelForm[ApiKey]):
    scopes = forms.MultipleChoiceField(
        choices=[(scope.value, f"{scope.value}: {scope.label}") for scope in KeyScope],
        widget=forms.CheckboxSelectMultiple,
        help_text="Tick only what its program needs. To change them later, make a new key.",
        error_messages={"required": "Tick at least one."},
    )

    class Meta:
        model = ApiKey
        fields = ["name", "scopes"]


def apply_key(proposal: Proposal) -> None:
    maker = proposal.proposed_by
    if not signing_in_with("payouts.add_apikey").contains(maker):
        raise NotAllowedError(f"{maker} has seen this key, and has lost access since. Drop it, and make another.")
    ApiKey.objects.create(**proposal.payload, made_by=maker)


def _propose(key: ApiKey, user: User) -> Proposal:
    changes = [proposals.FieldChange(f"Scope: {scope}", "", KeyScope(scope).label) for scope in key.scopes]
    if KeyScope.ORDER in key.scopes:
        changes.append(proposals.FieldChange("Daily total", "", "None, until an administrator sets one"))
    return proposals.propose(
        kind=ProposalKind.API_KEY,
        subject=f"API key {key.prefix}…",
        title=f"Make the API key {key}",
        changes=[*changes, proposals.FieldChange("Who has seen the key", "", user.username)],
        payload={name: getattr(key, name) for name in ("name", "scopes", "prefix", "digest")},
        user=user,
        apply=apply_key,
    )


class ApiKeyAdmin(ProposingAdmin[ApiKey], GuardedAdmin[ApiKey]):
    """A key's name and scopes are fixed, since the history knows it by them."""

    audit_kind = "settings"
    change_form_template = "api/key_form.html"
    list_display = ["name", "prefix", "access", "created", "last_used"]
    ordering = [F("revoked_at").desc(nulls_first=True), "name"]

    def get_readonly_fields(self, request: HttpRequest, obj: ApiKey | None = None) -> list[str]:
        return ["name", "prefix", "access", "created", "last_used"] if obj else []

    def get_form(self, request: HttpRequest, obj: ApiKey | None = None, change: bool = False, **options: Any) -> Any:
        return super().get_form(request, obj, change, **options | ({} if obj else {"form": ApiKeyForm}))

    def get_exclude(self, request: HttpRequest, obj: ApiKey | None = None) -> list[str]:
        return ["scopes"] if obj else ["prefix"]

    def has_change_permission(self, request: HttpRequest, obj: ApiKey | None = None) -> bool:
        return super().has_change_permission(request, obj) and not (obj and obj.revoked_at)

    def has_delete_permission(self, request: HttpRequest, obj: ApiKey | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: ApiKey, form: Any, change: bool) -> None:
        from payouts.api.keys import issue  # here, so that commands need not import the API

        if not change:
            request.META["new_key"] = issue(obj)
            self.note_proposal(request, _propose(obj, user_of(request)))
            obj.pk = ApiKey.objects.filter(digest=obj.digest).values_list("pk", flat=True).first()
        elif _TO_REVOKE in request.POST:
            ApiKey.objects.filter(pk=obj.pk).update(revoked_at=clock.now())

    def response_add(self, request: HttpRequest, obj: ApiKey, post_url_continue: str | None = None) -> HttpResponse:
        """With no redirect, so that the key is stored nowhere on the way."""
        context = {"title": f"API key for {obj}", "key": request.META.pop("new_key"), "access": self.access(obj)}
        context["proposal"] = self.waiting_proposal(request)
        return TemplateResponse(request, "api/new_key.html", self.admin_site.each_context(request) | context)

    def response_change(self, request: HttpRequest, obj: ApiKey) -> HttpResponse:
        if _TO_REVOKE not in request.POST:
            return super().response_change(request, obj)
        self.message_user(request, f"The key for {obj} is revoked.")
        return redirect("admin:payouts_apikey_changelist")

    @admin.display(description="Scopes")
    def access(self, key: ApiKey) -> str:
        waits = " (waits to be confirmed under Recovery)" if key.suspended_at else ""
        return "Revoked" if key.revoked_at else ", ".join(key.scopes) + waits

    @admin.display(ordering="created_at")
    def created(self, key: ApiKey) -> str:
        return _in_words(key.created_at)

    @admin.display(ordering="last_used_at")
    def last_used(self, key: ApiKey) -> str:
        return _in_words(key.last_used_at) if key.last_used_at else "Never"


def _in_words(at: datetime) -> str:
    return moment_in_words(at)
