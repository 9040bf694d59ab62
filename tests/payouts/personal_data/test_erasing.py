import io
import json
from uuid import uuid4

import pytest
from django.core.management import CommandError, call_command
from django.db import IntegrityError

from payouts import models, store
from payouts.base import clock
from payouts.history.withdrawal import obstacle_to_withdrawing
from payouts.jobs import retention
from payouts.personal_data.by_age import erase_by_age
from payouts.personal_data.erasing import carry_out_erasures
from payouts.personal_data.redaction import Redactor, name_pattern, number_pattern
from payouts.policy.facts import Propose, Retry
from payouts.policy.snapshot import OpenDecision
from payouts.policy.states import DecisionKind
from payouts.store import db
from project.devtools.harness import payout
from tests.support import history, statements
from tests.support.admin import approve_what_waits
from tests.support.batches import as_csv, finish_batches, go_on, held_file, line
from tests.support.claims import give_company, recall
from tests.support.desk import NO_ACCOUNT, TIMEOUT, observation
from tests.support.discrepancies import discrepancy
from tests.support.ledger import book, charge, post_entries
from tests.support.reports import status_table
from tests.support.statements import days_ago, import_file, row
from tests.support.story import Story

NAME, ACCOUNT, LOCAL = "Zawadi Kasongo", "+260769876543", "076 987 6543"
WORDS = f"For KASONGO Zawadi on {LOCAL}"
TRACES = r"zawadi|kasongo|7\D?6\D?9\D?8\D?7\D?6\D?5\D?4\D?3"
PAID = {"status": 200, "body": json.dumps({"status": "FOUND", "data": {"status": "COMPLETED", "note": WORDS}})}
_COLUMNS = """
    SELECT table_name, column_name, data_type FROM information_schema.columns WHERE table_schema = 'public'
        AND data_type IN ('text', 'character varying', 'json', 'jsonb', 'ARRAY', 'bytea')"""


def traces():
    """Every column of every table that has the name or the number."""
    searches = [
        f"""SELECT '{table}.{column}' WHERE EXISTS (SELECT FROM {table} WHERE
            {f'''encode("{column}", 'escape')''' if kind == "bytea" else f'"{column}"::text'} COLLATE "C" ~* $1)"""
        for table, column, kind in db.execute(_COLUMNS)
    ]
    return {found.removeprefix("payouts_") for (found,) in db.execute(" UNION ALL ".join(searches), [TRACES])}


def run(command="erase", *more, account=ACCOUNT):
    call_command(command, "--account", account, *more, stdout=(out := io.StringIO()))
    return out.getvalue()


def theirs(number, prefix="theirs"):
    given = payout(number, prefix)
    recipient = given["recipient"] | {"name": NAME, "account": ACCOUNT}
    return given | {"recipient": recipient, "narration": "Zawadi", "metadata": {"for": WORDS}}


def watch(desk, number, reply=PAID, kind="check", ago=10):
    seen = {"number": number, "payout": theirs(number), "at": days_ago(ago)}
    sent = [observation(**seen)] if kind == "check" else []
    return desk.observe(*sent, observation(kind, reply, **seen))[-1]["payout"]["id"]


def import_lines(*rows, name="statement.csv", description=WORDS):
    lines = [each | {"account": ACCOUNT, "description": description} for each in rows]
    return import_file(as_csv(*lines), name=name, is_partial=True)


def plant_in_notes(payout_id):
    now = clock.now()
    for of in (payout_id, None):
        finding = discrepancy("amount_mismatch", of, reason=WORDS, outcome="explained", closed_at=now)
        finding.notes.create(at=now, text=WORDS)
        finding.postings.create(kind="written_off", amount=1, day=now, posted_at=now, reason=WORDS)
        alert = models.Alert.objects.create(key=str(of), payout_id=of, message=WORDS, opened_at=now)
        models.AlertNote.objects.create(alert=alert, at=now, text=WORDS)
    correction = models.Decision.objects.get()
    correction.id, correction.payout_id = uuid4(), payout_id
    correction.old_recipient = correction.new_recipient = theirs(1)["recipient"]
    correction.save(force_insert=True)


