from collections.abc import Callable
from typing import TypeVar

from django.contrib.auth.decorators import login_required, permission_required
from django.http import HttpResponseBase

View = TypeVar("View", bound=Callable[..., HttpResponseBase])


def needs(permission: str) -> Callable[[View], View]:
    """Sends a stranger to sign in, and refuses a user without the permission."""
    return lambda view: login_required(permission_required(f"payouts.{permission}", raise_exception=True)(view))
