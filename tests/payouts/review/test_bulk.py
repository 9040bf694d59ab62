import hashlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import IntegrityError, OperationalError

from payouts import models, store
from payouts.base import clock
from payouts.jobs import worklist
from payouts.review import bulk as review_bulk
from payouts.review.bulk import advance_bulk_actions
from tests.support.desk import NO_ACCOUNT, TIMEOUT, in_thread, observation
from tests.support.person import GROUNDS, finish_bulk_actions
from tests.support.wording import Saying


@pytest.fixture
def pair(desk, signed_in, monkeypatch):
    monkeypatch.setattr(review_bulk, "ROWS_AT_ONCE", 3)
    desk.uncheckable()
    return signed_in("operator"), signed_in("approver")


def test_each_row_has_its_result_and_one_that_changed_is_skipped(desk, pair):
    operator, approver = pair
    ids = desk.watch(NO_ACCOUNT, range(8))
    operator.press(ids[0], "paid_outside", partner_reference="R", **GROUNDS)
    bulk = operator.preview("/dead-letters/bulk/", action="retry")
    assert "Only the person" in approver.go_on(bulk, "confirm")
    assert "cannot be approved now" in approver.go_on(bulk, "approve")
    operator.go_on(bulk, "confirm")
    assert len(operator.listed("/dead-letters/", waits_for="decision")) == 8
    assert "which waits for a second person" in operator.get(f"/payouts/{ids[2]}/").text

    operator.press(ids[1], "retry")
    desk.observe(observation(reply=NO_ACCOUNT, number=1))  # a dead letter again, but not the one that was shown
    approver.go_on(bulk, "approve")
    assert operator.results(bulk) == [
        ("left_out", Saying("still open")),
        ("skipped", Saying("has changed")),
        *[("done", "")] * 6,
    ]
    assert "cannot be approved now" in approver.go_on(bulk, "approve")
    assert desk.count("queued") == 6


def test_nobody_approves_their_own(desk, pair, signed_in):
    desk.watch(NO_ACCOUNT)
    client = signed_in("approver", "boss", is_superuser=True)
    client.go_on(bulk := client.preview("/dead-letters/bulk/", action="fail"), "confirm", reason="Refunded")
    assert "their own" in client.go_on(bulk, "approve")
    with pytest.raises(IntegrityError):
        models.BulkAction.objects.update(approved_by=client.user)
    assert desk.count("failed") == 0


def test_a_proposed_bulk_decision_holds_each_payout_until_it_is_rejected(desk, pair):
    operator, approver = pair
    ids = desk.watch(TIMEOUT, range(7))
    bulk = operator.preview("/unsure/bulk/", action="mark_not_paid")
    refused = operator.post(f"{bulk}confirm/", GROUNDS).text
    assert ("must give its written word" in refused, GROUNDS["evidence"] in refused) == (True, True)
    operator.go_on(bulk, "confirm", written_word="on", **GROUNDS)
    assert all(store.get(each).control.decision for each in ids)
    assert approver.get("/approvals/").context["page"].rows == []
    approver.press(ids[0], "approve")
    desk.observe(observation("callback", {"verdict": "paid"}, number=1))
    approver.go_on(bulk, "reject", reason="Ask again")
    assert operator.results(bulk) == [
        ("applied", ""),
        ("lapsed", Saying("partner", "it paid")),
        *[("rejected", f"Ask again ({models.BulkAction.objects.get()})")] * 5,
    ]
    assert (desk.count("unsure"), [each for each in ids if store.get(each).control.decision]) == (5, [])


def test_one_that_is_rejected_while_half_proposed_leaves_no_payout_held(desk, pair, monkeypatch):
    operator, approver = pair
    ids = desk.watch(TIMEOUT, range(7))
    bulk = operator.preview("/unsure/bulk/", action="mark_not_paid")
    operator.post(f"{bulk}confirm/", GROUNDS | {"written_word": "on"})
    monkeypatch.setattr(worklist, "TURN_SECONDS", 0)
    advance_bulk_actions()
    assert "cannot be approved" in approver.submit(f"{bulk}approve/")
    approver.go_on(bulk, "reject", reason="Ask again")
    assert [result for result, _ in operator.results(bulk)] == ["rejected"] * 3 + ["not_done"] * 4
    assert (desk.count("unsure"), [each for each in ids if store.get(each).control.decision]) == (7, [])


