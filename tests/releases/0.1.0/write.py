"""Writes the files beside it, with the code of release 0.1.0. `../README.md` says how to run it."""

import atexit
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from unittest import mock

import django
import msgspec

HERE = Path(__file__).resolve().parent
COMMIT = "1e4b077"
BEGAN_AT = datetime(2025, 6, 16, 9, tzinfo=UTC)
SECRETS = {  # they guard nothing but this database
    "secret_key": "a throwaway key for the database of release 0.1.0",
    "encryption_key": "YSB0aHJvd2F3YXkga2V5IGZvciByZWxlYXNlIDAuMS4=",
    "password": "a long and odd password",
}

if not subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).startswith(COMMIT):
    sys.exit(f"Run this in a checkout of {COMMIT}.")
sys.path.insert(0, str(Path.cwd()))
for variable in ("DATABASE_URL", "REDIS_URL", "PAYOUTDESK_URL"):
    os.environ.pop(variable, None)
os.environ |= {f"PAYOUTDESK_{name.upper()}": SECRETS[name] for name in ("secret_key", "encryption_key")}
os.environ |= {"PAYOUTDESK_HOME": tempfile.mkdtemp(), "DJANGO_SETTINGS_MODULE": "project.settings"}
os.environ["PAYOUTDESK_LOG_LEVEL"] = "error"
atexit.register(shutil.rmtree, os.environ["PAYOUTDESK_HOME"])
django.setup()

from django.contrib.auth.models import Group, Permission, User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.test.utils import setup_test_environment

from partners import credentials
from partners.models import MaintenanceWindow
from partners.readings import CallKind
from partners.sandbox.books import Books, Entry
from partners.sandbox.server import serving
from partners.sandbox.twins import TWINS
from payouts import clock, models, purging, store
from payouts.alerts.delivering import deliver_alerts
from payouts.alerts.jobs import tend_alerts, tend_floats
from payouts.api.keys import create_key
from payouts.directory import load_directory
from payouts.intake.observation_files import import_observations
from payouts.monitoring.heartbeats import Heart
from payouts.policy import snapshot
from payouts.policy.facts import Due
from payouts.policy.references import derive_references
from payouts.reconcile import jobs as statement_jobs
from payouts.recovery.jobs import tend_recovery
from payouts.sla.counting import count_changes
from project.harness import payout, wait_for
from project.running.schema import migrate
from project.running.servers import postgres_program, private_servers
from tests import test_signing_in as signing_in
from tests.support import batches, discrepancies, months, statements
from tests.support.admin import SettingsPage
from tests.support.desk import BAD_GATEWAY, NO_ACCOUNT, TIMEOUT, Desk, observation
from tests.support.endpoint import add_endpoint, delivering
from tests.support.person import GROUNDS, Person
from tests.support.sandbox import sandbox_of

PAID, ACCEPTED = {"verdict": "paid"}, {"verdict": "accepted"}
DECLINED = {"verdict": "failed", "code": "declined"}
WRITTEN = GROUNDS | {"written_word": "on"}
PARTNERS = {"main": "pawapay", "flaky": "pawapay", "closed": "pawapay", "dry": "pawapay", "momo": "mtn_momo"}
TERMS = {"check_after_seconds": [0.05, 2], "not_found_final_seconds": 1}
STRUCTS = (snapshot.Send, snapshot.Stated, snapshot.Evidence, snapshot.Milestones, snapshot.Recipient)
STRUCTS += (snapshot.Lease, snapshot.Place, snapshot.Search, snapshot.OpenDecision, snapshot.Course)


