from datetime import timedelta
from decimal import Decimal
from itertools import permutations

import pytest

from partners.errors import ErrorCode
from partners.readings import Verdict
from payouts.policy.facts import ClaimResend, MatchedStatus, ReportedStatuses, Stop
from payouts.policy.reports import status_results
from payouts.policy.states import State
from tests.support.story import START, Story

HOUR = 3600


def said(verdict, code=None, *, report=1, at=HOUR, **more):
    moment = START + timedelta(seconds=at)
    usual = {"is_trusted": True, "words": "RJCT", "where": "a.xml, row 1", "earliest": moment, "latest": moment}
    usual["received_at"] = moment
    return MatchedStatus(report=report, verdict=Verdict(verdict), code=code and ErrorCode(code), **usual | more)


def report(story, *statuses):
    """They are all that count now."""
    story.now = max([story.now, *(each.latest for each in statuses)])
    fact = ReportedStatuses(1, tuple(sorted(statuses, key=lambda each: each.latest)))
    story.results = status_results(story.tell(fact).change, fact)
    assert story.tell(fact).change.is_empty
    return story


def watched(*reply, can_check=False):
    return Story(watched=True, can_check=can_check).observe("send", *reply or ["accepted"], at=0)


CLOSED, DECLINED, PAID = said("failed", "invalid_account"), said("failed", "declined"), said("paid", report=2)


@pytest.mark.parametrize("reply", [["accepted"], ["unknown", "timeout"]])
@pytest.mark.parametrize(
    ("code", "state", "resend"),
    [
        ("invalid_account", "dead_letter", None),
        ("unrecognised", "dead_letter", None),
        ("declined", "failed", None),
        ("transient", "queued", "new_reference"),
    ],
)
def test_a_rejection_lands_where_its_code_says_and_is_taken_back(reply, code, state, resend):
    story = watched(*reply)
    was = story.state
    report(story, said("failed", code))
    assert (story.state, story.payout.error_code, story.payout.resend_with) == (state, code, resend)
    report(story)
    assert (story.state, story.payout.resend_with, story.events[-1].payload["corrects"]) == (was, None, True)
    assert (story.payout.transfers[0].failure_code, story.payout.transfers[0].closed) == (None, False)


def test_accepted_is_pending_and_only_paid_is_paid():
    accepted = said("accepted")
    story = report(watched("unknown", "timeout"), accepted)
    assert story.state == "pending"
    assert report(story, accepted, PAID).state == "paid"
    assert (report(story, accepted).state, story.events[-1].payload["corrects"]) == ("pending", True)
    assert report(story).state == "unsure"


def test_the_order_of_reports_does_not_matter():
    stale = said("accepted", report=3, at=60)
    for statuses, state in [((stale, CLOSED), "dead_letter"), ((stale, CLOSED, PAID), "paid")]:
        for order in permutations(statuses):
            story = watched()
            for count in range(len(order)):
                report(story, *order[: count + 1])
            assert (story.state, story.open_discrepancies) == (state, ["missing_at_partner"] * (state == "paid"))


def test_a_rejection_never_undoes_a_payment():
    for story in (watched("paid"), watched().statements("payment")):
        assert (report(story, DECLINED).state, story.open_discrepancies) == ("paid", ["missing_at_partner"])
        assert (report(story).state, story.open_discrepancies) == ("paid", [])
    late = report(watched(), CLOSED).observe("check", "paid", at=60)
    assert (late.state, "paid_late" in late.alerts) == ("paid", True)


def test_a_statements_payment_after_a_rejection_is_disputed():
    story = report(watched(), CLOSED).statements("payment")
    assert (story.state, story.open_discrepancies) == ("dead_letter", ["paid_but_not_recorded"])
    assert story.refusal(Stop(State.FAILED, "one"))
    assert (report(story).statements("payment").state, story.open_discrepancies) == ("paid", [])


def test_a_payment_lasts_while_anything_bears_it_out():
    assert report(report(watched(), PAID).observe("check", "paid")).state == "paid"
    assert report(report(watched(), PAID).statements("payment")).state == "paid"
    story = report(watched().statements("payment"), PAID)
    assert (story.statements().state, report(story).state) == ("paid", "pending")


