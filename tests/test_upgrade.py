"""A database that release 0.1.0 wrote is migrated, is found whole, and has its open work carried on."""

import json
from collections import Counter
from contextlib import contextmanager
from datetime import datetime
from unittest.mock import patch

import msgspec
import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db.models import Sum
from django.test import Client

from partners.credentials import unseal
from partners.models import Route
from partners.sandbox.behaviour import Fault
from partners.sandbox.twins import TWINS
from payouts import models, store
from payouts.api.keys import PREFIX_CHARACTERS
from payouts.base import clock
from payouts.base.totals import Total
from payouts.dispatch.call_results import AccountCallResult
from payouts.policy import snapshot
from payouts.policy.facts import Reevaluate
from payouts.policy.states import State
from payouts.reconcile import jobs as statement_jobs
from payouts.reconcile.formats.table.layouts import StatementLayout
from payouts.reconcile.months.figures import MonthFigures
from payouts.recovery.jobs import process_recovery
from payouts.review.forms import ActionInput
from payouts.sla import rollup
from payouts.store import db, files
from project.devtools.harness import payout, wait_for
from project.running.schema import migrate
from tests.project.test_signing_in import code_for
from tests.support import batches, discrepancies, statements
from tests.support.desk import Desk
from tests.support.endpoint import delivering
from tests.support.person import Person
from tests.support.releases import Release, empty_database, key_columns, lost, rows_of, unread
from tests.support.sandbox import sandbox_of

RELEASE = Release("0.1.0")

# What a migration moves or changes on purpose: a table, `table.column` or `table.column.key`. Each has a function that
# is given each row that the release wrote, and says whether its meaning has been kept.
MIGRATED = {
    "payouts_installation.waiver_asked_by_id": lambda old: (
        now(models.Installation, old).waiver.asked_by_id == old["waiver_asked_by_id"]
    ),
    "payouts_transfer.evidence.stated.is_unproven": lambda old: (
        "is_unproven" not in old["evidence"].get("stated", {})
        or store.get(str(old["payout_id"])).transfer(old["number"]).evidence.statements.paid_at is not None
    ),
    "payouts_attachment.content": lambda old: rf"\x{files.content_of(old['id']).hex()}" == old["content"],
    "payouts_delivery.is_all_clear": lambda old: (
        old["is_all_clear"] == (now(models.AlertDelivery, old).news == "cleared")
    ),
    "payouts_apikey.read_only": lambda old: old["read_only"] != ("order" in now(models.ApiKey, old).scopes),
}

# The structs that read stored JSON. The rest is read as plain lists and dictionaries, by the pages opened below.
STRUCTS = {
    "payouts_payout.course": snapshot.ControlState,
    "payouts_payout.recipient": snapshot.Recipient,
    "payouts_transfer.evidence": snapshot.Evidence,
    "payouts_transfer.milestones": snapshot.Milestones,
    "payouts_batchrow.order": snapshot.Payout,
    "payouts_decision.old_recipient": snapshot.Recipient,
    "payouts_decision.new_recipient": snapshot.Recipient,
    "payouts_bulkaction.given": ActionInput,
    "payouts_bulkaction.included": Total,
    "payouts_bulkrow.given": ActionInput,
    "payouts_mapping.settings": StatementLayout,
    "payouts_statement.mapping": StatementLayout,
    "payouts_signoff.figures": MonthFigures,
    "payouts_balance.answer": AccountCallResult,
    **{f"payouts_connectiontest.{step}": AccountCallResult for step in ("credentials", "token", "status_check")},
}

# Where the open payouts end, with nobody's help. Every other stays as it was.
BY_THEMSELVES = dict.fromkeys(
    [
        *("queued", "within-daily-total", "file-approved", "sending-and-paid", "sending-and-lost", "pending"),
        *("unsure-and-paid", "unsure-and-lost", "sought-and-paid", "watched-pending", "decision-approved"),
    ],
    "paid",
)
# And once people have approved all that waits, and topped up the float.
WITH_PEOPLE = dict.fromkeys(
    [
        *("decision-proposed", "decision-repeated", "correction-proposed", "bulk-1", "bulk-2", "sought-and-new"),
        *("file-held-1", "file-held-2", "file-draft", "over-ceiling", "over-daily-total", "watched-unrecognised"),
        *("no-float", "waits-for-float", "dead-letter"),
    ],
    "paid",
) | {"bulk-decision": "dead_letter"}