def books():
    return [
        list(model.objects.order_by("pk").values_list(*columns))
        for model, columns in (
            (models.Payout, ["reference", "amount", "currency", "state"]),
            (models.StatementLine, ["amount", "fee", "status", "payout"]),
            (models.LedgerEntry, ["amount", "type", "counts"]),
            (models.Event, ["type", "at", "feed_position"]),
            (models.Call, ["verdict", "code"]),
            (models.Discrepancy, ["kind", "amount", "closed_at"]),
        )
    ]


def test_a_person_who_is_everywhere_is_left_only_in_original_files(desk, signed_in):
    desk.partner()
    operator, approver = signed_in("operator"), signed_in("approver")
    go_on(approver, held_file(operator, line(name=NAME, account=ACCOUNT), name=f"{NAME}.csv"), "approve")
    desk.wait(models.Payout.objects.get().id, "paid")
    paid, corrected = watch(desk, 1), watch(desk, 2, NO_ACCOUNT, "send")
    (bystander,) = statements.sent(desk, numbers=[3])
    operator.press(paid, "note", reason=WORDS)
    operator.press(corrected, "paid_outside", reason=WORDS, evidence=WORDS, partner_reference="R1")
    approver.press(corrected, "approve")
    desk.wait(corrected, "paid")
    plant_in_notes(paid)
    operator.go_on(operator.preview("/payouts/bulk/?q=%2B260769876543", action="note"), "confirm", reason=WORDS)
    operator.post("/views/save/", {"path": "/payouts/", "name": NAME, "query": "q=076+987+6543"})
    operator.table("/payouts/export.csv", q=NAME)
    history.load(history.past(4, "failed", name=NAME, account=ACCOUNT, error="unrecognised", error_text=WORDS))
    import_lines(row(1))
    import_file(status_table((1, f"ACSC,,{WORDS}")), name="report.csv")
    post_entries(desk, charge(1, description=WORDS), charge("nobody", description=WORDS))
    before, planted, other = books(), traces(), desk.payout(bystander)
    assert {each.partition(".")[0] for each in planted} >= {
        *("payout", "transfer", "event", "call", "searchterm", "decision", "line", "status", "ledgerentry"),
        *("batch", "batchrow", "bulkaction", "savedview", "auditentry", "filepart", "posting", "alertnote"),
    }

    exported = json.loads(run("exportperson", account=LOCAL))
    assert (exported["names"], len(exported["records"]["Payouts"])) == ([NAME], 4)
    assert exported["records"]["Statement lines"][0]["amount"].startswith("-250.5")
    foreseen = run("erase", "--dry-run")
    assert traces() == planted
    said = run(account=LOCAL)

    assert said == foreseen.replace("Would erase", "Erased")
    assert "Payouts: 4" in said
    assert "(statement.csv): It is the partner's original file" in said
    assert traces() == {"filepart.content"}
    assert (books(), desk.payout(bystander)) == (before, other)
    assert not models.Facets.objects.filter(ending="3456")
    assert models.AuditEntry.objects.filter(action="personal_data.log_redacted")
    assert len(set(models.AuditEntry.objects.filter(subject__startswith="Person ").values_list("subject"))) == 1
    for each in models.Payout.objects.filter(control__has_key="erased_at"):
        assert "personal data was erased" in operator.get(each.get_absolute_url()).text
    assert "Erased the name" not in run()


