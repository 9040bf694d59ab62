"""Asking for a connection test, and telling how far it has come."""

from collections.abc import Iterator
from uuid import uuid4

from django.contrib.auth.models import User
from django.db import transaction

from partners.models import Partner
from partners.profiles import Profile, profile_of
from partners.readings import Verdict
from payouts.audit import log as audit
from payouts.base import clock
from payouts.dispatch.call_results import AccountCallResult
from payouts.dispatch.floats import WalletKey
from payouts.jobs.queues import wake_dispatchers
from payouts.models import Balance, ConnectionTest
from payouts.partner_admin import findings
from payouts.partner_admin.findings import Finding, Mark
from payouts.policy.facts import NotAllowedError

Step = tuple[str, Finding]

CREDENTIALS, TOKEN, CHECK, CALLBACK, BALANCE = "Credentials", "Access token", "Status check", "Callback", "Balance"


@transaction.atomic
def request_test(partner_slug: str, user: User) -> None:
    """Makes one due, in place of the last. Raises `NotAllowedError`."""
    partner = Partner.objects.get(slug=partner_slug)
    if not profile_of(partner).settings.can_check:
        raise NotAllowedError(f"{partner} has no adapter that can call it, so there is no connection to test.")
    test = ConnectionTest(partner=partner, reference=uuid4(), requested_at=clock.now(), requested_by=user.username)
    ConnectionTest.objects.filter(pk=partner_slug).delete()
    ConnectionTest.objects.bulk_create([test], ignore_conflicts=True)
    audit.record(user, "partner.tested", partner_slug)
    wake_dispatchers()


def steps_of(test: ConnectionTest, profile: Profile) -> list[Step]:
    """Empty until the worker has made its calls."""
    if test.credentials is None:
        return []
    steps = list(_tried(test, profile))
    names = {name.partition(",")[0] for name, _ in steps}
    is_waiting = steps[-1][1].mark is Mark.WAITING
    rest = Finding(Mark.SKIPPED, "This comes next." if is_waiting else "Not tried, since the step before failed.")
    return [*steps, *((name, rest) for name in (TOKEN, CHECK, BALANCE) if name not in names)]


def is_out_of_time(test: ConnectionTest) -> bool:
    return test.give_up_at is not None and clock.now() > test.give_up_at


def _tried(test: ConnectionTest, profile: Profile) -> Iterator[Step]:
    if credentials := AccountCallResult.load(test.credentials):
        yield CREDENTIALS, findings.of_credentials(credentials)
    if token := AccountCallResult.load(test.token):
        yield TOKEN, findings.of_token(token)
    if check := AccountCallResult.load(test.status_check):
        yield CHECK, findings.of_check(check)
        if callback := AccountCallResult.load(test.callback):
            yield CALLBACK, findings.of_callback(callback)
        elif check.verdict is Verdict.ASKED:
            yield CALLBACK, findings.of_awaited_callback(is_late=is_out_of_time(test))
    if test.balances_at is None:
        return
    balances = Balance.objects.filter(partner=profile.slug).order_by("currency", "country")
    for balance in balances:
        is_answered = balance.answer_at is not None and balance.answer_at >= test.balances_at
        yield f"{BALANCE}, {WalletKey.of(balance)}", findings.of_balance(balance if is_answered else None)
    if not balances:
        yield BALANCE, Finding(Mark.SKIPPED, "There is no currency to ask about, until it has a route or has paid.")