@pytest.fixture
def database(django_db_setup, django_db_blocker, settings, skip_ahead):
    """The clock is set to a minute after the release stopped, so that today's date plays no part."""
    settings.SECRET_KEY, settings.ENCRYPTION_KEY = RELEASE.outside["secret_key"], RELEASE.outside["encryption_key"]
    settings.PASSWORD_HASHERS = [*settings.PASSWORD_HASHERS, "django.contrib.auth.hashers.PBKDF2PasswordHasher"]
    with django_db_blocker.unblock(), empty_database():
        skip_ahead(seconds=(RELEASE.written_at - clock.now()).total_seconds() + 60)
        yield


@contextmanager
def working(sandbox):
    desk = Desk(sandbox)
    desk.start()
    try:
        yield desk
    finally:
        desk.stop()


def now(model, old):
    return model.objects.get(pk=old[model._meta.pk.column])


def person(name):
    return Person(User.objects.get(username=name))


def api(key):
    return Client(headers={"Authorization": f"Bearer {RELEASE.outside['keys'][key]}"})


def id_of(reference):
    return str(models.Payout.objects.get(reference=reference).id)


def states():
    return dict(models.Payout.objects.values_list("reference", "state"))


def wait_until(expected):
    try:
        wait_for(lambda: process_recovery() or states() == expected, every=0.1)
    except TimeoutError:
        assert states() == expected


def payments(books):
    """How often each account has been paid."""
    return Counter(each.account for one in books.values() for each in one.entries.values() if each.status == "paid")


def account_of(reference):
    return models.Payout.objects.get(reference=reference).recipient["account"].removeprefix("+")


def test_the_database_is_whole_after_its_migrations(database, sandbox):
    RELEASE.load(sandbox)
    db.execute(  # the release wrote neither evidence of several parts, nor any that was purged
        "INSERT INTO payouts_attachment VALUES (gen_random_uuid(), 'scan.pdf', '', $1, false), "
        "(gen_random_uuid(), 'purged.pdf', '', '', true)",
        [b"a" * files.PART_BYTES + b"the end"],
    )
    before = rows_of(tables := key_columns())
    assert [table for table, rows in before.items() if not rows] == []
    assert {row["state"] for row in before["payouts_payout"].values()} >= set(State)
    migrate()
    files.delete_unused()  # the release's files are old enough, so any that it overlooks is lost
    after = rows_of(tables)

    changed = {
        path for table, rows in before.items() for key in rows for path in lost(rows[key], after[table].get(key), table)
    }
    assert {path for path in changed if not any(f"{path}.".startswith(f"{each}.") for each in MIGRATED)} == set()
    for path, is_kept in MIGRATED.items():
        assert [old for old in before[path.partition(".")[0]].values() if not is_kept(old)] == [], path

    for path, struct in STRUCTS.items():
        table, column = path.split(".")
        values = [row[column] for row in after[table].values() if row[column] not in (None, "")]
        stored = [json.loads(value) if isinstance(value, str) else value for value in values]
        assert stored, path
        assert {each for value in stored for each in unread(value, struct, path)} == set()
    cells = (str(value) for rows in after.values() for row in rows.values() for value in row.values())
    assert len([unseal(cell) for cell in cells if cell.startswith("gAAAAA")]) > 10

    find_the_networks_of_old_payouts()
    find_old_payouts_by_amount_and_ticket()
    look_at_every_page()
    sign_in_and_use_the_keys()
    look_at_every_payout_again()


def find_the_networks_of_old_payouts():
    def totals():
        sums = models.SlaSum.objects.values_list("measure", "span", "partner", "start", "country", "currency", "key")
        return {tuple(key): total for *key, total in sums.annotate(all=Sum("total")) if total}

    def attempts(**query):
        reply = api("read_only").get("/api/v1/sla", query | {"since": "2025-01-01T00:00:00Z"})
        return sum(each["attempts"] for each in reply.json()["results"]) if reply.status_code == 200 else None

    rollup.count_changes()
    before, in_all = totals(), attempts()
    assert attempts(provider="mtn") is None
    assert "being sorted by network" in Person(User.objects.create_superuser("early")).get("/sla/").text
    with patch.object(rollup, "BATCH", 40):
        while rollup.find_networks_step():
            assert totals() == before
    assert totals() == before
    assert attempts(provider="MTN") == attempts(provider="mtn") > 0
    assert attempts(provider="mtn") + attempts(provider="-") == in_all


