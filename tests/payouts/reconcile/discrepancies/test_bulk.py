"""One action on many discrepancies, at once or in the background."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import User
from django.db import OperationalError

from payouts import models
from payouts.jobs import worklist
from payouts.reconcile.discrepancies import actions, bulk
from payouts.reconcile.locks import partner_locked
from tests.support.desk import TIMEOUT, in_thread
from tests.support.discrepancies import (
    confirm,
    discrepancy,
    finish_discrepancy_actions,
    listed,
    previewed,
    statement,
    step,
    unknown,
)
from tests.support.wording import Saying

PAID = {"verdict": "paid"}


@pytest.fixture
def march(desk):
    desk.uncheckable()
    return statement()


@pytest.fixture
def five(march, monkeypatch):
    """Too many to do at once."""
    monkeypatch.setattr(bulk, "ROWS_AT_ONCE", 2)
    return [unknown(march) for _ in range(5)]


def test_explaining_in_bulk_touches_only_what_was_previewed_and_is_unchanged(desk, march, signed_in):
    operator, other = signed_in("operator"), signed_in("finance")
    kept, proposed = unknown(march), unknown(march)
    twice = discrepancy("paid_twice", *desk.watch(PAID))
    preview = previewed(operator, "explain")
    assert (preview["total"].count, preview["bulk"].left_out) == (2, 1)
    late = unknown(march)
    step(other, proposed, "outcome", outcome="written_off", amount="250.50", reason="Gone")
    assert "required" in confirm(operator, preview, reason=" ")
    said = confirm(operator, preview, reason="Ours")
    assert ("1 skipped" in said, "1 explained" in said) == (True, True)
    assert listed(operator, status="proposed") == [kept, proposed]
    preview = previewed(other, "approve")  # which leaves out their own
    assert confirm(other, preview).startswith("1 approved")
    assert listed(operator) == [twice, proposed, late]
    assert list(kept.notes.order_by("id").values_list("author", "action", "text")) == [
        ("operator", "outcome_proposed", Saying("Explained", "Ours")),
        ("finance", "outcome_approved", Saying("Explained", "operator")),
    ]
    assert models.AuditEntry.objects.get(action="discrepancy.outcome_approved").subject == str(kept)


def test_taking_takes_nothing_from_another_and_assigning_does(march, signed_in, monkeypatch):
    monkeypatch.setattr(bulk, "MAX_ROWS", 3)
    operator, finance, _ = signed_in("operator"), signed_in("finance"), signed_in("viewer")
    theirs, *rest = [unknown(march) for _ in range(5)]
    step(finance, theirs, "take")
    assert step(operator, theirs, "take") == Saying("finance has")
    preview = previewed(operator, "take")
    assert (preview["bulk"].left_out, preview["bulk"].beyond, confirm(operator, preview)) == (1, 1, Saying("3 taken"))
    assert listed(operator, owner="operator") == rest[:3]
    ticked = previewed(operator, "assign", only=[theirs.id, rest[0].id])
    assert "valid choice" in confirm(operator, ticked, owner="viewer")
    assert confirm(operator, ticked, owner="") == Saying("2 assigned")
    assert listed(operator, owner="null") == [theirs, rest[0], rest[3]]


def test_a_large_one_shows_its_progress_and_goes_on_after_a_crash_touching_each_once(five, signed_in, monkeypatch):
    operator, finance = signed_in("operator"), signed_in("finance")
    preview = previewed(operator, "assign")
    page, save = preview["bulk"].get_absolute_url(), models.DiscrepancyBulkAction.save
    assert confirm(operator, preview, owner="finance") == ""
    assert ("0 of 5" in operator.get(page).text, listed(operator, owner="finance")) == (True, [])

    def die_in_the_second_step(self, **options):
        if self.reached > 2:
            raise OperationalError
        save(self, **options)

    with monkeypatch.context() as patch:
        patch.setattr(models.DiscrepancyBulkAction, "save", die_in_the_second_step)
        with pytest.raises(OperationalError):
            finish_discrepancy_actions()
    assert ("2 of 5" in finance.get(page).text, listed(operator, owner="finance")) == (True, five[:2])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(in_thread(lambda _: finish_discrepancy_actions()), range(2)))
    assert (listed(operator, owner="finance"), models.DiscrepancyNote.objects.count()) == (five, 5)
    text = operator.get(page).text
    assert ("5 assigned" in text, "<progress" in text, "hx-get" in text) == (True, False, False)


def test_only_its_maker_confirms_a_preview_once_and_within_a_day(five, signed_in, skip_ahead):
    operator = signed_in("operator")
    preview, forgotten = previewed(operator, "assign"), previewed(operator, "take")
    assert "Only the person" in confirm(signed_in("finance"), preview, owner="finance")
    confirm(operator, preview, owner="operator")
    assert "already" in confirm(operator, preview, owner="finance")
    skip_ahead(days=2)
    finish_discrepancy_actions()
    assert listed(operator, owner="operator") == five
    assert operator.post(f"{forgotten['bulk'].get_absolute_url()}confirm/").status_code == 404


@pytest.mark.parametrize(("was_on", "is_on", "proposed"), [(True, False, 5), (False, True, 5), (False, False, 0)])
def test_it_takes_two_if_it_did_when_confirmed_or_does_when_it_runs(five, signed_in, was_on, is_on, proposed):
    operator, _ = signed_in("operator"), signed_in("finance")
    models.Installation.objects.update(two_people=was_on)
    confirm(operator, previewed(operator, "explain"), reason="Ours")
    models.Installation.objects.update(two_people=is_on)
    finish_discrepancy_actions()
    assert (len(listed(operator, status="proposed")), len(listed(operator, status="closed"))) == (
        proposed,
        5 - proposed,
    )


@pytest.mark.parametrize("loss", ["role", "account"])
def test_it_does_no_more_once_its_maker_has_lost_access(five, signed_in, monkeypatch, loss):
    monkeypatch.setattr(worklist, "TURN_SECONDS", 0)
    operator = signed_in("operator")
    confirm(operator, previewed(operator, "take"))
    bulk.advance_discrepancy_actions()
    operator.user.groups.clear() if loss == "role" else User.objects.update(is_active=False)
    finish_discrepancy_actions()
    assert (models.DiscrepancyBulkAction.objects.get().skipped, models.DiscrepancyNote.objects.count()) == (3, 2)


def test_approving_passes_over_an_outcome_that_was_proposed_afresh_while_it_waited(five, signed_in):
    operator, finance = signed_in("operator"), signed_in("finance")
    actions.explain(models.Discrepancy.objects.all(), "Ours", user=operator.user)
    confirm(finance, previewed(finance, "approve"))
    step(operator, five[0], "reject", reason="Not ours")
    step(operator, five[0], "outcome", outcome="written_off", amount="250.50", reason="Gone")
    finish_discrepancy_actions()
    assert (listed(finance, status="proposed"), models.DiscrepancyBulkAction.objects.get().applied) == (five[:1], 4)


def test_accepting_for_several_partners_waits_for_the_busy_one_and_keeps_no_other_locked(desk, march, signed_in):
    desk.uncheckable("other")
    for number, on in enumerate([march, statement("other")]):
        (payout_id,) = desk.watch(PAID, [number], partner=on.partner_id)
        unknown(on).suggestions.create(payout_id=payout_id, transfer_number=1, is_only=True)
    operator = signed_in("operator")
    preview = previewed(operator, "accept")
    with ThreadPoolExecutor(1) as pool:
        with partner_locked("other"):
            pool.submit(confirm, operator, preview).result()
            with partner_locked("main", wait_seconds=0):
                assert not models.Discrepancy.objects.exclude(closed_at=None).exists()
        pool.submit(in_thread(finish_discrepancy_actions)).result()
    assert sorted(models.StatementLine.objects.values_list("status", flat=True)) == ["matched"] * 2
    assert sorted(models.Discrepancy.objects.values_list("outcome", "decided_by", "reason")) == [
        ("explained", "operator", Saying(f"theirs-{number}")) for number in range(2)
    ]


def test_accepting_waits_for_an_import_and_still_takes_two(desk, march, signed_in):
    (payout_id,), operator, _ = desk.watch(TIMEOUT), signed_in("operator"), signed_in("finance")
    it = unknown(march)
    it.suggestions.create(payout_id=payout_id, transfer_number=1, is_only=True)
    preview = previewed(operator, "accept")
    with partner_locked("main"), ThreadPoolExecutor(1) as pool:
        pool.submit(in_thread(confirm), operator, preview).result()
        pool.submit(in_thread(bulk.advance_discrepancy_actions)).result()
    assert listed(operator, status="proposed") == []
    models.Installation.objects.update(two_people=False)
    finish_discrepancy_actions()
    assert (listed(operator, status="proposed"), desk.count("unsure")) == ([it], 1)