def test_jobs_that_crash_or_run_at_once_do_each_row_once(desk, pair, monkeypatch):
    operator, approver = pair
    desk.watch(NO_ACCOUNT, range(20))
    operator.go_on(bulk := operator.preview("/dead-letters/bulk/", action="fail"), "confirm", reason="Refunded")
    approver.post(f"{bulk}approve/")

    def crash(*given):
        raise OperationalError

    with monkeypatch.context() as patch, pytest.raises(OperationalError):  # noqa: PT012
        patch.setattr(review_bulk, "_store", crash)
        advance_bulk_actions()
    assert desk.count("failed") == 0
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(in_thread(lambda _: finish_bulk_actions()), range(3)))
    assert Counter(operator.results(bulk)) == {("done", ""): 20}
    assert models.AuditEntry.objects.filter(action="payout.failed").count() == 20


def test_never_send_again_waits_for_nobody(desk, pair):
    operator, _ = pair
    ids = desk.watch(TIMEOUT, range(4))
    operator.go_on(operator.preview("/unsure/bulk/", action="never_send"), "confirm", reason="Refunded")
    assert all(desk.payout(each)["refunded"] for each in ids)


def test_handing_over_takes_one_person_and_only_the_ticked_rows(desk, pair):
    operator, _ = pair
    ids = desk.watch(TIMEOUT, range(4))
    operator.go_on(operator.preview("/unsure/bulk/", action="claim", only=ids[1:3]), "confirm")
    assert operator.listed("/unsure/", assignee="operator") == ["theirs-1", "theirs-2"]
    assert len(operator.table("/unsure/sheet/", only=ids[1:3], format="csv")) == 2


def test_a_bad_selection_starts_nothing(desk, pair):
    operator, _ = pair
    desk.watch(TIMEOUT, range(4))
    assert "No payout matches" in operator.submit("/unsure/bulk/?partner=misspelt", action="never_send")
    for fields in [{"action": "approve"}, {"action": "check", "only": "junk"}, {"action": "check:main"}, {}]:
        assert operator.post("/unsure/bulk/", fields).status_code == 400
    assert operator.post("/dead-letters/bulk/", {"action": "send_through"}).status_code == 400
    assert not models.BulkAction.objects.exists()


def test_a_preview_that_nobody_confirms_goes_after_a_day(desk, pair, skip_ahead):
    operator, _ = pair
    desk.watch(NO_ACCOUNT)
    forgotten, proposed = (operator.preview("/dead-letters/bulk/", action="retry") for _ in range(2))
    operator.go_on(proposed, "confirm")
    skip_ahead(days=2)
    advance_bulk_actions()
    assert [operator.get(each).status_code for each in (forgotten, proposed)] == [404, 200]


def counts(person, bulk):
    """The rows behind each count on its page."""
    opened = (person.get(f"{bulk}?{query}") for _, _, query in person.get(bulk).context["results"])
    return [[row.number for row in each.context["page"].rows] for each in opened]


def test_the_first_of_too_many_are_previewed_and_what_is_confirmed_is_what_was_shown(desk, pair, monkeypatch):
    operator, approver = pair
    ids = desk.watch(TIMEOUT, range(6))
    operator.press(ids[0], "claim")
    approver.press(ids[1], "claim")
    monkeypatch.setattr(review_bulk, "MAX_ROWS", 5)
    unwanted, bulk = (operator.preview("/unsure/bulk/?view=payouts", action="claim") for _ in range(2))
    assert "Only the person" in approver.submit(f"{unwanted}discard/")
    assert operator.post(f"{unwanted}discard/").url == "/unsure/?view=payouts"
    assert operator.get(unwanted).status_code == 404

    assert "Only the person" in approver.submit(f"{bulk}rows/", drop=5)
    for change in ({"drop": 3}, {"drop": 4}, {"put_back": 4}, {"put_back": 1}):
        operator.post(f"{bulk}rows/", change)
    assert sorted(counts(operator, bulk)) == [[1], [2], [3], [4, 5]]
    assert "changed on another page" in operator.go_on(bulk, "confirm", revision=2)
    operator.go_on(bulk, "confirm", revision=4)
    assert "only in its preview" in operator.submit(f"{bulk}rows/", put_back=3)
    assert "confirmed already" in operator.submit(f"{bulk}discard/")
    assert operator.listed("/unsure/", assignee="operator") == ["theirs-0", "theirs-3", "theirs-4"]
    rest = operator.get(operator.get(bulk).context["the_rest"]).context["page"]
    assert [each.reference for each in rest.rows] == ["theirs-5"]


