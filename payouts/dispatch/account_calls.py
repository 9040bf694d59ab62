"""Calls that are about no payout. They take turns with sends and checks, within the same limits."""

from datetime import datetime
from decimal import Decimal

from partners.client import Client, NoBalanceError
from partners.errors import PartnerError
from payouts.base import clock
from payouts.dispatch import canaries, connection_tests
from payouts.dispatch.call_results import AccountCallResult
from payouts.dispatch.callback_addresses import Purpose, callback_address
from payouts.dispatch.floats import holds, wallets
from payouts.dispatch.throttle import ThrottleReport
from payouts.jobs.database_thread import DatabaseThread
from payouts.models import Balance, CanaryCheck, ConnectionTest
from payouts.store.registry import PartnerRegistry

Errand = Balance | ConnectionTest | CanaryCheck

# When the next is due at `partners_partner AS p`.
DUE_AT = f"""least(
    {connection_tests.DUE_AT}, {canaries.DUE_AT},
    {holds.HOLD_DUE_AT}, {holds.TRIAL_DUE_AT}, {wallets.BALANCE_DUE_AT})"""


def claim(registry: PartnerRegistry, slug: str, now: datetime) -> Errand | None:
    profile, credentials = registry.profiles[slug], registry.context.canaries[slug].in_use
    holds.advance_trials(profile.slug, now)
    return (
        connection_tests.claim(profile, now)
        or canaries.claim(profile, credentials, now)
        or wallets.claim_balance(profile, now)
    )


async def run(errand: Errand, client: Client, report: ThrottleReport, database: DatabaseThread) -> None:
    """Of what it meets, only a rate limit has a bearing on the partner's other calls."""
    profile = client.profile
    if isinstance(errand, ConnectionTest):
        steps, reading = await connection_tests.run(client, errand)
        if reading:
            report.note_rate_limit(reading.error, profile.settings, clock.now())
        await database.run(lambda: connection_tests.record(profile, errand, steps))
        return
    if isinstance(errand, CanaryCheck):
        address = callback_address(profile.slug, f"{errand.id}/{errand.reference}", errand.asked_at, Purpose.WITNESS)
        found = await client.check(errand.reference, address)
        report.note_rate_limit(found.error, profile.settings, clock.now())
        await database.run(lambda: canaries.record(errand.id, found.verdict))
        return
    answer: Decimal | AccountCallResult | None
    try:
        address = callback_address(profile.slug, str(errand.id), errand.asked_at, Purpose.BALANCE)
        answer = await client.balance(wallets.wallet_of(errand), address)
    except NoBalanceError:
        answer = AccountCallResult(applies=False)
    except PartnerError as error:
        answer = AccountCallResult.of_error(error)
        report.note_rate_limit(error, profile.settings, clock.now())
    await database.run(lambda: wallets.end_balance_call(profile, errand, answer))
