"""The page that a sign-in link opens."""

from django import forms
from django.contrib import messages
from django.contrib.auth.forms import SetPasswordForm
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from payouts.audit import log as audit
from payouts.user_admin import identities, links, oidc
from payouts.user_admin.administrators import passwords_work
from project.signin import sso
from project.signin.entering import sign_in
from project.signin.views import label_new_password


class SecretForm(forms.Form):
    token = forms.CharField(label="What follows # in the link", widget=forms.TextInput({"data-from-fragment": True}))


@never_cache
def use_link(request: HttpRequest) -> HttpResponse:
    """The secret comes first, so that nobody chooses a password only to learn that the link is old."""
    secret_form = SecretForm(request.POST or None)
    if not secret_form.is_valid():
        return render(request, "registration/link.html", {"form": secret_form})
    secret = secret_form.cleaned_data["token"]
    if "sso" in request.POST:
        return sso.leave(request, link_digest=links.digest_of(secret))
    with transaction.atomic():
        if (link := links.locked_link(links.digest_of(secret))) is None:
            return render(request, "registration/link.html", {"is_void": True})
        # With a password, removing them at the provider would no longer keep them out.
        takes_password = passwords_work() and not (oidc.is_set_up() and hasattr(link.user, "identity"))
        form = SetPasswordForm(link.user, request.POST if takes_password and "new_password1" in request.POST else None)
        label_new_password(form.fields["new_password1"], form.fields["new_password2"])
        if not form.is_valid():
            ways = {"takes_password": takes_password, "has_sso": oidc.is_set_up()}
            return render(
                request, "registration/link.html", ways | {"form": form, "person": link.user, "secret": secret}
            )
        audit.act_as(link.user.username)
        user = form.save()
        links.use_up(link)
        identities.disconnect(user, actor=user)
    response = sign_in(request, User.objects.get(pk=user.pk), "home")
    messages.success(request, f"Your password is set. Next time, sign in as {user}.")
    return response
