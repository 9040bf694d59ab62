"""What a session may still do, read afresh at every request.

Deactivating a user ends their sessions for good. Django alone would take them back with the user.
"""

from datetime import datetime
from typing import NamedTuple

from django.contrib.auth.models import User
from django.http import HttpRequest

from payouts.approvals.people import password_digest
from payouts.models import Reactivation
from payouts.store import db
from payouts.ui.access import user_of

_BEGAN_AFTER = "reactivation"  # in the session: the id of its user's latest one

# Every page waits for this, and building it would take the ORM several times as long as running it.
_SIGN_IN_STATE = """
    SELECT
        ARRAY(
            SELECT app_label || '.' || codename
            FROM auth_permission AS p JOIN django_content_type AS t ON t.id = p.content_type_id
            WHERE p.id = ANY(ARRAY(
                SELECT permission_id FROM auth_user_user_permissions WHERE user_id = $1
                UNION ALL
                SELECT permission_id FROM auth_user_groups JOIN auth_group_permissions USING (group_id)
                WHERE user_id = $1
            ))
        ),
        requires_two_step,
        (SELECT id FROM payouts_authenticator WHERE user_id = $1),
        EXISTS (SELECT FROM payouts_reactivation WHERE user_id = $1 AND id > $2),
        EXISTS (SELECT FROM payouts_givenpassword WHERE user_id = $1 AND digest = $3),
        requires_sso, issuer, checked_at
    FROM payouts_installation LEFT JOIN payouts_identity ON user_id = $1
"""


class SignInState(NamedTuple):
    requires_two_step: bool
    authenticator_id: int | None
    is_ended: bool  # the user has been deactivated since the session began
    has_given_password: bool  # someone else chose it
    requires_sso: bool
    issuer: str | None  # None unless the user signs in at an identity provider
    checked_at: datetime | None  # when that last vouched for them


def note_start(request: HttpRequest, user: User, **_: object) -> None:
    latest = Reactivation.objects.filter(user=user).order_by("id").last()
    request.session[_BEGAN_AFTER] = latest.pk if latest else 0


def load_sign_in_state(request: HttpRequest) -> SignInState:
    """Also gives this request's user their permissions, for which Django would make two more queries."""
    user = user_of(request)
    began_after = request.session.get(_BEGAN_AFTER, 0)
    [(permissions, *state)] = db.execute(_SIGN_IN_STATE, [user.pk, began_after, password_digest(user)])
    if not user.is_superuser:  # who has them all
        user._perm_cache = set(permissions)  # type: ignore[attr-defined]  # where `ModelBackend` keeps them
    return SignInState(*state)
