"""A source's form in the admin. Whoever may change a partner may change its sources."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from partners.forms import clean_text
from partners.models import Partner, Source
from partners.repointing import readable_credentials
from partners.source_addresses import SourceKind
from partners.source_form import CREDENTIALS, ONLY_FOR, SourceForm
from partners.transport import AUTHORITY, PROXY
from payouts.approvals.admin import redirect_to_proposal
from payouts.models import SourceStatus
from payouts.models.fields import spelled_out
from payouts.policy.facts import NotAllowedError
from payouts.sources.changes import secret_in_words, submit_source, table_of, version_of
from payouts.ui.access import reporting, user_of
from payouts.ui.forms import MAX_REASON_CHARACTERS, given_reason

_SIGN_IN = ("private_key", "passphrase", "password")
_HELP = {
    PROXY.name: "Such as http://proxy.example:3128. Empty follows HTTPS_PROXY, and none connects directly.",
    AUTHORITY.name: "Only if a private authority signed the mail server's certificate. Paste it in PEM.",
    "private_key": "The key whose public half you gave the partner. Or name a variable, such as env:BANK_SFTP_KEY.",
    "passphrase": "Only if the private key has one.",
    "password": "Type it, or name a variable on the server, such as env:BANK_PASSWORD.",
    "host_key": "It proves that the server is the partner's. If you do not have it, leave it empty: "
    "Test connection then shows it. Nothing is fetched without it.",
    "senders": "Such as statements@bank.example, or @bank.example for a whole domain. Other messages are not opened.",
    "verified_by": "Your own mail server's name, as it stands first in the topmost Authentication-Results line of a "
    "message that you have received, such as mx.google.com.",
    "trust_from": "Then anyone who can write to this mailbox can have payouts marked as paid.",
    "attachments": "Such as *_0012345.csv. Empty takes them all, except PDF files and pictures.",
    "since": "Use it where the source holds statements from before your first payout in Payout Desk.",
    "late_after_hours": "An alert opens when none has come for this long. 80 lets a weekend pass, and 0 never alerts.",
}
_may_change = permission_required("partners.change_partner", raise_exception=True)


class _SecretArea(forms.Textarea):
    def format_value(self, value: object) -> None:
        """It is never sent back."""


class SourceAdminForm(SourceForm):
    seen = forms.CharField(required=False, widget=forms.HiddenInput)
    reason = forms.CharField(label="Reason, for the second person", required=False, max_length=MAX_REASON_CHARACTERS)

    def __init__(self, data: Any, *, source: Source, kind: SourceKind, initial: dict[str, str]) -> None:
        super().__init__(data, instance=copy(source), initial={"seen": version_of(source), **initial})
        self.kind, stored = kind, readable_credentials(source)
        for name in ("credentials", *(name for name, only in ONLY_FOR.items() if only is not kind)):
            del self.fields[name]
        for name in CREDENTIALS[kind]:
            if name == AUTHORITY.name:  # it is no secret, so it is shown, and can be emptied
                self.fields[name] = forms.CharField(
                    label="CA certificate", required=False, initial=stored.get(name), widget=forms.Textarea({"rows": 2})
                )
                continue
            widget = _SecretArea({"rows": 3}) if name == "private_key" else forms.PasswordInput()
            widget.attrs |= {"autocomplete": "new-password", "spellcheck": "false"}
            if name in stored:
                kept = f"It is kept, unless you type {'a new key or password' if name in _SIGN_IN else 'another'}."
                widget.attrs["placeholder"] = f"Stored: {secret_in_words(stored[name])}. {kept}"
            self.fields[name] = forms.CharField(label=spelled_out(name), required=False, widget=widget)
        for name, field in self.fields.items():
            field.help_text = _HELP.get(name, "")
        self.fields["url"].help_text = f"Such as {kind.example}"
        self.fields["since"].widget = forms.DateInput({"type": "date"}, "%Y-%m-%d")
        if kind is SourceKind.SFTP:
            self.fields["host_key"].widget.attrs["rows"] = 2
        self.order_fields(["url", *_SIGN_IN, *SourceForm.Meta.fields, AUTHORITY.name, PROXY.name])

    def clean_url(self) -> str:
        if not self.cleaned_data["url"].lower().startswith(f"{self.kind}://"):
            raise forms.ValidationError(f"Write it like {self.kind.example}")
        return super().clean_url()

    def given_credentials(self, kept: Mapping[str, str]) -> Mapping[str, str]:
        """A key or a password that is typed takes the place of all that we sign in with."""
        typed = {name: clean_text(self.cleaned_data[name]) for name in CREDENTIALS[self.kind]}
        stays = [PROXY.name] if any(map(typed.get, _SIGN_IN)) else [PROXY.name, *_SIGN_IN]
        return {name: value or (kept.get(name, "") if name in stays else "") for name, value in typed.items()}

    def refuse_credential(self, name: str, problem: str) -> None:
        self.add_error(name, problem)


@_may_change
def add(request: HttpRequest, slug: str) -> HttpResponse:
    source = Source(partner=get_object_or_404(Partner, slug=slug))
    if (kind := request.GET.get("kind", "")) in set(SourceKind):
        return _edit_page(request, source, SourceKind(kind), {})
    return render(request, "sources/kinds.html", {"partner": source.partner})


@_may_change
def change(request: HttpRequest, source_id: int) -> HttpResponse:
    """With `?pin`, the form has the host key that the last test was shown."""
    source = get_object_or_404(Source.objects.select_related("partner"), pk=source_id)
    test = SourceStatus.objects.filter(pk=source_id).values_list("test", flat=True).first()
    shown = test["host_key"] if "pin" in request.GET and test and test["settings_at"] == version_of(source) else ""
    return _edit_page(request, source, source.address.kind, {"host_key": shown} if shown else {})


@_may_change
@require_POST
def remove(request: HttpRequest, source_id: int) -> HttpResponse:
    source = get_object_or_404(Source, pk=source_id)
    with reporting(request, "The source is removed. The statements that it brought stay."):
        seen, reason = version_of(source), given_reason(request.POST)
        proposal = submit_source(source, None, seen=seen, reason=reason, user=user_of(request))
        if proposal and proposal.is_waiting:
            return redirect_to_proposal(request, proposal)
    return redirect("sources")


@sensitive_post_parameters()
def _edit_page(request: HttpRequest, source: Source, kind: SourceKind, initial: dict[str, str]) -> HttpResponse:
    form = SourceAdminForm(request.POST or None, source=source, kind=kind, initial=initial)
    if form.is_valid():
        seen, reason = form.cleaned_data["seen"], form.cleaned_data["reason"]
        try:
            proposal = submit_source(source, table_of(form.instance), seen=seen, reason=reason, user=user_of(request))
        except NotAllowedError as error:
            form.add_error(None, str(error))
        else:
            if proposal and proposal.is_waiting:
                return redirect_to_proposal(request, proposal)
            messages.success(request, "Saved. It is in force now.")
            return redirect(source.partner.sources.get(url=form.instance.url))
    context = {"partner": source.partner, "source": source, "form": form, "folders": settings.SOURCE_FOLDERS}
    return render(request, "sources/form.html", context | {"kind": kind, "is_pinning": bool(initial)})
