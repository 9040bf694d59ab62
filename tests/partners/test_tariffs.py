"""The arithmetic of tariffs, against cases worked by hand, and how they are given in the partners file."""

from datetime import date
from decimal import Decimal

import pytest

from partners.models import CreditTier, Tariff, tariff_for
from partners.partners_file import PartnersFileError, load_partners
from partners.tariff_forms import TariffForm, tariff_objections
from payouts.models import AuditEntry

PARTNER = '[[partner]]\nslug = "main"\nadapter = "none"\n'
TARIFF = '[[partner.tariff]]\ncurrency = "ZMW"\nsince = 2026-12-01\n'
BANDS = "100: 0\n1,500: 5\n5000: 10 + 0.5%"


def form(**fields):
    return TariffForm({"currency": "ZMW", "since": "2026-12-01"} | fields)


def tariff(**fields):
    made = form(**fields)
    assert made.is_valid(), made.errors
    return made.instance


@pytest.mark.parametrize(
    ("fields", "fees"),
    [
        # 250.50 gives 2.505 + 0.50.
        ({"percent": "1", "fixed": "0.50"}, {"100": "1.50", "250.50": "3.01", "100.01": "1.51", "0.01": "0.51"}),
        # In floats, 1.1% of 100 is a little over 1.10.
        ({"percent": "1.1"}, {"100": "1.10", "999999999999.99": "11000000000.00"}),
        ({"currency": "UGX", "percent": "1.5"}, {"1000": "15", "1001": "16", "1066": "16", "1067": "17"}),
        ({"currency": "KWD", "percent": "0.25"}, {"10": "0.025", "10.001": "0.026", "0.400": "0.001"}),
        (
            {"percent": "1", "minimum": "2", "maximum": "50"},
            {"200": "2.00", "200.01": "2.01", "1": "2.00", "5001": "50.00"},
        ),
        # Tax is on the fee as it was limited, and before rounding: 1.001 gives 1.16116.
        (
            {"percent": "1", "minimum": "1", "maximum": "50", "tax_percent": "16"},
            {"1": "1.16", "100.10": "1.17", "9000": "58.00"},
        ),
        (
            {"bands": BANDS},
            {"100": "0", "100.01": "5.00", "1500": "5.00", "1500.01": "17.51", "5000": "35.00", "5000.01": "None"},
        ),
        (
            {"bands": "1 - 100\tFree\n101\t500\t7\nabove: 2%"},
            {"100": "0", "100.50": "7.00", "500": "7.00", "501": "10.02"},
        ),
    ],
)
def test_fees_worked_by_hand(fields, fees):
    assert list(map(str, tariff(**fields).price.allowed_fees(map(Decimal, fees)))) == list(fees.values())


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({}, "Give a percent, a fixed fee or bands"),
        ({"percent": "1,5"}, "with no comma"),
        ({"percent": "101"}, "less than or equal to 100"),
        ({"fixed": "NaN"}, "Give a number"),
        ({"fixed": "1", "since": "01/12/2026"}, "Give a day"),
        ({"fixed": "1", "minimum": "3", "maximum": "2"}, "less than the minimum"),
        ({"fixed": "1", "bands": BANDS}, "but not both"),
        ({"bands": "100: 0,5"}, "Band 1 cannot be read"),
        ({"bands": "100: 1 + 2"}, "Band 1 cannot be read"),
        ({"bands": "100: 1\n100: 2"}, "Band 2 must end above 100"),
        ({"bands": "1-100 1\n501-900 2"}, "Band 2 starts at 501, but the one before ends at 100"),
        ({"bands": "above: 1\n100: 2"}, "Only the last band may have no end"),
        ({"bands": [{"up_to": "100"}]}, "Band 1 needs a fixed fee or a percent"),
        ({"bands": [{"upto": "100", "fixed": 1}]}, "Band 1, upto: Unknown"),
        ({"bands": [{"up_to": "100", "fixed": "-1"}]}, "Band 1, fixed: Ensure this value is greater"),
    ],
)
def test_a_mistake_is_named(fields, problem):
    assert problem in form(**fields).errors.as_text()


def test_the_narrowest_tariff_that_has_begun_applies():
    general, later = tariff(fixed="1"), tariff(fixed="2", since="2026-12-15")
    zambia, network = (
        tariff(fixed="3", country="zm", method="bank"),
        tariff(fixed="4", provider="MTN", since="2026-12-10"),
    )

    def applied(day, *scope, currency="ZMW"):
        return tariff_for(
            [network, later, zambia, general], currency, scope, date(2026, 12, 1) + (day - 1) * date.resolution
        )

    assert applied(0, "ZM", "bank", "") is applied(1, "ZM", "bank", "", currency="USD") is None
    assert [applied(day, "ZM", "mobile_money", "airtel") for day in (1, 14, 15)] == [general, general, later]
    assert [applied(day, "ZM", "bank", "mtn") for day in (9, 10, 15)] == [zambia, network, network]


def test_two_tariffs_that_could_fit_one_payout_are_refused():
    country, method = tariff(fixed="1", country="ZM"), tariff(fixed="2", method="bank")
    both = {"fixed": "3", "country": "ZM", "method": "bank"}
    assert "could fit both" in next(tariff_objections([country, method]))
    assert "could fit both" in next(tariff_objections([country, method, tariff(**both, since="2026-12-02")]))
    assert "given twice" in next(tariff_objections([country, tariff(fixed="9", country="ZM")]))
    assert not list(
        tariff_objections([country, method, tariff(**both), tariff(fixed="1", country="KE", currency="KES")])
    )


def test_the_file_adds_corrects_and_removes_and_each_is_audited(db):
    def load(text):
        last = AuditEntry.objects.order_by("id").last()
        load_partners(PARTNER + text)
        new = AuditEntry.objects.filter(id__gt=last.id if last else 0).exclude(action="partner.added")
        return list(new.order_by("id").values_list("action", "subject"))

    banded = TARIFF + 'bands = [{ up_to = "100", fixed = "0" }, { up_to = 1500, fixed = 5.0, percent = "1" }]\n'
    credit = '[[partner.credit]]\nbelow = 99.5\npercent = "5"\n'
    name = "main ZMW from 2026-12-01"
    assert load(banded + credit) == [("tariff.added", name), ("credit.added", "main fault_free below 99.5")]
    assert str(Tariff.objects.get().price) == "no fee up to 100.00; 1% + 5.00 ZMW up to 1,500.00"
    assert load(banded + credit) == load("") == []
    assert load(TARIFF + 'percent = "1"\nfixed = "0.50"') == [("tariff.changed", name)]
    assert str(Tariff.objects.get().price) == "1% + 0.50 ZMW"
    for text, problem in (
        (TARIFF + "precent = 1", "partner 'main', tariff 1, precent: Unknown setting."),
        (TARIFF + 'fixed = 1\ncharged_on_failure = "no"', "charged_on_failure: Give true or false."),
        (2 * (TARIFF + "fixed = 1\n"), "tariff: The tariff for ZMW from 2026-12-01 is given twice."),
        ('[partner.tariff]\ncurrency = "ZMW"', "a line that reads [[partner.tariff]]"),
        (credit.replace("99.5", "0.995"), "credit 1, below: Give a percentage"),
        (credit + 'target = "paid_in_time"', "needs the paid-in-time target"),
    ):
        with pytest.raises(PartnersFileError) as refused:
            load(text)
        assert problem in str(refused.value)
    assert load("tariff = []") == [("tariff.removed", name)]
    assert CreditTier.objects.count() == 1
