"""Whether a user may open the links that a page offers, judged without drawing the pages behind them."""

from urllib.parse import urlsplit

import lxml.html
from django.conf import settings
from django.test import RequestFactory
from django.urls import Resolver404, resolve

from payouts.roles import uses_the_admin

_OFFERS = "//a/@href | //form[.//button[not(@type='button' or @formaction)]]/@action | //button/@formaction"


def links_in(response):
    """The paths of its links, and of its forms that have a button."""
    is_a_page = not response.streaming and response.get("Content-Type", "").startswith("text/html")
    offers = lxml.html.fromstring(response.content).xpath(_OFFERS) if is_a_page and response.content.strip() else ()
    return {urlsplit(each).path for each in offers if each.startswith("/")}


def may_open(user, path):
    if path.startswith(settings.STATIC_URL):
        return True
    try:
        match = resolve(path)
    except Resolver404:
        return False
    if permissions := getattr(match.func, "permissions", None):
        return any(user.has_perm(f"payouts.{each}") for each in permissions)
    if not path.startswith("/admin/"):
        return True
    return uses_the_admin(user) and _may_in_admin(user, match)


def _may_in_admin(user, match):
    if not (model_admin := getattr(match.func, "model_admin", None)):
        return match.func.__name__ != "catch_all_view"
    request = RequestFactory().get("/")
    request.user = user
    if str(match.url_name).endswith("_add"):
        return model_admin.has_add_permission(request)
    return model_admin.has_view_or_change_permission(request)
