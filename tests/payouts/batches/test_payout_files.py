"""A payout file, from its upload to its results."""

import io
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from unittest.mock import ANY

import pytest
from django.db import OperationalError

from payouts import models, store
from payouts.batches import jobs, sums
from payouts.jobs.worklist import MAX_TRIES
from payouts.policy.facts import MoveToPartner
from payouts.tables.opening import sheets_of
from tests.support.batches import as_csv, finish_batches, go_on, held_file, ids, line, results, upload
from tests.support.desk import ROUTE, in_thread
from tests.support.wording import Saying


@pytest.fixture
def operator(signed_in):
    return signed_in("operator")


@pytest.fixture
def approver(signed_in):
    return signed_in("approver")


@pytest.fixture
def as_if_large(monkeypatch):
    """Everything is left to the jobs, two rows at a time."""
    monkeypatch.setattr(jobs, "ROWS_AT_ONCE", 2)
    monkeypatch.setattr(jobs, "READ_AT_ONCE_BYTES", 0)
    monkeypatch.setattr(jobs, "ADVANCED_AT_ONCE_ROWS", 0)
    monkeypatch.setattr(sums, "COUNTED_ON_SIGHT", 0)


def test_a_file_is_held_until_a_second_person_approves_and_pays_once(desk, signed_in, approver):
    vendor, uploader = desk.partner(), signed_in("approver", "uploader")
    lines = [line(1, reference="001", name="=1+1"), line(2), line(3, account="2.6076E+11")]
    batch, twin = upload(uploader, *lines), upload(uploader, *lines)
    assert (ids(), "cannot be approved" in go_on(approver, batch, "approve")) == ([], True)
    assert "who uploaded" in go_on(approver, batch, "submit")
    go_on(uploader, batch, "submit", send="")
    go_on(uploader, twin, "submit")
    assert [each.state for each in models.Batch.objects.order_by("id")] == ["held", "nothing_new"]
    assert "their own" in go_on(uploader, batch, "approve")
    assert "release" not in approver.offered(ids()[0])
    assert "approved with the payout file" in approver.press(ids()[0], "release")
    assert (desk.dispatch(), desk.count("held"), vendor.requests("send")) == (0, 2, [])
    assert b"wages.csv" in approver.get("/approvals/").content

    go_on(approver, batch, "approve")
    assert "cannot be approved" in go_on(approver, batch, "approve")
    for payout_id in ids():
        desk.wait(payout_id, "paid")
    first, second, *_ = desk.events(ids()[0])
    assert (first["type"], first["payout"]["reason"]) == ("payout.held", "in_file")
    assert (second["type"], second["decision"]["by"]) == ("payout.queued", "approver")
    assert results(approver, batch, "Reference", "Name", "Account", "State") == [
        ("001", "'=1+1", "'+260760000001", "paid"),
        ("wage-2", "Amani Mfano", "'+260760000002", "paid"),
        ("wage-3", "Amani Mfano", "2.6076E+11", ""),
    ]
    (exported,) = sheets_of(approver.get(f"{batch}export.xlsx").content).values()
    assert exported[1][5] == "+260760000001"
    assert {receipt for (receipt,) in results(approver, batch, "Receipt")[:2]} == {
        each["receipt"] for each in vendor.payments
    }

    again = upload(uploader, *lines[:2], line(3), line(4, reference="wage-2", amount="1"))
    assert [status for (status,) in results(uploader, again, "Row status")] == ["known", "differs", "new", "differs"]
    assert go_on(uploader, upload(uploader, *lines), "submit") == Saying("no new payout")
    assert len(vendor.payments) == 2
    logged = models.AuditEntry.objects.filter(action="batch.approved").get()
    assert (logged.actor, logged.detail) == ("approver", Saying("Payouts: 2", "501.00 ZMW", "uploader"))


def test_the_preview_sums_by_currency_and_partner_and_points_out_last_weeks_file(desk, operator, skip_ahead):
    desk.partner()
    desk.partner("uganda", route=[ROUTE | {"country": "UG", "currency": "UGX"}])
    held_file(operator, line(1, "last"), line(2, "last", amount="99"))
    skip_ahead(days=7)
    models.Ceiling.objects.create(currency="UGX", amount=1000)
    shillings = line(3, currency="UGX", amount="5000", country="UG", account="0772000003")
    batch = upload(operator, line(1), line(2), shillings, line(2, "last", amount="1"))
    page = operator.get(batch).context
    assert {partner: group.amounts for (partner,), group in page["by_partner"].items()} == {
        "main": {"ZMW": Decimal("501.00")},
        "uganda": {"UGX": 5000},
    }
    assert results(operator, batch, "Warning", "Cause") == [
        (Saying("last-1", "held", "same account"), ""),
        ("", ""),
        (Saying("ceiling", "1,000 UGX"), ""),
        ("", ANY),
    ]
    assert "Already held for approval: 99.00 ZMW" in results(operator, batch, "Cause")[-1][0]
    assert [row.number for row in operator.get(batch, {"rows": "warned"}).context["page"].rows] == [2, 4]


