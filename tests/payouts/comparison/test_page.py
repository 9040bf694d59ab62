"""The comparison as a manager reaches it, from our records and a statement."""

from datetime import timedelta
from io import BytesIO

from python_calamine import load_workbook

from partners.models import Partner
from payouts.models import Outage
from payouts.reconcile.fees.checking import check_fees
from payouts.sla.rollup import count_changes
from project.devtools.harness import payout
from tests.support.desk import observation
from tests.support.sla import DOWN, PAID, column, failed
from tests.support.statements import days_ago, import_rows, row

PAGE = "/sla/compare/"
ZAMBIA = {"period": "30d", "country": "ZM", "currency": "ZMW", "method": "mobile_money"}


def sends(partner, numbers, *replies, amount="100", network="mtn"):
    """Each payout is sent once for each reply."""
    for number in numbers:
        order = payout(number, "theirs") | {"amount": amount}
        order["recipient"]["provider"] = network
        for place, reply in enumerate(replies):
            at = days_ago(10) + timedelta(hours=place, seconds=number)
            yield observation("send", reply, number=number, at=at, partner=partner, payout=order)


def test_a_corridor_leads_to_its_answer_and_to_one_workbook(desk, signed_in):
    tariff = {"currency": "ZMW", "since": "2020-01-01"}
    desk.uncheckable(name="=Main", tariff=[tariff | {"percent": "1"}])
    desk.uncheckable("other", tariff=[tariff | {"fixed": "3", "charged_on_failure": True}])
    desk.observe(
        *sends("main", range(1, 10), PAID),
        *sends("main", [10], *[DOWN] * 20, PAID),
        *sends("main", [11], failed("declined")),
        *sends("main", [12, 13], DOWN, network="Airtel"),
        *sends("other", range(21, 31), PAID, amount="300"),
        *sends("other", [31], failed("declined"), amount="300"),
    )
    count_changes()
    stopped = days_ago(9)
    Outage.objects.create(partner_id="other", by_breaker=True, began_at=stopped, ended_at=stopped + timedelta(hours=2))
    # Main charges a fifth more than its tariff, and for a failure too.
    paid = (row(number, amount="100", fee="1.20") for number in range(1, 11))
    import_rows(*paid, row(11, amount="100", fee="1.00", status="failed"))
    check_fees(Partner.objects.get(slug="main"))
    manager = signed_in("manager")

    ((_, _, address),) = manager.get("/sla/", {"period": "30d"}).context["corridors"]
    assert manager.get(PAGE, {"period": "30d", "country": "ZM"}).url == address
    # Its twenty faults are of one payout, which is no proof.
    said = "There are too few payouts to tell whether =Main or other is more reliable, but =Main is cheaper."
    page = manager.get(address)
    assert said in page.text
    assert "We stopped sending to other for 2 h," in page.text
    assert "We stopped sending to =Main" not in page.text
    assert "other had no payouts on Airtel" in page.text
    assert column(manager, PAGE, "numbers", "=Main", **ZAMBIA)["Attempts"] == "31"

    book = load_workbook(BytesIO(manager.get(PAGE, ZAMBIA | {"xlsx": 1}).content))
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names}
    about = ["Zambia, ZMW, mobile money", "MTN", str(page.context["form"].shown_period), "UTC"]
    assert sheets.pop("Answer")[1] == ["Answer", said]
    assert all(line[-4:] == about for lines in sheets.values() for line in lines[1:])
    # Both are priced on a mean amount of 200.
    assert [line[1:5] for line in sheets["Cost of a successful payout"]] == [
        ["Partner", "Cost (ZMW)", "Of which on failures (ZMW)", "Source"],
        ["=Main", 2.6, 0.2, "From statements. They show 100% of its paid payouts."],
        ["other", 3.3, 0.3, "From its tariff. The fee is 3.00 ZMW."],
    ]
    assert [line[:6] for line in sheets["Every network"][1:4]] == [
        ["MTN", "=Main", 11, 1, 0.90909, 31],
        ["MTN", "other", 11, 0, 1, 11],
        ["Airtel", "=Main", 2, 2, 0, 2],
    ]
    numbers = manager.table(PAGE, **ZAMBIA, csv="numbers")
    assert [(each["Attempts"], each["The partner's faults (share of 1)"], each["Time zone"]) for each in numbers] == [
        ("31", "0.645161", "UTC"),
        ("11", "0", "UTC"),
    ]
    assert manager.get(PAGE, ZAMBIA | {"csv": "nothing"}).status_code == 404
    assert "nothing to compare" in manager.get(PAGE, ZAMBIA | {"provider": "airtel"}).text