def test_nothing_is_paid_twice_or_brought_back(desk):
    desk.partner()
    order = theirs(9, "ours")
    ordered = desk.post("/payouts", order).json()["id"]
    desk.wait(ordered, "paid")
    watch(desk, 1)
    old = history.past(4, "failed", name=NAME, account=ACCOUNT, error="unrecognised", error_text=WORDS)
    load = history.load(old)
    import_lines(row(1))
    run()
    before = books()

    again = desk.post("/payouts", order)
    assert (again.status_code, again.json()["id"], again.json()["recipient"]["account"]) == (200, ordered, "")
    assert desk.post("/payouts", order | {"recipient": payout(1)["recipient"]}).status_code == 409
    assert "has been erased" in obstacle_to_withdrawing(load)
    assert history.load(old).tally.counts["new"] == 0
    import_lines(row(1), name="overlap.csv", description="Zawadi")
    assert books() == before

    late = {"body": json.dumps({"payoutId": row(1)["reference"], "status": "COMPLETED", "note": WORDS})}
    assert desk.observe(observation("callback", late, payout=theirs(1), authenticated=True))[0]["status"] == 201
    reference = store.get(ordered).transfers[0].reference
    import_lines(row(reference=reference, ago=0))
    assert (models.StatementLine.objects.filter(status="matched").count(), desk.count("paid")) == (2, 2)
    assert traces() == {"filepart.content"}

    book(desk, charge(1, description=WORDS))
    desk.observe(observation("check", PAID, number=4, payout=theirs(4)))
    assert desk.count("paid") == 3
    assert "call.body" in traces()  # it is the evidence of a payment that nobody expected
    erase_by_age()
    assert "ledgerentry.description" not in traces()


def test_a_label_that_has_paid_an_erased_person_pays_nobody_again(desk, signed_in, tmp_path):
    desk.partner()
    operator, wage = signed_in("operator"), line(name=NAME, account=ACCOUNT, staff_id="7")
    del wage["reference"]
    (file := tmp_path / "wages.csv").write_bytes(as_csv(wage))
    call_command("importbatch", str(file), "--label", "wages", "--user", operator.user.username)
    finish_batches()
    go_on(signed_in("approver"), models.Batch.objects.get().get_absolute_url(), "approve")
    desk.wait(models.Payout.objects.get().id, "paid")
    run()
    file.write_bytes(as_csv(wage | {"staff_id": "8"}))
    with pytest.raises(CommandError, match="who is left to pay"):
        call_command("importbatch", str(file), "--label", "wages")


def test_what_must_be_kept_is_listed_and_guarded(desk, signed_in):
    desk.partner()
    give_company()
    unsure, recalled, paid = watch(desk, 1, TIMEOUT, "send"), watch(desk, 2), watch(desk, 3)
    recall(signed_in("operator"), recalled)
    statements.sent(desk, numbers=[4], payout=payout(4, "theirs") | {"sender": {"phone": ACCOUNT}})
    import_lines(row(reference="unheard-of"))
    said = run()
    assert "Payout theirs-1: It is not finished." in said
    assert "Payout theirs-2: A claim or a recall about it is open." in said
    assert "Payout theirs-4: It is another person's payout" in said
    assert "Row 2 of statement" in said
    assert [desk.payout(each)["recipient"]["account"] for each in (unsure, recalled, paid)] == [ACCOUNT, ACCOUNT, ""]

    events, payouts = models.Event.objects.filter, models.Payout.objects.filter
    for change in (
        lambda: events(payout=unsure).update(note="[erased]"),
        lambda: events(payout=paid).update(note="It never happened"),
        lambda: events(payout=paid).update(payload={"payout": {}}),
        lambda: events(payout=paid).update(payload=None),
        lambda: models.Transfer.objects.filter(payout=unsure).update(account=""),
        lambda: models.Transfer.objects.filter(payout=paid).update(account=ACCOUNT),
        lambda: models.Call.objects.filter(payout=paid).update(verdict="failed"),
        lambda: models.AuditEntry.objects.filter(payout=None).exclude(detail="").update(detail="[erased]"),
        lambda: payouts(id=paid).update(control={}),
        lambda: payouts(id=paid).update(send_at=clock.now()),
        lambda: payouts(id=unsure).update(control={"erased_at": "2027-01-01T00:00:00Z"}),
    ):
        with pytest.raises(IntegrityError):
            change()


