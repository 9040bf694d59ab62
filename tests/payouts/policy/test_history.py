from datetime import timedelta
from itertools import permutations
from random import Random

import pytest
from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.readings import Verdict
from payouts.policy.context import DatabaseStart, Recovery
from payouts.policy.facts import HistoryTransfer, LoadHistory, Rereads, Stop, WithdrawHistory
from payouts.policy.history_news import news_in, renamed_transfer
from payouts.policy.history_overlap import disagreements, risk_of_paying_twice
from payouts.policy.snapshot import HistoryRow
from payouts.policy.states import State
from tests.support.story import START, Story


def row(status, sent=0, finished=None, receipt="", transfer="t1", code=None):
    """Its times are minutes after the start."""
    sent_at, finished_at = (None if at is None else START + timedelta(minutes=at) for at in (sent, finished))
    verdict = Verdict(status.replace("pending", "accepted"))
    return transfer, HistoryRow(0, 2, verdict, sent_at, finished_at, receipt, code and ErrorCode(code))


def export(number, *rows):
    by_transfer = {}
    for transfer, each in sorted(rows, key=lambda pair: pair[1].sent_at):
        by_transfer.setdefault(transfer, []).append(replace(each, load=number))
    return LoadHistory(number, tuple(HistoryTransfer("a", key, "", tuple(own)) for key, own in by_transfer.items()))


def loaded(*rows, **settings):
    story = Story(watched=True, **settings)
    story.payout.loaded_by, story.now = 1, START + timedelta(days=30)
    return story.tell(export(1, *rows))


def is_at_rest(story):
    payout = story.payout
    return not (payout.check_at or payout.send_at or payout.overdue or payout.resend_with or story.alerts)


@pytest.mark.parametrize("code", [None, *ErrorCode])
@pytest.mark.parametrize("status", ["paid", "failed", "returned"])
def test_a_finished_payout_arrives_finished_and_no_sweep_stirs_it(status, code):
    story = loaded(row(status, finished=2, receipt="R1", code=code))
    assert (story.state, story.payout.transfers[0].partner_reference) == (status, "R1")
    assert is_at_rest(story)
    assert (story.told, story.discrepancies) == ([], [])
    story.context = replace(
        story.context,
        recovery=Recovery(story.now, None, lambda corridor: ["a"]),
        database_start=DatabaseStart(7, lambda corridor: ["a"]),
    )
    assert story.wait(10**7).change.is_empty
    assert story.tell(Rereads((), story.now)).change.is_empty


@pytest.mark.parametrize(("status", "state"), [("pending", "pending"), ("unknown", "unsure")])
def test_an_open_payout_is_checked_and_tells_nobody_to_act(status, state):
    story = loaded(row(status))
    assert (story.state, story.alerts) == (state, [])
    story.check("failed", "transient")
    assert story.payout.resend_with is None
    assert all(event.payload["imported"] for event in story.events)
    story.tell(export(2, row("failed")))
    assert (story.state, story.told[-1], story.payout.overdue) == ("failed", "closed", False)


def test_an_open_transfer_of_a_paid_payout_is_checked_and_is_in_no_queue():
    story = loaded(row("unknown"), row("paid", sent=5, transfer="t2"))
    assert (story.state, story.payout.overdue, story.alerts) == ("paid", False, [])
    assert story.check("paid").open_discrepancies == ["paid_twice"]


def test_only_the_exports_own_times_measure_the_partner():
    def measured(story):
        milestones = story.payout.transfers[0].milestones
        return milestones.is_timed and milestones.is_owed and milestones.final_at - milestones.began_at

    assert measured(loaded(row("paid", finished=2))) == timedelta(minutes=2)
    assert measured(loaded(row("paid", finished=2), row("returned", finished=900))) == timedelta(minutes=2)
    assert not measured(loaded(row("paid")))
    assert not measured(loaded(row("returned", finished=900)))
    assert not measured(loaded(row("pending")).check("paid"))
    assert loaded(row("unknown")).check("paid").payout.transfers[0].milestones.unsure_at is None


