"""Balances, how they are shown, and the alerts before money runs out."""

import asyncio
import json
import re
from datetime import timedelta
from decimal import Decimal

import pytest

from partners.adapters.pawapay import PawaPay
from partners.client import Client
from partners.errors import ErrorCode
from payouts import models
from payouts.alerts.jobs import process_floats
from payouts.base import clock
from payouts.dispatch.call_results import AccountCallResult
from payouts.dispatch.callback_addresses import Purpose, callback_address
from payouts.dispatch.callbacks import apply_callbacks
from payouts.dispatch.floats import wallets
from payouts.sla.rollup import count_changes
from payouts.store.registry import load_registry
from tests.support.desk import CREDENTIALS, ROUTE

PAID, NEVER = {"verdict": "paid"}, [3600]
DOWN = AccountCallResult(code=ErrorCode.PARTNER_OUTAGE, message="Could not connect")
XOF = [ROUTE | {"country": country, "currency": "XOF"} for country in ("CI", "SN")]
PHONES = {"CI": "+2250701234567", "SN": "+221771234567"}


def order_xof(desk, country, count, amount):
    recipient = {"name": "Awa Diop", "country": country, "method": "mobile_money", "account": PHONES[country]}
    return desk.order_many(count, amount=amount, currency="XOF", recipient=recipient)


def amounts():
    return {str(each): each.amount for each in models.Balance.objects.all()}


def answer(said, slug="main"):
    """As a worker that has just asked."""
    balance, now = models.Balance.objects.get(partner=slug), clock.now()
    models.Balance.objects.filter(id=balance.id).update(asked_at=now, due_at=now + wallets.ASK_EVERY)
    said = said if isinstance(said, AccountCallResult) else Decimal(said)
    wallets.record_balance(load_registry().profiles[slug], balance.id, now, said)


def judged(desk, said):
    """The open alerts, once a balance has raised a doubt and the next has confirmed it."""
    for _ in range(2):
        answer(said)
        process_floats()
    return [kind for kind, _ in desk.alerts()]


def rows(person):
    partners = person.get("/partners/").context["rows"]
    return {" ".join(row.position.key).strip(): row for partner in partners for row in partner.wallets}


def test_each_wallet_is_asked_once_and_a_hanging_partner_delays_nothing(desk, signed_in, monkeypatch):
    asked, balance, released = [], Client.balance, []

    async def spy(self, wallet, address):
        asked.append(self.profile.slug)
        while self.profile.slug == "hanging" and not released:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return await balance(self, wallet, address)

    monkeypatch.setattr(Client, "balance", spy)
    desk.partner("hanging", route=[ROUTE, *XOF])
    desk.partner("apart", route=XOF).behave(balance="700", currency="XOF")
    desk.partner("shared", "mtn_momo", route=XOF, paused=True).behave(balance="900", currency="XOF")
    desk.partner("wrong", credentials={"token": "not-the-token"})
    (main := desk.partner(route=[])).behave(balance="10.25")
    desk.uncheckable("unheard")
    desk.watch(PAID)
    count_changes()
    process_floats()
    desk.start(workers=2)
    try:
        desk.until(lambda: models.Balance.objects.exclude(answer=None).count() == 5)
        desk.wait(desk.order(partner="hanging"), "paid")
        assert sorted(asked) == ["apart", "apart", "hanging", "main", "shared", "wrong"]
    finally:
        released.append(True)
    read = {"apart XOF CI": 700, "apart XOF SN": 700, "shared XOF": 900, "main ZMW ZM": Decimal("10.25")}
    assert read.items() <= amounts().items()

    person = signed_in("finance")
    assert "refused our credentials" in rows(person)["wrong ZMW ZM"].read_failure.summary
    main.behave(balance="99")
    person.post("/partners/main/refresh/")
    desk.until(lambda: amounts()["main ZMW ZM"] == 99)
    assert (asked.count("main"), desk.alerts()) == (2, [])


def test_a_balance_waits_for_room_and_is_asked_again_in_time(desk, skip_ahead):
    desk.partner(max_in_flight=1), desk.partner("other")
    taken = {"elsewhere": {"calls": 1, "sends": 1, "until": clock.now().timestamp() + 60}}
    models.PartnerThrottle.objects.create(partner_id="main", holders=taken)
    process_floats()
    desk.until(lambda: amounts()["other ZMW ZM"])
    assert models.Balance.objects.get(partner="main").asked_at is None
    first = clock.now()
    skip_ahead(minutes=6)
    desk.until(lambda: models.Balance.objects.filter(amount_at__gt=first).count() == 2)