def test_in_the_browser_it_takes_two_people_and_a_legal_hold_stops_it(desk, signed_in):
    desk.partner()
    watch(desk, 1)
    admin, approver, page = signed_in("administrator"), signed_in("approver"), "/personal-data/"
    approver.get("/search/", {"q": LOCAL})
    assert models.AuditEntry.objects.get(action="personal_data.looked_up").actor == approver.user.username
    assert "Give one whole" in admin.submit(page, account=NAME)
    assert NAME in admin.post(page, {"account": LOCAL}).text
    assert json.loads(admin.post(page, {"account": LOCAL, "step": "export"}).text)["names"] == [NAME]
    admin.post(page, {"account": LOCAL, "step": "erase", "reason": WORDS})
    erasing = models.Proposal.objects.get().get_absolute_url()
    assert NAME in approver.get(erasing).text
    assert "their own" in admin.submit(f"{erasing}approve/")

    admin.post(page, {"account": ACCOUNT, "step": "hold", "reason": WORDS})
    assert "legal hold" in approver.submit(f"{erasing}approve/")
    assert "legal hold" in run()
    lifting = admin.post(f"{page}holds/{models.LegalHold.objects.get().pk}/lift/", {"reason": WORDS}).url
    approver.post(f"{lifting}approve/")
    assert "payout.recipient" in traces()
    approve_what_waits(approver)
    carry_out_erasures()
    assert traces() == set()
    assert "Erased from" in admin.get(f"{page}erasures/{models.Erasure.objects.latest('pk').pk}/").text
    logged = models.AuditEntry.objects.filter(actor=admin.user).values_list("action", flat=True)
    assert {f"personal_data.{each}" for each in ("looked_up", "exported", "hold_placed", "erased")} <= set(logged)


def test_payouts_are_erased_by_age_only_once_two_people_set_that(desk, signed_in, skip_ahead):
    desk.partner()
    watch(desk, 1, ago=100), watch(desk, 2, ago=80), watch(desk, 3, TIMEOUT, "send", ago=100)
    statements.sent(desk, numbers=[4], ago=100)
    admin = signed_in("administrator")
    admin.post("/personal-data/", {"account": "0760000004", "step": "hold", "reason": "Case 12"})
    approver, erased = signed_in("approver"), models.Payout.objects.filter(recipient__account="")
    admin.post("/admin/security/", {"keep_replies_days": 7, "keep_personal_data_days": 90})
    erase_by_age()
    assert not erased.exists()
    approve_what_waits(approver)
    erase_by_age()
    assert [each.reference for each in erased.all()] == ["theirs-1"]
    skip_ahead(days=11)
    erase_by_age()
    retention.purge()
    assert sorted(each.reference for each in erased.all()) == ["theirs-1", "theirs-2"]
    assert not models.Call.objects.filter(payout__reference="theirs-4", purged=True)


def test_a_number_that_is_not_one_account_is_refused(desk):
    desk.partner()
    watch(desk, 1)
    kenyan = theirs(2) | {"recipient": theirs(2)["recipient"] | {"account": "+254769876543", "country": "KE"}}
    statements.sent(desk, numbers=[2], payout=kenyan)
    for typed in ("", "•••6543", "543", NAME, LOCAL):
        with pytest.raises(CommandError):
            run(account=typed)
    run()
    assert models.Payout.objects.exclude(recipient__account="").get().reference == "theirs-2"


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("To +260 76 987-6543.", "To [erased]."),
        ("q=%2B260769876543&x=0769876543", "q=[erased]&x=[erased]"),
        ("KASONGO, Zawadi and Zawadi Phiri", "[erased] and Zawadi Phiri"),
        ("17698765430 and +254769876543", "17698765430 and +254769876543"),
    ],
)
def test_free_text_loses_the_person_and_nobody_else(text, left):
    assert Redactor(number_pattern([ACCOUNT]), name_pattern([NAME]))(text) == left


@pytest.mark.parametrize("is_erased", [False, True])
def test_an_erased_payout_that_turns_out_unpaid_is_never_sent_again(is_erased):
    story = Story().send("unknown", "timeout").statements("payment")
    story.payout.control.erased_at = story.now if is_erased else None
    story.statements().check("failed", "transient")
    assert (story.state, story.payout.send_at) == ("dead_letter", None)
    proposal = Propose(OpenDecision(id="d", kind=DecisionKind.SEND_AGAIN, proposed_by="one"))
    if is_erased:
        assert "was erased" in story.refusal(Retry("one"))
        assert "was erased" in story.refusal(proposal)
    else:
        assert story.tell(proposal).payout.control.decision
