"""Another partner, a new reference or giving up all need the open transfer closed."""

import pytest
from msgspec.structs import replace

from partners.readings import SENDERS_OWN
from payouts.policy.context import DatabaseStart, PolicyContext, Route
from payouts.policy.facts import Retry
from payouts.policy.snapshot import MAX_UNTRACED, Recipient, derive_references, numbers_left
from tests.support.story import Story

BOTH = ("a", "b")


def test_a_fallback_takes_over_at_once_where_nothing_left():
    story = Story(partners=BOTH).send("never_sent", "partner_outage").send("accepted")
    assert story.partners == ["a", "b"]
    assert [transfer.closed for transfer in story.payout.transfers] == [True, False]


def test_after_a_refusal_the_fallback_waits_for_not_found():
    story = Story(partners=BOTH).send("refused", "partner_outage").check("unknown", "partner_outage")
    assert not story.will_send
    assert story.check("not_found").send("accepted").partners == ["a", "b"]


def test_a_transfer_in_doubt_stays_with_its_partner_until_the_vendors_deadline():
    story = Story(partners=BOTH, not_found_final_seconds=900).send("unknown", "timeout").unavailable("a")
    assert (story.wait(400).check("not_found").state, story.payout.partner) == ("unsure", "a")
    assert story.wait(501).check("not_found").send("accepted").partners == ["a", "b"]


def test_the_deadline_counts_from_the_last_send():
    story = Story(not_found_final_seconds=900).send("unknown", "timeout").wait(800).check("not_found")
    assert story.send("unknown", "timeout").wait(200).check("not_found").state == "unsure"


def test_with_no_deadline_not_found_never_closes():
    story = Story(partners=BOTH).send("unknown", "timeout").unavailable("a")
    assert story.wait(10**6).check("not_found").state == "unsure"


def test_a_send_that_never_ended_keeps_its_transfer_open():
    story = Story(partners=BOTH, not_found_final_seconds=900)
    story.lease("send")
    assert story.unavailable("a").wait(5000).check("not_found").state == "unsure"


def test_a_failure_by_callback_is_checked_before_a_new_transfer():
    story = Story().send("accepted").callback("failed", "transient")
    assert story.check("failed", "transient").send("accepted").partners == ["a", "a"]


def test_a_failure_by_callback_is_checked_where_a_send_is_in_doubt():
    story = Story().send("unknown", "timeout").callback("failed", "declined")
    assert story.state == "unsure"
    assert story.check("failed", "declined").state == "failed"


def test_a_retried_dead_letter_is_checked_before_its_new_transfer():
    story = Story().send("refused", "invalid_account").tell(Retry("one"))
    assert story.check("not_found").send("accepted").partners == ["a", "a"]


def test_a_pinned_payout_has_no_fallback():
    story = Story(partners=BOTH, pinned="a").send("never_sent", "partner_outage").unavailable("a")
    assert (story.state, story.payout.partner) == ("queued", "a")


def test_waiting_never_decides():
    story = Story()
    for _ in range(200):
        story.send("never_sent", "partner_outage")
    assert (story.state, story.partners) == ("queued", ["a"])


def test_max_attempts_makes_a_dead_letter_only_once_the_transfer_is_closed():
    assert Story(max_attempts=1).send("never_sent", "transient").payout.reason == "out_of_attempts"
    story = Story(max_attempts=1, not_found_final_seconds=900).send("unknown", "timeout").wait(301).check("not_found")
    assert (story.state, story.will_send) == ("unsure", False)
    assert story.wait(600).check("not_found").state == "dead_letter"


def test_expiry_stops_sends_and_not_checks():
    waiting = Story(expires_in=100).unavailable("a")
    assert waiting.payout.check_at == waiting.payout.expires_at
    assert (waiting.wait(101).state, waiting.payout.reason) == ("dead_letter", "expired")
    story = Story(expires_in=100).send("unknown", "timeout").wait(301).check("not_found")
    assert not story.will_send
    assert story.check("paid").state == "paid"


def test_references_are_derived_and_never_change_between_releases():
    assert derive_references("here", "order-1", 1) == ("b73c3e17-f63b-4d4e-81bd-13450fc82191", "U2MJHI6EHYLP4673")
    others = [("there", "order-1", 1), ("here", "order-2", 1), ("here", "order-1", 2), ("here", "order-1", 1)]
    assert len({derive_references(*each) for each in others}) == 4


