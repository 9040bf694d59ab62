from typing import Any

from django import forms
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError

from project.signin import two_step
from project.signin.throttling import guessing_as, guessing_password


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
        assert self.request
        with guessing_password(self.request, self.cleaned_data["username"]):
            return super().clean()


class PasswordForm(PasswordChangeForm):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        word_new_password(self.fields["new_password1"], self.fields["new_password2"])

    def clean_old_password(self) -> str:
        assert isinstance(self.user, User)
        with guessing_as(self.user):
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
        with guessing_as(self.user):
            two_step.spend(self.user.authenticator, self.cleaned_data["code"])


class EnrolForm(forms.Form):
    code = _code_field()
    # Or whoever found the session open could lock its owner out.
    password = forms.CharField(
        label="Your password", strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"})
    )

    def __init__(self, user: User, secret: str, data: Any) -> None:
        super().__init__(data)
        self.user, self.secret = user, secret

    def clean_code(self) -> int:
        return two_step.step_of(self.secret, self.cleaned_data["code"])

    def clean_password(self) -> None:
        with guessing_as(self.user):
            if not self.user.check_password(self.cleaned_data["password"]):
                raise ValidationError("That is not your password.")


def word_new_password(first: forms.Field, again: forms.Field) -> None:
    first.help_text, again.help_text = "At least 12 characters.", ""
    again.label = f"{first.label} again"
