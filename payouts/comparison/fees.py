"""Reads what a partner's transfers on a corridor were for, and what its statements charged for them."""

from collections import defaultdict
from datetime import date, timedelta
from decimal import Decimal
from math import ceil

from django.db.models import Sum

from partners.models import tariff_for
from partners.prices import ZERO
from payouts.base.networks import NO_NETWORK
from payouts.comparison.prices import EndedTransfer, Pricing, pricing_of
from payouts.models import FeeStatus, FeeSum
from payouts.policy.states import TransferOutcome
from payouts.reconcile.coverage import calendar_of
from payouts.sla import measures
from payouts.sla.reading import CorridorFilter, Scope, SumsReader
from payouts.store import db

SAMPLE = 1000  # of a network's paid transfers, and of its failed ones. Of more, about so many are read.

_SAMPLE = """
    SELECT c.provider, payout_id::text, number, amount, is_paid, step
    FROM payouts_countedtransfer AS c JOIN unnest($7::text[], $8::bool[], $9::int[]) AS kind(provider, is_paid, step)
        ON kind.provider = c.provider AND is_paid = (outcome = 'paid')
    WHERE partner = $1 AND at >= $2 AND at < $3 AND country = $4 AND currency = $5 AND method = $6
        AND outcome <> 'open' AND uuid_hash(payout_id) % step = 0
"""


def ended_transfers(scope: Scope, reader: SumsReader) -> dict[str, list[EndedTransfer]]:
    """By network. The scope is of one corridor."""
    kinds = []
    for corridor, tally in reader.breakdowns([scope], measures.TRANSFERS, by=("provider",))[0].items():
        paid, still_open = (tally[f"{each}:{scope.corridor.currency}"] for each in ("paid", "open"))
        counts = {True: paid, False: tally.total() - paid - still_open}
        kinds += [(corridor.provider, is_paid, ceil(count / SAMPLE)) for is_paid, count in counts.items() if count]
    if not kinds:
        return {}
    where = [scope.partner.slug, scope.since, scope.until, *scope.corridor[:3]]
    rows = db.execute(_SAMPLE, [*where, *map(list, zip(*kinds, strict=True))])
    fees = _fees_by_transfer(scope, [row[1] for row in rows])
    found = defaultdict[str, list[EndedTransfer]](list)
    for network, payout_id, number, amount, is_paid, step in rows:
        found[network].append(EndedTransfer(amount, is_paid, step, fees.get((payout_id, number))))
    return found


def pricing_by_network(
    scope: Scope, reader: SumsReader, transfers: dict[str, list[EndedTransfer]]
) -> dict[str, Pricing]:
    """A tariff is the one in force on the period's last day."""
    calendar, (country, currency, method, _) = calendar_of(scope.partner), scope.corridor
    last = calendar.day_of(min(scope.until - timedelta.resolution, reader.now))
    tariffs, unnamed = (
        list(scope.partner.tariffs.all()),
        _unnamed_fees(scope, reader, calendar.day_of(scope.since), last),
    )
    found = {}
    for network, its_transfers in transfers.items():
        tariff = tariff_for(tariffs, currency, (country, method, "" if network == NO_NETWORK else network), last)
        if pricing := pricing_of(its_transfers, tariff, unnamed):
            found[network] = pricing
    return found


def _fees_by_transfer(scope: Scope, payout_ids: list[str]) -> dict[tuple[str, int], Decimal]:
    if not (counting := list(scope.partner.statements.filter(counts=True).values_list("pk", flat=True))):
        return {}
    from payouts.reconcile.fees import charges  # which holds polars

    return charges.fees_of_payouts(payout_ids, counting)


def _unnamed_fees(scope: Scope, reader: SumsReader, first: date, last: date) -> Decimal:
    """The fees that name no payout, shared evenly by all that the partner paid in the currency."""
    currency = scope.corridor.currency
    sums = FeeSum.objects.filter(statement__partner=scope.partner, statement__counts=True, day__range=(first, last))
    fees = sums.filter(status=FeeStatus.NO_PAYOUT, currency=currency).aggregate(all=Sum("amount", default=ZERO))["all"]
    if fees <= 0:
        return ZERO
    in_currency = Scope(scope.partner, scope.since, scope.until, CorridorFilter(currency=currency))
    paid = reader.tallies([in_currency], measures.TRANSFERS)[0][f"{TransferOutcome.PAID}:{currency}"]
    return Decimal(fees) / paid if paid else ZERO