def test_countries_that_share_a_balance_share_one_hold(desk, signed_in):
    vendor = desk.partner(adapter="mtn_momo", route=XOF, max_in_flight=1, check_after_seconds=NEVER)
    vendor.behave(balance="250", currency="XOF")
    order_xof(desk, "CI", 3, "100"), order_xof(desk, "SN", 3, "100")
    for country in PHONES:
        models.FloatHold.objects.create(
            partner_id="main", country=country, currency="XOF", needed=300, check_at=clock.now()
        )
    desk.until(lambda: desk.count("pending") == 2)
    person = signed_in("operator")
    person.post("/partners/main/refresh/")
    desk.until(lambda: models.FloatHold.objects.filter(country="", balance=50).exists())
    assert (models.FloatHold.objects.count(), desk.count("queued"), desk.count("dead_letter")) == (1, 4, 0)
    row = rows(person)["main XOF"]
    assert (row.status.word, row.shortfall, row.countries) == ("Held", 350, "Côte d'Ivoire, Senegal")


def test_a_dry_mpesa_wallet_holds_its_payouts_until_a_top_up(desk, public_address, signed_in):
    vendor = desk.partner(adapter="mpesa", check_after_seconds=NEVER)
    vendor.behave(balance="1000")
    desk.order(**vendor.payout)
    desk.until(lambda: models.FloatHold.objects.filter(balance=1000).exists())
    desk.order_many(5, **vendor.payout)
    vendor.behave(balance="3100")
    person = signed_in("administrator")
    assert person.post("/floats/main/KES/topped-up/").url == "/partners/main/?topped_up=KES"
    desk.until(lambda: desk.count("paid") == 2)
    assert (len(vendor.requests("send")), desk.count("queued")) == (3, 3)
    vendor.behave(balance="9000")
    person.post("/partners/main/refresh/")
    desk.until(lambda: desk.count("paid") == 5)
    assert not models.FloatHold.objects.exists()


def mpesa_says(desk, asked_at, funds=None, code=0, tamper=""):
    balance = models.Balance.objects.get()
    found = [{"Key": "AccountBalance", "Value": f"Utility Account|KES|0|{funds}|0|0"}] if funds else []
    body = {"Result": {"ResultType": 0, "ResultCode": code, "ResultParameters": {"ResultParameter": found}}}
    address = callback_address("main", str(balance.id), asked_at, Purpose.BALANCE)
    assert desk.client.post(f"{address[:-1]}{tamper}/", json.dumps(body), "application/json").status_code == 200
    apply_callbacks()
    balance.refresh_from_db()
    return balance.amount, AccountCallResult.load(balance.answer).code


def test_stale_repeated_and_forged_answers_do_not_replace_a_newer_balance(desk):
    desk.partner(adapter="mpesa")
    process_floats()
    first, second, third, fourth = (clock.now() + timedelta(seconds=each) for each in range(4))
    assert mpesa_says(desk, second, "200.10") == (Decimal("200.10"), None)
    assert mpesa_says(desk, first, "100") == (Decimal("200.10"), None)
    assert mpesa_says(desk, second, "300") == (Decimal("200.10"), None)
    assert mpesa_says(desk, second, code=17) == (Decimal("200.10"), None)
    assert mpesa_says(desk, third, "400", tamper="0") == (Decimal("200.10"), None)
    assert mpesa_says(desk, fourth, code=17) == (Decimal("200.10"), "transient")
    assert mpesa_says(desk, third, "500") == (500, "transient")
    assert mpesa_says(desk, fourth, "600") == (600, None)


def test_a_balance_that_may_be_stale_releases_no_more_while_it_falls(desk):
    vendor = desk.partner(adapter="mpesa")
    ids = desk.order_many(4, **vendor.payout)
    process_floats()
    held = {"balance": 9000, "covered_to": ids[0], "check_at": clock.now()}
    models.FloatHold.objects.create(partner_id="main", country="", currency="KES", needed=1500, **held)
    mpesa_says(desk, clock.now(), "4500")
    assert str(models.FloatHold.objects.get().covered_to) == ids[0]
    mpesa_says(desk, clock.now(), "4500")
    assert str(models.FloatHold.objects.get().covered_to) == ids[2]


