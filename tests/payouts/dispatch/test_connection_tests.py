"""Testing the connection to a partner."""

import pytest

from partners.adapters.mpesa import Mpesa
from partners.models import Partner
from partners.readings import Verdict
from payouts import models
from payouts.dispatch.call_results import AccountCallResult
from payouts.partner_admin import connection
from tests.support.desk import CREDENTIALS, closed_port


def page_of(person, slug):
    return person.get(f"/partners/{slug}/connection/")


def finished(desk, person, slug):
    """The page, and each step's status."""
    page = desk.until(lambda: not (page := page_of(person, slug)).context["is_running"] and page)
    return page.text, {name: result.status.word for name, result in page.context["steps"]}


def test_each_step_says_how_it_went_and_nothing_else_changes(desk, signed_in):
    mtn, person = CREDENTIALS["mtn_momo"], signed_in("operator")
    well = desk.partner("well", "mtn_momo", paused=True)
    well.behave(balance="1234.5")
    desk.partner("unset", credentials={"token": "env:NO_SUCH_VARIABLE"})
    desk.partner("wrong", credentials={"token": "not-the-token"})
    desk.partner("tokenless", "mtn_momo", credentials=mtn | {"api_key": "not-the-key"})
    desk.partner("away", base_url=closed_port())
    desk.partner("plain", base_url=desk.sandbox.replace("http:", "https:"))
    desk.partner("astray", "mtn_momo", base_url=f"{desk.sandbox}/nothing")
    desk.partner("strange", route=[]).always("strange_status", "checks")
    models.PartnerThrottle.objects.create(partner_id="well", breaker="open", probe_at="2999-01-01T00:00Z")
    for slug in Partner.objects.values_list("slug", flat=True):
        person.post(f"/partners/{slug}/connection/")
    assert "No worker is running" in page_of(person, "well").text
    desk.start(workers=2)

    text, marks = finished(desk, person, "well")
    assert marks == dict.fromkeys(["Credentials", "Access token", "Status check", "Balance, ZMW"], "Passed")
    assert "The connection works" in text
    assert "It holds 1,234.50 ZMW" in text
    assert (len(well.requests("check")), well.requests("send")) == (1, [])
    for slug, step, words in [
        ("unset", "Credentials", "NO_SUCH_VARIABLE is not set"),
        ("wrong", "Status check", "refused our credentials"),
        ("tokenless", "Access token", "refused our credentials"),
        ("away", "Status check", "could not be reached"),
        ("plain", "Status check", "(TLS)"),
        ("astray", "Access token", "HTTP 404"),
    ]:
        text, marks = finished(desk, person, slug)
        assert (marks[step], marks["Balance"], words in text, "not-the-" in text) == ("Failed", "Skipped", True, False)
    text, marks = finished(desk, person, "strange")
    assert (marks["Status check"], marks["Balance"]) == ("Look at this", "Skipped")
    assert all(words in text for words in ("The host was reached", "HTTP 200", "UNDER_REVIEW"))

    assert [each.slug for each in Partner.objects.filter(paused=True)] == ["well"]
    assert (models.Call.objects.count(), desk.alerts()) == (0, [])
    assert not models.PartnerThrottle.objects.exclude(run=0).exists()
    well.configure(timeout_seconds=9)
    assert "settings have changed since this test" in page_of(person, "well").text


def test_a_check_that_answers_by_callback_is_waited_for(desk, signed_in, public_address, skip_ahead):
    person = signed_in("administrator")
    desk.partner("well", "mpesa")
    wrong = desk.partner("wrong", "mpesa", credentials=CREDENTIALS["mpesa"] | {"security_credential": "d3Jvbmc="})
    desk.partner("silent", "mpesa").always("lose_callback", "checks")
    for slug in ("well", "wrong", "silent"):
        person.post(f"/partners/{slug}/connection/")
    desk.start()
    _, marks = finished(desk, person, "well")
    assert (marks["Callback"], marks["Balance, KES"]) == ("Passed", "Passed")
    text, marks = finished(desk, person, "wrong")
    assert (marks["Callback"], "refused our credentials" in text, wrong.requests("balance")) == ("Failed", True, [])

    desk.until(lambda: "has yet to call back" in page_of(person, "silent").text)
    skip_ahead(minutes=6)
    text, marks = finished(desk, person, "silent")
    assert (marks["Callback"], public_address in text) == ("Failed", True)
    desk.until(lambda: not models.StoredCallback.objects.exists())


def test_the_answer_to_a_breakers_probe_is_not_kept(desk, monkeypatch):
    addresses, check = [], Mpesa.check
    monkeypatch.setattr(Mpesa, "check", lambda *given: addresses.append(given[-1]) or check(*given[:-1], closed_port()))
    desk.partner(adapter="mpesa")
    models.PartnerThrottle.objects.create(partner_id="main", breaker="open", probe_at="2000-01-01T00:00Z")
    desk.until(lambda: models.PartnerThrottle.objects.get().breaker == "trial")
    assert desk.client.post(addresses[0], {}, "application/json").status_code == 200
    assert not models.StoredCallback.objects.exists()


def test_a_partner_that_cannot_be_called_has_no_test(desk, signed_in):
    desk.uncheckable()
    assert "no connection to test" in signed_in("operator").submit("/partners/main/connection/")
    assert not models.ConnectionTest.objects.exists()


@pytest.mark.parametrize("verdict", [Verdict.PAID, Verdict.FAILED, Verdict.ACCEPTED, Verdict.RETURNED])
def test_a_rule_that_finds_a_made_up_transfer_fails_the_test(verdict):
    assert (
        connection._check_result(AccountCallResult(verdict=verdict, status=200)).status is connection.StepStatus.FAILED
    )
