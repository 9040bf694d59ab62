"""Deactivating a user ends their sessions for good. Django alone would take them back with the user."""

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest

from payouts.models import Reactivation

_BEGAN_AFTER = "reactivation"  # in the session: the id of its user's latest one


def note_start(request: HttpRequest, user: User, **_: object) -> None:
    latest = Reactivation.objects.filter(user=user).order_by("id").last()
    request.session[_BEGAN_AFTER] = latest.pk if latest else 0


def reactivations_since_start(request: HttpRequest) -> QuerySet[Reactivation]:
    return Reactivation.objects.filter(user=request.user.pk, id__gt=request.session.get(_BEGAN_AFTER, 0))