def find_old_payouts_by_amount_and_ticket():
    found = api("read_only").get("/api/v1/payouts", {"min_amount": 0, "limit": 1000}).json()["results"]
    assert {each["reference"] for each in found} == set(states())
    assert models.PayoutCase.objects.get(ticket="T-7").is_waiting


def look_at_every_page():
    paths = ["/", "/payouts/", "/unsure/", "/dead-letters/", "/held/", "/approvals/", "/partners/momo/", "/recovery/"]
    paths += ["/partners/", "/partners/replies/", "/partners/momo/connection/", "/webhooks/", "/audit/", "/alerts/"]
    paths += ["/sla/", "/discrepancies/", "/reconciliation/", "/reconciliation/mappings/"]
    paths += [f"/reconciliation/months/2025-05/bank/ZMW/{file}" for file in ("", "summary.csv")]
    for name in ("Payout", "Statement", "Discrepancy", "Batch", "BulkAction", "Alert", "SlaReport"):
        paths += [each.get_absolute_url() for each in getattr(models, name).objects.all()]
    paths += [each.get_absolute_url() for each in models.Attachment.objects.filter(purged=False)]
    reader = Person(User.objects.create_superuser("reader"))
    assert [path for path in paths if reader.get(path, follow=True).status_code != 200] == []
    file = f"{models.Statement.objects.get(name='portal.csv').get_absolute_url()}file/"
    assert reader.get(file).getvalue().startswith(b"Booked;Beleg;")


def sign_in_and_use_the_keys():
    browser = Client()
    assert browser.post("/login/", {"username": "amani", "password": RELEASE.outside["password"]}).status_code == 302
    assert browser.get("/payouts/").status_code == 302
    browser.post("/login/code/", {"code": code_for(RELEASE.outside["authenticator"])})
    assert browser.get("/payouts/").status_code == 200

    def order(key, number, **changes):
        return api(key).post("/api/v1/payouts", payout(number, "new") | changes, "application/json")

    keys = ("full", "read_only", "revoked")
    assert [api(key).get("/api/v1/payouts").status_code for key in keys] == [200, 200, 401]
    assert [order(key, 1).status_code for key in keys] == [201, 403, 401]
    assert api("read_only").get("/metrics").status_code == 200
    assert order("full", int(account_of("queued")[-7:]), reference="queued").status_code == 200
    assert order("full", 2, amount="5000.01").json()["reason"] == "over_ceiling"
    # It has ordered 500 of its 600 today.
    assert order("limited", 3, amount="100").json()["state"] == "queued"
    assert order("limited", 4, amount="0.01").json()["reason"] == "over_daily_total"


def look_at_every_payout_again():
    """Today's policy, given the release's evidence and statements, comes to the same and tells no caller anything."""
    settled = models.Payout.objects.exclude(state="sending")
    told = models.Event.objects.filter(payload__isnull=False, payout__in=list(settled))
    # The release closed an unknown line on a write-off of 1.00, and its other 249.50 opens again.
    before = states(), told.count(), sorted([*statements.open_discrepancies(), "unknown_line"])
    for each in settled:
        store.apply(str(each.id), Reevaluate())
    statement_jobs.sweep()
    assert (states(), told.count(), statements.open_discrepancies()) == before


def test_a_key_that_a_struct_no_longer_reads_is_noticed():
    class Renamed(snapshot.Evidence):
        paid_at: datetime | None = msgspec.field(default=None, name="settled_at")

    stored = {"paid_at": "2025-06-16T09:00:00Z", "returned": False, "stated": {"lines": 1}}
    assert list(unread(stored, snapshot.Evidence, "evidence")) == []
    assert list(unread(stored, Renamed, "evidence")) == ["evidence.paid_at"]
    assert list(unread({"stated": {"rows": 1}}, snapshot.Evidence, "evidence")) == ["evidence.stated.rows"]


