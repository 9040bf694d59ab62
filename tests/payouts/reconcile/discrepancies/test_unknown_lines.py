"""Saying what an unknown line is, from the queue."""

import pytest

from payouts import models
from payouts.reconcile.discrepancies import bulk
from tests.support.desk import TIMEOUT
from tests.support.discrepancies import confirm, finish_discrepancy_actions, listed, previewed, seen, step
from tests.support.statements import import_rows, row, sent, withdraw
from tests.support.wording import Saying


@pytest.fixture
def suggestions(desk):
    """Four unknown lines, each with an unsure payout that it may be. The last is not the only one."""
    desk.uncheckable()
    payouts = sent(desk, TIMEOUT, [1, 2, 3, 4])
    import_rows(*(row(reference=f"odd-{number}") for number in range(4)))
    return [
        each.suggestions.create(payout_id=payout_id, transfer_number=1, is_only=payout_id != payouts[-1])
        for each, payout_id in zip(models.Discrepancy.objects.order_by("id"), payouts, strict=True)
    ]


def paid():
    return list(models.Payout.objects.filter(state="paid").order_by("reference").values_list("reference", flat=True))


def test_accepting_takes_only_this_lines_suggestion_from_a_fresh_page(suggestions, signed_in):
    (mine, other, *_), finance = suggestions, signed_in("finance")
    it, old = mine.discrepancy, seen(finance, mine.discrepancy)
    assert "has changed" in step(finance, it, "accept", suggestion=other.id)
    step(finance, it, "outcome", outcome="written_off", amount="1", reason="Lost")
    assert "has changed" in step(finance, it, "accept", suggestion=mine.id, seen=old)
    assert "already waits" in step(finance, it, "accept", suggestion=mine.id)
    step(finance, it, "reject", reason="Found")
    assert step(finance, it, "accept", suggestion=mine.id).startswith("Proposed.")
    assert ("their own" in step(finance, it, "approve"), paid()) == (True, [])
    assert (step(signed_in("manager"), it, "approve"), paid()) == (Saying("Approved"), ["theirs-1"])
    assert (it.decided_by, it.approved_by) == ("finance", "manager")
    page = finance.get(it.get_absolute_url()).text
    assert f'was matched to <a href="{mine.payout.get_absolute_url()}">payout theirs-1</a>' in page
    assert "now matched to" in page
    assert "Matched since" in finance.get("/discrepancies/?status=closed").text


def test_in_bulk_only_the_previewed_suggestion_is_accepted_while_it_is_the_only_one(
    suggestions, signed_in, monkeypatch
):
    monkeypatch.setattr(bulk, "ROWS_AT_ONCE", 1)
    (replaced, rivalled, kept, doubtful), finance = suggestions, signed_in("finance")
    preview = previewed(finance, "accept")
    assert (preview["total"].count, preview["bulk"].left_out, len(preview["rows"])) == (3, 1, 3)
    replaced.discrepancy.suggestions.create(payout=doubtful.payout, transfer_number=1, is_only=True)
    replaced.delete()
    rivalled.discrepancy.suggestions.update(is_only=False)
    confirm(finance, preview), finish_discrepancy_actions()
    text = finance.get(preview["bulk"].get_absolute_url()).text
    assert ("2 skipped" in text, "1 matched" in text) == (True, True)
    manager = signed_in("manager")
    assert (paid(), previewed(manager, "approve")["bulk"].keys) == ([], [])
    step(manager, kept.discrepancy, "approve")
    assert paid() == ["theirs-3"]
    assert kept.discrepancy not in listed(finance)


def test_a_match_that_was_rejected_or_overtaken_pays_nothing_and_one_can_be_undone(suggestions, signed_in):
    (first, second, third, _), finance, manager = suggestions, signed_in("finance"), signed_in("manager")
    rival = second.discrepancy.suggestions.create(payout=first.payout, transfer_number=1, is_only=False)
    for each in (first, rival, third):
        step(finance, each.discrepancy, "accept", suggestion=each.id)
    step(manager, third.discrepancy, "reject", reason="Another's")
    step(finance, third.discrepancy, "outcome", outcome="explained", reason="Paid by hand")
    step(manager, third.discrepancy, "approve"), step(manager, first.discrepancy, "approve")
    assert "no longer fits" in step(manager, rival.discrepancy, "approve")
    assert paid() == ["theirs-1"]
    withdraw(first.discrepancy.statement)
    assert paid() == []


def test_one_person_matches_a_paid_payouts_payment_but_not_a_return(desk, signed_in):
    desk.uncheckable()
    (payout_id,), finance = sent(desk), signed_in("finance")
    import_rows(row(reference="odd-1"), row(reference="odd-2", status="returned"))
    said = [
        step(
            finance,
            it,
            "accept",
            suggestion=it.suggestions.create(payout_id=payout_id, transfer_number=1, is_only=True).id,
        )
        for it in models.Discrepancy.objects.filter(kind="unknown_line").order_by("id")
    ]
    assert said == [Saying("Matched"), Saying("Proposed")]


def test_recording_offers_only_what_the_line_can_be(suggestions, signed_in):
    it, finance = suggestions[0].discrepancy, signed_in("finance")
    for kind, reason in [("top_up", "In"), ("payment", "Out"), ("fee", "")]:
        assert "Nothing was done" in step(finance, it, "record", kind=kind, reason=reason)
    assert step(finance, it, "record", kind="sweep", reason="To our bank").startswith("Proposed.")
    assert (step(finance, it, "approve"), it.statement.lines.get(number=it.line_number).kind) == (
        Saying("their own"),
        "payment",
    )
    step(signed_in("manager"), it, "approve")
    page = finance.get(it.get_absolute_url())
    assert "is recorded as “sweep”" in page.text
    assert "recorded as “sweep”" in page.context["sentence"]
    assert (it.outcome, it.decided_by, it.approved_by, paid()) == ("explained", "finance", "manager", [])
