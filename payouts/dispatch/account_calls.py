"""Account calls are about no payout: a balance, a canary or a connection test.

They take turns with sends and checks, within the same limits.
"""

from datetime import datetime
from decimal import Decimal

from partners.client import Client, NoBalanceError
from partners.errors import PartnerError
from partners.profiles import Profile
from partners.rules import Response
from payouts.base import clock
from payouts.dispatch import canaries, connection_tests
from payouts.dispatch.call_results import AccountCallResult
from payouts.dispatch.callback_addresses import Purpose, callback_address
from payouts.dispatch.floats import holds, wallets
from payouts.dispatch.throttle import ThrottleReport
from payouts.jobs.database_thread import DatabaseThread
from payouts.models import Balance, CanaryCheck, ConnectionTest
from payouts.store.registry import PartnerRegistry

AccountCall = Balance | ConnectionTest | CanaryCheck

# When the next is due at `partners_partner AS p`.
DUE_AT = f"""least(
    {connection_tests.DUE_AT}, {canaries.DUE_AT},
    {holds.HOLD_DUE_AT}, {holds.TRIAL_DUE_AT}, {wallets.BALANCE_DUE_AT})"""


def claim(registry: PartnerRegistry, slug: str, now: datetime) -> AccountCall | None:
    profile, credentials = registry.profiles[slug], registry.context.canaries[slug].in_use
    holds.advance_trials(profile.slug, now)
    return (
        connection_tests.claim(profile, now)
        or canaries.claim(profile, credentials, now)
        or wallets.claim_balance(profile, now)
    )


async def run(call: AccountCall, client: Client, report: ThrottleReport, database: DatabaseThread) -> None:
    """Of what it meets, only a rate limit has a bearing on the partner's other calls."""
    profile = client.profile
    if isinstance(call, ConnectionTest):
        steps, reading = await connection_tests.run(client, call)
        if reading:
            report.note_rate_limit(reading.error, profile.settings, clock.now())
        await database.run(lambda: connection_tests.record(profile, call, steps))
        return
    if isinstance(call, CanaryCheck):
        address = callback_address(profile.slug, f"{call.id}/{call.reference}", call.asked_at, Purpose.CANARY)
        found = await client.check(call.reference, address)
        report.note_rate_limit(found.error, profile.settings, clock.now())
        await database.run(lambda: canaries.record(call.id, found.verdict))
        return
    result: Decimal | AccountCallResult | None
    try:
        address = callback_address(profile.slug, str(call.id), call.asked_at, Purpose.BALANCE)
        result = await client.balance(wallets.wallet_of(call), address)
    except NoBalanceError:
        result = AccountCallResult(applies=False)
    except PartnerError as error:
        result = AccountCallResult.of_error(error)
        report.note_rate_limit(error, profile.settings, clock.now())
    await database.run(lambda: wallets.end_balance_call(profile, call, result))


def apply_callback(profile: Profile, purpose: str, about: str, asked_at: datetime, response: Response) -> None:
    """The answer to one, from a partner that answers by callback."""
    if purpose == Purpose.BALANCE:
        wallets.apply_balance_callback(profile, int(about), asked_at, response)
    elif purpose == Purpose.CANARY:
        canaries.apply_callback(profile, about, response)
    else:
        connection_tests.apply_callback(profile, about, response)
