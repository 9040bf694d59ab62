"""What every request passes through: a limit on its body, an answer while the database is down, and a time zone."""

import logging
from collections.abc import Callable
from functools import cache
from http import HTTPStatus
from zoneinfo import available_timezones

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.db import InterfaceError, OperationalError, connection
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin

from payouts.api.responses import problem_response
from payouts.base.file_limits import MAX_STATEMENT_BYTES, MAX_UPLOAD_BYTES
from payouts.intake.results import Refused

log = logging.getLogger(__name__)

SMALL_BYTES = 64 * 1024  # for callbacks and sign-in, which anyone may post to
FORM_BYTES = 1024 * 1024  # what may come with a file

_LARGE_FILE_PATHS = (
    "/api/v1/statements",
    "/reconciliation/statements/new/",
    "/reconciliation/imports/new/history/",
    "/reconciliation/imports/new/ledger/",
)


def body_limit(path: str, content_type: str) -> int:
    if path.startswith(("/callbacks/", "/login/")):
        return SMALL_BYTES
    if content_type.lower().startswith("multipart/"):
        if path in _LARGE_FILE_PATHS:
            return MAX_STATEMENT_BYTES + FORM_BYTES
        if not path.startswith("/api/"):
            return MAX_UPLOAD_BYTES + FORM_BYTES
    return int(settings.DATA_UPLOAD_MAX_MEMORY_SIZE)


def refuse_large_bodies(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Unread. It comes before the check of a form's token, which would store the whole of anyone's upload."""

    def middleware(request: HttpRequest) -> HttpResponse:
        length = int(request.META.get("CONTENT_LENGTH") or 0)
        if length <= SMALL_BYTES:
            return get_response(request)
        if length > (limit := body_limit(request.path, request.content_type or "")):
            return _too_large(request, limit)
        if not (request.path.startswith("/api/") or request.user.is_authenticated):
            return redirect_to_login(request.get_full_path())
        return get_response(request)

    return middleware


class DatabaseOutageMiddleware(MiddlewareMixin):
    """A person or a partner's callback is told to try again, and the log gets a line in place of a traceback."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, OperationalError | InterfaceError):
            return None
        log.warning("The database is not available: %s", error)
        connection.close()
        return HttpResponse("The database is not available. Try again in a moment.", "text/plain", status=503)


def use_viewers_time_zone(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """The pages' script keeps the browser's zone in a cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        zone = request.COOKIES.get("zone")
        with timezone.override(zone if zone in _time_zones() else None):
            return get_response(request)

    return middleware


def _too_large(request: HttpRequest, limit: int) -> HttpResponse:
    status, message = HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"Must be at most {limit} bytes."
    if request.path.startswith("/api/"):
        return problem_response(Refused(status, {"body": message}))
    if limit == SMALL_BYTES:
        return HttpResponse(f"The body is too large. {message}", "text/plain", status=status)
    has_file = request.content_type == "multipart/form-data"
    return render(request, "413.html", {"megabytes": (limit - has_file * FORM_BYTES) // 2**20}, status=status)


@cache
def _time_zones() -> set[str]:
    """Listing them opens hundreds of files."""
    return available_timezones()
