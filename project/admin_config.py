from typing import Any

from django.contrib import admin
from django.contrib.admin.apps import SimpleAdminConfig
from django.contrib.admin.checks import check_admin_app, check_dependencies
from django.core import checks
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest


class DeskAdminSite(admin.AdminSite):
    def has_permission(self, request: HttpRequest) -> bool:
        """Django would ask someone who is signed in, and may not enter, to sign in."""
        from payouts.roles import uses_the_admin  # this module is imported before the models

        if request.user.is_authenticated and not uses_the_admin(request.user):
            raise PermissionDenied
        return request.user.is_authenticated


class LazyAdminConfig(SimpleAdminConfig):
    """The admin's pages are loaded with the URLs, so that workers and commands start without them."""

    default_site = "project.admin_config.DeskAdminSite"

    def ready(self) -> None:
        checks.register(check_dependencies, checks.Tags.admin)
        checks.register(_load_and_check, checks.Tags.admin)


def _load_and_check(**options: Any) -> list[checks.CheckMessage]:
    admin.autodiscover()
    return check_admin_app(**options)
