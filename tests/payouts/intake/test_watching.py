import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import uuid4

import pytest
from django.core.management import CommandError, call_command

from partners.partners_file import load_partners
from partners.sandbox.twins.pawapay import TOKEN
from payouts import models
from payouts.base import clock
from payouts.intake.observations import observe
from project.devtools.harness import CHECKOUT, http, payout
from tests.support.desk import in_thread, observation

TIMED_OUT = {"verdict": "unknown", "code": "timeout"}


@pytest.fixture
def vendor(desk):
    return desk.partner()


def test_the_lines_in_the_docs_report_a_send_and_learn_when_to_resend(desk, vendor, public_address, monkeypatch):
    monkeypatch.setenv("PAYOUTDESK_URL", public_address)
    monkeypatch.setenv("PAYOUTDESK_KEY", desk.key)
    sender = {}
    exec(re.search(r"```python\n(.*?)```", (CHECKOUT / "docs/watching.md").read_text(), re.S)[1], sender)
    theirs, transfer = payout(1), str(uuid4())

    def send():
        account = {"phoneNumber": "260760000001", "provider": "MTN_MOMO_ZMB"}
        body = {
            "payoutId": transfer,
            "amount": "250.5",
            "currency": "ZMW",
            "recipient": {"type": "MMO", "accountDetails": account},
        }
        reply = http("POST", f"{vendor.url}/v2/payouts", body, {"Authorization": f"Bearer {TOKEN}"})
        return reply.status, json.dumps(reply.body)

    vendor.next_sends("lose_request")
    first = sender["send_and_report"](theirs, "main", transfer, send)
    assert (first["state"], sender["resend_with"]("order-1")) == ("unsure", None)
    assert desk.until(lambda: sender["resend_with"]("order-1")) == "same_reference"
    desk.wait_for_checks(first["id"], 3)
    assert len(vendor.requests("send")) == 1

    with ThreadPoolExecutor(4) as workers:
        claims = list(workers.map(sender["claim_resend"], ["order-1"] * 4))
    assert sorted(claims, key=bool) == [None, None, None, "same_reference"]
    sender["send_and_report"](theirs, "main", transfer, send)
    desk.wait(first["id"], "paid")
    assert desk.states(first["id"]) == ["unsure", "safe_to_resend", "sending", "pending", "paid"]
    assert len(vendor.payments) == 1


def test_we_never_send_a_watched_payout_even_after_a_retry(desk, vendor, signed_in):
    (result,) = desk.observe(observation(reply={"verdict": "refused", "code": "recipient_limit"}))
    payout_id = result["payout"]["id"]
    signed_in("operator").press(payout_id, "retry")
    desk.until(lambda: desk.payout(payout_id)["resend_with"] == "new_reference")
    desk.wait(desk.order(), "paid")
    assert len(vendor.requests("send")) == 1


def test_a_repeat_is_harmless_and_a_batch_is_read_in_order_of_time(desk, vendor):
    sent = observation(reply=TIMED_OUT, at=clock.now() - timedelta(minutes=1))
    paid = observation("check", {"status": 200, "body": {"status": "FOUND", "data": {"status": "COMPLETED"}}})
    results = desk.observe(paid, sent, sent) + desk.observe(paid)
    assert [result["status"] for result in results] == [201, 201, 200, 200]
    assert desk.states(results[0]["payout"]["id"]) == ["unsure", "paid"]
    assert models.Call.objects.count() == 2


def test_reports_that_race_are_each_stored_once(desk, vendor):
    items = [observation(kind, number=number) for number in range(50) for kind in ("send", "check")]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(in_thread(observe), [items, items[::-1], items[::2], items[1::2]]))
    assert [result.status for reply in replies for result in reply].count(201) == 100
    assert (models.Payout.objects.count(), models.Call.objects.count(), models.Event.objects.count()) == (50, 100, 50)


def test_a_reference_is_either_ordered_or_watched(desk, vendor):
    desk.order(reference="theirs-2")
    assert [result["status"] for result in desk.observe(observation(), observation(number=2))] == [201, 409]
    assert desk.post("/payouts", payout(1, "theirs")).status_code == 409


def test_bad_and_conflicting_observations_name_their_field_and_stop_no_other(desk, vendor):
    first = observation()
    desk.observe(first)
    other_account = payout(2, "theirs") | {"reference": "theirs-1"}
    bad = {
        "partner": observation(partner="nobody"),
        "kind": observation("guess"),
        "at": observation(at=clock.now() + timedelta(hours=3)),
        "duration_ms": observation(duration_ms=-1),
        "reply": observation(reply={"body": "x"}),
        "reply.verdict": observation(reply={"verdict": "maybe"}),
        "payout.amount": observation(payout=first["payout"] | {"amount": "1"}),
        "payout.recipient.account": observation(payout=other_account),
        "id": observation(number=2, id=first["id"]),
        "transfer": observation(number=2, transfer=first["transfer"]),
    }
    *refused, good = desk.observe(*bad.values(), observation(number=3, reply={"status": 200, "body": "a\0b"}))
    assert [result["error"]["errors"][0]["field"] for result in refused] == list(bad)
    assert (good["status"], models.Payout.objects.count(), models.Call.objects.count()) == (201, 2, 2)


