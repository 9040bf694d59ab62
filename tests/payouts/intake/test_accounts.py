"""Which accounts can be paid, by country and method."""

import re

import phonenumbers
import pytest

from payouts.intake import orders
from payouts.intake.accounts import account_problem, phone_number
from project.devtools.harness import payout
from tests.support.desk import TIMEOUT


def mobile_problem(text, country):
    return account_problem(phone_number(text, country, of_any_length=True), country, "mobile_money")


@pytest.mark.parametrize(
    ("country", "text", "cause"),
    [
        ("KE", "072233344", r"Kenya.* 9 digits.*\+254.* has 8\b"),
        ("KE", "07223334445", r"has 10\b"),
        ("KE", "020 2223344", "landline.*Kenya"),
        ("KE", "0800 223344", "toll-free"),
        ("ZM", "097111222", r"Zambia.* 9 digits.*\+260.* has 8\b"),
        ("ZM", "+260 00971112223", "a zero too many"),
        ("NG", "080311122233", r"has 11\b"),
        ("ID", "0812 3456", "9, 10, 11 or 12 digits"),
        ("BJ", "96112233", "Benin.*ten digits"),
        ("CI", "+225 07112233", "now have ten digits"),
    ],
)
def test_a_number_that_no_wallet_can_have_is_refused_by_its_cause(country, text, cause):
    assert re.search(cause, mobile_problem(text, country))


def test_every_countrys_mobiles_a_new_range_and_the_vendors_test_numbers_are_taken():
    for country in phonenumbers.SUPPORTED_REGIONS:
        if example := phonenumbers.example_number_for_type(country, phonenumbers.PhoneNumberType.MOBILE):
            for form in (phonenumbers.PhoneNumberFormat.E164, phonenumbers.PhoneNumberFormat.NATIONAL):
                assert not mobile_problem(phonenumbers.format_number(example, form).replace("/", " "), country)
    assert not phonenumbers.is_valid_number(phonenumbers.parse("+260661112223"))
    assert not mobile_problem("0661112223", "ZM")
    assert not mobile_problem("0392111222", "UG")
    assert "landline" in mobile_problem("0414111222", "UG")
    sandboxes = {"BJ": "22951345789", "BF": "22602345678", "CM": "237653456089", "GA": "24174345678"}
    sandboxes |= {"CI": "2250503456789", "CD": "243813456789", "ET": "251700000000", "SE": "46733123450"}
    assert [mobile_problem(text, country) for country, text in sandboxes.items()] == [""] * len(sandboxes)


@pytest.mark.parametrize(
    ("country", "account", "cause"),
    [
        ("NG", "0690000031", ""),
        ("NG", "690000031", r"10 digits.* has 9\b.*leading zeros"),
        ("NG", "08031112223", r"has 11\b"),
        ("NG", "+234803111", "and nothing else"),
        ("GB", "1926819", "8 digits"),
        ("GB", "60-16-13-31926819", ""),
        ("GB", "gb29nwbk60161331926819", ""),
        ("GB", "GB29NWBK60161331926891", "fails its check"),
        ("FR", "DE8937040044053201300", r"DE .*22 characters.* has 21\b"),
        ("KE", "GB29NWBK60161331926891", "fails its check"),
        ("CI", "CI0080111301134291200589", ""),
        ("IN", "SA01000123456", ""),
        ("AR", "sol.luna.mar", ""),
        ("PH", "121212", ""),
        ("UG", "N/A", "not an account number"),
    ],
)
def test_a_bank_account_is_refused_only_where_its_country_rules_it_out(country, account, cause):
    problem = account_problem(account, country, "bank")
    assert re.search(cause, problem) if cause else not problem


@pytest.mark.parametrize("account", ["+260211234567", "+26076000012"])
def test_the_api_refuses_a_new_order_but_not_a_repeat_or_a_watched_payout(desk, monkeypatch, account):
    desk.partner()
    first, second, watched = (
        payout(n) | {"recipient": payout(n)["recipient"] | {"account": account}} for n in range(3)
    )
    with monkeypatch.context() as earlier:
        earlier.setattr(orders, "account_problem", lambda *_: "")
        taken = desk.post("/payouts", first).json()["id"]
    repeated, refused = desk.post("/payouts", first), desk.post("/payouts", second)
    assert (repeated.status_code, repeated.json()["id"]) == (200, taken)
    assert (refused.status_code, "recipient.account" in refused.text) == (422, True)
    (recorded,) = desk.watch(TIMEOUT, [2], payout=watched)
    assert desk.get(f"/payouts/{recorded}")["recipient"]["account"] == account


def test_a_spreadsheets_decimal_is_refused_unless_it_repeats_an_order_that_was_taken_with_its_zero_as_a_digit(desk):
    def order(number, account):
        return desk.post("/payouts", payout(number) | {"recipient": payout(number)["recipient"] | {"account": account}})

    desk.partner()
    taken = order(1, "+260760000120").json()["id"]  # as an earlier version stored "76000012.0"
    repeated, refused = order(1, "76000012.0"), order(2, "76000012.0")
    assert (repeated.status_code, repeated.json().get("id")) == (200, taken)
    assert (refused.status_code, "decimal" in refused.text, desk.count("queued")) == (422, True, 1)
