from decimal import Decimal

import pytest

from payouts import models
from payouts.review import facets, list_views, search
from payouts.review.typed_amounts import read_typed_amount
from payouts.ui import lists
from project.devtools.harness import payout
from tests.support.desk import TIMEOUT


def test_the_search_box_finds_a_payout_by_anything_that_people_know_of_it(desk, signed_in):
    desk.partner()
    recipient = payout(123)["recipient"] | {"name": "José N'Dour-Phiri"}
    wanted = desk.order(reference="Order-A1", recipient=recipient, sender={"id": "Cust 77", "name": "Grace Tembo"})
    desk.order_many(3)
    (transfer,), client = desk.wait(wanted, "paid")["transfers"], signed_in("viewer")
    references = [
        wanted,
        "Order-A1",
        ' "Order-A1" ',
        "#Order-A1.\u200b",
        transfer["partner_reference"],
        transfer["short_reference"].lower(),
    ]
    references += [transfer["reference"], transfer["reference"].upper().replace("-", "")]
    phones = ["+260760000123", "260760000123", "0760000123", "760000123", "00260 76 000 0123", "(076) 000-0123"]
    phones += ["+260 (0)76 0000123", "+2600760000123", "tel:+260-76-0000123", "\u202a+260 76\u00a00000123\u202c"]
    names = [
        "José N'Dour-Phiri",
        "jose",
        "PHIRI, Jose",
        "N\u2019Dour",
        "ndour",
        "jos phir",
        "grace tembo",
        "Mr J. Phiri",
        "cust 77",
    ]
    for text in [*references, *phones, *names]:
        assert client.get("/search/", {"q": text}).url == f"/payouts/{wanted}/", text
    assert len(client.get("/search/", {"q": "amani"}, follow=True).context["page"].rows) == 3
    for text in ["0000123", "0760000124", "jose mfano", "jo", "%", "_", "\\", "'", "+", "0", "x" * 5000]:
        assert client.listed("/payouts/", q=text) == [], text


def test_a_watched_senders_own_spelling_of_an_account_is_found_too(desk, signed_in):
    desk.partner()
    for number, account in enumerate(["0760000123", "260760000123", "GB29 NWBK 6016 1331 9268 19"]):
        desk.watch(TIMEOUT, [number], payout=payout(number) | {"recipient": {"account": account}})
    client = signed_in("viewer")
    for text in ["+260 76 0000123", "0760000123"]:
        assert client.listed("/payouts/", q=text) == ["order-1", "order-0"]
    assert client.listed("/payouts/", q="gb29nwbk60161331926819") == ["order-2"]


@pytest.mark.parametrize("most_listed", [200, 0])
def test_a_number_finds_no_account_that_only_ends_like_it(desk, signed_in, monkeypatch, most_listed):
    monkeypatch.setattr(search, "MAX_LISTED", most_listed)
    desk.partner()
    accounts = [("UG", "+256770000110"), ("ZM", "+260770000110"), ("KE", "0770000110"), ("NG", "1234567891")]
    for number, (country, account) in enumerate(accounts):
        desk.watch(TIMEOUT, [number], payout=payout(number) | {"recipient": {"country": country, "account": account}})
    client = signed_in("viewer")
    for text, numbers in {
        "+260770000110": [1],
        "00256 770000110": [0],
        "+254770000110": [2],
        "+255770000110": [],
        "0770000110": [2, 1, 0],
        "1234567891": [3],
        "7234567891": [],
        "0234567891": [],
    }.items():
        assert client.listed("/payouts/", q=text) == [f"order-{number}" for number in numbers], text


def test_amounts_are_read_as_people_type_them():
    for text in ["2500.5", "2,500.50", "2.500,50", "2 500,5", "2'500.50", "K2,500.50", "$ 2500.50", "Ksh. 2500.50"]:
        assert read_typed_amount(text) == ([Decimal("2500.5")], ""), text
    assert read_typed_amount("ZMW 2500") == read_typed_amount("2500zmw") == ([2500], "ZMW")
    assert read_typed_amount("2,500").readings == read_typed_amount("2.500").readings[::-1] == [2500, 2.5]
    assert read_typed_amount("1,25,000/=").readings == [125_000]
    for text in ["", "5k", "ann 5", "1e5", "-5", "1,2,3", "2..5", "NaN", "9" * 50, "ZMW 5 USD"]:
        assert read_typed_amount(text) is None, text


