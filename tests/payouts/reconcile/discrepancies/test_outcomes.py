"""Closing one discrepancy, alone or with a second person."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from payouts import models, store
from payouts.reconcile.discrepancies.forms import OutcomeForm
from tests.support.desk import in_thread
from tests.support.discrepancies import discrepancy, line, seen, statement, step
from tests.support.wording import Saying

WRITE_OFF = {"outcome": "written_off", "amount": "100", "reason": "They will not pay it back"}


@pytest.fixture
def twice(desk):
    desk.uncheckable()
    (payout_id,), march = desk.watch({"verdict": "paid"}), statement()
    line(march, payout_id), line(march, payout_id)
    return discrepancy("paid_twice", payout_id)


def test_explaining_takes_a_reason_and_a_second_person(twice, signed_in):
    finance = signed_in("finance")
    assert "required" in step(finance, twice, "outcome", outcome="explained", reason="")
    assert "valid choice" in step(finance, twice, "outcome", outcome="cleared", reason="Gone", amount="1")
    assert step(finance, twice, "outcome", outcome="explained", reason="Agreed", amount="x").startswith("Proposed.")
    assert ("their own" in step(finance, twice, "approve"), twice.closed_at) == (True, None)
    step(signed_in("manager"), twice, "approve")
    assert (twice.outcome, twice.outcome_amount, twice.decided_by) == ("explained", None, "finance")
    assert "no longer open" in step(finance, twice, "outcome", **WRITE_OFF)


def test_a_write_off_takes_a_second_person_and_leaves_the_payout_alone(twice, signed_in):
    first, before = signed_in("approver", is_superuser=True), store.get(str(twice.payout_id))
    step(first, twice, "note", text="Asked them")
    step(first, twice, "outcome", **WRITE_OFF)
    assert "their own" in step(first, twice, "approve")
    assert "already waits" in step(first, twice, "outcome", outcome="explained", reason="Never mind")
    assert signed_in("operator").post(f"{twice.get_absolute_url()}approve/").status_code == 403
    assert twice.closed_at is None
    assert step(signed_in("finance"), twice, "approve") == Saying("Approved", "150.50 ZMW stays open")
    posted = twice.postings.values_list("kind", "amount", "posted_by", "approved_by")
    assert (list(posted), twice.outcome, twice.closed_at) == ([("written_off", 100, "approver", "finance")], "", None)
    assert store.get(str(twice.payout_id)) == before
    assert list(twice.payout.audit_entries.order_by("id").values_list("actor", "action", "detail")) == [
        ("approver", "discrepancy.note", "Asked them"),
        ("approver", "discrepancy.outcome_proposed", Saying("Written off", "100.00 ZMW", "They will not pay it back")),
        ("finance", "discrepancy.outcome_approved", Saying("Written off", "100.00 ZMW", "approver")),
    ]


def test_an_old_page_approves_and_rejects_nothing_else(twice, signed_in):
    operator, approver = signed_in("operator"), signed_in("approver")
    assert "No outcome waits" in step(approver, twice, "approve")
    step(operator, twice, "outcome", **WRITE_OFF)
    old = seen(approver, twice)
    step(operator, twice, "reject", reason="Too little")
    assert (twice.outcome, twice.outcome_amount, twice.decided_by) == ("", None, "")
    step(operator, twice, "outcome", **WRITE_OFF | {"amount": "250.50"})
    assert "has changed" in step(approver, twice, "approve", seen=old)
    assert "has changed" in step(approver, twice, "reject", seen=old, reason="No")
    step(approver, twice, "reject", reason="Ask again")
    actions = list(twice.notes.order_by("id").values_list("action", flat=True))
    assert actions == ["outcome_proposed", "outcome_withdrawn", "outcome_proposed", "outcome_rejected"]


def test_a_new_line_makes_a_page_old_and_a_note_does_not(twice, signed_in):
    operator = signed_in("operator")
    old = seen(operator, twice)
    step(operator, twice, "note", text="Looking"), step(operator, twice, "take")
    assert seen(operator, twice) == old
    line(statement(), twice.payout_id, "250.50", kind="return")
    page = operator.post(f"{twice.get_absolute_url()}outcome/", WRITE_OFF | {"seen": old})
    assert "has changed" in page.text
    assert WRITE_OFF["reason"] in page.text
    assert not models.Discrepancy.objects.get().outcome


def test_of_two_outcomes_at_once_only_one_is_taken(twice, signed_in):
    people = [signed_in("operator", f"person-{number}") for number in range(4)]
    fields = WRITE_OFF | {"seen": seen(people[0], twice)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(in_thread(lambda person: person.post(f"{twice.get_absolute_url()}outcome/", fields)), people))
    assert twice.notes.get().author == models.Discrepancy.objects.get().decided_by


def test_with_approval_off_one_person_closes_it_but_not_what_was_proposed_before(twice, signed_in):
    approver, other = signed_in("approver"), discrepancy("returned", twice.payout_id)
    step(approver, twice, "outcome", **WRITE_OFF)
    models.Installation.objects.update(two_people=False)
    assert "their own" in step(approver, twice, "approve")
    assert step(approver, other, "outcome", **WRITE_OFF | {"amount": "250.50"}) == "Closed."
    assert "approval is switched off" in other.notes.get().text


@pytest.mark.parametrize(
    ("typed", "currency", "read"),
    [
        *((typed, "ZMW", "1250.50") for typed in ("1250.5", " 1,250.50 ", "1.250,50", "1 250,5")),
        ("1.250", "KWD", "1.250"),
        ("1,250", "ZMW", "1250.00"),
        ("2,000", "UGX", "2000"),
        ("1,250", "KWD", "a point before any decimals"),
        *((typed, "ZMW", "Give digits") for typed in ("-5", "1e3", "NaN", "5 USD", ".")),
        *((typed, "ZMW", "at most the 2,000.00 ZMW") for typed in ("0", "2000.01")),
        ("1.005", "ZMW", "ZMW has 2 decimals"),
        ("1.5", "UGX", "UGX has no decimals"),
        ("", "ZMW", "required"),
    ],
)
def test_an_amount_is_read_exactly_or_refused(typed, currency, read):
    form = OutcomeForm(
        WRITE_OFF | {"amount": typed}, discrepancy=models.Discrepancy(amount=Decimal(2000), currency=currency)
    )
    assert str(form.cleaned_data["amount"]) == read if form.is_valid() else read in form.errors["amount"][0]
