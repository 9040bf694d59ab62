"""Access tokens at a vendor where each new one kills the last."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError
from django.db.models.functions import Now

from partners import tokens
from partners.adapters.base import Token, basic_authorisation
from partners.models import AccessToken, Partner
from partners.profiles import profile_of
from payouts import models
from project.devtools.harness import http
from tests.support.desk import TIMEOUT, in_thread


@pytest.fixture
def mpesa(desk, public_address):
    return desk.partner(adapter="mpesa", max_in_flight=3)


def senders_token(vendor):
    given = vendor.settings["credentials"]
    headers = {"Authorization": basic_authorisation(given["consumer_key"], given["consumer_secret"])}
    return http("GET", f"{vendor.url}/oauth/v1/generate?grant_type=client_credentials", None, headers).body[
        "access_token"
    ]


def supply(desk, token, slug="main", expires_in="3599"):
    body = json.dumps({"token": token, "expires_in": expires_in})
    return desk.client.put(f"/api/v1/partners/{slug}/token", body, "application/json").status_code


def test_workers_and_partners_of_one_app_share_a_token_and_one_renews_it(desk, mpesa):
    desk.partner("twin", "mpesa", base_url=mpesa.url)
    desk.order_many(6, **mpesa.payout)
    desk.order(**mpesa.payout, partner="twin")
    desk.start(workers=3)
    desk.until(lambda: desk.count("paid") == 7)
    assert (len(mpesa.requests("token")), len(mpesa.requests("send"))) == (1, 7)
    desk.stop()

    AccessToken.objects.update(good_until=Now())
    desk.order_many(6, **mpesa.payout)
    desk.start(workers=3)
    desk.until(lambda: desk.count("paid") == 13)
    assert (len(mpesa.requests("token")), len(mpesa.requests("send")), desk.alerts()) == (2, 13, [])


def test_a_worker_that_died_while_fetching_holds_the_others_up_only_for_its_lease(desk, mpesa):
    desk.wait(desk.order(**mpesa.payout), "paid")
    AccessToken.objects.update(good_until=Now(), renewing_until=Now() + tokens.SUPPLY_GRACE / 200)
    desk.wait(desk.order(**mpesa.payout), "paid")
    assert len(mpesa.requests("token")) == 2


def test_where_we_only_watch_no_token_is_ever_fetched(desk, mpesa):
    mpesa.configure(route=[])
    (payout_id,) = desk.watch(TIMEOUT)
    desk.until(lambda: ("auth", "page") in desk.alerts())
    assert mpesa.requests("token") == []

    checks = models.Call.objects.filter(payout=payout_id, verdict="not_found")
    for fetched in (1, 2):
        assert supply(desk, token := senders_token(mpesa)) == 204
        checked = checks.count()
        desk.until(lambda: checks.count() > checked + 1)  # noqa: B023
        assert len(mpesa.requests("token")) == fetched
    assert token not in str(AccessToken.objects.values().get())


def test_a_sender_that_supplies_tokens_keeps_them_when_we_send_too(desk, mpesa):
    supply(desk, senders_token(mpesa))
    desk.wait(desk.order(**mpesa.payout), "paid")
    newer, payout_id = senders_token(mpesa), desk.order(**mpesa.payout)
    desk.until(lambda: models.Call.objects.filter(payout=payout_id, code="transient").exists())
    supply(desk, newer)
    desk.wait(payout_id, "paid")
    assert (len(mpesa.requests("token")), len(mpesa.payments), Partner.objects.get().paused) == (2, 2, False)


def test_a_token_that_we_would_not_use_is_refused(desk):
    desk.partner()
    desk.partner("ours", "mpesa", tokens_from="desk")
    desk.partner("theirs", "mpesa")
    assert [supply(desk, "abc", slug) for slug in ("main", "ours", "nobody", "%00")] == [409, 409, 404, 422]
    assert [supply(desk, token, "theirs") for token in ("", "Bearer abc", "abc\n", 7)] == [422] * 4
    assert [supply(desk, "abc", "theirs", seconds) for seconds in (0, "NaN", 10**9, None)] == [422] * 4
    assert not AccessToken.objects.exists()


def test_a_token_that_cannot_be_stored_is_used_and_logged(desk, mpesa, caplog):
    fetched = []

    async def fetch():
        fetched.append(Token("abc", 3600))
        return fetched[0]

    async def run(work):
        if fetched:
            raise OperationalError
        return await asyncio.to_thread(in_thread(work))

    shared = tokens.SharedTokens(profile_of(Partner.objects.get()), run)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(asyncio.run, shared(fetch, "")).result().value == "abc"
    assert [(each.levelname, each.partner) for each in caplog.records if each.name == tokens.__name__] == [
        ("WARNING", "main")
    ]