class Story:
    """Each payout's reference says what it is there for, and each has an account of its own."""

    def __init__(self, sandbox, books):
        self.sandbox, self.books = sandbox, books
        self.numbers, self._next = {}, itertools.count(1)
        self._lead = BEGAN_AT.timestamp() - time.time()
        clock.now = lambda: datetime.fromtimestamp(time.time() + self._lead, UTC)
        self.desk, self.vendors = Desk(sandbox), {}

    def skip(self, seconds):
        self._lead += seconds

    @contextmanager
    def working(self):
        self.desk.start()
        try:
            yield
        finally:
            self.desk.stop()

    def body(self, reference):
        if reference not in self.numbers:
            self.numbers[reference] = next(self._next)
        return payout(self.numbers[reference]) | {"reference": reference}

    def order(self, reference, **changes):
        reply = self.desk.post("/payouts", self.body(reference) | changes)
        assert reply.status_code == 201, reply.json()
        return reply.json()["id"]

    def send(self, reference, fault, state, partner="main", **changes):
        self.vendors[partner].next_sends(fault)
        return self.desk.wait(self.order(reference, partner=partner, **changes), state)["id"]

    def observation(self, reference, reply, kind="send", partner="bank", **more):
        body = self.body(reference)
        return observation(kind, reply, number=self.numbers[reference], payout=body, partner=partner, **more)

    def watch(self, *given, **more):
        return self.desk.observe(self.observation(*given, **more))[0]["payout"]["id"]

    def row(self, reference, ago=0, **changes):
        transfer = models.Transfer.objects.filter(payout__reference=reference).first()
        return statements.row(ago=ago, **{"reference": transfer.reference} | changes)

    def was_paid(self, partner, reference, transfer):
        """Behind the desk's back."""
        account = self.body(reference)["recipient"]["account"].removeprefix("+")
        entry = Entry(transfer, Decimal("250.50"), "ZMW", account, "MTN_MOMO_ZMB", taken_at=time.time())
        self.books[partner].entries[transfer] = entry
        self.books[partner].pay(entry)

    def decide(self, payout_id, action, *, approved=True, **fields):
        assert "Proposed" in (said := self.operator.press(payout_id, action, **WRITTEN | fields)), said
        if approved:
            assert "Approved" in (said := self.approver.press(payout_id, "approve")), said

    def people_and_keys(self):
        for role in ("viewer", "operator", "approver", "finance", "manager", "administrator"):
            user = User.objects.create_user(role, is_staff=role == "administrator")
            user.groups.add(Group.objects.get(name=role))
            setattr(self, role, Person(user))
        User.objects.create_user("leaver", is_active=False).groups.add(Group.objects.get(name="approver"))
        self.viewer.user.user_permissions.add(Permission.objects.get(codename="view_sla"))
        signing_in.user("amani")
        browser = Client()
        assert signing_in.sign_in(browser) == ""
        SECRETS["authenticator"] = signing_in.enrol(browser)

        SECRETS["keys"] = {"full": self.desk.key, "read_only": create_key("dashboard", read_only=True)}
        SECRETS["keys"] |= {"revoked": create_key("retired"), "limited": create_key("payroll")}
        models.ApiKey.objects.filter(name="retired").update(revoked_at=clock.now())
        limited = models.ApiKey.objects.get(name="payroll").pk
        self.administrator.post("/admin/payouts/ceiling/add/", {"currency": "ZMW", "amount": 5000})
        self.administrator.post("/admin/payouts/dailytotal/add/", {"key": limited, "currency": "ZMW", "amount": 600})

    def add_partners(self, *slugs):
        for slug in slugs:
            adapter, priority = PARTNERS[slug], list(PARTNERS).index(slug) + 1
            address = f"{self.sandbox}/{adapter}/{slug}"
            self.vendors[slug] = self.desk.partner(slug, adapter, priority, base_url=address, **TERMS)
            self.vendors[slug].url = address

    def a_recovery(self):
        """It has ended, but two partners could not be asked, so two payouts are still looked for."""
        self.add_partners("main", "flaky", "closed")
        identity = str(models.Installation.objects.get().identity)
        for partner, reference in (("main", "found-after-restore"), ("flaky", "sought-and-paid")):
            self.was_paid(partner, reference, derive_references(identity, reference, 1)[0])
        for slug in ("flaky", "closed"):
            self.vendors[slug].always("down", "checks")
        self.administrator.post("/recovery/start/", {"reason": "Last night's snapshot"})
        self.administrator.post("/sending/resume/", {"reason": "Ready"})
        found, *sought = map(self.order, ("found-after-restore", "sought-and-paid", "sought-and-new"))
        self.skip(60)
        with self.working():
            self.desk.wait(found, "paid")
            wait_for(lambda: all(len(store.get(each).course.search.places) == 3 for each in sought))
        self.administrator.post("/recovery/end/", {"reason": "All is back"})
        tend_recovery()
        self.administrator.post("/recovery/closed/rule-out/", {"reason": "Closed last year"})

    def settings(self):
        self.add_partners("dry", "momo")
        rule = {"kind": "check", "statuses": 200, "equals": {"state": "SETTLED"}, "verdict": "paid", "note": "Guide"}
        rule |= {"contains": {"message": "credited"}}
        self.desk.uncheckable("bank", name="Zambezi Bank", rule=[rule], statement_time_zone="Africa/Lusaka")
        MaintenanceWindow.objects.create(partner_id="main", day=BEGAN_AT.date(), time="02:00", minutes=30, repeats=7)
        add_endpoint(f"{self.sandbox}/inbox", event_types=["payout.failed", "payout.cancelled", "payout.returned"])
        address = credentials.encrypt({"address": f"{self.sandbox.replace('http:', 'json:')}/inbox"})
        models.Channel.objects.create(name="On call", takes="page", encrypted_credentials=address)

    def a_closed_month(self):
        then = {"at": statements.days_ago(30)}
        history = {"history-paid": PAID, "history-declined": DECLINED, "history-dead-letter": NO_ACCOUNT}
        history |= {"history-unsure": TIMEOUT}
        lines = [self.observation(reference, reply, **then) for reference, reply in history.items()]
        lines += [
            self.observation("history-outage", BAD_GATEWAY, at=then["at"] + timedelta(hours=1, seconds=second))
            for second in range(6)
        ]
        assert not import_observations(list(map(json.dumps, lines))).problems
        entry = statements.entry("250.50", statements.detail(self.numbers["history-paid"]))
        charge = statements.entry("10.00", code="MDOP/CHRG")
        statements.import_file(statements.camt(entry, charge, ago=30), "bank", "may.xml")
        count_changes()
        months.sign(self.finance, "/reconciliation/months/2025-05/bank/ZMW/", "One day only")
        statement_jobs.tend_statements()
        statement_jobs.sweep()
        assert models.SignOff.objects.get().files
        self.manager.post("/sla/partners/bank/report/freeze/?period=2025-05")

    def ordered(self):
        desk, main = self.desk, self.vendors["main"]
        self.vendors["dry"].behave(balance="100")
        with self.working():
            extras = {"narration": "June wages", "purpose": "salary", "expires_at": "2025-07-01T00:00:00Z"}
            self.send("paid", "none", "paid", sender={"name": "Acme"}, metadata={"run": "6"}, **extras)
            self.send("paid-after-doubt", "lose_request", "paid")
            self.send("paid-with-a-token", "none", "paid", "momo", **self.vendors["momo"].payout)
            self.send("returned-by-statement", "none", "paid")
            self.send("failed", "blocked", "failed")
            self.send("dead-letter", "no_such_account", "dead_letter")
            self.send("paid-another-amount", "wrong_amount", "unsure")
            self.operator.press(retried := self.send("retried", "recipient_limit", "dead_letter"), "retry")
            desk.wait(retried, "paid")
            returned = self.send("returned", "none", "paid")
            main.conclude("failed", store.get(returned).transfers[0].reference)
            self.operator.press(returned, "check")
            desk.wait(returned, "returned")
            outside = self.send("paid-outside", "no_such_account", "dead_letter")
            self.decide(outside, "paid_outside", partner_reference="CASH-1")
            desk.wait(outside, "paid")
            correcting = self.send("correction-proposed", "no_such_account", "dead_letter")
            new = {"name": "Grace Tembo", "provider": "mtn", "account": "0760000999"}
            self.decide(correcting, "correct_recipient", approved=False, **new)
            approved = self.send("decision-approved", "no_such_account", "dead_letter")
            for reference in ("bulk-1", "bulk-2"):
                self.send(reference, "recipient_limit", "dead_letter")
            self.send("no-float", "none", "dead_letter", "dry")
            wait_for(models.FloatHold.objects.exclude(balance=None).exists)
            self.order("waits-for-float", partner="dry")
            tend_floats()
            self.operator.post("/partners/momo/connection/")
            wait_for(models.ConnectionTest.objects.exclude(balances_at=None).exists)
            self.desk.wait_for_checks(self.send("pending", "stall", "pending"), 1)
            self.send("unsure-and-paid", "drop_reply", "unsure", "flaky")
            self.send("unsure-and-lost", "lose_request", "unsure", "flaky")
            main.configure(max_attempts=1)
            self.debit_and_stop("failed-but-debited", "fail")
            self.debit_and_stop("cancelled-but-debited", "cancel")
            main.configure(max_attempts=100)
            lost = self.watch("watched-safe-to-resend", TIMEOUT, partner="main")
            wait_for(lambda: desk.payout(lost)["resend_with"] == "new_reference")
        self.decide(approved, "paid_outside", partner_reference="CASH-2")

    def debit_and_stop(self, reference, action):
        """pawaPay's statement has a debit and no refund, while its API does not find the transfer."""
        payout_id, number = self.send(reference, "lose_request", "dead_letter"), self.numbers[reference]
        text = statements.pawapay(("PAYOUT", number, "-250.50"), ago=0).decode()
        text = text.replace(statements.row(number)["reference"], self.row(reference)["reference"])
        statements.import_file(text.encode(), name=f"{reference}.csv")
        wait_for(lambda: not store.get(payout_id).check_at)
        if "Proposed" in self.operator.press(payout_id, action, reason="The customer was refunded"):
            self.approver.press(payout_id, "approve")
        self.desk.wait(payout_id, reference.partition("-")[0])

    def watched(self):
        self.watch("watched-paid", PAID)
        self.watch("watched-declined", DECLINED)
        self.watch("watched-returned", PAID)
        self.watch("watched-returned", {"verdict": "returned"}, "callback")
        self.watch("watched-unrecognised", {"status": 200, "body": '{"state": "DONE"}'})
        self.watch("watched-strange-failure", {"verdict": "failed", "code": "unrecognised"})
        self.watch("watched-twice", TIMEOUT)
        self.watch("watched-twice", ACCEPTED, transfer="a-second-reference")
        self.operator.press(self.watch("watched-refunded", TIMEOUT), "never_send", reason="The customer was refunded")
        self.decide(self.watch("marked-paid", TIMEOUT), "mark_paid", partner_reference="R-1")
        self.decide(self.watch("marked-not-paid", TIMEOUT), "mark_not_paid")
        mail = SimpleUploadedFile("mail.eml", b"We paid it on Monday.")
        proposed = self.watch("decision-proposed", TIMEOUT)
        self.decide(proposed, "mark_paid", approved=False, partner_reference="R-2", file=mail)
        self.operator.press(proposed, "claim")
        again = self.watch("decision-repeated", NO_ACCOUNT)
        self.decide(again, "paid_outside", approved=False, partner_reference="CASH-3")
        self.approver.press(again, "reject", reason="Show the receipt")
        self.decide(again, "paid_outside", approved=False, partner_reference="CASH-3")
        self.operator.press(self.watch("asked-about", TIMEOUT), "wait", ticket="T-7", chase_on="2025-06-18")
        self.watch("watched-pending", ACCEPTED, partner="main")
        self.was_paid("main", "watched-pending", self.row("watched-pending")["reference"])

    def statements(self):
        for reference in ("paid-by-statement", "mismatched-by-statement", "statement-withdrawn"):
            self.watch(reference, TIMEOUT)
        self.watch("failed-but-listed", DECLINED)
        self.watch("listed-twice", PAID)
        statements.import_rows(
            *map(self.row, ("paid-by-statement", "failed-but-listed", "watched-paid")),
            *(self.row("listed-twice", partner_reference=receipt) for receipt in ("B-1", "B-2")),
            self.row("mismatched-by-statement", amount="205.50"),
            statements.row(900, ago=0),
            partner="bank",
        )
        statements.withdraw(statements.import_rows(self.row("statement-withdrawn"), partner="bank", name="wrong.csv"))
        rows = [self.row("returned-by-statement", status=status) for status in ("paid", "reversed")]
        statements.import_rows(self.row("paid", fee="2.50"), *rows)

        self.watch("debit-never-refunded", DECLINED, partner="main", at=statements.days_ago(12))
        debit, late = ("PAYOUT", self.numbers["debit-never-refunded"], "-250.50", 12), ("PAYOUT", 901, "-1.00", 1)
        period = {"first": statements.days_ago(13).date(), "last": statements.days_ago(1).date()}
        statements.import_file(statements.pawapay(debit, late), name="wallet.csv", **period)

        kenyan = self.observation("suggested", TIMEOUT)
        kenyan["payout"] |= {"currency": "KES", "amount": "500"}
        kenyan["payout"]["recipient"] |= {"country": "KE", "account": "+254712345678"}
        self.desk.observe(kenyan)
        statements.import_file(statements.mpesa(("TAB1234567", -3 * 3600, "-500.00", "254712345678"), ago=0), "bank")

        self.watch("paid-by-a-mapped-file", TIMEOUT)
        line = f"{BEGAN_AT.date()};{self.row('paid-by-a-mapped-file')['reference']};-250,50;Out;Sent"
        unmapped = statements.import_file(f"Booked;Beleg;Betrag;Kind;State\n{line}".encode(), "bank", "portal.csv")
        mapping = {"status-sent": "paid", "name": "Portal", "currency": "ZMW"}
        assert "is saved" in (said := self.finance.submit(f"{unmapped.get_absolute_url()}mapping/", **mapping)), said
        statement_jobs.tend_statements()
        statement_jobs.sweep()

    def waiting_for_a_second_person(self):
        operator = self.operator
        twice = models.Discrepancy.objects.get(kind="paid_twice")
        discrepancies.step(operator, twice, "outcome", outcome="written_off", amount="100", reason="Not recoverable")
        unknown = models.Discrepancy.objects.filter(kind="unknown_line").earliest("id")
        discrepancies.step(self.finance, unknown, "outcome", outcome="written_off", amount="1", reason="Not ours")
        discrepancies.step(self.approver, unknown, "approve")

        def bulk(queue, action, *references, **fields):
            ids = models.Payout.objects.filter(reference__in=references).values_list("id", flat=True)
            address = operator.preview(f"/{queue}/bulk/", action=action, only=list(ids))
            operator.go_on(address, "confirm", **fields)
            return address

        for reference in ("bulk-decision", "bulk-failed"):
            self.watch(reference, TIMEOUT if reference == "bulk-decision" else NO_ACCOUNT)
        bulk("dead-letters", "retry", "bulk-1", "bulk-2")
        bulk("unsure", "mark_not_paid", "bulk-decision", **WRITTEN)
        self.approver.go_on(bulk("dead-letters", "fail", "bulk-failed", reason="Refunded"), "approve")

        def line(reference, **changes):
            self.body(reference)
            return batches.line(self.numbers[reference], reference=reference, **changes)

        held = batches.held_file(operator, line("file-held-1"), line("file-held-2"), line("file-bad", amount="x"))
        operator.get(held)
        batches.go_on(self.approver, batches.held_file(operator, line("file-approved")), "approve")
        batches.go_on(self.approver, batches.held_file(operator, line("file-rejected")), "reject", reason="Wrong month")
        batches.upload(operator, line("file-draft"))

        self.order("over-ceiling", amount="5000.01")
        payroll = Client(headers={"Authorization": f"Bearer {SECRETS['keys']['limited']}"})
        for reference, amount in (("within-daily-total", "500"), ("over-daily-total", "250.50")):
            payroll.post("/api/v1/payouts", self.body(reference) | {"amount": amount}, "application/json")

        assert "second person" in SettingsPage(self.administrator, "momo").save({"route-0-priority": 9}, reason="Dear")
        rule = {"statuses": "200", "path-0": "state", "value-0": "DONE", "verdict": "paid", "reason": "Their guide"}
        operator.post("/partners/rules/new/?partner=bank&kind=send", rule | {"save": ""})
        self.administrator.post("/approvals/switch-off/", {"reason": "Only one of us is left"})

    def the_last_moment(self):
        """What workers that are killed leave behind."""
        tend_alerts()
        deliver_alerts()
        purging.purge()
        with delivering():
            wait_for(lambda: models.Webhook.objects.filter(state="delivered").count() >= 5)
        count_changes()
        self.desk.post(f"/payouts/{self.order('cancelled')}/cancel")
        self.order("queued")
        self.watch("watched-uncounted", PAID)
        world = load_directory().world
        for reference in ("sending-and-paid", "sending-and-lost"):
            store.apply(self.order(reference), Due(CallKind.SEND, "main"), world)
        self.was_paid("main", "sending-and-paid", self.row("sending-and-paid")["reference"])
        self.skip(3)
        sought = models.Payout.objects.get(reference="sought-and-new")
        store.apply(str(sought.id), Due(CallKind.CHECK, "closed"), world)
        Heart("killed", "calls").beat()
        self.vendors["main"].conclude("paid", pending := self.row("pending")["reference"])
        Client().post("/callbacks/main/", {"payoutId": pending, "status": "COMPLETED"}, "application/json")
        signing_in.sign_in(password="wrong")
        self.administrator.post("/admin/auth/user/add/", {"username": "newcomer", "usable_password": "false"})

    def go_on_after_the_backup(self):
        self.vendors["flaky"].behave(checks={})
        self.skip(60)
        with self.working():
            self.order("ordered-after-the-backup")
            paid = models.Payout.objects.filter(state="paid")
            for reference in ("queued", "sending-and-lost", "unsure-and-lost", "ordered-after-the-backup"):
                wait_for(paid.filter(reference=reference).exists)

    def entries(self):
        return {slug: msgspec.to_builtins(list(books.entries.values())) for slug, books in self.books.items()}