@pytest.mark.parametrize(("provider", "code"), [("MTN", "MTN_ZM"), ("Airtel", "Airtel")])
def test_the_route_for_a_provider_comes_before_the_route_for_any(provider, code):
    payout = Story().payout
    payout.recipient = Recipient("Amani", "ZM", "bank", "1", provider)
    routes = [Route("a"), Route("a", "mtn", "MTN_ZM", priority=2)]
    for ordered in (routes, routes[::-1]):
        offers = PolicyContext("here", {}, {("ZM", "ZMW", "bank"): ordered}).route_options(payout)
        assert [offer.provider_code for offer in offers] == [code]


def refused_by_callback(**settings):
    return Story(**{"forgets_refusals": True} | settings).send("accepted").callback("failed", "auth")


def test_not_found_confirms_a_refusal_where_the_partner_keeps_no_record_of_one():
    assert refused_by_callback().check("not_found").lease("send").transfer == 2


@pytest.mark.parametrize(
    "tell",
    [
        lambda: refused_by_callback(forgets_refusals=False),
        lambda: Story(forgets_refusals=True).send("unknown", "timeout").callback("failed", "auth"),
        lambda: Story(forgets_refusals=True).send("accepted", "duplicate").callback("failed", "auth"),
        lambda: Story(forgets_refusals=True).send("accepted").callback("failed", "auth", confirm=True),
        lambda: Story(forgets_refusals=True).send("accepted").callback("failed", "auth", authenticated=False),
        lambda: Story(forgets_refusals=True).send("accepted").check("accepted").callback("failed", "auth"),
    ],
    ids=["another vendor", "in doubt", "a duplicate", "a weak failure", "unauthenticated", "seen alive"],
)
def test_not_found_confirms_no_other_failure(tell):
    story = tell()
    for _ in range(5):
        story.check("not_found")
    assert len(story.payout.transfers) == 1


def test_a_not_found_from_before_the_refusal_does_not_confirm_it():
    story = Story(forgets_refusals=True).send("accepted")
    asked = story.lease("check")
    story.callback("failed", "auth").reply(asked, "not_found")
    story.check("not_found").lease("send")


def test_forgotten_transfers_count_among_those_that_a_restore_must_look_past():
    story = Story(forgets_refusals=True)
    for number in range(1, MAX_UNTRACED + 1):
        story.send("accepted").callback("failed", "auth", transfer=number).check("not_found")
    assert (story.payout.state, story.payout.reason) == ("dead_letter", "out_of_transfers")
    assert numbers_left(story.callback("failed", "auth", transfer=MAX_UNTRACED).payout) == 0


def test_after_a_restart_a_lone_partner_that_forgets_is_asked_before_it_is_sent_to():
    """A snapshot may have lost a refused first transfer, which is no duplicate now, and a second that paid."""
    story = Story(forgets_refusals=True)
    story.context = replace(story.context, database_start=DatabaseStart(1, lambda corridor: ["a"], head="0"))
    story.check("not_found").check("paid")
    assert not any(each.evidence.sends for each in story.payout.transfers)


@pytest.mark.parametrize(
    ("kind", "read", "resend_with"),
    [
        ("callback", {"status": 200, "rule": "ResultCode=2001"}, "new_reference"),
        ("callback", {"status": 200, "rule": "ResultCode=2043", "confirm": True}, None),
        ("callback", {"status": 200, "rule": SENDERS_OWN}, None),
        ("check", {"status": 200, "rule": "TransactionStatus=Declined"}, None),
    ],
)
def test_a_watched_refusal_is_confirmed_only_from_the_partners_own_callback_and_after_a_wait(kind, read, resend_with):
    story = Story(watched=True, forgets_refusals=True).observe("send", "accepted")
    assert story.observe(kind, "failed", "auth", **read).check("not_found").payout.resend_with is None
    assert story.wait(3600).check("not_found").payout.resend_with == resend_with


@pytest.mark.parametrize("code", ["auth", "invalid_account"])
def test_after_a_restore_a_refusal_by_callback_may_be_that_of_a_lost_send(code):
    story = Story(forgets_refusals=True, not_found_final_seconds=900).restore(None, priorities="a")
    for _ in range(MAX_UNTRACED):
        story.check("not_found")
    story.send("accepted").callback("failed", code)
    for _ in range(3):
        story.check("not_found")
    assert (story.state, len(story.payout.transfers)) == ("unsure", 1)
    assert story.check("paid").state == "paid"
