"""A partner's credentials or address change while a send is in doubt."""

import json
import threading
from html import unescape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from partners.sandbox.twins import pawapay
from payouts import models
from payouts.alerts.jobs import clear_ended_alerts
from project.devtools.harness import http
from tests.support.desk import TIMEOUT, Vendor, observation


@pytest.fixture
def accounts(desk):
    """Ours and another, at one address and told apart by their tokens, as at a real vendor."""
    ours, other = desk.partner(), Vendor(desk.sandbox, "other", "pawapay")

    class Front(BaseHTTPRequestHandler):
        def relay(self):
            account = other if "other" in self.headers["Authorization"] else ours
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {"Authorization": f"Bearer {pawapay.TOKEN}"}
            reply = http(self.command, account.url + self.path, json.loads(sent) if sent else None, headers)
            body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.send_response(reply.status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Front) as front:
        threading.Thread(target=front.serve_forever, args=[0.01]).start()
        ours.configure(base_url=f"http://127.0.0.1:{front.server_port}")
        yield ours, other
        desk.stop()
        front.shutdown()


def left_in_doubt(desk, vendor, fault):
    vendor.behave(sends={"next": [fault]}, checks={"chances": {"down": 1}})
    desk.wait(payout := desk.order(**vendor.payout), "unsure")
    vendor.behave(checks={})
    return payout


def wait_for_canary(desk, payout, outcome):
    desk.until(models.Payout.objects.filter(id=payout, control__disbelief__witness=outcome).exists)


def page(person, payout):
    return unescape(person.get(f"/payouts/{payout}/").content.decode())


def test_another_accounts_token_pays_nobody_twice(desk, accounts, signed_in):
    ours, other = accounts
    desk.wait(desk.order(), "paid")
    payout = left_in_doubt(desk, ours, "html_502")
    ours.configure(credentials={"token": "token-of-our-other-account"})
    desk.start()  # it must notice the canary's outcome, and then the old token, while it runs
    desk.wait(desk.order(), "paid")  # which the new token finds, and which proves nothing
    wait_for_canary(desk, payout, "missing")
    assert desk.wait_for_checks(payout)["state"] == "unsure"
    assert ("other_account", "page") in desk.alerts()
    assert "may be another account's" in page(signed_in("viewer"), payout)

    ours.configure(credentials={"token": pawapay.TOKEN})
    desk.wait(payout, "paid")
    clear_ended_alerts()
    assert (len(ours.payments), len(other.payments)) == (2, 1)
    assert ("other_account", "page") not in desk.alerts()


def test_a_changed_variable_is_noticed_and_with_no_known_transfer_the_payout_waits(
    desk, accounts, monkeypatch, signed_in
):
    ours, other = accounts
    monkeypatch.setenv("VENDOR_TOKEN", pawapay.TOKEN)
    ours.configure(credentials={"token": "env:VENDOR_TOKEN"})
    payout = left_in_doubt(desk, ours, "html_502")
    monkeypatch.setenv("VENDOR_TOKEN", "token-of-our-other-account")
    wait_for_canary(desk, payout, "none_known")
    assert (desk.wait_for_checks(payout)["state"], other.requests("send")) == ("unsure", [])
    assert "no transfer to test" in page(signed_in("viewer"), payout)


@pytest.mark.parametrize("adapter", ["pawapay", "mpesa"])
def test_new_settings_for_the_same_account_need_nobody(desk, public_address, adapter):
    vendor = desk.partner(adapter=adapter)
    desk.wait(desk.order(**vendor.payout), "paid")
    payout = left_in_doubt(desk, vendor, "down")
    vendor.configure(base_url=vendor.url.replace("127.0.0.1", "localhost"), same_account=True)
    desk.wait(payout, "paid")
    assert (len(vendor.payments), models.CanaryCheck.objects.get().outcome) == (2, "found")


def test_a_watched_sender_is_told_to_resend_only_by_its_own_account(desk, accounts):
    ours, _ = accounts
    desk.until(models.UsedCredentials.objects.exists)
    known = observation(reply={"verdict": "paid"})
    recipient = {"type": "MMO", "accountDetails": {"phoneNumber": "260760000001", "provider": "MTN_MOMO_ZMB"}}
    sent = {"payoutId": known["transfer"], "amount": "250.5", "currency": "ZMW", "recipient": recipient}
    assert http("POST", f"{ours.url}/v2/payouts", sent, {"Authorization": f"Bearer {pawapay.TOKEN}"}).status == 200
    desk.observe(known)
    (payout,) = desk.watch(TIMEOUT, [2])
    ours.configure(credentials={"token": "token-of-our-other-account"})
    desk.start()
    wait_for_canary(desk, payout, "missing")
    assert not desk.wait_for_checks(payout)["safe_to_resend"]

    ours.configure(credentials={"token": "a-new-token-of-ours"})
    desk.until(lambda: desk.payout(payout)["safe_to_resend"])


def test_a_late_not_found_is_believed_once_an_older_transfer_is_found(desk, skip_ahead):
    vendor = desk.partner()
    desk.wait(desk.order(), "paid")
    skip_ahead(days=1)
    payout = left_in_doubt(desk, vendor, "down")
    skip_ahead(days=2.5)
    desk.wait(payout, "paid")
    assert models.CanaryCheck.objects.values_list("age_days", "outcome").get() == (3, "found")
