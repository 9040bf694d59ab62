"""Single sign-on in the browser: leaving for the identity provider, and coming back."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.core import signing
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache

from payouts.audit import log as audit
from payouts.models import Installation
from payouts.policy.facts import NotAllowedError
from payouts.ui.access import may
from payouts.user_admin import identities, links, oidc
from payouts.user_admin.administrators import lock_access
from payouts.user_admin.oidc import ProviderAccount, ProviderRefusedError, ProviderUnavailableError
from project.signin.entering import next_page, sign_in

# A signed cookie and not a session, so that a stranger who starts signing in stores nothing here.
_COOKIE = "single_sign_on"
_COOKIE_LASTS = timedelta(minutes=15)
_START_AGAIN = "This sign-in took too long, or was begun in another tab or browser. Start again."


def return_address() -> str:
    return settings.PUBLIC_URL + reverse("sso_callback")


@never_cache
def start(request: HttpRequest) -> HttpResponse:
    return leave(request)


def leave(request: HttpRequest, *, user: User | None = None, link_digest: str = "") -> HttpResponse:
    """With a user who has just given their password, or a sign-in link, it connects that user on the way back."""
    if not oidc.is_set_up():
        raise Http404
    try:
        # Or a colleague who is still signed in there, on a shared computer, would be connected instead.
        address, kept = oidc.begin(return_address(), must_sign_in_again=bool(user or link_digest))
    except ProviderUnavailableError as error:
        return unavailable(request, error)
    flow = {"kept": kept, "user": user and user.pk, "link": link_digest, "next": next_page(request, "home")}
    response = HttpResponseRedirect(address)
    flags: dict[str, Any] = {"secure": settings.SESSION_COOKIE_SECURE, "httponly": True, "samesite": "Lax"}
    response.set_cookie(
        _COOKIE, signing.dumps(flow, salt=_COOKIE), max_age=_COOKIE_LASTS, path=reverse("sso_callback"), **flags
    )
    return response


@never_cache
def callback(request: HttpRequest) -> HttpResponse:
    try:
        flow = signing.loads(request.COOKIES.get(_COOKIE, ""), salt=_COOKIE, max_age=_COOKIE_LASTS)
    except signing.BadSignature:
        return _stopped(request, _START_AGAIN)
    if not (oidc.is_set_up() and constant_time_compare(flow["kept"]["state"], request.GET.get("state", ""))):
        return _stopped(request, _START_AGAIN)
    response = _come_back(request, flow)
    response.delete_cookie(_COOKIE, path=reverse("sso_callback"))
    return response


def unavailable(request: HttpRequest, error: ProviderUnavailableError) -> HttpResponse:
    """It stands in for every page, so it has the one button that cannot wait."""
    may_pause = may(request, "pause")
    context = {
        "reason": str(error),
        "may_pause": may_pause,
        "is_paused": may_pause and Installation.objects.get().paused,
    }
    return render(request, "registration/sso_unavailable.html", context, status=503)


def _come_back(request: HttpRequest, flow: dict[str, Any]) -> HttpResponse:
    if not (code := request.GET.get("code")):
        error = request.GET.get("error_description") or request.GET.get("error") or "no reason"
        return _stopped(request, f"Your company's sign-in did not let you through. It said: {error[:300]}")
    try:
        account = oidc.finish(return_address(), code, flow["kept"])
        with identities.locked(account.subject):
            return _enter(request, flow, account)
    except ProviderRefusedError:
        return _stopped(request, _START_AGAIN)
    except ProviderUnavailableError as error:
        return unavailable(request, error)


def _enter(request: HttpRequest, flow: dict[str, Any], account: ProviderAccount) -> HttpResponse:
    is_connecting = flow["user"] or flow["link"]
    try:
        user = _connect(request, flow, account) if is_connecting else identities.user_for(account)
    except NotAllowedError as error:
        audit.record(identities.ACTOR, "sign_in.refused", account.name, str(error))
        return _stopped(request, str(error))
    response = sign_in(request, User.objects.get(pk=user.pk), flow["next"])
    if is_connecting:
        messages.success(request, "From now on, you sign in with single sign-on.")
    return response


@transaction.atomic
def _connect(request: HttpRequest, flow: dict[str, Any], account: ProviderAccount) -> User:
    lock_access()
    if link := flow["link"] and links.locked_link(flow["link"]):
        user: User = link.user
        links.use_up(link)
    elif isinstance(request.user, User) and request.user.pk == flow["user"]:
        user = User.objects.get(pk=flow["user"])
    else:
        raise NotAllowedError(_START_AGAIN)
    identities.connect(user, account)
    return user


def _stopped(request: HttpRequest, reason: str) -> HttpResponse:
    return render(request, "registration/sso_stopped.html", {"reason": reason})
