"""An import is all or nothing, belongs to one partner, and can be taken back."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.db import OperationalError

from partners.models import Partner
from payouts import models
from payouts.base import clock
from payouts.imports.periods import StatedPeriod
from payouts.jobs.worklist import MAX_TRIES
from payouts.policy.facts import NotAllowedError
from payouts.reconcile import apply_lines, importing, jobs, storing, uploads
from payouts.reconcile.months import exports
from payouts.store import files
from tests.support.desk import TIMEOUT, in_thread, observation
from tests.support.statements import (
    confirm,
    days_ago,
    found,
    import_file,
    import_rows,
    moved,
    open_discrepancies,
    plain,
    row,
    sent,
    withdraw,
    worked_on,
)
from tests.support.wording import Saying


@pytest.fixture(autouse=True)
def _partner(desk):
    desk.uncheckable()


def receive(*rows):
    return uploads.receive(Partner.objects.get(slug="main"), "a.csv", [plain(*rows)], StatedPeriod(), actor="one")[0]


def fail_once(monkeypatch, module, name, error, *, after=0):
    real, calls = getattr(module, name), iter(range(99))

    def failing(*given):
        if next(calls) == after:
            raise error
        return real(*given)

    monkeypatch.setattr(module, name, failing)


def test_a_statement_of_another_partner_changes_nothing_and_can_be_withdrawn(desk):
    desk.uncheckable("other")
    sent(desk, TIMEOUT, [1, 2]), sent(desk, numbers=[3], partner="other")
    statement = import_rows(row(1), row(2), partner="other")
    assert (statement.state, found(statement), open_discrepancies()) == ("held", (2, 0, {}), [])
    withdraw(statement)
    assert (desk.count("unsure"), moved()) == (2, "0.00")
    assert found(import_rows(row(1), row(2))) == (2, 2, {})


def test_one_that_is_vouched_for_still_settles_no_other_partners_payout(desk):
    desk.uncheckable("other")
    sent(desk, TIMEOUT), sent(desk, numbers=[3], partner="other")
    uploads.read_again(statement := import_rows(row(1), partner="other"), actor="one", vouching=True)
    confirm(statement)
    assert (open_discrepancies(), desk.count("unsure")) == (["missing_at_partner", "unknown_line"], 1)
    withdraw(statement)
    assert open_discrepancies() == []


def test_a_payout_settled_by_a_withdrawn_statement_is_unsure_until_it_is_shown_again(desk):
    (payout_id,), _ = sent(desk, TIMEOUT), sent(desk, numbers=[2])
    withdraw(import_rows(row(1), row(2), row(2)))
    assert (desk.states(payout_id), open_discrepancies()) == (["unsure", "paid", "unsure"], [])
    assert desk.events(payout_id)[-1]["corrects"]
    import_rows(row(1), row(2))
    assert (desk.payout(payout_id)["state"], open_discrepancies()) == ("paid", [])


def test_a_statement_with_lines_in_a_signed_off_month_stays_and_later_lines_go_to_the_next(desk):
    statement, month = import_rows(row(1, ago=70)), days_ago(70).date().replace(day=1)
    signed = {"signed_at": clock.now(), "signed_by": "one", "note": "", "figures": {}, "files": {}}
    models.SignOff.objects.create(partner_id="main", currency="ZMW", month=month, **signed)
    with pytest.raises(NotAllowedError, match="signed off"):
        withdraw(statement)
    late = import_rows(row(2, ago=70))
    assert late.lines.get().month == (month + timedelta(days=31)).replace(day=1)
    withdraw(late)


def test_a_month_whose_files_cannot_be_made_holds_up_only_its_own_partners_statements(desk, monkeypatch):
    desk.uncheckable("other")
    signed = {"signed_at": clock.now(), "signed_by": "one", "note": "", "figures": {}}  # which cannot be read
    models.SignOff.objects.create(partner_id="main", currency="ZMW", month=days_ago(70).date().replace(day=1), **signed)
    waiting = import_rows(row(1))
    assert (import_rows(row(2), partner="other").state, worked_on(waiting).counts) == ("imported", False)
    monkeypatch.setattr(exports.MonthFigures, "of", lambda sign_off: None)
    monkeypatch.setattr(exports.MonthExports, "pieces", lambda self, name: iter([name]))
    assert (worked_on(waiting).state, set(models.SignOff.objects.get().files)) == ("imported", set(exports.TITLES))


def test_a_bad_row_refuses_the_whole_file(desk):
    sent(desk, TIMEOUT)
    statement = import_rows(row(1), row(2, amount="lots"))
    assert (statement.counts, "lots" in statement.problem) == (False, True)
    assert (desk.count("unsure"), models.StatementLine.objects.count()) == (1, 0)


@pytest.mark.parametrize(("module", "step", "after"), [(storing, "copy_into", 3), (apply_lines, "apply_new_lines", 0)])
def test_an_import_that_is_cut_short_is_finished_by_the_next_try(desk, monkeypatch, module, step, after):
    sent(desk, TIMEOUT, [1, 2, 3])
    monkeypatch.setattr(storing, "LINES_AT_ONCE", 2)
    fail_once(monkeypatch, module, step, OperationalError(), after=after)
    statement = receive(row(1), row(2), row(3), row(3), row(9))
    with pytest.raises(OperationalError):
        jobs.process_statements()
    assert (desk.count("unsure"), moved()) == (3, "0.00" if module is storing else "-1252.50")
    jobs.process_statements()
    statement.refresh_from_db()
    assert (found(statement), moved()) == ((5, 3, {"paid_twice": 1, "unknown_line": 1}), "-1252.50")


@pytest.mark.parametrize(("module", "step"), [(storing, "copy_into"), (importing, "withdraw_statement")])
def test_a_new_reading_that_is_cut_short_never_counts_beside_the_old(desk, monkeypatch, module, step):
    (payout_id,) = sent(desk, TIMEOUT)
    old = import_rows(row(1), row(9))
    new = uploads.read_again(old, actor="one")
    fail_once(monkeypatch, module, step, OperationalError())
    with pytest.raises(OperationalError):
        confirm(new)
    assert moved() == "-501.00"
    assert (worked_on(new).state, worked_on(old).state, moved()) == ("imported", "withdrawn", "-501.00")
    assert (desk.states(payout_id), open_discrepancies()) == (["unsure", "paid"], ["unknown_line"])


def test_a_file_that_hits_a_bug_is_refused_and_holds_up_no_other(desk, monkeypatch):
    monkeypatch.setattr(storing, "LINES_AT_ONCE", 1)
    fail_once(monkeypatch, storing, "copy_into", ZeroDivisionError(), after=2)
    receive(row(1), row(2)), receive(row(3))
    jobs.process_statements()
    assert list(models.Statement.objects.order_by("pk").values_list("state", flat=True)) == ["refused", "imported"]
    assert models.StatementLine.objects.count() == 1


def test_a_file_that_keeps_killing_its_worker_is_given_up(desk, monkeypatch):
    statement = receive(row(1))
    for _ in range(MAX_TRIES):
        fail_once(monkeypatch, importing, "read", KeyboardInterrupt())
        with pytest.raises(KeyboardInterrupt):
            jobs.process_statements()
    jobs.process_statements()
    statement.refresh_from_db()
    assert statement.state == "refused"


def test_the_sweep_removes_only_files_that_nothing_uses(desk, skip_ahead):
    statement, _ = import_rows(row(1)), files.keep("a.csv", [b"left by an upload that broke off"])
    jobs.sweep()
    assert models.FilePart.objects.count() == 2
    skip_ahead(days=2)
    jobs.sweep()
    assert models.FilePart.objects.get().file == statement.file


def test_the_command_prints_what_it_found_and_names_what_is_wrong(desk, tmp_path):
    def reconcile(content, *more, partner="main"):
        (tmp_path / "a.csv").write_bytes(content)
        call_command(
            "reconcile", partner, tmp_path / "a.csv", *more, stdout=(out := io.StringIO()), stderr=io.StringIO()
        )
        return out.getvalue()

    sent(desk, numbers=[1, 2])
    content = plain(row(1), row(1), row(2, amount="1"))
    expected = {"lines": 3, "matched": 1, "discrepancies": {"paid_twice": 1, "amount_mismatch": 1}}
    assert json.loads(reconcile(content, "--json")).items() >= expected.items()
    assert ["Paid", "twice", "1"] in [line.split() for line in reconcile(content).splitlines()]
    for given, more, why in [
        (b"%PDF-1.7", [], "PDF"),
        (b"", [], "empty"),
        (b"When,How much\n2026-01-01,5\n", [], "Map its columns at http"),
        (content, ["--since=2026-01-01"], "both days"),
    ]:
        with pytest.raises(CommandError, match=why):
            reconcile(given, *more)
    with pytest.raises(CommandError, match="No partner"):
        reconcile(content, partner="nobody")


def test_the_api_takes_a_statement_lists_its_discrepancies_and_withdraws_it(desk):
    def upload(**fields):
        file = SimpleUploadedFile("a.csv", plain(row(1), row(1), row(9)))
        return desk.client.post("/api/v1/statements", {"partner": "main", "file": file} | fields)

    (payout_id,) = sent(desk)
    taken = upload()
    assert (taken.status_code, taken.json()["state"]) == (202, "importing")
    assert (upload().status_code, upload(partner="nobody").json()["errors"][0]["field"]) == (200, "partner")
    assert desk.post("/statements", {}).status_code == 422
    jobs.process_statements()
    address = f"/statements/{taken.json()['id']}"
    assert desk.get(address)["discrepancies"] == {"paid_twice": 1, "unknown_line": 1}

    first = desk.get("/discrepancies", limit=1)
    (twice,), (unknown,) = first["results"], desk.get("/discrepancies", cursor=first["next"])["results"]
    assert (unknown["kind"], unknown["statement"]) == ("unknown_line", taken.json()["id"])
    assert (twice["kind"], twice["payout"], twice["amount"]) == ("paid_twice", payout_id, "250.50")
    assert desk.get("/discrepancies", kind="paid_twice")["results"] == [twice]
    assert desk.get("/discrepancies", kind="odd")["status"] == 422

    assert desk.post(f"{address}/withdraw", {"reason": "A test file."}).status_code == 202
    jobs.process_statements()
    assert (desk.get(address)["state"], desk.get("/discrepancies")["results"]) == ("withdrawn", [])
    assert desk.get("/statements/99999999999999999999")["status"] == 404


def test_a_file_is_given_back_as_it_came(desk, signed_in, monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 50)
    statement = import_file(content := plain(row(1), row(2)), name='März "1".csv')
    response = signed_in("finance").get(f"{statement.get_absolute_url()}file/")
    assert (response.getvalue(), response["Content-Disposition"].startswith("attachment")) == (content, True)


def test_a_return_on_a_withdrawn_statement_leaves_nothing_behind(desk):
    (payout_id,) = sent(desk)
    import_rows(row(1))
    withdraw(import_rows(row(1, ago=8, status="returned")))
    assert (desk.states(payout_id), open_discrepancies()) == (["paid"], [])


def test_a_statement_of_the_fallback_partner_changes_nothing_at_the_first(desk):
    desk.uncheckable("other")
    sent(desk, {"verdict": "failed", "code": "transient"}, transfer="INV-1001")
    sent(desk, transfer="INV-1001", partner="other")
    sent(desk, numbers=[2], partner="other")
    statement = import_rows(row(reference="INV-1001"), row(2))
    assert (open_discrepancies(), statement.state) == ([], "held")


def test_withdrawing_does_not_clear_a_mismatch_that_the_partners_api_reported(desk):
    desk.partner()
    said = {"payoutId": observation()["transfer"], "status": "COMPLETED", "amount": "205.50", "currency": "ZMW"}
    sent(desk, {"status": 200, "body": json.dumps({"status": "FOUND", "data": said})}, kind="check")
    assert open_discrepancies() == ["amount_mismatch"]
    withdraw(import_rows(row(1, amount="205.50")))
    assert open_discrepancies() == ["amount_mismatch"]


def test_a_row_that_is_cut_off_before_its_status_pays_nobody(desk):
    sent(desk, TIMEOUT, [1, 2])
    statement = import_file(plain(row(1), row(2, status="failed")).split(b",failed")[0])
    assert (desk.count("paid"), desk.count("unsure")) == (1, 1)
    assert statement.remarks == [Saying("Row 3", "no status")]


def test_workers_that_import_overlapping_files_at_once_add_each_line_once(desk, caplog):
    sent(desk, TIMEOUT, [1, 2, 3])
    for numbers in ([1, 2], [2, 3], [3, 1], [1, 2, 3]):
        receive(*map(row, numbers))

    def work():
        while models.Statement.objects.filter(state="importing").exists():
            jobs.process_statements()

    with ThreadPoolExecutor() as workers:
        for each in [workers.submit(in_thread(work)) for _ in range(3)]:
            each.result()
    assert (desk.count("paid"), open_discrepancies(), moved()) == (3, [], "-751.50")
    assert set(models.Statement.objects.values_list("state", "problem")) == {("imported", "")}
    assert not [each for each in caplog.records if each.exc_info]
