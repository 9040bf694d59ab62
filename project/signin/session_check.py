"""The check on every page: whether the session still holds, and whether it owes a step first."""

from collections.abc import Callable
from datetime import timedelta
from urllib.parse import urlencode

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import is_valid_path, reverse
from django_htmx.http import HttpResponseClientRefresh

from payouts.base import clock
from payouts.ui.access import user_of
from payouts.user_admin import identities, oidc, sessions
from payouts.user_admin.oidc import ProviderUnavailableError
from project.signin import sso
from project.signin.two_step import PASSED

CHECK_AFTER = timedelta(minutes=2)
TRUSTED_FOR = timedelta(minutes=5)  # for looking, while the identity provider does not answer


def check_session(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Keeps a session that owes a code or a new password, or has been ended, away from every page."""

    def middleware(request: HttpRequest) -> HttpResponse:
        # The API and callbacks bring no cookie, and so pay nothing.
        has_user = settings.SESSION_COOKIE_NAME in request.COOKIES and request.user.is_authenticated
        try:
            owed = has_user and _page_owed(request)
        except ProviderUnavailableError as error:
            return sso.unavailable(request, error)
        is_signing_in = owed == "login" and request.path.startswith("/login/")  # as with a link, in an ended session
        if not owed or is_signing_in or request.path in map(reverse, (owed, "login", "logout")):
            return get_response(request)
        if "HX-Request" in request.headers:
            return HttpResponseClientRefresh()
        query = f"?{urlencode({'next': request.get_full_path()})}" if request.method == "GET" else ""
        return redirect(reverse(owed) + query)

    return middleware


def _checked_state(request: HttpRequest) -> sessions.SignInState:
    """Asks the identity provider before anything is changed, and every few minutes otherwise."""
    state = sessions.load_sign_in_state(request)
    if not state.checked_at or state.is_ended or request.path in map(reverse, ("login", "logout")):
        return state
    age, only_looks = clock.now() - state.checked_at, request.method in ("GET", "HEAD")
    if only_looks and age < CHECK_AFTER and state.issuer == settings.OIDC_ISSUER:
        return state
    try:
        identities.check(user_of(request))
    except ProviderUnavailableError:
        if not ((only_looks and age < TRUSTED_FOR) or _needs_no_provider(request)):
            raise
    return sessions.load_sign_in_state(request)


def _needs_no_provider(request: HttpRequest) -> bool:
    """Money can always be stopped from leaving. The session may owe its code first."""
    route = is_valid_path(request.path_info)
    return bool(route and route.view_name in ("pause", "code"))


def _page_owed(request: HttpRequest) -> str:
    state = _checked_state(request)
    lacks_sso = not state.checked_at if state.issuer else state.requires_sso and oidc.is_set_up()
    authenticator = state.authenticator_id
    # An authenticator may have been reset because the phone with this session was lost.
    if state.is_ended or lacks_sso or request.session.get(PASSED, authenticator) != authenticator:
        auth.logout(request)
        return "login"
    if authenticator and PASSED not in request.session:
        return "code"
    if state.has_given_password:  # until it is changed, whoever chose it can sign in as their own second person
        return "account"
    return "enrol" if state.requires_two_step and not authenticator else ""