def test_open_work_is_carried_on(database):
    books = RELEASE.vendors_books()
    books["closed"].behaviour.checks.chances = {Fault.DOWN: 1}
    books["dry"].behaviour.balance = 100
    with sandbox_of(TWINS.values(), books) as sandbox:
        RELEASE.load(sandbox)
        migrate()
        before, paid_before = states(), payments(books)
        with working(sandbox), delivering():
            wait_until(before | BY_THEMSELVES)
            assert not models.Installation.objects.get().is_recovering
            books["dry"].behaviour.balance = 100_000
            approve_all_that_waits()
            wait_until(before | BY_THEMSELVES | WITH_PEOPLE)
            delivered = models.Webhook.objects.filter(state="delivered")
            wait_for(delivered.filter(payout__reference="cancelled").exists)

    sent = {"queued", "within-daily-total", "file-approved", "sending-and-lost", "unsure-and-lost", *WITH_PEOPLE}
    sent -= {"decision-proposed", "decision-repeated", "bulk-decision", "watched-unrecognised"}
    assert payments(books) == paid_before + Counter(map(account_of, sent))
    assert set(payments(books).values()) == {1}
    assert account_of("correction-proposed") == "260760000999"


def approve_all_that_waits():
    operator, approver = person("operator"), person("approver")
    for reference in ("decision-proposed", "decision-repeated", "correction-proposed"):
        approver.press(id_of(reference), "approve")
    for reference in ("over-ceiling", "over-daily-total"):
        approver.press(id_of(reference), "release")
    for reference in ("no-float", "dead-letter"):
        operator.press(id_of(reference), "retry")
    for bulk in models.BulkAction.objects.filter(state="proposed"):
        approver.go_on(bulk.get_absolute_url(), "approve")
    batches.go_on(operator, models.Batch.objects.get(state="draft").get_absolute_url(), "submit")
    for batch in models.Batch.objects.filter(state="held"):
        batches.go_on(approver, batch.get_absolute_url(), "approve")

    for proposal in models.Proposal.objects.filter(state="proposed"):
        assert "Approved" in approver.submit(f"{proposal.get_absolute_url()}approve/")
    assert Route.objects.get(partner="momo").priority == 9

    discrepancies.step(approver, twice := models.Discrepancy.objects.get(kind="paid_twice"), "approve")
    assert (twice.postings.get().kind, twice.posted, twice.open_amount) == ("written_off", 100, twice.amount - 100)
    earlier = models.Posting.objects.get(finding__kind="unknown_line")
    assert (earlier.kind, earlier.amount, earlier.finding.posted, earlier.reason) == ("written_off", 1, 1, "Not ours")

    person("administrator").post("/approvals/switch-off/agree/")  # who asked for it
    assert models.Installation.objects.get().two_people
    approver.post("/approvals/switch-off/agree/")
    assert not models.Installation.objects.get().two_people


def test_a_backup_is_restored_and_nobody_is_paid_twice(database, skip_ahead):
    """The release went on paying after it wrote the backup."""
    books = RELEASE.vendors_books(later=True)
    books["dry"].behaviour.balance = 100
    last_account = max(each.account for each in books["main"].entries.values())
    with sandbox_of(TWINS.values(), books) as sandbox:
        call_command("restore", RELEASE.folder / "backup.dump")
        RELEASE.move_to(sandbox)
        installation, before, paid_before = models.Installation.objects.get(), states(), payments(books)
        assert (installation.is_recovering, installation.paused) == (True, True)

        call_command("confirmapikey", RELEASE.outside["keys"]["full"][:PREFIX_CHARACTERS])
        repeated = payout(int(last_account[-7:])) | {"reference": "ordered-after-the-backup"}
        assert api("full").post("/api/v1/payouts", repeated, "application/json").status_code == 201
        person("administrator").post("/sending/resume/", {"reason": "All is back"})
        skip_ahead(minutes=1)  # by when nothing is still on its way to a partner
        with working(sandbox):
            wait_until(before | BY_THEMSELVES | dict.fromkeys(["sought-and-new", repeated["reference"]], "paid"))
    assert payments(books) == paid_before + Counter([account_of("sought-and-new")])
    assert set(payments(books).values()) == {1}
