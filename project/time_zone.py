from collections.abc import Callable
from zoneinfo import available_timezones

from django.http import HttpRequest, HttpResponse
from django.utils import timezone


def follow_the_viewer(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """The pages' script keeps the browser's zone in a cookie."""
    zones = available_timezones()

    def middleware(request: HttpRequest) -> HttpResponse:
        zone = request.COOKIES.get("zone")
        with timezone.override(zone if zone in zones else None):
            return get_response(request)

    return middleware
