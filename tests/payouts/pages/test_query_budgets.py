"""Each list and export makes the same number of queries for a few rows as for more than a page, within its budget."""

import ast
import inspect
import threading
from collections import Counter
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest

import payouts
from payouts import models
from payouts.approvals import proposals
from payouts.audit import log as audit
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.review.execute import ActionRequest, perform
from payouts.review.forms import ActionInput
from payouts.ui import lists
from tests.support import claims, discrepancies
from tests.support.batches import held_file, line
from tests.support.desk import NO_ACCOUNT, TIMEOUT
from tests.support.endpoint import add_endpoint
from tests.support.fees import charging_nothing
from tests.support.person import GROUNDS
from tests.support.reports import pain002, transaction
from tests.support.statements import PAID, import_file, import_rows, row, sent

# The most queries for each screen, including those of the session and the menu.
BUDGETS = {
    "/": 30,
    "/today/": 30,
    "/approvals/": 22,
    "/payouts/": 13,
    "/payouts/?q=amani": 22,
    "/payouts/?min_amount=1&currency=ZMW": 16,
    "/payouts/export.csv": 7,
    "/unsure/": 13,
    "/unsure/?view=payouts&sort=largest": 15,
    "/unsure/export.csv": 7,
    "/unsure/sheet/?partner={partner}": 12,
    "/dead-letters/": 13,
    "/dead-letters/?view=payouts": 15,
    "/held/?view=payouts": 17,
    "{bulk}": 17,
    "{bulk}export.csv": 7,
    "/payout-files/": 10,
    "{batch}": 17,
    "{batch}export.csv": 7,
    "{batch}export.xlsx": 7,
    "/discrepancies/": 19,
    "{discrepancy_bulk}": 20,
    "/discrepancies/export.csv": 8,
    "/sla/reports/": 12,
    "/owed/": 23,
    "/owed/lines/": 14,
    "/owed/workbook.xlsx": 17,
    "/reconciliation/statements/": 12,
    "{statement}": 28,
    "{report}": 22,
    "{rejected_file}": 13,
    "/reconciliation/imports/": 10,
    "{month}{partner}/ZMW/open-items.csv": 32,
    "{month}{partner}/ZMW/lines.csv": 32,
    "/claims/": 16,
    "/claims/new/?partner={partner}": 16,
    "{claim}": 24,
    "{claim}sheet.csv": 20,
    "/reconciliation/fees/": 14,
    "{fees}fees/": 13,
    "{fees}fees.csv": 8,
    "/handover/?period=7d": 25,
    "/alerts/": 16,
    "/alerts/?view=cleared": 16,
    "/webhooks/": 15,
    "/audit/?kind=settings": 10,
    "/audit/export.csv": 6,
    "/audit/access/": 16,
    "/health/": 26,
    "/partners/": 46,
    "/partners/{partner}/": 64,
    "/partners/replies/": 17,
    "{month}{partner}/ZMW/journal.csv": 32,
    "{month}": 22,
    "/reconciliation/ledger/": 16,
    "/reconciliation/mappings/": 10,
    "/admin/auth/user/": 14,
    "/admin/payouts/endpoint/": 14,
    "/admin/payouts/channel/": 14,
    "/admin/partners/partner/": 13,
    "/admin/partners/partner/{partner}/history/": 11,
    # Masking adds its own.
    "viewer /payouts/": 16,
    "viewer /payouts/export.csv": 10,
    "viewer /discrepancies/": 22,
}
FEW, MANY = 3, lists.PAGE_SIZE + 1
LIST_READERS = {"page_of", "every_row", "page"}


