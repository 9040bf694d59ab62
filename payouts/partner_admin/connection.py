"""Asking for a connection test, and showing what each step's answer means and what to do about it."""

from collections.abc import Iterator
from enum import Enum
from functools import partial
from typing import NamedTuple
from uuid import uuid4

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from partners.codes import money_words
from partners.errors import ErrorCode
from partners.models import Partner
from partners.profiles import Profile, profile_of
from partners.readings import Verdict
from payouts.audit import log as audit
from payouts.base import clock
from payouts.dispatch.call_results import AccountCallResult
from payouts.dispatch.floats import WalletKey
from payouts.jobs.heartbeats import live_workers
from payouts.jobs.queues import CALLS_QUEUE, wake_dispatchers
from payouts.models import Balance, ConnectionTest
from payouts.policy.facts import NotAllowedError
from payouts.ui.access import needs, reporting, user_of

_BY_CODE = {
    ErrorCode.AUTH: (
        "The partner refused our credentials.",
        "Enter them again in the admin. See that they belong to this address (sandbox or production), that they have "
        "the right permissions, and that the partner allows this server's IP address.",
    ),
    ErrorCode.RATE_LIMIT: ("The partner asked us to slow down.", "Test again in a while."),
    ErrorCode.TIMEOUT: (
        "No whole reply came.",
        "Test again. If it recurs, raise the timeout, or look for a firewall that drops the connection.",
    ),
    ErrorCode.FATAL: ("Payout Desk hit a bug of its own.", "Report the trace in the worker's log."),
}
_PARTNERS_FAULT = ("The partner answered with a fault of its own.", "Test again in a while, and tell it if this lasts.")
_NO_TLS = (
    "The secure connection (TLS) could not be set up.",
    "See that the base URL has the host name and port that the partner gave. If its certificate comes from a private "
    "authority, give the workers that authority in SSL_CERT_FILE.",
)
_NO_CONNECTION = (
    "The partner could not be reached.",
    "See that the base URL is right, and that the worker's machine may connect to it.",
)

CREDENTIALS, TOKEN, CHECK, CALLBACK, BALANCE = "Credentials", "Access token", "Status check", "Callback", "Balance"


class StepStatus(Enum):
    """Each has its word and its badge. The gravest is first."""

    WAITING = "Waiting", "pending"
    FAILED = "Failed", "failed"
    DOUBTFUL = "Look at this", "unsure"
    PASSED = "Passed", "paid"
    SKIPPED = "Skipped", ""

    def __init__(self, word: str, badge: str) -> None:
        self.word, self.badge = word, badge


class StepResult(NamedTuple):
    status: StepStatus
    summary: str
    advice: str = ""
    answer: AccountCallResult | None = None  # to be shown with it


TestStep = tuple[str, StepResult]

_passed = partial(StepResult, StepStatus.PASSED)
_failed = partial(StepResult, StepStatus.FAILED)
_skipped = partial(StepResult, StepStatus.SKIPPED)
_waiting = partial(StepResult, StepStatus.WAITING)


@needs("test_connection")
def connection_test(request: HttpRequest, slug: str) -> HttpResponse:
    partner = get_object_or_404(Partner, slug=slug)
    if request.method == "POST":
        with reporting(request):
            _request_test(slug, user_of(request))
        return redirect("connection_test", slug)
    profile = profile_of(partner)
    context: dict[str, object] = {"partner": partner, "can_call": profile.settings.can_check}
    if profile.settings.can_check and (test := ConnectionTest.objects.filter(pk=slug).first()):
        steps = _steps_of(test, profile)
        unanswered = StepStatus.FAILED if _is_out_of_time(test) else StepStatus.WAITING
        status = min((result.status for _, result in steps), key=list(StepStatus).index, default=unanswered)
        context |= {
            "test": test,
            "steps": steps,
            "status": status,
            "is_running": status is StepStatus.WAITING,
            "has_worker": live_workers()[CALLS_QUEUE],
            "is_outdated": test.began_at and test.began_at < partner.changed_at,
        }
    return render(request, "partner_admin/connection.html", context)


@transaction.atomic
def _request_test(partner_slug: str, user: User) -> None:
    """Makes one due, in place of the last. Raises `NotAllowedError`."""
    partner = Partner.objects.get(slug=partner_slug)
    if not profile_of(partner).settings.can_check:
        raise NotAllowedError(f"{partner} has no adapter that can call it, so there is no connection to test.")
    test = ConnectionTest(partner=partner, reference=uuid4(), requested_at=clock.now(), requested_by=user.username)
    ConnectionTest.objects.filter(pk=partner_slug).delete()
    ConnectionTest.objects.bulk_create([test], ignore_conflicts=True)
    audit.record(user, "partner.tested", partner_slug)
    wake_dispatchers()


def _steps_of(test: ConnectionTest, profile: Profile) -> list[TestStep]:
    """Empty until the worker has made its calls."""
    if test.credentials is None:
        return []
    steps = list(_tried_steps(test, profile))
    names = {name.partition(",")[0] for name, _ in steps}
    is_waiting = steps[-1][1].status is StepStatus.WAITING
    rest = _skipped("This comes next." if is_waiting else "Not tried, since the step before failed.")
    return [*steps, *((name, rest) for name in (TOKEN, CHECK, BALANCE) if name not in names)]


