"""What finance joins the payouts export on."""

from payouts import models
from project.devtools.harness import payout
from tests.support.desk import NO_ACCOUNT, TIMEOUT
from tests.support.months import line, stored
from tests.support.statements import days_ago, import_rows, row, sent

ADDED = ["Paid (UTC)", "Receipt", "Fee", "Fee currency", "Transfer reference", "Metadata"]


def test_each_payout_has_its_time_paid_receipt_fee_transfer_and_metadata(desk, signed_in):
    desk.uncheckable()
    with_metadata = payout(1, "theirs") | {"metadata": {"invoice": "=7"}}
    (paid,) = sent(desk, payout=with_metadata)
    models.Transfer.objects.update(partner_reference="R-1")
    sent(desk, TIMEOUT, [2]), sent(desk, NO_ACCOUNT, [3])
    import_rows(row(1, fee="2.50"), row(2, ago=9, partner_reference="R-2"))
    its = {"payout": models.Payout.objects.get(id=paid), "transfer_number": 1}
    stored("03-01", "03-02", line("03-01", "fee", "-0.40", **its))  # a tax, on a row of its own
    stored("03-01", "03-02", line("03-01", "fee", -9, **its), counts=False)

    finance = signed_in("finance")
    rows = sorted(finance.table("/payouts/export.csv"), key=lambda each: each["Reference"])
    assert list(rows[0])[18:] == ["Account", *ADDED]
    assert [[each[name] for name in ADDED] for each in rows] == [
        [f"{days_ago(10):%Y-%m-%d %H:%M:%S}", "R-1", "2.90", "ZMW", row(1)["reference"], '{"invoice": "=7"}'],
        [f"{days_ago(9):%Y-%m-%d}", "R-2", "0.00", "ZMW", row(2)["reference"], "{}"],  # by the statement alone
        ["", "", "", "", row(3)["reference"], "{}"],
    ]
    assert {each["Metadata"] for each in signed_in("viewer").table("/payouts/export.csv")} == {""}

    models.Transfer.objects.filter(payout=paid).update(milestones={"outcome": "paid", "is_timed": False})  # as history
    assert f"{days_ago(10):%Y-%m-%d}" in {each["Paid (UTC)"] for each in finance.table("/payouts/export.csv")}

    stored("03-01", "03-02", line("03-01", "fee", -1, **its), currency="USD")
    assert "1.00 USD and 2.90 ZMW" in {each["Fee"] for each in finance.table("/payouts/export.csv")}