@pytest.mark.parametrize(
    ("kind", "reply", "more", "state"),
    [
        ("send", {"verdict": "paid", "code": "duplicate"}, {}, "pending"),
        ("send", {"verdict": "refused", "code": "timeout"}, {}, "unsure"),
        ("send", {"verdict": "failed", "code": "timeout"}, {}, "unsure"),
        ("send", {"verdict": "never_sent", "code": "timeout"}, {}, "unsure"),
        ("send", {"verdict": "not_found"}, {}, "unsure"),
        ("callback", {"verdict": "paid"}, {"authenticated": False}, "unsure"),
        ("callback", {"verdict": "paid"}, {}, "paid"),
        ("callback", {"body": '{"status": "COMPLETED"}'}, {}, "paid"),
    ],
)
def test_the_senders_own_reading_is_held_to_the_same_rules(desk, vendor, kind, reply, more, state):
    assert desk.observe(observation(kind, reply, **more))[0]["payout"]["state"] == state


def test_a_not_found_dated_ahead_of_our_clock_closes_nothing(desk, vendor):
    ahead = observation("check", {"verdict": "not_found"}, at=clock.now() + timedelta(minutes=30))
    assert desk.observe(observation(reply=TIMED_OUT), ahead)[1]["payout"]["state"] == "unsure"


def test_a_sender_that_reports_the_wrong_reference_is_never_told_to_resend(desk, vendor):
    accepted = {"status": 200, "body": {"payoutId": str(uuid4()), "status": "ACCEPTED"}}
    long_ago = clock.now() - timedelta(hours=1)
    refused, kept = desk.observe(
        observation(reply=accepted), observation(reply=TIMED_OUT, at=long_ago, transfer="order-8")
    )
    assert refused["error"]["errors"][0]["field"] == "transfer"
    checked = desk.wait_for_checks(kept["payout"]["id"])
    assert (checked["state"], checked["safe_to_resend"]) == ("unsure", False)


def test_a_partner_that_cannot_be_called_is_settled_by_people(desk, signed_in):
    load_partners('[[partner]]\nslug = "main"\nadapter = "none"')
    payout_id = desk.observe(observation(reply=TIMED_OUT, at=clock.now() - timedelta(minutes=59, seconds=59.5)))[0][
        "payout"
    ]["id"]
    desk.until(lambda: desk.alerts() == [("overdue", "notify")])
    signed_in("operator").press(payout_id, "mark_paid", reason="Asked", evidence="Their e-mail", partner_reference="R1")
    signed_in("approver").press(payout_id, "approve")
    assert desk.payout(payout_id)["state"] == "paid"
    desk.until(lambda: desk.alerts() == [])


@pytest.fixture
def import_lines(tmp_path, capsys):
    def run(text):
        (tmp_path / "history.jsonl").write_bytes(text.encode())
        call_command("importobservations", tmp_path / "history.jsonl")
        return capsys.readouterr().out

    return run


def test_history_loads_once_pages_nobody_and_is_marked_in_the_feed(desk, vendor, import_lines):
    at = clock.now() - timedelta(days=3)
    history = [
        observation(reply={"verdict": "paid"}, at=at),
        observation(reply={"verdict": "paid"}, at=at, transfer="again"),
        observation(reply={"verdict": "refused", "code": "auth"}, number=2, at=at),
        observation(reply={"status": 200, "body": "one\u2028line"}, number=3, at=at),
    ]
    text = "\ufeff" + "".join(json.dumps(each, ensure_ascii=False) + "\r\n\r\n" for each in history)
    assert re.search(r"\b4 observations.* 0 .*known", import_lines(text))
    assert re.search(r"\b0 observations.* 4 .*known", import_lines(text))
    assert desk.alerts() == []
    assert models.Discrepancy.objects.get().kind == "paid_twice"
    events = desk.until(lambda: desk.get("/events")["results"])
    assert {(event["imported"], event["at"][:10]) for event in events} == {(True, f"{at:%F}")}


@pytest.mark.parametrize(
    ("last_line", "problem"),
    [
        ("{", "line 1201: Not JSON"),
        ("[]", "line 1201: Give a JSON object"),
        (json.dumps(observation(partner="nobody")), "line 1201: partner: No partner"),
        (json.dumps(observation(number=9999, transfer=observation()["transfer"])), "transfer: Belongs to another"),
    ],
    ids=range(4),
)
def test_a_bad_line_is_named_and_nothing_is_imported(desk, vendor, import_lines, last_line, problem):
    lines = [json.dumps(observation(number=number)) for number in range(1200)]
    with pytest.raises(CommandError, match=problem):
        import_lines("\n".join([*lines, last_line]))
    assert not models.Payout.objects.exists()


def test_a_file_past_the_limit_is_refused_before_it_is_read(desk, import_lines):
    with pytest.raises(CommandError, match="up to 500,000 lines"):
        import_lines("{\n" * 500_001)


def test_what_checks_learn_of_history_tells_nobody_to_act_until_a_person_makes_it_current(
    desk, vendor, import_lines, signed_in
):
    at = clock.now() - timedelta(days=2)
    import_lines("\n".join(json.dumps(observation(reply=TIMED_OUT, at=at, number=number)) for number in (1, 2)))
    old, current = (str(each.id) for each in models.Payout.objects.all())
    assert [desk.wait(each, "queued")["safe_to_resend"] for each in (old, current)] == [False, False]
    assert desk.post(f"/payouts/{old}/claim-resend").status_code == 409
    signed_in("operator").press(current, "make_current", reason="The customer is still waiting")
    assert desk.payout(current)["safe_to_resend"]
    for each in (old, current):
        desk.post(f"/payouts/{each}/cancel")
    endings = [desk.events(each)[-1] for each in (old, current)]
    assert [(each["type"], each.get("imported")) for each in endings] == [
        ("payout.closed", True),
        ("payout.cancelled", None),
    ]
