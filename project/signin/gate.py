"""Keeps a session that owes a code or a new password, or has been ended, away from every page."""

from collections.abc import Callable
from urllib.parse import urlencode

from django.conf import settings
from django.contrib import auth
from django.db.models import Exists, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django_htmx.http import HttpResponseClientRefresh

from payouts.approvals.people import given_password
from payouts.models import Authenticator, Installation
from payouts.ui import sessions
from payouts.ui.access import user_of

PASSED = "authenticator"  # in the session: the id of the one whose code it gave


def require_second_step(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        # The API and callbacks bring no cookie, and so pay nothing.
        has_user = settings.SESSION_COOKIE_NAME in request.COOKIES and request.user.is_authenticated
        owed = has_user and _page_owed(request)
        if not owed or request.path in map(reverse, (owed, "login", "logout")):
            return get_response(request)
        if "HX-Request" in request.headers:
            return HttpResponseClientRefresh()
        query = f"?{urlencode({'next': request.get_full_path()})}" if request.method == "GET" else ""
        return redirect(reverse(owed) + query)

    return middleware


def let_through(request: HttpRequest, authenticator: Authenticator) -> None:
    request.session.cycle_key()
    request.session[PASSED] = authenticator.pk


def _page_owed(request: HttpRequest) -> str:
    own = Subquery(Authenticator.objects.filter(user=request.user.pk).values("id"))
    ended = Exists(sessions.reactivations_since_start(request))
    given = Exists(given_password(user_of(request)))
    found = Installation.objects.values_list("requires_two_step", own, ended, given)
    is_required, authenticator, is_ended, is_given = found.get()
    # An authenticator may have been reset because the phone with this session was lost.
    if is_ended or request.session.get(PASSED, authenticator) != authenticator:
        auth.logout(request)
        return "login"
    if authenticator and PASSED not in request.session:
        return "code"
    if is_given:  # until it is changed, whoever chose it can sign in as their own second person
        return "account"
    return "enrol" if is_required and not authenticator else ""
