"""Where the ledger shows that the customer was refunded, nothing is sent."""

from datetime import timedelta

import pytest

from payouts import store
from payouts.dispatch import dispatcher
from payouts.dispatch.leasing import Leaser
from payouts.models import Ceiling, LedgerEntry, Payout
from payouts.policy.facts import NotAllowedError, Reevaluate, Release, Retry, Stop
from payouts.policy.states import Reason, State
from payouts.recovery import replaced
from tests.support.desk import NO_ACCOUNT
from tests.support.ledger import book, charge, post_entries, refund, refunded
from tests.support.story import Story

NEVER_LEFT = {"verdict": "never_sent", "code": "transient"}
WHY = "the ledger shows that the customer was refunded"


def with_refund(story, is_refunded=True):
    story.payout.is_refunded_in_ledger = is_refunded
    return story.tell(Reevaluate())


def test_a_send_in_doubt_is_checked_and_not_repeated_even_if_the_refund_is_reversed():
    story = with_refund(Story(partners=("a", "b")).send("unknown", "timeout"))
    for _ in range(12):
        story.check("not_found")
    assert (story.payout.state, story.payout.send_at) == ("unsure", None)
    with_refund(story, False).check("not_found")
    assert (story.payout.state, story.payout.send_at) == ("unsure", None)


def test_it_goes_to_no_fallback_is_not_failed_and_calls_a_person():
    story = with_refund(Story(partners=("a", "b")).send("never_sent", "partner_outage")).unavailable("a")
    story.wait(86_400)
    assert (story.payout.state, story.payout.send_at, story.payout.overdue) == ("queued", None, True)
    assert not story.payout.control.refunded


def test_a_dead_letter_stays_one_and_is_not_retried():
    story = with_refund(Story().send("failed", "invalid_account"))
    with pytest.raises(NotAllowedError, match="The ledger shows"):
        story.tell(Retry("ana"))
    assert with_refund(story, False).payout.state == "dead_letter"
    with pytest.raises(NotAllowedError, match="takes two people"):
        story.tell(Retry("ana"))
    story.decide("send_again").check("failed")
    assert story.payout.state == "queued"


def test_once_its_refund_is_withdrawn_no_one_person_sends_it_or_has_it_refunded_again():
    story = Story()
    story.payout.control.hold = Reason.OVER_CEILING
    with_refund(with_refund(story), False).tell(Release("ana"))
    assert (story.payout.state, story.payout.reason, story.payout.send_at) == ("dead_letter", "refund_withdrawn", None)
    assert story.tell(Stop(State.FAILED, "ana")).payout.is_made_good


def test_a_restore_that_loses_the_refund_leaves_the_payout_to_two_people(desk):
    desk.partner()
    payout_id = desk.order(reference="order")
    post_entries(desk, *refunded("order"))
    records = replaced._read_present()
    LedgerEntry.objects.all().delete()
    replaced.start_recovery_from([records], "backup.dump")
    assert store.get(payout_id).is_refund_withdrawn


def test_an_order_waits_whichever_came_first_and_takes_two_people_once_the_refund_is_reversed(desk, signed_in):
    vendor, operator = desk.partner(), signed_in("operator")
    post_entries(desk, *refunded("early"), charge("fee", "255.50"), refund("fee", "5.00"))
    early, late, fee = (desk.order(reference=name) for name in ("early", "late", "fee"))
    post_entries(desk, refund("late"))
    desk.wait(fee, "paid")
    assert len(vendor.requests("send")) == 1
    assert {(each["state"], each["reason"]) for each in map(desk.payout, (early, late))} == {
        ("queued", "refunded_in_ledger")
    }
    assert WHY in operator.get(f"/payouts/{early}/").text.lower()

    operator.press(late, "cancel", reason="It was refunded.")
    assert desk.events(late)[-1]["type"] == "payout.closed"  # so its caller does not refund it again
    book(desk, refund("early", "-250.50"), refund("late", "-250.50"))
    assert (desk.dispatch(), desk.payout(early)["reason"]) == (0, "refund_withdrawn")
    assert "Only two people" in operator.get(f"/payouts/{early}/").text
    assert operator.offered(early) & {"retry", "send_through", "send_again"} == {"send_again"}
    operator.press(early, "send_again", reason="The refund was a mistake.", evidence="Journal entry 12.")
    signed_in("approver").press(early, "approve")
    desk.wait(early, "paid")
    assert len(vendor.requests("send")) == 2


def test_nobody_can_approve_or_retry_it_singly_or_in_bulk(desk, signed_in):
    desk.partner()
    Ceiling.objects.create(currency="ZMW", amount=1)
    held, (dead,) = desk.order(reference="held"), desk.watch(NO_ACCOUNT)
    approver = signed_in("approver")
    bulk = approver.preview("/dead-letters/bulk/", action="retry")
    book(desk, *refunded("held"), *refunded(1))
    approver.go_on(bulk, "confirm", reason="The account is open again.")
    assert "The ledger shows" in approver.press(held, "release") + approver.results(bulk)[0][1]
    assert not {"release", "retry", "correct_recipient"} & (approver.offered(held) | approver.offered(dead))
    assert set(Payout.objects.values_list("state", "resend_with")) == {("held", None), ("dead_letter", None)}
    assert WHY in approver.get(f"/payouts/{dead}/").text


def test_a_watched_payout_is_not_safe_to_resend(desk):
    desk.uncheckable()
    post_entries(desk, *refunded(1))
    early, late, claimed = desk.watch(NEVER_LEFT, [1, 2, 3])
    assert [desk.payout(each)["safe_to_resend"] for each in (early, late)] == [False, True]
    post_entries(desk, *refunded(2))
    assert desk.events(late)[-1]["type"] == "payout.not_safe_to_resend"
    assert desk.post(f"/payouts/{late}/claim-resend").status_code == 409
    post_entries(desk, refund(2, "-250.50"))
    assert not desk.payout(late)["safe_to_resend"]

    claim = f"/payouts/{claimed}/claim-resend?id=mine"
    assert [desk.post(claim).status_code for _ in range(2)] == [200, 200]
    post_entries(desk, *refunded(3))
    assert desk.post(claim).status_code == 409


def test_a_refund_that_came_before_the_order_is_noted_before_it_is_undone(desk):
    desk.partner()
    post_entries(desk, *refunded("order"))
    payout_id = desk.order(reference="order")
    post_entries(desk, charge("order", ago=9))
    assert (desk.dispatch(), desk.payout(payout_id)["reason"]) == (0, "refund_withdrawn")


def test_a_send_that_waited_after_its_lease_looks_at_the_ledger_again(desk, monkeypatch):
    vendor, lease = desk.partner(), Leaser.lease
    payout_id = desk.order(reference="slow")

    def lease_then_refund(*given, **more):
        leased = lease(*given, **more)
        post_entries(desk, *refunded("slow"))
        return leased

    monkeypatch.setattr(Leaser, "lease", lease_then_refund)
    monkeypatch.setattr(dispatcher, "LEDGER_FRESH_FOR", timedelta())
    assert desk.dispatch() == 1
    assert (vendor.requests("send"), store.get(payout_id).reason) == ([], "refunded_in_ledger")
