"""Writing to the audit log. The policy adds what people do to money, and triggers what they do to settings."""

import os
import pwd
import socket
from collections.abc import Callable
from contextlib import suppress

from django.contrib.auth.models import User
from django.db import InternalError, ProgrammingError, transaction
from django.http import HttpRequest, HttpResponse

from payouts.base import clock
from payouts.models import AuditEntry
from payouts.store import db


def entry(user: User | str, action: str, subject: str, detail: str = "", payout_id: str | None = None) -> AuditEntry:
    return AuditEntry(
        at=clock.now(), actor=str(user), action=action, subject=subject, detail=detail.strip(), payout_id=payout_id
    )


def record(user: User | str, action: str, subject: str, detail: str = "") -> None:
    entry(user, action, subject, detail).save()


def record_command(command: str) -> None:
    """Without its arguments, which may hold a secret or an account. What it changes has entries of its own."""
    try:
        account = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in a container
        account = f"user {os.getuid()}"
    through = f", through sudo by {caller}" if (caller := os.environ.get("SUDO_USER")) else ""
    # A database that is empty or read-only can still be looked at, or backed up.
    with suppress(ProgrammingError, InternalError):
        record(f"payoutdesk {command}", "command.run", command, f"As {account} on {socket.gethostname()}{through}")


def act_as(username: str) -> None:
    """Names the user to the triggers, until this transaction ends."""
    db.execute("SELECT set_config('payoutdesk.actor', $1, true)", [username])


def name_admin_users(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        if not (request.method == "POST" and request.path.startswith("/admin/") and request.user.is_authenticated):
            return get_response(request)
        with transaction.atomic():
            act_as(request.user.get_username())
            return get_response(request)

    return middleware