@pytest.mark.parametrize(
    ("rows", "state", "attempts", "found"),
    [
        ([row("unknown"), row("pending"), row("paid", finished=2, receipt="R1")], "paid", 1, []),
        ([row("pending"), row("paid", finished=2, receipt="R1"), row("returned", finished=99)], "returned", 1, []),
        ([row("pending"), row("failed", finished=1), row("paid", finished=2)], "paid", 1, []),
        ([row("failed"), row("paid", sent=5)], "paid", 2, []),
        ([row("failed"), row("pending", sent=5)], "pending", 2, []),
        ([row("failed"), row("paid", sent=5, transfer="t2")], "paid", 2, []),
        ([row("failed"), row("pending", sent=5, transfer="t2")], "pending", 2, []),
        ([row("paid"), row("returned"), row("paid", sent=5, transfer="t2")], "paid", 2, []),
        ([row("paid"), row("paid", sent=5, transfer="t2")], "paid", 2, ["paid_twice"]),
        ([row("paid", receipt="R1"), row("paid", sent=5, receipt="R2")], "paid", 2, ["paid_twice"]),
        ([row("paid", receipt="R1"), row("paid", sent=5, receipt="R1"), row("paid")], "paid", 1, []),
    ],
)
def test_rows_come_to_the_same_in_one_file_or_in_several_in_any_order(rows, state, attempts, found):
    stories = [loaded(*rows)]
    for first, *others in permutations(rows):
        stories.append(story := loaded(first))
        for number, each in enumerate(others, 2):
            story.tell(export(number, each))
    for story in stories:
        assert (story.state, story.open_discrepancies, story.alerts) == (state, found, [])
        assert sum(len(each.evidence.sends) for each in story.payout.transfers) == attempts
        assert state == "pending" or is_at_rest(story)
        assert news_in(story.payout, export(9, *rows)) == ([], [])


def test_the_same_rows_in_another_zone_are_no_news():
    story = loaded(row("failed", finished=1))
    assert news_in(story.payout, export(2, row("failed", sent=120, finished=121))) == ([], [])


def test_a_send_under_another_name_is_told_from_a_second_one():
    def is_renamed(held, *rows):
        return bool(renamed_transfer(loaded(held).payout, export(2, *rows)))

    unnamed = Story().payout.reference
    assert is_renamed(row("pending", transfer=unnamed), row("paid"))
    assert is_renamed(row("paid", receipt="R1"), row("paid", sent=120, receipt="R1", transfer="t2"))
    assert not is_renamed(row("paid", transfer=unnamed), row("paid", sent=5))
    assert not is_renamed(row("paid", transfer=unnamed), row("paid", transfer=unnamed), row("paid"))
    assert not is_renamed(row("paid", receipt="R1", transfer=unnamed), row("paid", receipt="R2"))
    assert not is_renamed(row("failed", transfer=unnamed), row("paid"))


def test_a_file_overrules_neither_a_payment_nor_the_partner_nor_people():
    def overruled(story, *rows):
        news = news_in(story.payout, export(2, *rows))
        assert not news.transfers
        assert story.tell(export(2, *rows)).change.is_empty
        return " ".join(why for _, why in news.overruled)

    assert "call it returned" in overruled(loaded(row("paid")), row("failed"))
    assert not overruled(loaded(row("paid", finished=9)), row("failed", finished=1))
    assert "the partner has told us" in overruled(loaded(row("pending")).check("paid"), row("failed"))
    assert "the partner has told us" in overruled(loaded(row("paid")).callback("paid"), row("returned"))
    assert not overruled(loaded(row("pending")).check("returned"), row("paid"))
    dead = loaded(row("pending")).check("failed", "invalid_account")
    assert "the partner has told us" in overruled(dead, row("paid"))
    assert "decision" in overruled(dead.tell(Stop(State.FAILED, "ops")), row("paid", transfer="t2"))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (row("pending"), row("paid", finished=2, receipt="R1")),
        (row("unknown"), row("failed", code="declined")),
        (row("paid", finished=2, receipt="R1"), row("returned")),
        (row("failed", code="declined"), row("paid", sent=5)),
        (row("failed"), row("pending", sent=5, transfer="t2")),
        (row("paid"), row("paid", sent=5, transfer="t2")),
    ],
)
def test_a_withdrawal_leaves_the_payout_as_it_was(first, later):
    story = loaded(first)
    before = story.payout
    assert story.tell(export(2, later)).payout.transfers != before.transfers
    after = story.tell(WithdrawHistory(2)).payout
    assert replace(after, event_count=before.event_count) == before
    assert (story.open_discrepancies, story.alerts) == ([], [])


