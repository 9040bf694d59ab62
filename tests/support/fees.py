"""Tariffs, payouts of chosen amounts, and what their fees are found to be."""

from partners.codes import in_decimals
from partners.models import Tariff
from payouts.models import Discrepancy
from payouts.reconcile import jobs
from project.devtools.harness import payout
from tests.support.desk import observation
from tests.support.statements import PAID, days_ago, row

ONE_PERCENT = {"currency": "ZMW", "since": "2020-01-01", "percent": "1"}


def priced(desk, *tariffs, **settings):
    """Loads the partner with these tariffs, and runs the job that checks the past."""
    desk.uncheckable(tariff=list(tariffs), **settings)
    jobs.check_fees()


def charging_nothing(partner="main"):
    """So that any fee of its is an overcharge."""
    Tariff.objects.create(partner_id=partner, currency="ZMW", since="2020-01-01", fixed=0)


def paid(desk, amounts, *, first=1, ago=10, reply=PAID):
    """Watched payouts, numbered from `first`. Returns the row of a plain statement for each."""
    numbered = list(enumerate(amounts, first))
    sends = (
        observation(reply=reply, number=number, at=days_ago(ago), payout=payout(number, "theirs") | {"amount": amount})
        for number, amount in numbered
    )
    desk.observe(*sends)
    return [row(number, ago=ago, amount=amount) for number, amount in numbered]


def with_fees(rows, *fees):
    return [each | {"fee": fee} for each, fee in zip(rows, fees, strict=True)]


def standing(kind="fee_overcharged"):
    return Discrepancy.objects.filter(kind=kind).exclude(outcome="cleared").order_by("pk")


def at_stake(kind="fee_overcharged"):
    """Each finding's payouts and amount, once that is seen to be the sum of its lines."""
    for each in standing(kind):
        assert each.amount == sum(line.excess for line in each.fee_lines.all())
    return [(each.payout_count, str(in_decimals(each.amount, each.currency))) for each in standing(kind)]
