"""Erasing one person leaves other people, and the books, as they were."""

import json

import pytest
from django.core.management import CommandError

from payouts import models
from payouts.personal_data import places
from payouts.personal_data.by_age import erase_by_age
from payouts.personal_data.erasing import carry_out_erasures
from payouts.personal_data.redaction import Redactor
from tests.payouts.personal_data.test_erasing import ACCOUNT, NAME, WORDS, import_lines, run, theirs, watch
from tests.support import statements
from tests.support.admin import approve_what_waits
from tests.support.batches import go_on, held_file, line
from tests.support.desk import NO_ACCOUNT, observation
from tests.support.discrepancies import step
from tests.support.person import GROUNDS
from tests.support.statements import row

PAGE = "/personal-data/"


def test_two_banks_give_one_number_to_two_people(desk, signed_in):
    desk.partner()
    number = "0123456789"
    for at, (name, bank) in enumerate([(NAME, "zanaco"), ("Mary Phiri", "absa"), ("M. Phiri", "ABSA")], 1):
        recipient = {"name": name, "country": "ZM", "method": "bank", "account": number, "provider": bank}
        statements.sent(desk, numbers=[at], payout=theirs(at) | {"recipient": recipient})
    for more in ([], ["--name", "Nobody Known"]):
        with pytest.raises(CommandError, match="name"):
            run("erase", *more, account=number)
    assert "Phiri" not in run("exportperson", "--name", NAME, account=number)
    assert len(json.loads(run("exportperson", "--name", "phiri mary", account=number))["records"]["Payouts"]) == 2

    admin, given = signed_in("administrator"), {"account": number, "name": NAME}
    approver, shown = signed_in("approver"), admin.post(PAGE, given).text
    assert shown.count(f'name="name" value="{NAME}"') == shown.count('name="account"')
    admin.post(PAGE, given | {"step": "erase", "reason": "She asked"})
    approve_what_waits(approver)
    carry_out_erasures()
    assert [each.reference for each in models.Payout.objects.filter(recipient__account="")] == ["theirs-1"]


def test_an_export_leaves_out_the_other_recipient_of_a_corrected_payout(desk, signed_in):
    desk.uncheckable()
    (payout_id,) = desk.watch(NO_ACCOUNT)
    signed_in("operator").press(payout_id, "correct_recipient", name="Grace Tembo", account="0760000999", **GROUNDS)
    signed_in("approver").press(payout_id, "approve")
    both = ("Amani Mfano", "760000001", "Grace Tembo", "760000999")
    for account, own in [("+260760000001", both[:2]), ("+260760000999", both[2:])]:
        exported = run("exportperson", account=account)
        assert tuple(each for each in both if each in exported) == own


def test_a_search_through_the_api_is_in_the_audit_log(desk):
    desk.uncheckable()
    desk.watch(NO_ACCOUNT)
    for typed in ("0760000001", "0760000002", "theirs-1"):
        desk.get("/payouts", q=typed)
    (entry,) = models.AuditEntry.objects.filter(action="personal_data.looked_up")
    assert "tests" in entry.actor
    assert "760000001" not in entry.subject + entry.detail


def test_a_line_that_was_matched_by_hand_is_not_counted_again(desk, signed_in):
    desk.partner()
    watch(desk, 1)
    line = row(1, reference="typed-at-the-bank")
    import_lines(line)
    unknown = models.Discrepancy.objects.get(line_number=1)
    step(signed_in("finance"), unknown, "accept", suggestion=unknown.suggestions.get().id)
    assert "Statement lines: 1" in run()
    import_lines(line, row(reference="another", ago=9), name="overlap.csv")
    assert models.StatementLine.objects.count() == 2


def test_a_note_about_two_payouts_loses_both_names():
    (notes,) = (each for each in places.PLACES if each.model is models.ClaimNote)
    rows = [places.PlaceRow("(0,1)", None, name, {"text": "Mary and Zawadi"}, {}) for name in ("Mary", "Zawadi")]
    changes = places.changes_in(notes, rows, lambda row: Redactor(row.reference))
    assert changes == {"(0,1)": {"text": "[erased] and [erased]"}}


def test_the_reason_for_lifting_a_hold_names_nobody_in_the_audit_log(desk, signed_in):
    desk.partner()
    watch(desk, 1)
    admin, approver = signed_in("administrator"), signed_in("approver")
    admin.post(PAGE, {"account": ACCOUNT, "step": "hold", "reason": WORDS})
    admin.post(f"{PAGE}holds/{models.LegalHold.objects.get().pk}/lift/", {"reason": WORDS})
    assert "For [erased] on [erased]" in models.AuditEntry.objects.get(action="proposal.proposed").detail
    assert "Dropped" in approver.submit(f"{models.Proposal.objects.get().get_absolute_url()}reject/", reason=WORDS)
    assert "Zawadi" not in models.AuditEntry.objects.get(action="proposal.rejected").detail


def test_a_later_file_that_differs_from_an_erased_payout_loses_the_person_too(desk, signed_in):
    desk.partner()
    operator, wages = signed_in("operator"), line(name=NAME, account=ACCOUNT)
    go_on(signed_in("approver"), held_file(operator, wages), "approve")
    desk.wait(models.Payout.objects.get().id, "paid")
    run()
    held_file(operator, wages | {"amount": "300"}, line(2))
    named = models.BatchRow.objects.filter(name=NAME)
    assert named.exists()
    erase_by_age()
    assert not named.exists()


def test_a_late_reply_that_nobody_can_read_waits_for_a_rule(desk, skip_ahead):
    desk.uncheckable()
    statements.sent(desk, payout=theirs(1))
    run()
    late = {"body": json.dumps({"payoutId": row(1)["reference"], "status": "SENT_BACK", "note": WORDS})}
    desk.observe(observation("callback", late, payout=theirs(1), authenticated=True))
    unread = models.Call.objects.filter(body__contains="SENT_BACK", reply_group__isnull=False)
    erase_by_age()
    assert unread.exists()
    skip_ahead(days=31)
    erase_by_age()
    assert not models.Call.objects.exclude(body="")
