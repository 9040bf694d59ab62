import pytest

from payouts.review import search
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
