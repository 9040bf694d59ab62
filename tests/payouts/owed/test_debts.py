"""Who owes each kind of finding, and that two findings about the same money count once."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from payouts import store
from payouts.models import Discrepancy
from payouts.policy.facts import NotAllowedError
from payouts.reconcile.discrepancies.debts import with_debts
from payouts.reconcile.jobs import catch_up
from tests.support.desk import observation, own_check
from tests.support.discrepancies import discrepancy
from tests.support.history import load, past
from tests.support.ledger import book, charge, refund, refunded
from tests.support.owed import figures, post
from tests.support.statements import PAID, days_ago, import_rows, row, sent

FAILED = {"verdict": "failed", "code": "declined"}
MORE, LESS = {"loss": 20, "amount": "20"}, {"loss": -20, "amount": "20"}
# The findings of one paid payout, each with who owes it.
CASES = [
    *([(kind, {}, "partner")] for kind in ("paid_twice", "fee_overcharged", "recall", "sla_credit")),
    *([(kind, {}, "customer")] for kind in ("refunded_but_paid", "refunded_twice", "paid_not_charged")),
    *([(kind, {}, "us")] for kind in ("refund_due", "charged_not_sent")),
    *([(kind, {}, "disputed")] for kind in ("unknown_line", "missing_at_partner", "paid_but_not_recorded")),
    *([(kind, {}, "disputed")] for kind in ("account_mismatch", "currency_mismatch", "amount_mismatch")),
    *([(kind, {}, "nobody")] for kind in ("returned", "fee_undercharged")),
    *([(kind, MORE, "partner")] for kind in ("amount_mismatch", "returned")),
    *([(kind, LESS, "nobody")] for kind in ("amount_mismatch", "returned")),
    [("paid_but_not_recorded", {"transfer_number": 2}, "partner")],  # another transfer paid the payout
    [("ledger_mismatch", MORE, "customer")],
    [("ledger_mismatch", LESS, "us")],
    # The same money.
    [("paid_but_not_recorded", {}, "elsewhere"), ("refunded_but_paid", {}, "customer")],
    [("paid_but_not_recorded", {}, "elsewhere"), ("paid_not_charged", {}, "customer")],
    [("paid_but_not_recorded", {"posted": 1}, "disputed"), ("refunded_but_paid", {}, "elsewhere")],
    [("paid_but_not_recorded", {}, "elsewhere"), ("paid_twice", {"transfer_number": 2}, "partner")],
    [("paid_but_not_recorded", {}, "disputed"), ("refund_due", {}, "disputed")],
    [("amount_mismatch", MORE, "partner"), ("ledger_mismatch", LESS, "elsewhere")],
    [("amount_mismatch", LESS, "nobody"), ("ledger_mismatch", MORE, "elsewhere")],
    *(
        [("recall", {}, "partner"), (kind, changes, "elsewhere")]
        for kind, changes in [
            *((kind, {}) for kind in ("account_mismatch", "refunded_but_paid", "paid_not_charged")),
            *(("paid_but_not_recorded", {}), ("missing_at_partner", {}), ("returned", MORE)),
        ]
    ),
    [("returned", MORE, "elsewhere"), ("returned", MORE | {"occurrence": 1}, "partner")],
    [("returned", MORE | {"posted": 1}, "partner"), ("returned", MORE | {"occurrence": 1}, "elsewhere")],
    [("paid_twice", {"posted": 230}, "partner"), ("returned", MORE, "elsewhere")],
    # Other money.
    [("amount_mismatch", MORE, "partner"), ("ledger_mismatch", MORE, "customer")],
    [("recall", {}, "partner"), ("paid_twice", {"occurrence": 2}, "partner")],
    [("recall", {}, "partner"), ("amount_mismatch", MORE, "partner")],
    [("returned", MORE, "partner"), ("refund_due", {}, "us")],
    [("returned", MORE, "partner"), ("fee_overcharged", {}, "partner")],
    [("paid_twice", {"occurrence": 2}, "partner"), ("refunded_but_paid", {}, "customer")],
    [("paid_twice", {"occurrence": 2}, "partner"), ("paid_twice", {"occurrence": 3}, "partner")],
]


def test_who_owes_each_kind_alone_and_beside_another(desk):
    desk.uncheckable()
    payouts = desk.watch(PAID, range(len(CASES)))
    made = [
        [discrepancy(kind, payout_id, **changes).id for kind, changes, _ in case]
        for case, payout_id in zip(CASES, payouts, strict=True)
    ]
    owed_by = dict(with_debts(Discrepancy.objects.all()).values_list("id", "owed_by"))
    for case, ids in zip(CASES, made, strict=True):
        assert [owed_by[id_] for id_ in ids] == [who for *_, who in case], case
    counted_elsewhere = Discrepancy.objects.filter(id__in=[id_ for id_ in owed_by if owed_by[id_] == "elsewhere"])[0]
    with pytest.raises(NotAllowedError, match="same money"):
        post(counted_elsewhere, "written_off", 1)


def test_a_month_worked_by_hand(desk):
    """Every payout is of 250.50."""
    desk.uncheckable()
    second = {"transfer": row(90)["reference"], "minutes": 5}
    load(*map(past, range(1, 11)), past(2, **second), *(past(number, "failed") for number in (11, 12, 13)))
    back = {"status": "returned", "ago": 9}
    import_rows(
        *(row(1), row(1), row(1)),  # 501.00 too much, under one reference
        *(row(2), row(90)),  # 250.50 too much, by two transfers
        *(row(3, amount="270.50"), row(4, amount="240.00")),  # 20.00 too much, and too little
        *(row(5), row(5, amount="245.00", **back), row(6), row(6, **back)),  # 5.50 short, and whole
        *(row(7), row(8), row(9), row(10), row(11), row(99, amount="7.00")),
    )
    book(
        desk,
        *map(charge, (1, 2, 4, 5, 6, 8, 12)),
        charge(3, "270.50"),  # as the partner paid it
        *refunded(7),
        charge(9, "200.00"),
        charge(10, "260.00"),
        *refunded(11),
        *(*refunded(13), refund(13, "100.00", ago=9)),
        charge("never-sent", "33.00"),
    )
    discrepancy("paid_not_charged", amount="1000", currency="UGX", partner_id=None)
    assert [tuple(each.values()) for each in desk.get("/owed")["results"]] == [
        ("paid_twice", "partner", "main", "ZMW", 2, "751.50"),
        ("paid_but_not_recorded", "partner", "main", "ZMW", 1, "250.50"),
        ("amount_mismatch", "partner", "main", "ZMW", 1, "20.00"),
        ("returned", "partner", "main", "ZMW", 1, "5.50"),
        ("refunded_but_paid", "customer", "main", "ZMW", 1, "250.50"),
        ("refunded_twice", "customer", "main", "ZMW", 1, "100.00"),
        ("ledger_mismatch", "customer", "main", "ZMW", 1, "50.50"),
        ("paid_not_charged", "customer", None, "UGX", 1, "1000"),
        ("refund_due", "us", "main", "ZMW", 1, "250.50"),
        ("ledger_mismatch", "us", "main", "ZMW", 1, "9.50"),
        ("charged_not_sent", "us", None, "ZMW", 1, "33.00"),
    ]
    assert figures()["disputed", "unknown_line"] == ("7", "0", "0")


def test_a_late_reply_and_a_statement_show_one_double_payment(desk):
    desk.uncheckable()
    (payout_id,) = sent(desk, FAILED)
    desk.observe(observation(reply=PAID, transfer=row(90)["reference"], at=days_ago(10)))
    import_rows(row(1), row(90))
    desk.observe(observation("check", PAID, at=days_ago(9)))
    catch_up()
    assert figures() == {("partner", "paid_twice"): ("250.5", "0", "0")}
    discrepancy("paid_twice", payout_id, transfer_number=2)  # as when the statement came first
    assert figures() == {("partner", "paid_twice"): ("250.5", "0", "0")}
    discrepancy("paid_twice", payout_id, amount=Decimal(100), occurrence=2)
    assert figures() == {("partner", "paid_twice"): ("350.5", "0", "0")}


def test_a_reply_and_a_statement_show_one_short_return(desk):
    desk.uncheckable()
    (payout_id,) = sent(desk)
    reply = own_check(payout_id, "returned")
    store.apply_reply(payout_id, replace(reply, reading=replace(reply.reading, amount=Decimal(245))))
    assert figures() == {("partner", "returned"): ("5.5", "0", "0")}
    import_rows(row(1), row(1, amount="245.00", status="returned", ago=9))
    assert figures() == {("partner", "returned"): ("5.5", "0", "0")}


def test_a_short_return_is_owed_though_its_statement_came_before_the_history(desk):
    desk.uncheckable()
    import_rows(row(1, reference="PAYOUT-1"), row(1, reference="PAYOUT-1", amount="245.00", status="returned", ago=9))
    load(past(1, "returned", reference="PAYOUT-1", transfer="PAYOUT-1"))
    book(desk, charge("PAYOUT-1"))
    assert figures() == {("partner", "returned"): ("5.5", "0", "0"), ("us", "refund_due"): ("250.5", "0", "0")}
