"""The link that creates the first administrator."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import Group, User
from django.core.signing import BadSignature, TimestampSigner
from django.db import transaction
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from payouts.audit import log as audit
from payouts.models import AuditEntry, Installation
from payouts.user_admin.administrators import passwords_work
from project.signin.entering import sign_in
from project.signin.views import label_new_password

LINK_LASTS = timedelta(days=1)


def link() -> str | None:
    """None once there is an administrator. Its secret is the fragment, which a browser puts in no request line."""
    if _has_administrator() or not passwords_work():
        return None
    path = reverse("first_start", "project.signin.urls")  # the supervisor asks, and need not load every view
    return f"{settings.PUBLIC_URL}{path}#{_signer().sign('first')}"


class FirstAdministratorForm(UserCreationForm[User]):
    token = forms.CharField(label="What follows # in the link", widget=forms.TextInput({"data-from-fragment": True}))

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["username"].help_text = ""
        label_new_password(self.fields["password1"], self.fields["password2"])

    def clean_username(self) -> str:
        """A stranger is not told which names are taken."""
        return super().clean_username() if _is_valid_token(self.data.get("token", "")) else ""

    def clean(self) -> dict[str, Any] | None:
        if not _is_valid_token(self.data.get("token", "")):
            raise forms.ValidationError("This link is not valid, or no longer. Start serve again for a new one.")
        return super().clean()


@never_cache
def first_start(request: HttpRequest) -> HttpResponse:
    form = FirstAdministratorForm(request.POST or None)
    with transaction.atomic():
        Installation.objects.select_for_update().get()  # so that of two uses at once, the second finds the first
        if _has_administrator():
            return render(request, "registration/first_start.html", status=410)
        if not form.is_valid():
            return render(request, "registration/first_start.html", {"form": form})
        audit.act_as("The first start's link")
        form.instance.is_superuser = True
        user = form.save()
        user.groups.add(Group.objects.get(name="administrator"))
    return sign_in(request, user, "first_steps")


def _has_administrator() -> bool:
    return User.objects.filter(Q(is_superuser=True) | Q(groups__name="administrator"), is_active=True).exists()


def _signer() -> TimestampSigner:
    """The audit log only grows, so any change of users or roles voids a link for good, even one that is undone."""
    changes = AuditEntry.objects.filter(Q(action__startswith="user.") | Q(action__startswith="role.")).count()
    return TimestampSigner(salt=f"first start {Installation.objects.get().identity} {changes}", sep=".")


def _is_valid_token(token: str) -> bool:
    with suppress(BadSignature):  # which is what a wrong or old one raises
        return bool(_signer().unsign(token.strip(), LINK_LASTS))
    return False
