"""Signing in, and a user's own account: the forms and the views."""

from contextlib import suppress
from textwrap import wrap
from typing import Any

from django import forms
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView, redirect_to_login
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from partners.credentials import seal, unseal
from partners.errors import PartnerError
from payouts.approvals.people import password_giver
from payouts.audit import log as audit
from payouts.models import Installation
from payouts.ui.access import user_of
from payouts.user_admin import oidc
from payouts.user_admin.administrators import passwords_work
from project.signin import sso, two_step
from project.signin.entering import next_page, record_sign_in, sign_in
from project.signin.throttling import password_attempt, remember_browser, signed_in_attempt

_OFFERED = "offered_secret"  # in the session, so that a reload shows the QR code that was scanned


def _code_field() -> forms.CharField:
    widget = forms.TextInput({"inputmode": "numeric", "autocomplete": "one-time-code", "autofocus": True})
    return forms.CharField(label="Code from your app", max_length=12, widget=widget)


class SignInForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "That user name and password do not match.",
    }

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        if not passwords_work():
            raise ValidationError("Passwords are switched off here.")
        assert self.request
        with password_attempt(self.request, self.cleaned_data["username"]):
            return super().clean()


class PasswordForm(PasswordChangeForm):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        label_new_password(self.fields["new_password1"], self.fields["new_password2"])

    def clean_old_password(self) -> str:
        assert isinstance(self.user, User)
        with signed_in_attempt(self.user):
            return super().clean_old_password()

    def clean_new_password1(self) -> str:
        password: str = self.cleaned_data["new_password1"]
        if password == self.cleaned_data.get("old_password"):
            raise ValidationError("That is the password that you have now. Choose another.")
        return password


class CodeForm(forms.Form):
    code = _code_field()

    def __init__(self, user: User, data: Any) -> None:
        super().__init__(data)
        self.user = user

    def clean_code(self) -> None:
        with signed_in_attempt(self.user):
            two_step.use_code(self.user.authenticator, self.cleaned_data["code"])


class OwnPasswordForm(forms.Form):
    """Before a change with which whoever found the session open could lock its owner out."""

    password = forms.CharField(
        label="Your password", strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"})
    )

    def __init__(self, user: User, data: Any) -> None:
        super().__init__(data)
        self.user = user

    def clean_password(self) -> None:
        with signed_in_attempt(self.user):
            if not self.user.check_password(self.cleaned_data["password"]):
                raise ValidationError("That is not your password.")


class EnrolForm(OwnPasswordForm):
    code = _code_field()
    field_order = ["code"]

    def __init__(self, user: User, secret: str, data: Any) -> None:
        super().__init__(user, data)
        self.secret = secret
        if hasattr(user, "identity"):
            del self.fields["password"]

    def clean_code(self) -> int:
        return two_step.step_of(self.secret, self.cleaned_data["code"])


def label_new_password(first: forms.Field, again: forms.Field) -> None:
    first.help_text, again.help_text = "At least 12 characters.", ""
    again.label = f"{first.label} again"


class SignIn(LoginView):
    form_class = SignInForm

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(has_sso=oidc.is_set_up(), passwords_work=passwords_work(), **context)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        return sign_in(self.request, form.get_user(), self.get_success_url())


def from_the_admin(request: HttpRequest) -> HttpResponse:
    """The admin sends here whoever has not signed in."""
    return redirect_to_login(request.GET.get("next") or "/admin/")


@never_cache
@login_required
def code(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if two_step.PASSED in request.session or not hasattr(user, "authenticator"):
        return _redirect_to_next(request, "home")
    form = CodeForm(user, request.POST or None)
    if form.is_valid():
        two_step.mark_passed(request, user.authenticator)
        record_sign_in(request)
        return _redirect_to_next(request, "home")
    return render(request, "registration/code.html", {"form": form})


@never_cache
@login_required
def enrol(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if hasattr(user, "authenticator"):
        return redirect("account")
    secret = _offered_secret(request)
    form = EnrolForm(user, secret, request.POST or None)
    if form.is_valid():
        two_step.mark_passed(request, two_step.switch_on(user, secret, form.cleaned_data["code"]))
        del request.session[_OFFERED]
        messages.success(request, "Two-step sign-in is on.")
        return _redirect_to_next(request, "account")
    context = {"form": form, "qr_code": two_step.qr_code(user, secret), "secret": " ".join(wrap(secret, 4))}
    return render(request, "registration/enrol.html", context | {"is_required": _is_required()})


@never_cache
@login_required
def account(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    is_on, wants_off = hasattr(user, "authenticator"), "code" in request.POST
    password_form = PasswordForm(user, None if wants_off else request.POST or None)
    code_form = CodeForm(user, request.POST if is_on and wants_off else None)
    giver = password_giver(user)
    if password_form.is_valid():
        with transaction.atomic():
            audit.act_as(user.username)
            password_form.save()
        auth.update_session_auth_hash(request, user)
        messages.success(request, "Your password is changed, and your other sessions have ended.")
        response = _redirect_to_next(request, "account")
        remember_browser(response, user)
        return response
    if code_form.is_valid():
        two_step.switch_off(user, actor=user)
        del request.session[two_step.PASSED]
        messages.success(request, "Two-step sign-in is off. Remove the old entry from your app.")
        return redirect("account")
    context = {"password_form": password_form, "code_form": code_form, "is_on": is_on, "is_required": _is_required()}
    return render(request, "registration/account.html", context | {"giver": giver, "has_sso": oidc.is_set_up()})


@never_cache
@login_required
def connect(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if hasattr(user, "identity") or not oidc.is_set_up():
        return redirect("account")
    form = OwnPasswordForm(user, request.POST or None)
    if form.is_valid():
        return sso.leave(request, user=user)
    return render(request, "registration/connect.html", {"form": form})


def _is_required() -> bool:
    return Installation.objects.get().requires_two_step


def _offered_secret(request: HttpRequest) -> str:
    with suppress(KeyError, PartnerError):  # none has been offered yet, or it was under another key
        return unseal(request.session[_OFFERED])
    request.session[_OFFERED] = seal(secret := two_step.new_secret())
    return secret


def _redirect_to_next(request: HttpRequest, otherwise: str) -> HttpResponse:
    return redirect(next_page(request, otherwise))
