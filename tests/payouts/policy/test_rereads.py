"""A rule is written for replies that are already stored."""

from uuid import uuid4

import pytest
from msgspec.structs import replace

from payouts.policy.change import CallRow, PauseRow
from payouts.policy.facts import Reply, Rereads
from tests.support.story import Story, reading

STRANGE = ("unknown", "unrecognised")


class Retold(Story):
    """Keeps the unrecognised replies, to be read again."""

    def __init__(self, **more):
        self.strange = []
        super().__init__(**more)

    def tell(self, *facts):
        self.strange += [each for each in facts if isinstance(each, Reply) and each.reading.code == "unrecognised"]
        return super().tell(*facts)

    def reread(self, which, *said, unread=None, **more):
        old = self.strange[which]
        reply = replace(old, id=uuid4().hex, reading=reading(*said, **more), rereads=old.id, observation_id=None)
        unread_at = {} if unread is None else {old.transfer: self.strange[unread].began_at}
        return self.tell(Rereads((reply,), self.now, unread_at))


def test_a_check_that_meant_paid_pays_and_another_amount_does_not():
    assert Retold().send(*STRANGE).check(*STRANGE).reread(1, "paid").state == "paid"
    short = Retold().send(*STRANGE).check(*STRANGE).reread(1, "paid", amount=1)
    assert (short.state, short.discrepancies) == ("unsure", ["amount_mismatch"])


def test_an_unsigned_callback_proves_nothing_however_it_is_read():
    story = Retold().send("accepted").callback(*STRANGE, authenticated=False)
    assert story.reread(0, "paid").state == "pending"


def test_an_old_not_found_allows_no_resend_until_it_is_said_again():
    story = Retold().send("unknown", "timeout").wait(400).check(*STRANGE).reread(0, "not_found")
    story.check("unknown", "timeout").check("not_found").send("accepted")
    assert len(story.payout.transfers) == 1


def test_an_old_refusal_allows_no_resend_until_a_check_agrees():
    story = Retold().send(*STRANGE).check("not_found").reread(0, "refused", "transient")
    assert story.state == "queued"
    assert story.check("paid").state == "paid"


def test_a_final_not_found_opens_no_transfer_elsewhere_until_it_is_said_again():
    story = Retold(partners="ab", not_found_final_seconds=900).send("unknown", "timeout").wait(1000).check(*STRANGE)
    story.reread(0, "not_found").unavailable("a").check("not_found").send("accepted")
    assert story.partners == ["a", "b"]


@pytest.mark.parametrize(("next_check", "state"), [(STRANGE, "queued"), (("accepted",), "queued"), (("paid",), "paid")])
def test_a_wrong_rule_that_is_removed_or_mended_in_time_has_sent_nothing(next_check, state):
    story = Retold().send("accepted").check(*STRANGE).reread(0, "failed", "transient")
    assert story.state == "queued"
    assert story.check(*next_check).state == state
    if state != "paid":
        story.lease("check")


def test_a_refusal_clears_the_doubt_of_its_own_send_alone():
    story = Retold().send("unknown", "timeout").wait(400).check("not_found").send(*STRANGE)
    assert story.reread(0, "refused", "declined").state == "unsure"


@pytest.mark.parametrize("said", [("failed", "declined"), ("returned",), ("not_found",), ("paid",)])
def test_a_later_check_that_finds_it_alive_supersedes_an_old_one(said):
    story = Retold().send("accepted").check(*STRANGE).check("accepted").reread(0, *said)
    assert story.state == "pending"
    assert not any(isinstance(row, CallRow) for row in story.change.rows)


@pytest.mark.parametrize("verdict", ["refused", "failed"])
def test_nothing_is_failed_while_a_later_answer_is_not_understood(verdict):
    story = Retold().send(*STRANGE).check(*STRANGE)
    assert story.reread(0, verdict, "declined", unread=1).state == "unsure"
    story.reread(0, verdict, "declined")
    if verdict == "refused":
        assert (story.state, story.will_send) == ("queued", False)
        story.check("not_found")
    assert story.state == "failed"


@pytest.mark.parametrize("said", [("refused", "declined"), ("failed", "declined")])
def test_nothing_is_closed_under_a_send_in_flight(said):
    story = Retold().send(*STRANGE).wait(400).check("not_found")
    resend = story.lease("send")
    assert story.reread(0, *said).state in ("sending", "unsure")
    assert story.payout.control.lease == resend
    assert story.reply(resend, "paid").state == "paid"
    assert story.discrepancies == []


def test_an_old_refusal_of_our_credentials_pauses_nobody():
    story = Retold().send(*STRANGE).reread(0, "refused", "auth")
    assert not any(isinstance(row, PauseRow) for row in story.rows)


def test_a_dead_letter_learns_its_cause_and_still_waits_for_a_person():
    story = Retold().send("accepted").check("failed", "unrecognised").check("failed", "unrecognised")
    story.reread(1, "failed", "transient")
    assert (story.state, story.payout.error_code, story.will_send) == ("dead_letter", "transient", False)


def test_a_watched_sender_is_told_to_resend_only_after_a_fresh_check():
    story = Retold(watched=True).observe("send", *STRANGE).observe("check", "not_found", at=10)
    assert story.reread(0, "refused", "transient").payout.resend_with is None
    assert story.check("not_found").payout.resend_with


def test_a_return_that_nobody_understood_reaches_a_paid_payout():
    story = Retold().send("paid").callback(*STRANGE).reread(0, "returned")
    assert (story.state, story.discrepancies) == ("returned", ["returned"])


def test_a_payment_that_nobody_understood_reaches_a_failed_payout():
    story = Retold().send("refused", "declined").callback(*STRANGE)
    assert story.state == "failed"
    assert (story.reread(0, "paid").state, story.discrepancies) == ("paid", ["paid_but_not_recorded"])


@pytest.mark.parametrize("said", [("failed", "declined"), ("refused", "declined"), ("accepted",)])
def test_a_paid_payout_is_left_alone_by_what_came_before(said):
    assert Retold().send(*STRANGE).check("paid").reread(0, *said).change.is_empty
