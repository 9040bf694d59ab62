"""The second step of signing in: codes from an authenticator app (TOTP, RFC 6238)."""

import re
import secrets
from base64 import b32decode, b32encode
from urllib.parse import quote, urlsplit

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest
from django_otp.oath import TOTP

from partners.credentials import seal, unseal
from partners.errors import PartnerError
from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import Authenticator

SECRET_BYTES = 20
STEPS_OF_DRIFT = 1  # each of 30 seconds
PASSED = "authenticator"  # in the session: the id of the one whose code it gave
WRONG = "That code is wrong, or has been used. Try the next one."


def new_secret() -> str:
    return b32encode(secrets.token_bytes(SECRET_BYTES)).decode()


def qr_code(user: User, secret: str) -> str:
    """As a `data:` address."""
    import segno  # here, since few requests need it

    account = quote(f"{user.username} at {urlsplit(settings.PUBLIC_URL).hostname}", safe="")
    code = segno.make(f"otpauth://totp/Payout%20Desk:{account}?secret={secret}&issuer=Payout%20Desk")
    return code.svg_data_uri(scale=4, light="#fff")


def step_of(secret: str, code: str, after: int = 0) -> int:
    """The time step that the code is for. Raises `ValidationError` if it is not one of those near now."""
    totp, digits = TOTP(b32decode(secret)), "".join(code.split())
    totp.time = clock.wall().timestamp()
    if not (re.fullmatch("[0-9]{6}", digits) and totp.verify(int(digits), STEPS_OF_DRIFT, after + 1)):
        raise ValidationError(WRONG)
    return int(totp.t())


def use_code(authenticator: Authenticator, code: str) -> None:
    """Raises `ValidationError` unless the code is right and new."""
    try:
        step = step_of(unseal(authenticator.sealed_secret), code, authenticator.used_step)
    except PartnerError:
        raise ValidationError(
            "This was set up under another encryption key. Ask an administrator to reset it."
        ) from None
    if not Authenticator.objects.filter(pk=authenticator.pk, used_step__lt=step).update(used_step=step):
        raise ValidationError(WRONG)


@transaction.atomic
def switch_on(user: User, secret: str, step: int) -> Authenticator:
    audit.record(user, "two_step.switched_on", user.username)
    return Authenticator.objects.create(user=user, sealed_secret=seal(secret), used_step=step)


@transaction.atomic
def switch_off(user: User, *, actor: User | str) -> None:
    """It ends the sessions that were opened with it."""
    if Authenticator.objects.filter(user=user).delete()[0]:
        audit.record(actor, "two_step.switched_off" if actor == user else "two_step.reset", user.username)


def mark_passed(request: HttpRequest, authenticator: Authenticator) -> None:
    request.session.cycle_key()
    request.session[PASSED] = authenticator.pk
