"""A worker's part in a connection test. It makes no call that moves money, and none that becomes a payout's."""

from datetime import datetime, timedelta

from django.db import transaction

from partners.client import Client
from partners.errors import ErrorCode, PartnerError
from partners.profiles import Profile
from partners.readings import CallKind, Reading, Verdict
from partners.rules import Response
from payouts.base import clock
from payouts.dispatch.call_results import AccountCallResult
from payouts.dispatch.callback_addresses import Purpose, callback_address
from payouts.dispatch.floats.wallets import ask_for_all
from payouts.models import ConnectionTest

# When a test of `partners_partner AS p` became due.
DUE_AT = "(SELECT requested_at FROM payouts_connectiontest WHERE partner = p.slug AND began_at IS NULL)"


def claim(profile: Profile, now: datetime) -> ConnectionTest | None:
    test = ConnectionTest.objects.select_for_update(skip_locked=True).filter(pk=profile.slug, began_at=None).first()
    if test:
        # For a token, and a check that may take two requests.
        test.began_at, test.give_up_at = now, now + timedelta(seconds=2 * profile.settings.lease_seconds)
        test.save()
    return test


async def run(client: Client, test: ConnectionTest) -> tuple[dict[str, AccountCallResult], Reading | None]:
    """Each step's answer, as far as the first that fails, and the check's reading if it came to that."""
    try:
        client.profile.credentials  # noqa: B018
    except PartnerError as error:
        return {"credentials": AccountCallResult.of_error(error)}, None
    steps = {"credentials": AccountCallResult()}
    try:
        steps["token"] = AccountCallResult(applies=await client.get_token())
    except PartnerError as error:
        return steps | {"token": AccountCallResult.of_error(error)}, None
    reference = str(test.reference)
    reading = await client.check(reference, callback_address(test.partner_id, reference, test.began_at, Purpose.TEST))
    return steps | {"status_check": AccountCallResult.of_reading(reading)}, reading


def record(profile: Profile, test: ConnectionTest, steps: dict[str, AccountCallResult]) -> None:
    give_up_at = clock.now() + timedelta(seconds=profile.settings.answer_within_seconds)
    _store(profile, str(test.reference), steps, give_up_at=give_up_at)


def apply_callback(profile: Profile, reference: str, response: Response) -> None:
    reading = profile.read(CallKind.CHECK, response, reference)
    if reading.verdict is not Verdict.ASKED:  # which only says that the answer is still to come
        _store(profile, reference, {"callback": AccountCallResult.of_reading(reading)})


def _lets_balances_be_asked(check: AccountCallResult) -> bool:
    """Whether the partner has had its say, and took our credentials."""
    return check.status is not None and check.code is not ErrorCode.AUTH and check.verdict is not Verdict.ASKED


@transaction.atomic
def _store(profile: Profile, reference: str, steps: dict[str, AccountCallResult], **more: datetime) -> None:
    """A test that has been asked for again has another reference, and takes nothing."""
    test = ConnectionTest.objects.filter(pk=profile.slug, reference=reference)
    test.update(**{name: answer.stored for name, answer in steps.items()}, **more)
    check = steps.get("callback") or steps.get("status_check")
    if check and _lets_balances_be_asked(check) and test.filter(balances_at=None).update(balances_at=clock.now()):
        ask_for_all({profile.slug: profile})