def test_what_was_ordered_since_the_preview_is_seen_before_approval(desk, operator, approver):
    desk.partner()
    batch = upload(operator, line(1, "order"), line(2, "order"), line(3), line(4))
    desk.order(), desk.order(amount="7"), desk.order()
    go_on(operator, batch, "submit")
    assert results(operator, batch, "Row status", "State", "Warning") == [
        ("known", "queued", ""),
        ("differs", "queued", ""),
        ("new", "held", Saying("order-3", "queued", "same account")),
        ("new", "held", ""),
    ]
    assert (operator.get(batch).context["to_pay"].count, operator.get(batch).context["warned"].count) == (2, 1)
    assert go_on(approver, batch, "reject") == Saying("Nothing was done", "reason")
    go_on(approver, batch, "reject", reason="The wrong month")
    assert (desk.count("cancelled"), desk.count("queued")) == (2, 3)
    assert desk.states(ids()[-1]) == ["held", "cancelled"]
    assert "cannot be approved" in go_on(approver, batch, "approve")


def test_a_payout_that_is_rejected_or_moved_meanwhile_stays_so(desk, operator, approver, monkeypatch):
    desk.partner(), desk.partner("other", priority=2)
    batch = held_file(operator, line(1), line(2), line(3))
    approver.press(ids()[0], "turn_down", reason="She has left")
    write = store.write

    def write_after_a_move(changes):
        monkeypatch.setattr(store, "write", write)
        store.apply(ids()[1], MoveToPartner("one", "other"))
        return write(changes)

    monkeypatch.setattr(store, "write", write_after_a_move)
    go_on(approver, batch, "approve")
    assert results(approver, batch, "State", "Partner") == [
        ("cancelled", "main"),
        ("queued", "other"),
        ("queued", "main"),
    ]


def test_a_lone_operator_sends_a_file_unless_approval_is_switched_on_meanwhile(desk, operator, as_if_large):
    desk.partner()
    earlier = held_file(operator, line(1))
    assert operator.post(f"{earlier}approve/").status_code == 403
    models.Installation.objects.update(two_people=False)
    assert operator.post(f"{earlier}approve/").status_code == 403
    go_on(operator, upload(operator, line(2)), "submit", send="")
    operator.post(f"{upload(operator, line(3))}submit/", {"send": ""})
    models.Installation.objects.update(two_people=True)
    finish_batches()
    assert (desk.count("queued"), desk.count("held")) == (1, 2)


def test_work_that_is_cut_short_goes_on_and_two_workers_do_it_once(desk, operator, approver, as_if_large, monkeypatch):
    desk.partner()
    batch, store_progress = upload(operator, *map(line, range(1, 8))), jobs._store_progress

    def die_in_the_second_step(batch):
        if batch.done:
            raise OperationalError
        store_progress(batch)

    for person, step, state, written in (operator, "submit", "held", 2), (approver, "approve", "queued", 4):
        person.post(f"{batch}{step}/")
        with monkeypatch.context() as patch:
            patch.setattr(jobs, "_store_progress", die_in_the_second_step)
            with pytest.raises(OperationalError):
                finish_batches()
        assert desk.count(state) == written
        assert "cannot be rejected" in approver.submit(f"{batch}reject/", reason="x")
        with ThreadPoolExecutor() as pool:
            list(pool.map(in_thread(lambda _: finish_batches()), range(2)))
        assert desk.count(state) == 7
    assert {tuple(desk.states(payout_id)) for payout_id in ids()} == {("held", "queued")}
    assert results(operator, batch, "Row status") == [("new",)] * 7
    assert operator.get(batch).context["is_live"]
    jobs.advance_batches()
    assert {state: group.count for state, group in operator.get(batch).context["outcomes"].items()} == {"queued": 7}


def test_a_file_that_is_unreadable_discarded_or_forgotten_leaves_nothing(desk, operator, skip_ahead):
    desk.partner()
    assert b"No column is headed" in operator.get(upload(operator, content=b"a,b\n1,2")).content
    assert "is discarded" in go_on(operator, upload(operator, line(1)), "discard")
    assert "cannot be discarded" in go_on(operator, held_file(operator, line(2)), "discard")
    deadly = upload(operator, line(3))
    models.Batch.objects.filter(state="draft").update(state="reading", tries=MAX_TRIES)
    finish_batches()
    assert b"its worker kept dying" in operator.get(deadly).content
    skip_ahead(days=2)
    jobs.read_batches()
    assert [row.reference for row in models.BatchRow.objects.all()] == ["wage-2"]
    assert models.Batch.objects.get().state == "held"


def test_the_templates_have_what_the_routes_need_and_keep_accounts_as_text(desk, operator):
    desk.partner(route=[ROUTE | {"requires": ["sender.id"]}])
    headings = [*line(), "narration", "partner", "sender.id"]
    content = operator.get("/payout-files/template.xlsx").content
    assert list(sheets_of(content).values()) == [[headings]]
    parts = zipfile.ZipFile(io.BytesIO(content))
    columns = re.findall(rb'<col min="(\d+)" max="(\d+)"[^>]* style="1"', parts.read("xl/worksheets/sheet1.xml"))
    assert any(int(first) <= 7 <= int(last) for first, last in columns)
    assert re.search(rb'formatCode="@"|numFmtId="49"', parts.read("xl/styles.xml"))  # text
    filled = operator.get("/payout-files/template.csv").getvalue() + as_csv(line(a="", b="", c="7")).split(b"\n")[1]
    assert results(operator, upload(operator, content=filled), "Row status") == [("new",)]