@pytest.mark.parametrize("by_a_bug", [False, True])
def test_one_that_stops_halfway_says_what_was_done_and_holds_no_other_payout(desk, pair, monkeypatch, by_a_bug):
    operator, approver = pair
    ids = desk.watch(TIMEOUT, range(5))
    bulk = operator.preview("/unsure/bulk/", action="mark_not_paid")
    operator.go_on(bulk, "confirm", written_word="on", **GROUNDS)
    approver.post(f"{bulk}approve/")
    monkeypatch.setattr(worklist, "TURN_SECONDS", 0)
    advance_bulk_actions()
    if by_a_bug:
        with monkeypatch.context() as patch:
            patch.setattr(review_bulk, "_store", lambda *given: 1 / 0)
            for _ in range(worklist.MAX_TRIES):
                advance_bulk_actions()
        finish_bulk_actions()
        assert [result for result, _ in operator.results(bulk)] == ["applied"] * 3 + ["proposed"] * 2
        assert all(words in operator.get(bulk).text for words in ("kept hitting a bug", "Withdraw them all"))
        assert "theirs-4" in approver.get("/approvals/").text
    operator.go_on(bulk, "cancel", reason="The wrong day")
    assert [result for result, _ in operator.results(bulk)] == ["applied"] * 3 + ["not_done"] * 2
    assert "operator cancelled it" in operator.get(bulk).text
    assert (desk.count("unsure"), [each for each in ids if store.get(each).control.decision]) == (2, [])
    assert models.AuditEntry.objects.filter(action="bulk.cancelled").count() == 1 + by_a_bug
    assert "cannot be cancelled now" in operator.go_on(bulk, "cancel", reason="Again")


def test_one_person_cannot_retry_what_two_said_was_paid_outside_by_cancelling_the_rest(desk, pair):
    operator, approver = pair
    ids = desk.watch(NO_ACCOUNT, range(2))
    bulk = operator.preview("/dead-letters/bulk/", action="paid_outside")
    operator.go_on(bulk, "confirm", partner_reference="R", **GROUNDS)
    approver.post(f"{bulk}approve/")
    operator.press(ids[0], "reject", decision=store.get(ids[0]).control.decision.id, reason="Too slow")
    operator.go_on(bulk, "cancel", reason="Too slow")
    assert [result for result, _ in operator.results(bulk)] == ["not_done"] * 2
    assert [operator.press(each, "retry") for each in ids] == [Saying("paid another way")] * 2


def test_a_ticket_is_for_one_partner_and_replaces_another_only_when_told_to(desk, pair):
    operator, _ = pair
    desk.uncheckable("other")
    ids = desk.watch(TIMEOUT, range(4))
    desk.watch(TIMEOUT, [4], partner="other")
    for action in ("wait", "mark_paid", "mark_not_paid"):
        assert list(operator.post("/unsure/bulk/", {"action": action}).context["by_partner"]) == [("main",), ("other",)]
    assert not models.BulkAction.objects.exists()

    def tickets():
        return [row["Ticket"] for row in operator.table("/unsure/export.csv")]

    chase = {"chase_on": clock.now().date() + timedelta(days=2)}
    operator.press(ids[0], "wait", ticket="OLD", **chase)
    assert "already waits on ticket OLD" in operator.press(ids[0], "wait", ticket="NEW", **chase)
    careful, bold = (operator.preview("/unsure/bulk/?partner=main", action="wait") for _ in range(2))
    assert "already waits on ticket OLD" in operator.get(careful).text
    models.Payout.objects.filter(id=ids[3]).update(partner="other")
    operator.go_on(careful, "confirm", ticket="A", **chase)
    assert tickets() == ["OLD", "A", "A", "", ""]
    operator.go_on(bold, "confirm", ticket="B", replaces_ticket="on", **chase)  # its preview did not show A
    assert tickets() == ["B", "A", "A", "", ""]
    models.Payout.objects.filter(id=ids[2]).update(partner="other")
    assert operator.listed("/unsure/", waits_for="partner") == ["theirs-0", "theirs-1"]


def test_the_address_of_a_count_does_not_let_a_viewer_test_guesses_at_its_remarks(desk, pair, signed_in):
    desk.watch(NO_ACCOUNT)
    bulk, viewer = pair[0].preview("/dead-letters/bulk/", action="retry"), signed_in("viewer")
    ((key, _, query),) = viewer.get(bulk).context["results"]
    assert hashlib.md5("".join(key[1:]).encode(), usedforsecurity=False).hexdigest() not in query
    assert len(viewer.get(f"{bulk}?{query}").context["page"].rows) == 1
