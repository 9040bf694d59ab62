"""Service credits, and the admin's form for them and for tariffs."""

from decimal import Decimal

from partners.models import CreditTier, Tariff
from payouts.base import clock
from payouts.reconcile import jobs
from payouts.sla.credit_levels import earned_credit
from payouts.sla.rollup import count_changes
from tests.support.admin import LIST, SettingsPage, approve_what_waits, words
from tests.support.claims import figures_of, sent_claim
from tests.support.fees import ONE_PERCENT, paid, priced, standing, with_fees
from tests.support.sla import DOWN
from tests.support.statements import days_ago, import_rows

TIERS = [{"below": "99.5", "percent": "5"}, {"below": "90", "percent": "10"}]


def test_each_target_earns_its_largest_credit_and_a_level_that_is_met_earns_none():
    tiers = [CreditTier(below=Decimal(each["below"]), percent=Decimal(each["percent"])) for each in TIERS]
    tiers.append(CreditTier(target="paid_in_time", below=Decimal(95), percent=Decimal("2.5")))
    for faults, late, percent in ((5, 50, 0), (6, 0, 5), (100, 0, 5), (101, 0, 10), (0, 51, "2.5"), (101, 51, "12.5")):
        assert earned_credit({"fault_free": [1000, faults], "paid_in_time": [1000, late]}, tiers)[0] == Decimal(percent)
    assert earned_credit({"fault_free": [0, 0]}, tiers) == (0, "")


def test_a_frozen_month_earns_one_credit_on_its_fees_less_what_was_overcharged(desk, signed_in):
    priced(desk, ONE_PERCENT, credit=TIERS)
    ago, manager = clock.now().day + 10, signed_in("manager")
    rows = with_fees(paid(desk, ["1000.00", "2000.00", "255.00"], ago=ago), "15.00", "20.00", "2.55")
    paid(desk, ["1.00"], first=4, ago=ago, reply=DOWN)
    count_changes()

    def freeze(query=""):
        address = manager.post(f"/sla/partners/main/report/freeze/?period={days_ago(ago):%Y-%m}{query}").url
        jobs.check_fees()
        return address

    import_rows(*rows[:2])
    assert "earns no service credit" in words(manager.get(freeze("&currency=ZMW")))
    assert not standing("sla_credit")
    first = freeze()
    assert standing("sla_credit").get().amount == 3
    claim = sent_claim(signed_in("finance"), standing("sla_credit").get())
    import_rows(rows[2])
    latest, credit = freeze(), standing("sla_credit").get()
    assert credit.amount == Decimal("3.25")  # 10% of 37.55 less 5.00, rounded down
    assert figures_of(claim) == "sent 3 0 0 3"
    assert "It was 3.00 ZMW, and is now 3.25 ZMW" in words(manager.get(claim.get_absolute_url()))
    assert credit.detail.endswith("less 5.00 ZMW that was overcharged, is 3.25 ZMW.")
    for page in (latest, credit.get_absolute_url()):
        said = words(manager.get(page))
        assert "3 of 4 attempts were free of the partner's faults (75.00%). Below 90%" in said
        assert "Service credit: 10% of that 3.25 ZMW" in said
    assert "This month was frozen again" in words(manager.get(first))
    priced(desk, ONE_PERCENT, credit=[])
    assert not standing("sla_credit")
    priced(desk, ONE_PERCENT, credit=TIERS[:1])
    assert (standing("sla_credit").get(), standing("sla_credit").get().amount) == (credit, Decimal("1.62"))
    assert figures_of(claim) == "sent 3 0 0 1.62"


def test_a_first_tariff_is_in_force_at_once_and_a_change_takes_a_second_person(desk, signed_in):
    priced(desk)
    admin, approver = signed_in("administrator", is_staff=True), signed_in("approver")
    page = SettingsPage(admin).add_row(
        "tariff", currency="zmw", since="2026-12-01", method="", bands="100: 0\r\n1,500: 5"
    )
    said = page.add_row("credit", target="fault_free", below="99.5", percent="5").save()
    assert "It is in force now." in said
    assert "A payout of 1,000.00 ZMW costs 5.00 ZMW." in said
    assert "Nothing was changed." in SettingsPage(admin).save()

    said = SettingsPage(admin).save({"tariff-0-bands": "", "tariff-0-percent": "2", "credit-0-DELETE": "on"})
    assert "waits for a second person" in said
    assert "A payout of 1,000.00 ZMW costs 20.00 ZMW." in said
    assert (Tariff.objects.get().percent, CreditTier.objects.count()) == (None, 1)
    approve_what_waits(approver)
    assert (str(Tariff.objects.get().price), CreditTier.objects.count()) == ("2%", 0)
    assert "100: 0, 1500: 5" in words(admin.get(f"{LIST}main/history/"))

    page = SettingsPage(admin).add_row("tariff", currency="ZMW", since="2026-12-02", method="", percent="3")
    assert "waits for a second person" in page.save()
