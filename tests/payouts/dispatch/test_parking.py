"""A reply that meets a bug is kept, shown and applied later."""

from contextlib import contextmanager

import pytest

from partners.readings import CallKind
from payouts import models, store
from payouts.policy import parking, replies
from payouts.policy.facts import CallSlot, NotAllowedError, Reevaluate, Reply, Stop
from payouts.policy.states import Reason, State
from payouts.reconcile.jobs import follow_waiting_lines
from payouts.store import db
from tests.support.desk import NO_ACCOUNT, TIMEOUT, observation, own_check
from tests.support.statements import import_rows, row, sent
from tests.support.story import Story, reading

NEVER = [3600]


@contextmanager
def policy_raises(kind):
    apply = replies.apply_reply
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            replies, "apply_reply", lambda change, reply: 1 / 0 if reply.kind == kind else apply(change, reply)
        )
        yield


@contextmanager
def write_raises(kind):
    db.execute(f"ALTER TABLE payouts_call ADD CONSTRAINT bug CHECK (kind <> '{kind}') NOT VALID")
    try:
        yield
    finally:
        db.execute("ALTER TABLE payouts_call DROP CONSTRAINT bug")


def kept_lines(person, payout_id):
    page = person.get(f"/payouts/{payout_id}/")
    lines = [(line.call.kind, line.call.verdict) for line in page.context["timeline"] if line.is_kept]
    assert page.text.count("Not applied yet") == len(lines)
    return lines


@pytest.mark.parametrize(
    ("bug", "kind", "verdict"),
    [(policy_raises, "send", "accepted"), (write_raises, "check", "paid"), (policy_raises, "callback", "paid")],
)
def test_a_reply_is_kept_shown_and_applied_once(desk, signed_in, skip_ahead, public_address, bug, kind, verdict):
    vendor, person = desk.partner(check_after_seconds=[0] if kind == "check" else NEVER), signed_in("operator")
    if kind == "callback":
        vendor.sign_callbacks(public_address)
        vendor.behave(settle_seconds=0.1)
    with bug(kind):
        payout_id = desk.order()
        desk.until(lambda: (kind, verdict) in kept_lines(person, payout_id))
        assert (desk.payout(payout_id)["reason"], desk.alerts()) == ("parked", [("fatal", "page")])
    skip_ahead(minutes=11)
    desk.until(lambda: desk.payout(payout_id)["reason"] != "parked")
    assert list(models.Call.objects.filter(kind=kind).values_list("verdict", flat=True)) == [verdict]
    assert ("unsure" in desk.states(payout_id), kept_lines(person, payout_id)) == (False, [])
    assert len(vendor.requests("send")) == 1


@pytest.mark.parametrize("bug", [policy_raises, write_raises])
def test_observations_are_kept_and_stop_no_other(desk, signed_in, skip_ahead, bug):
    desk.uncheckable()
    (known,) = desk.watch({"verdict": "never_sent", "code": "transient"})
    assert desk.payout(known)["safe_to_resend"]
    paid = [observation("check", {"verdict": "paid"}, number=number) for number in (1, 2)]
    with bug("check"):
        results = desk.observe(*paid, observation(reply=NO_ACCOUNT, number=3))
        assert [(each["status"], each["payout"]["reason"]) for each in results] == [(201, "parked")] * 2 + [(201, None)]
        assert [each["status"] for each in desk.observe(*paid)] == [200, 200]
        new, person = results[1]["payout"]["id"], signed_in("operator")
        assert kept_lines(person, known) == kept_lines(person, new) == [("check", "paid")]
        assert (desk.payout(known)["safe_to_resend"], person.get("/unsure/").status_code) == (False, 200)
    skip_ahead(minutes=11)
    desk.wait(known, "paid"), desk.wait(new, "paid")
    assert models.Call.objects.filter(kind="check").count() == 2


@pytest.mark.parametrize("bug", [policy_raises, write_raises])
def test_a_kept_reply_holds_up_only_its_own_lines_of_a_statement(desk, bug):
    desk.uncheckable()
    parked, other = sent(desk, TIMEOUT, (1, 2))
    with bug("check"):
        desk.observe(observation("check", {"verdict": "accepted"}))
        assert import_rows(row(1), row(2)).state == "imported"
        follow_waiting_lines()
        assert [desk.payout(each)["state"] for each in (parked, other)] == ["unsure", "paid"]
    store.apply(parked, Reevaluate())
    follow_waiting_lines()
    assert desk.payout(parked)["state"] == "paid"


def test_a_kept_observation_whose_id_is_used_again_stops_no_other(desk):
    desk.uncheckable()
    with policy_raises("check"):
        desk.observe(observation("check", {"verdict": "accepted"}, id="twice"))
    desk.observe(observation(number=2, id="twice"))
    results = desk.observe(observation("check", {"verdict": "paid"}), observation(number=3))
    assert [(each["status"], each["payout"]["reason"]) for each in results] == [(201, "parked"), (201, None)]


def test_a_reply_that_a_mended_worker_has_stored_meanwhile_is_not_kept_too(desk):
    desk.uncheckable()
    (payout_id,) = desk.watch(TIMEOUT)
    reply = own_check(payout_id, "paid")
    store.apply_reply(payout_id, reply)
    store.park(payout_id, ZeroDivisionError(), [reply])
    assert store.apply(payout_id, Reevaluate()).reason is None


def park(story, *said):
    def reply(number, verdict):
        times = {"began_at": story.now, "ended_at": story.now}
        about = {"partner": "a", "transfer": story.payout.transfers[0].reference, "kind": CallKind.CALLBACK}
        return Reply(id=str(number), reading=reading(*verdict, body="\0 é"), **about, **times)

    story.payout.control.kept_replies = parking.keep(reply(*each) for each in enumerate(said))
    story.payout.control.parked_reason, story.payout.reason = story.payout.reason, Reason.PARKED
    story.payout.overdue = True
    return story


def test_nothing_is_sent_or_cancelled_past_a_kept_reply():
    story = park(Story().send("refused", "transient").check("not_found").wait(60), ["paid"])
    with pytest.raises(NotAllowedError, match="has yet to be applied"):
        story.tell(Stop(State.CANCELLED, "one"))
    story.tell(CallSlot(CallKind.SEND, "a"))
    assert (story.state, story.change.started, story.payout.control.kept_replies) == ("paid", None, {})


def test_no_caller_is_told_of_a_failure_where_a_payment_was_kept_too():
    story = park(Story().send("accepted"), ["failed", "declined"], ["paid"]).tell(Reevaluate())
    assert "payout.failed" not in [event.type for event in story.events]


def test_a_dead_letter_that_was_parked_has_its_own_reason_again():
    story = Story(max_attempts=1).send("refused", "transient")
    assert park(story).tell(Reevaluate()).payout.reason == "out_of_attempts"


def test_no_caller_is_told_of_a_kept_failure_where_a_payment_ends_the_wait():
    story = park(Story().send("accepted"), ["failed", "declined"]).callback("paid")
    assert ("paid" in story.told, "failed" in story.told) == (True, False)


def test_someone_is_told_of_a_payout_that_became_overdue_while_it_was_parked():
    story = park(Story(overdue_after_seconds=60).send("accepted"), ["accepted"]).wait(600)
    assert story.alerts == ["overdue"]
