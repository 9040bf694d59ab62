"""Opening a session, however the person has shown who they are."""

from datetime import timedelta

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme

from payouts.audit import log as audit
from payouts.ui.access import user_of
from payouts.user_admin.summaries import AccessSummary
from project.signin.throttling import client_address, remember_browser


def sign_in(request: HttpRequest, user: User, to: str) -> HttpResponse:
    """`check_session` then asks for a code, if one is owed."""
    request.session.flush()  # Django would keep an earlier session of the same user, with the code that it gave
    auth.login(request, user)
    request.session.set_expiry(timezone.now() + timedelta(seconds=settings.SESSION_COOKIE_AGE))  # however it is used
    if not hasattr(user, "authenticator"):
        record_sign_in(request)
    response = redirect(to if user.get_all_permissions() else "account")  # which says that they have no role yet
    remember_browser(response, user)
    return response


def record_sign_in(request: HttpRequest) -> None:
    user = user_of(request)
    means = AccessSummary(user).signs_in_with.lower()
    audit.record(user, "sign_in.succeeded", user.username, f"With {means}, from {client_address(request)}")


def next_page(request: HttpRequest, otherwise: str) -> str:
    wanted = request.GET.get("next", "")
    return wanted if wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None) else otherwise
