"""The page that a sign-in link opens."""

from django import forms
from django.contrib import messages
from django.contrib.auth.forms import SetPasswordForm
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from payouts.audit import log as audit
from payouts.user_admin import links
from project.signin.views import label_new_password, sign_in


class SecretForm(forms.Form):
    token = forms.CharField(label="What follows # in the link", widget=forms.TextInput({"data-from-fragment": True}))


@never_cache
def use_link(request: HttpRequest) -> HttpResponse:
    """The secret comes first, so that nobody chooses a password only to learn that the link is old."""
    secret_form = SecretForm(request.POST or None)
    if not secret_form.is_valid():
        return render(request, "registration/link.html", {"form": secret_form})
    secret = secret_form.cleaned_data["token"]
    with transaction.atomic():
        if (link := links.locked_link(links.digest_of(secret))) is None:
            return render(request, "registration/link.html", {"is_void": True})
        form = SetPasswordForm(link.user, request.POST if "new_password1" in request.POST else None)
        label_new_password(form.fields["new_password1"], form.fields["new_password2"])
        if not form.is_valid():
            return render(request, "registration/link.html", {"form": form, "person": link.user, "secret": secret})
        audit.act_as(link.user.username)
        user = form.save()
        links.use_up(link)
    response = sign_in(request, user, "home")
    messages.success(request, f"Your password is set. Next time, sign in as {user}.")
    return response