@pytest.fixture
def payroll(desk):
    desk.uncheckable()
    for number, (amount, currency, country, provider, account, name, metadata) in enumerate(
        [
            ("2500.50", "ZMW", "ZM", "MTN", "+260761234567", "Ann", {"employer": "Acme", "run": 7}),
            ("100.00", "ZMW", "ZM", "Airtel", "+260779994567", "Rent 0971112223", {"employer": "Acme"}),
            ("567", "UGX", "UG", "MTN", "+256770000001", "zed@bank", {"employer": "Zen", "by": "Acme"}),
            ("100.00", "USD", "ZM", "", "123567", "Bo", {}),
        ]
    ):
        recipient = {"country": country, "provider": provider, "account": account, "name": name}
        given = {"amount": amount, "currency": currency, "recipient": recipient, "metadata": metadata}
        desk.watch(TIMEOUT if number else {"verdict": "paid"}, [number], payout=payout(number) | given)


def numbers(references):
    return sorted(int(each.removeprefix("order-")) for each in references)


def test_the_screen_and_the_api_find_the_same_payouts(desk, payroll, signed_in, monkeypatch):
    client = signed_in("operator")
    for query, found in [
        ({"q": "2.500,50"}, [0]),
        ({"q": "usd 100"}, [3]),
        ({"q": "567"}, [0, 1, 2, 3]),
        ({"q": "•••567"}, [0, 1, 3]),
        ({"q": "ending in 4567"}, [0, 1]),
        ({"q": "123 4567"}, [0]),
        ({"amount": "100", "currency": "zmw"}, [1]),
        ({"min_amount": "567", "max_amount": "2500.49"}, [2]),
        ({"country": "zm", "provider": "mtn"}, [0]),
        ({"provider": "-"}, [3]),
        ({"country": "UG", "partner": "main", "watched": "True", "currency": "UGX"}, [2]),
        ({"country": "UG", "watched": "False"}, []),
        ({"metadata": "Employer = acme"}, [0, 1]),
        ({"metadata": "run:7", "q": "4567"}, [0]),
    ]:
        monkeypatch.setattr(facets, "MAX_GATHERED", 5000)
        assert numbers(client.listed("/payouts/", **query)) == found, query
        monkeypatch.setattr(facets, "MAX_GATHERED", 0)
        assert numbers(each["reference"] for each in desk.get("/payouts", **query)["results"]) == found, query
    assert numbers(client.listed("/unsure/", country="Zambia", amount="K100", since="2020-01-01")) == [1, 3]
    assert numbers(client.listed("/unsure/", currency="usd")) == [3]
    for bad in ({"amount": "NaN"}, {"metadata": "Acme"}, {"country": "Mars"}, {"provider": "\0"}):
        assert list(client.get("/payouts/", bad).context["selection"].form.errors) == list(bad)
        assert desk.client.get("/api/v1/payouts", bad).status_code == 422

    assert desk.get("/payouts", metadata="employer=Acme", totals="true", limit=1)["totals"] == [
        {"state": "paid", "count": 1, "amounts": {"ZMW": "2500.50"}},
        {"state": "unsure", "count": 1, "amounts": {"ZMW": "100.00"}},
    ]
    monkeypatch.setattr(lists, "PAGE_SIZE", 1)
    monkeypatch.setattr(list_views, "MAX_TOTALLED_UNASKED", 2)
    assert "Add them up" in client.get("/payouts/?country=ZM").text
    totals = client.get("/payouts/?country=ZM&totals=all").context["by_state"]
    assert {state: each.amounts for state, each in totals.items()} == {
        "paid": {"ZMW": Decimal("2500.50")},
        "unsure": {"USD": 100, "ZMW": 100},
    }

    models.Payout.objects.filter(reference="order-1").update(metadata={"employer": "Énergie"})
    assert numbers(client.listed("/payouts/", metadata="employer=ÉNERGIE")) == [1]
    desk.uncheckable("other")
    models.Payout.objects.filter(reference="order-0").update(partner="other")
    assert numbers(client.listed("/payouts/", metadata="employer=Acme", partner="other")) == [0]


def test_a_viewer_finds_by_no_more_of_an_account_than_the_mask_shows(payroll, signed_in):
    viewer = signed_in("viewer")
    assert numbers(viewer.listed("/payouts/", q="...567")) == [0, 1]  # a short account shows no digit
    for text in ["4567", "*4567", "4 567", "rent 097", "0971112223", "zed"]:
        assert viewer.listed("/payouts/", q=text) == [], text
