"""What views share: permission checks, a viewer's masking of single values, and the message after an action."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar

from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.utils.cache import add_never_cache_headers
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from payouts.policy.facts import NotAllowedError
from payouts.ui.masking import MIN_ACCOUNT_DIGITS, PUNCTUATION, mask_response, masked

# An address such as name@bank, or words that each have a digit, however they are spaced.
_MAY_BE_ACCOUNT = re.compile(rf"(?<!\S)[^\s@]+@\S+|\b[^\W\d]*\d\w*(?:[{PUNCTUATION}\s]{{1,4}}[^\W\d]*\d\w*)*")

View = Callable[..., HttpResponseBase]
M = TypeVar("M", bound=Model)


def needs(*permissions: str) -> Callable[[View], View]:
    """Sends a stranger to sign in, and refuses a user with none of the permissions. Masks accounts for a viewer."""

    def guard(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                is_polling = "HX-Request" in request.headers
                return HttpResponseClientRefresh() if is_polling else redirect_to_login(request.get_full_path())
            if not any(may(request, permission) for permission in permissions):
                raise PermissionDenied
            response = view(request, **arguments)
            if not may(request, "view_account"):
                mask_response(request, response)
            add_never_cache_headers(response)  # so that Back shows neither old actions nor a signed-out user's pages
            return response

        guarded.permissions = permissions  # type: ignore[attr-defined]  # for checking the links that pages offer
        return guarded

    return guard


def acts_on(model: type[M], done: str = "") -> Callable[[Callable[[HttpRequest, M], M | str | None]], View]:
    """For a button that does one thing to the object whose id is in the URL, such as approving it.

    The function is given that object. It may return where to go next, which is otherwise the object's own page.
    """

    def decorate(act: Callable[[HttpRequest, M], M | str | None]) -> View:
        @require_POST
        def view(request: HttpRequest, **ids: int) -> HttpResponseBase:
            (pk,) = ids.values()
            target, destination = get_object_or_404(model, pk=pk), None
            with reporting(request, done):
                destination = act(request, target)
            return redirect(destination or target)  # type: ignore[arg-type]

        return view

    return decorate


def may(request: HttpRequest, permission: str) -> bool:
    return request.user.has_perm(f"payouts.{permission}")


def user_of(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


def shown_account(request: HttpRequest, account: str) -> str:
    return account if may(request, "view_account") or not account else masked(account)


def shown_text(request: HttpRequest, text: str) -> str:
    """A name, a narration or a partner's own words, which may hold an account that no payout has had."""

    def shown(found: re.Match[str]) -> str:
        is_account = "@" in found[0] or sum(map(str.isdigit, found[0])) >= MIN_ACCOUNT_DIGITS
        return shown_account(request, found[0]) if is_account else found[0]

    return text if may(request, "view_account") else _MAY_BE_ACCOUNT.sub(shown, text)


def shown_detail(request: HttpRequest, detail: str) -> str:
    """Our own words, whose figures are amounts. They name a file in brackets, and its name may hold an account."""
    return re.sub(r"\(.*\)", lambda found: shown_text(request, found[0]), detail, flags=re.DOTALL)


@contextmanager
def reporting(request: HttpRequest, done: str = "") -> Iterator[None]:
    """Says on the next page that it was done, or why it was not."""
    try:
        yield
    except NotAllowedError as error:
        messages.error(request, str(error))
    else:
        if done:
            messages.success(request, done)