def test_where_the_partner_can_be_checked_the_state_follows_the_check():
    for story in (watched(can_check=True), Story().send("accepted")):
        report(story, said("failed", "declined", at=1))
        assert (story.state, story.results, story.payout.check_at <= story.now) == ("pending", ["checking"], True)
        assert story.check("failed", "invalid_account").state == "dead_letter"


@pytest.mark.parametrize(
    ("statuses", "result"),
    [
        ([said("failed", "declined", is_trusted=False)], "unapproved"),
        ([said("failed", "declined", at=-HOUR)], "earlier"),
        ([said("failed", "declined", amount=Decimal(1))], "differs"),
        ([said("failed", "declined", is_other_account=True)], "differs"),
        ([DECLINED, said("accepted", at=2 * HOUR)], "doubted"),
        ([said("failed", "declined", message="M2"), said("accepted", message="M1")], "doubted"),
        ([DECLINED, said("accepted")], "doubted"),
        ([said("paid", currency="EUR")], "differs"),
    ],
)
def test_what_may_be_about_another_payment_settles_nothing(statuses, result):
    story = report(watched(), *statuses)
    assert (story.state, story.results[0]) == ("pending", result)


def test_a_rejection_of_an_earlier_send_says_nothing_of_a_later_one():
    first = said("failed", "transient", message="M1")
    story = report(watched(), first).observe("send", "accepted", at=2 * HOUR)
    assert (story.state, report(story, first).state, story.results) == ("unsure", "unsure", ["earlier"])
    repeats = [
        said("failed", "transient", report=2, at=3 * HOUR, message="M1"),
        said("failed", "transient", report=3, at=3 * HOUR, earliest=None),
    ]
    assert (report(story, first, *repeats).state, story.payout.resend_with) == ("unsure", None)
    second = said("failed", "invalid_account", report=4, at=4 * HOUR, message="M2")
    assert report(story, first, *repeats, second).state == "dead_letter"

    twice = watched().observe("send", "accepted", at=60)
    assert (report(twice, DECLINED).state, twice.results) == ("pending", ["doubted"])
    seen_to_fail = watched("failed", "transient").observe("send", "accepted", at=60)
    assert (report(seen_to_fail, DECLINED).state, seen_to_fail.results) == ("unsure", ["doubted"])
    reported_late = report(watched(), CLOSED).observe("send", "accepted", at=60)
    assert (reported_late.state, report(reported_late, CLOSED).state) == ("pending", "pending")


def test_withdrawing_a_file_causes_no_refund():
    for against in (PAID, said("accepted", report=2, at=2 * HOUR)):
        assert report(report(watched(), DECLINED, against), DECLINED).state == "pending"
    story = report(watched().statements("payment"), DECLINED).statements()
    assert report(story, DECLINED).state == "pending"


def test_withdrawing_a_rejection_ends_a_claimed_resend_and_pages():
    claim = ClaimResend(actor="worker", id="try-2")
    story = report(report(watched(), said("failed", "transient")).tell(claim))
    assert "revived" in story.alerts
    assert story.refusal(claim)


def test_an_acceptance_that_people_had_not_seen_reopens_what_they_marked_not_paid():
    accepted = said("accepted")
    story = watched().decide("not_paid", written_word=True, code=ErrorCode.DECLINED)
    assert (story.state, story.payout.error_code) == ("dead_letter", "declined")
    assert (report(story, accepted).state, story.payout.transfers[0].failure_code) == ("unsure", None)
    assert "revived" in story.alerts
    assert report(story.decide("not_paid", written_word=True), accepted).state == "dead_letter"


def test_imported_history_tells_nobody_to_refund_or_resend():
    for code in ("declined", "transient"):
        story = Story(watched=True, can_check=False).observe("send", "accepted", at=0, imported=True)
        assert (report(story, said("failed", code)).payout.resend_with, "failed" in story.told) == (None, False)


def test_a_caller_is_told_to_refund_only_once():
    again = said("failed", "declined", report=2)
    story = report(report(watched(), DECLINED, again), again)
    assert story.told == ["pending", "failed"]
    assert report(report(story), said("failed", "transient", report=3)).payout.resend_with is None
    assert report(report(story), said("failed", "declined", report=4)).told[-1] == "closed"