def check_is_complete():
    empty = [name for name in connection.introspection.table_names() if not store.execute(f"TABLE {name}")]
    unused = {f"{struct.__name__}.{name}" for struct in STRUCTS for name in struct.__struct_fields__}

    def note(value):
        if isinstance(value, STRUCTS):
            unused.difference_update(f"{type(value).__name__}.{name}" for name in msgspec.to_builtins(value))
        parts = msgspec.structs.astuple(value) if isinstance(value, msgspec.Struct) else value
        for part in parts.values() if isinstance(parts, dict) else parts if isinstance(parts, list | tuple) else ():
            note(part)

    note(store.load(""))
    assert not empty, f"Tables with no row: {empty}"
    assert not unused, f"Keys that no payout has: {sorted(unused)}"


def as_text(backup):
    command = [postgres_program("pg_restore"), "--no-owner", "--no-privileges", "--no-comments", "--file=-", backup]
    text = subprocess.check_output(command, text=True)
    return re.sub(r"(?m)^(--.*|\\(un)?restrict .*|)\n", "", text)


def main():
    setup_test_environment()
    books = {slug: Books(slug) for slug in PARTNERS}
    opened = mock.patch("tests.support.sandbox.serving", partial(serving, opened=books))
    with private_servers(), opened, sandbox_of(TWINS.values()) as sandbox:
        migrate()
        story = Story(sandbox, books)
        story.people_and_keys()
        story.a_recovery()
        story.settings()
        story.a_closed_month()
        story.ordered()
        story.watched()
        story.statements()
        story.waiting_for_a_second_person()
        story.the_last_moment()
        check_is_complete()

        (backup := HERE / "backup.dump").unlink(missing_ok=True)
        call_command("backup", backup)
        (HERE / "database.sql").write_text(as_text(backup))
        outside = {"written_at": clock.now().isoformat(), "sandbox": sandbox, **SECRETS, "transfers": story.entries()}
        story.go_on_after_the_backup()
        outside["later_transfers"] = {
            slug: [entry for entry in entries if entry not in outside["transfers"][slug]]
            for slug, entries in story.entries().items()
        }
        (HERE / "outside.json").write_text(json.dumps(outside, indent=1) + "\n")
        connection.close()


main()