def _is_out_of_time(test: ConnectionTest) -> bool:
    return test.give_up_at is not None and clock.now() > test.give_up_at


def _tried_steps(test: ConnectionTest, profile: Profile) -> Iterator[TestStep]:
    if credentials := AccountCallResult.load(test.credentials):
        yield CREDENTIALS, _credentials_result(credentials)
    if token := AccountCallResult.load(test.token):
        yield TOKEN, _token_result(token)
    if check := AccountCallResult.load(test.status_check):
        yield CHECK, _check_result(check)
        if callback := AccountCallResult.load(test.callback):
            yield CALLBACK, _callback_result(callback)
        elif check.verdict is Verdict.ASKED:
            yield CALLBACK, _awaited_callback_result(is_late=_is_out_of_time(test))
    if test.balances_at is None:
        return
    balances = Balance.objects.filter(partner=profile.slug).order_by("currency", "country")
    for balance in balances:
        is_answered = balance.answer_at is not None and balance.answer_at >= test.balances_at
        yield f"{BALANCE}, {WalletKey.of(balance)}", balance_result(balance if is_answered else None)
    if not balances:
        yield BALANCE, _skipped("There is no currency to ask about, until it has a route or has paid.")


def _credentials_result(answer: AccountCallResult) -> StepResult:
    if answer.code is None:
        return _passed("The worker has them.")
    advice = "Set it in every worker's environment and restart them, or enter the credentials again in the admin."
    return _failed(answer.message, advice)


def _token_result(answer: AccountCallResult) -> StepResult:
    if not answer.applies:
        return _skipped("This partner needs none.")
    if answer.code is None:
        return _passed("The worker has one.")
    return _error_result(answer, "The host was reached, but gave no token.", "See that the base URL is right.")


def _check_result(answer: AccountCallResult) -> StepResult:
    if answer.verdict is Verdict.NOT_FOUND:
        return _passed("Asked about a made-up reference, the partner rightly knew of no such transfer.")
    if answer.verdict is Verdict.ASKED:
        return _passed("The partner took a question about a made-up reference, to answer by callback.")
    if answer.verdict not in (Verdict.UNKNOWN, Verdict.NEVER_SENT, Verdict.REFUSED):
        summary = (
            f"The answer about a made-up reference was read as “{answer.verdict}”, though no such transfer exists."
        )
        return _failed(summary, "Mend the rule that matches it before anything is sent.", answer)
    return _error_result(
        answer,
        "The host was reached, but no rule reads its answer as “not found”.",
        "If this is how the partner says that it has no such transfer, add a rule for it. Until then a payout in doubt "
        "is never sent again. Otherwise see that the base URL and the credentials are right.",
        StepStatus.DOUBTFUL,
    )


def _callback_result(answer: AccountCallResult) -> StepResult:
    result = _check_result(answer)
    return result._replace(summary=f"The answer reached our callback address. {result.summary}")


def _awaited_callback_result(*, is_late: bool) -> StepResult:
    if is_late:
        return _failed("No answer reached our callback address in time.", _callback_advice())
    return _waiting("The partner has yet to call back, which can take some minutes.")


def balance_result(balance: Balance | None) -> StepResult:
    """Of its latest answer."""
    if balance is None or (answer := AccountCallResult.load(balance.answer)) is None:
        return _waiting("The partner has yet to say.")
    if not answer.applies:
        return _skipped("Its adapter has no way to ask for the balance.")
    if answer.is_missed:
        return _failed(answer.message, f"If the partner answers by callback: {_callback_advice()}")
    if answer.code is None and balance.amount is not None:
        return _passed(f"It holds {money_words(balance.amount, balance.currency)}.")
    advice = "See that the account has this currency, and that the credentials may read balances."
    return _error_result(answer, f"The partner's reply gives no {balance.currency} balance.", advice)


def _callback_advice() -> str:
    return f"See that it can reach {settings.PUBLIC_URL}, which PAYOUTDESK_URL sets, and that all workers are running."


def _error_result(
    answer: AccountCallResult, summary: str, advice: str, status: StepStatus = StepStatus.FAILED
) -> StepResult:
    """The words that are given are for a reply that came, and was not understood."""
    if answer.status is None and answer.code is ErrorCode.PARTNER_OUTAGE:
        words = _NO_TLS if "[SSL" in answer.message else _NO_CONNECTION
    elif answer.status is None and answer.code not in (ErrorCode.TIMEOUT, ErrorCode.FATAL):
        return _failed(f"The partner was not asked. {answer.message}", "Mend that, and try again.")
    elif answer.code in _BY_CODE:
        words = _BY_CODE[answer.code]
    elif answer.status in (401, 403):
        words = _BY_CODE[ErrorCode.AUTH]
    elif answer.code in (ErrorCode.PARTNER_OUTAGE, ErrorCode.TRANSIENT):
        words = _PARTNERS_FAULT
    else:
        return StepResult(status, summary, advice, answer)
    return _failed(*words, answer)
