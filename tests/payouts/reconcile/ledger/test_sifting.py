from datetime import timedelta
from decimal import Decimal

from payouts.models import LedgerSum, Payout
from payouts.reconcile.ledger import sifting
from payouts.reconcile.ledger.basis import MatchingBasis
from payouts.reconcile.ledger.coverage import day_of
from tests.support.ledger import charge, post_entries, refund, refunded
from tests.support.statements import PAID, sent

DECLINED = {"verdict": "failed", "code": "declined"}


def sums():
    return list(LedgerSum.objects.values_list("partner", "charges", "charged", "refunds", "refunded"))


def test_a_day_the_whole_and_the_whole_in_shares_leave_the_same_suspects_and_sums(desk, monkeypatch):
    desk.uncheckable()
    sent(desk, PAID, [1, 2, 3, 4, 5, 6])
    sent(desk, DECLINED, [7, 8, 9])
    agreeing = [charge(1, "250.00"), charge(1, "0.50"), charge(2, "253.00"), *refunded(7), *refunded("never sent")]
    # A fee of 1% allows 2.505, which must not be rounded up.
    post_entries(
        desk, *agreeing, charge(3, "253.01"), charge(4, "250.49"), *refunded(5), charge(8), refund('"lost", \\N')
    )
    day = day_of(Payout.objects.earliest("id").created_at)
    basis = MatchingBasis(timedelta(days=3), Decimal("0.01"), {day}, set())
    ours = [f"theirs-{number}" for number in (3, 4, 5, 6, 8)]
    summed = [("main", 7, Decimal("1758.50"), 2, Decimal("501.00"))]

    assert (sorted(sifting.sift_day(day, basis)), sums()) == (ours, summed)
    assert (sifting.sift_day(day - timedelta(days=1), basis), sums()) == ([], summed)
    monkeypatch.setattr(sifting, "ROWS_AT_ONCE", 2)
    for estimated_rows in (0, 20):  # with 11 shares, some are empty on one side
        LedgerSum.objects.update(charges=0)
        assert (sorted(sifting.sift_everything(basis, estimated_rows)), sums()) == (['"lost", \\N', *ours], summed)