def test_a_refused_password_is_not_tried_until_it_locks_and_a_lost_answer_is_missed(
    desk, public_address, skip_ahead, settings
):
    wrong = desk.partner("wrong", "mpesa", credentials=CREDENTIALS["mpesa"] | {"security_credential": "d3Jvbmc="})
    process_floats()
    desk.until(lambda: models.Balance.objects.filter(due_at__gt=clock.now() + timedelta(hours=23)).exists())
    settings.PUBLIC_URL += "/elsewhere"
    lost = desk.partner("lost", "mpesa")
    process_floats()
    desk.until(lambda: lost.requests("balance") and not models.Balance.objects.exclude(calling_until=None).exists())
    skip_ahead(minutes=6)
    desk.until(lambda: len(lost.requests("balance")) == 2)
    assert AccountCallResult.load(models.Balance.objects.get(partner="lost").answer).is_missed
    assert len(wrong.requests("balance")) == 1


def test_a_shortfall_alerts_once_confirmed_and_ends_after_a_top_up(desk, signed_in):
    desk.partner()
    process_floats()
    answer(100)
    desk.order_many(3, amount="100.50")
    process_floats(), process_floats()
    assert (desk.alerts(), models.Balance.objects.get().due_at <= clock.now()) == ([], True)
    assert judged(desk, 400) == []  # it had been topped up since
    assert judged(desk, 100) == ["low_float"]
    alert, person = models.Alert.objects.get(), signed_in("operator")
    assert re.search(r"ZMW in ZM .*201\.50 ZMW short .*301\.50 ZMW", alert.message)
    assert person.get(alert.get_absolute_url()).context["screen"] == "/partners/main/"
    assert "clears by itself" in person.submit(f"/alerts/{alert.id}/clear/")
    row = rows(person)["main ZMW ZM"]
    assert (row.status.word, row.shortfall, row.position.queued.count) == ("Short", Decimal("201.50"), 3)
    metrics = desk.client.get("/metrics").text
    for name, value in {"balance": 100.0, "queued": 301.5}.items():
        assert f'payoutdesk_float_{name}{{country="ZM",currency="ZMW",partner="main"}} {value}' in metrics
    assert judged(desk, "301.50") == []


@pytest.fixture
def spending(desk):
    """A watched partner that has just paid 2,505 ZMW, which is between 835 and 1,253 an hour."""
    vendor = desk.partner(route=[])
    desk.watch(PAID, range(1, 11))
    count_changes()
    process_floats()
    return vendor


def test_the_rate_of_spending_alerts_in_good_time_and_does_not_flap(desk, spending, signed_in, skip_ahead):
    assert judged(desk, 100_000) == []
    hourly = rows(signed_in("manager"))["main ZMW ZM"].position.hourly
    assert 835 <= hourly <= 1253
    assert judged(desk, hourly * Decimal("5.5")) == ["low_float"]
    assert "will be gone in about 5 h" in models.Alert.objects.get().message
    assert judged(desk, hourly * 7) == ["low_float"]
    assert judged(desk, hourly * 10) == []
    assert judged(desk, hourly) == ["low_float"]
    assert judged(desk, 100_000) == ["low_float"]  # a relapse must stay away for an hour
    skip_ahead(minutes=61)
    assert judged(desk, 100_000) == []
    spending.configure(float_warning_seconds=0)
    assert judged(desk, 1) == []


def test_what_was_sent_since_a_balance_was_read_comes_off_it(desk, signed_in):
    desk.partner()
    process_floats()
    answer(600)
    desk.watch(PAID, [1, 2])
    desk.order(amount="100")
    count_changes()
    assert rows(signed_in("manager"))["main ZMW ZM"].shortfall == 1


def test_a_balance_that_cannot_be_read_is_not_taken_as_healthy(desk, spending, signed_in, skip_ahead):
    desk.partner("idle")
    assert judged(desk, 1) == ["low_float"]
    skip_ahead(minutes=31)
    answer(DOWN, "idle")
    assert judged(desk, DOWN) == ["low_float", "unread_balance"]
    row = rows(signed_in("manager"))["main ZMW ZM"]
    assert (row.status.word, "not be reached" in row.read_failure.summary, row.lasts) == ("Not known", True, "")
    assert judged(desk, 100_000) == []


def test_a_wallet_with_no_balance_to_ask_for_says_so_and_one_that_is_gone_is_forgotten(
    desk, signed_in, monkeypatch, skip_ahead
):
    monkeypatch.setattr(PawaPay, "balance_request", lambda *_: None)
    vendor = desk.partner(paused=True)
    desk.order()
    process_floats()
    desk.until(lambda: models.Balance.objects.get().answer)
    skip_ahead(minutes=31)
    process_floats()
    assert (rows(signed_in("manager"))["main ZMW ZM"].status.word, desk.alerts()) == ("No balance", [])
    vendor.configure(route=[])
    process_floats()
    assert amounts() == {}