def add_rows(desk, signed_in, partner, count):
    """Adds a partner, and `count` rows of each kind to every list. Returns the parts of their addresses."""
    desk.partner(partner)
    people = [signed_in("operator", f"{partner}-{number}") for number in range(2)]
    first = 10_000 * count
    unsure, dead, paid, unknown = (range(first + part * count, first + (part + 1) * count) for part in range(4))
    in_doubt = desk.watch(TIMEOUT, unsure, partner=partner)
    refused = desk.watch(NO_ACCOUNT, dead, partner=partner)
    sent(desk, PAID, paid, partner=partner)
    desk.order_many(count, amount="2000")

    author, now = people[0], clock.now()
    for ids, action, given in (
        (in_doubt + refused[1:], "assign", ActionInput(assignee=people[1].user.username)),
        (refused, "wait", ActionInput(ticket=f"T-{count}", chase_on=now.date())),
        (in_doubt, "mark_paid", ActionInput(**GROUNDS)),
    ):
        assert not any(
            each.refusal for each in perform([ActionRequest(id_, action, given) for id_ in ids], author.user)
        )
    author.press(in_doubt[0], "reject", reason="A mistake")
    author.go_on(
        bulk := author.preview(f"/dead-letters/bulk/?partner={partner}", action="fail"), "confirm", reason="Why"
    )
    batch = held_file(author, *(line(number, partner) for number in paid), line(count, partner, amount="x"))
    charging_nothing(partner)
    lines = [*(row(each, fee="1.00") for each in paid[1:]), row(paid[0], amount="1.00"), *map(row, unknown)]
    statement = import_rows(*lines, partner=partner)
    models.Import.objects.create(kind="history", partner_id=partner, file=uuid4(), uploaded_at=now, state="imported")
    for model in (models.BulkAction, models.Batch, models.Import):
        copy_latest(model, count)
    copy_latest(models.BulkAction, count, state="done")

    endpoint, channel = add_endpoint("https://ledger.example/", partner), models.Channel.objects.create(name=partner)
    for number, payout_id in enumerate(in_doubt):
        user, subject = people[number % 2].user, f"{partner} {number}"
        discrepancies.statement(partner)
        proposed = {"outcome": "explained", "decided_by": user.username} if number % 2 else {}
        kind = ("paid_twice", "missing_at_partner", "returned")[number % 3]
        discrepancies.discrepancy(kind, payout_id, partner_id=partner, owner=user, **proposed)
        proposals.propose(kind="rule", partner=partner, title=subject, changes=[], payload={}, user=user, apply=None)
        audit.entry(user, "route.changed", subject, "priority: 1 → 2", payout_id).save()
        endpoint.webhooks.create(id=new_id(now), payout_id=payout_id, sequence=1, event_id="e", type="payout.unsure")
        for cleared in ({}, {"cleared_at": now, "cleared_by": user, "gathering": False}):
            about = {"partner_id": partner, "payout_id": payout_id, "opened_at": now, **cleared}
            alert = models.Alert.objects.create(key=uuid4(), kind="overdue", severity="notify", **about)
            alert.deliveries.create(channel=channel, news="opened", due_at=now)
    unmatched = models.Discrepancy.objects.filter(statement=statement)
    for discrepancy, payout_id in zip(unmatched, in_doubt, strict=True):
        discrepancy.suggestions.create(payout_id=payout_id, transfer_number=1, is_only=True)
    claims.give_company(partner)
    claims.overcharge(in_doubt, partner)
    claim = claims.gather(author, partner=partner)
    copy_latest(models.Claim, count)
    for _ in range(count):
        credit = discrepancies.discrepancy("sla_credit", partner_id=partner)
        credit.postings.create(kind="recovered", amount=1, day=statement.first_day, posted_at=now)
    whole = f"<OrgnlNbOfTxs>{count + 1}</OrgnlNbOfTxs><GrpSts>RJCT</GrpSts>"
    report = import_file(pain002(*(transaction(each, "ACSC") for each in paid), group=whole), partner)
    overcharges = models.Discrepancy.objects.filter(partner=partner, kind="fee_overcharged")
    return {
        "claim": claim.get_absolute_url(),
        "partner": partner,
        "bulk": bulk,
        "batch": batch,
        "statement": statement.get_absolute_url(),
        "report": report.get_absolute_url(),
        "rejected_file": report.rejected_files.get().get_absolute_url(),
        "fees": overcharges.earliest("id").get_absolute_url(),
        "discrepancy_bulk": author.post("/discrepancies/bulk/", {"action": "assign"}).url,
        "month": f"/reconciliation/months/{statement.first_day:%Y-%m}/",
    }


def copy_latest(model, count, **changes):
    latest = model.objects.latest("id")
    vars(latest).update(id=None, **changes)
    model.objects.bulk_create([copy(latest) for _ in range(count)])


@contextmanager
def queries_made(callers):
    """Counted at the driver, since Django's counter misses `db.execute`. `callers` gains who led to them."""
    queries, execute, thread = [], psycopg.Cursor.execute, threading.current_thread()

    def counted(cursor, query, *args, **options):
        if threading.current_thread() is thread:
            frame, stack = inspect.currentframe(), set()
            while frame := frame.f_back:
                stack.add((frame.f_code.co_filename, frame.f_code.co_name))
            if (clock.__file__, "align") not in stack:  # which asks now and then, whatever the page
                queries.append(query)
                callers.update(stack)
        return execute(cursor, query, *args, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(psycopg.Cursor, "execute", counted)
        yield queries


@pytest.fixture(scope="module")
def kept():
    return {}


@pytest.fixture
def measured(kept, desk, signed_in):
    """Each screen's queries for `FEW` and `MANY` rows, and the `callers`. The first test measures for all."""
    if not kept:
        found = {"callers": set()}
        models.Ceiling.objects.create(currency="ZMW", amount=1000)
        people = {"": signed_in("approver", is_superuser=True, is_staff=True), "viewer": signed_in("viewer")}
        for count in FEW, MANY:
            parts = add_rows(desk, signed_in, f"partner{count}", count)
            for screen in BUDGETS:
                role, _, address = screen.rpartition(" ")
                with queries_made(found["callers"]) as found[screen, count]:
                    response = people[role].get(address.format(**parts))
                    content = response.getvalue()
                assert response.status_code == 200, screen
                found[screen, count, "size"] = len(content)
        kept.update(found)
    return kept


@pytest.mark.parametrize("screen", BUDGETS)
def test_more_rows_take_no_more_queries(measured, screen):
    few, many = measured[screen, FEW], measured[screen, MANY]
    assert measured[screen, MANY, "size"] > measured[screen, FEW, "size"]
    assert len(many) == len(few), (
        Counter(many) - Counter(few),
        Counter(few) - Counter(many),
    )
    assert len(many) <= BUDGETS[screen]


def test_every_function_that_pages_or_exports_rows_has_a_screen_with_a_budget(measured):
    readers = {
        (str(path), function.name)
        for path in Path(payouts.__file__).parent.rglob("*.py")
        if "ui.lists" in (source := path.read_text()) or ".page(" in source or "import lists" in source
        for function in ast.walk(ast.parse(source))
        if isinstance(function, ast.FunctionDef) and any(map(_reads_a_list, ast.walk(function)))
    }
    assert len(readers) > 10
    assert readers - measured["callers"] == set()


def _reads_a_list(node):
    return isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in LIST_READERS