def test_statements_dispute_history_as_they_do_any_payout():
    failed = loaded(row("failed")).statements("payment")
    assert (failed.state, failed.open_discrepancies) == ("failed", ["paid_but_not_recorded"])
    assert failed.tell(export(2, row("paid"))).statements("payment").open_discrepancies == []
    assert loaded(row("paid")).statements("payment", "payment").open_discrepancies == ["paid_twice"]
    twice = loaded(row("paid", receipt="R1"), row("paid", receipt="R2")).statements("payment", "payment")
    assert twice.open_discrepancies == ["paid_twice"]
    settled = loaded(row("pending")).statements("payment").tell(export(2, row("paid", finished=2)))
    assert settled.statements().state == "paid"


@pytest.mark.parametrize("status", ["paid", "failed", "returned"])
def test_a_send_that_is_reported_later_never_makes_it_safe_to_resend(status):
    story = loaded(row(status)).observe("send", "refused", "transient", transfer="t2").wait(3600)
    assert (story.state, story.payout.resend_with) == (status, None)


def test_only_a_send_after_the_export_makes_it_current():
    def reported(**send):
        return loaded(row("unknown", sent=10)).observe("send", "refused", "transient", **send).payout

    assert reported(at=630).control.is_history
    assert reported(at=300, transfer="t0").control.is_history
    assert not reported(at=630, transfer="t2").control.is_history
    assert not reported(at=900).control.is_history


def test_a_later_export_may_pay_elsewhere_what_the_partner_declined():
    story = loaded(row("pending")).check("failed", "declined")
    assert story.state == "failed"
    assert story.tell(export(2, row("pending"), row("paid", sent=5, transfer="t2"))).state == "paid"
    assert story.tell(WithdrawHistory(2)).state == "failed"
    assert "failed" not in story.told


def test_rows_about_a_payout_that_is_not_history_are_only_compared():
    def said(story, *rows):
        fact = export(1, *rows)
        risk = risk_of_paying_twice(story.payout, fact)
        return risk[1] if risk else " ".join(why for _, why in disagreements(story.payout, fact))

    paid = Story(watched=True).observe("send", "failed", "transient").check("failed", "transient")
    assert "may be sent again" in said(paid, row("paid"))
    paid.observe("send", "paid", transfer="t2")
    by_reference = row("paid", transfer=paid.payout.reference)
    for rows in (
        [row("failed"), row("paid", sent=1, transfer="t2")],
        [row("failed")],
        [row("pending")],
        [by_reference],
    ):
        assert said(paid, *rows) == ""
    assert "Was it paid twice?" in said(paid, row("paid", transfer="t3"))
    assert "we have it as paid" in said(paid, row("failed", transfer="t2"))
    assert "we have it as pending" in said(Story(watched=True).observe("send", "accepted"), row("paid"))


def test_no_mix_of_files_checks_and_statements_tells_a_caller_to_act():
    random, statuses = Random(1), ["paid", "failed", "returned", "pending", "unknown"]

    def some_rows():
        times = [(sent := random.choice([0, 5]), random.choice([None, sent + 1])) for _ in range(random.randint(1, 3))]
        return [row(random.choice(statuses), *each, transfer=random.choice(["t1", "t2"])) for each in times]

    for _ in range(1000):
        story, last_load = loaded(*some_rows()), None
        for number in range(2, 7):
            step, before = random.choice(["load", "load", "withdraw", "check", "statement"]), story.payout
            if step == "load":
                story.tell(fact := export(number, *some_rows()))
                assert not news_in(story.payout, fact).transfers
            elif step == "withdraw" and last_load:
                story.tell(WithdrawHistory(number - 1))
                outcomes = [[t.milestones.outcome for t in each.transfers] for each in (story.payout, last_load)]
                assert outcomes[0] == outcomes[1]
                # A failed payout stays failed when the partner says "returned", until a file has it judged again.
                assert story.state is last_load.state or (last_load.state, story.state) == ("failed", "returned")
            elif step == "check" and story.payout.check_at:
                story.check(random.choice(["paid", "failed", "accepted", "not_found", "returned"]))
            elif step == "statement":
                story.statements(*random.choice([["payment"], ["payment", "return"], ["failed"]]))
            # What a statement had settled comes back only once its lines are applied again.
            was_settled = any(t.evidence.statements and t.evidence.statements.paid_at for t in before.transfers)
            last_load = before if step == "load" and not was_settled else None
            assert (story.payout.resend_with, story.will_send) == (None, False)
        assert all(event.payload["imported"] for event in story.events)
        assert {"failed", "returned", "safe_to_resend"}.isdisjoint(story.told)
