import json
from io import StringIO

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from msgspec.structs import replace

from payouts import models
from payouts.reconcile import jobs, uploads
from payouts.reconcile.formats.table.presets import PLAIN
from payouts.reconcile.formats.table.report_layouts import USUAL_REPORT
from tests.support.admin import approve_what_waits, words
from tests.support.reports import pain002, reasons, status_table, transaction
from tests.support.sources import add_source, fetch, zipped
from tests.support.statements import (
    COLUMNS,
    confirm,
    days_ago,
    import_file,
    import_rows,
    open_discrepancies,
    plain,
    row,
    sent,
    withdraw,
    worked_on,
)

ACCEPTED = {"verdict": "accepted"}


@pytest.fixture
def bank(desk):
    desk.uncheckable()
    return sent(desk, ACCEPTED, (1, 2, 3))


def states():
    found = models.Payout.objects.order_by("reference").values_list("state", "error_code")
    return [" ".join(filter(None, each)) for each in found]


def test_the_command_applies_a_report_and_withdrawing_takes_it_back(desk, bank, tmp_path, signed_in):
    report = pain002(
        transaction(1, "RJCT", "AC04", text="Account closed"),
        transaction(2, "ACCC", by="UETR"),
        transaction(3, "RJCT", "AM05", by="InstrId"),
        transaction(4, "RJCT", "AC06"),
    )
    (path := tmp_path / "all.zip").write_bytes(zipped({"a.xml": report}))

    def run(*options):
        call_command("reconcile", "main", path, "--json", *options, stdout=(out := StringIO()), stderr=StringIO())
        return json.loads(out.getvalue())["statements"][0]

    foreseen = run("--dry-run")["effects"]
    assert states() == ["pending"] * 3
    result = run()
    assert (result["effects"], result["statuses"]) == (foreseen, {"agrees": 2, "silent": 1, "unknown": 1})
    assert (run()["id"], states()) == (result["id"], ["dead_letter invalid_account", "paid", "pending"])
    assert models.CountedAttempt.objects.get(payout_id=bank[0]).code == "invalid_account"
    assert (models.LineSum.objects.count(), models.StatementSection.objects.count()) == (0, 0)

    sent(desk, ACCEPTED, [4])
    jobs.follow_waiting_lines()
    assert states()[3] == "failed declined"
    finance = signed_in("finance")
    assert "RJCT AC04: Account closed" in words(finance.get(f"/payouts/{bank[0]}/"))
    assert "reached the recipient" in finance.get(f"/payouts/{bank[1]}/proof/").text
    assert "Rejected as a duplicate" in words(finance.get(models.Statement.objects.get().get_absolute_url()))

    import_rows(row(2))
    withdraw(models.Statement.objects.get(is_report=True))
    assert (states(), models.ReportedStatus.objects.count()) == (["pending", "paid", "pending", "pending"], 0)
    assert desk.states(bank[1]) == ["pending", "paid"]


def test_one_person_cannot_fail_payouts_with_a_file(bank, signed_in):
    finance, approver = signed_in("finance"), signed_in("approver")
    import_rows(row(3))
    file = SimpleUploadedFile("a.csv", status_table((1, "Rejected,AC06,Blocked"), (2, "ACSC,,"), (3, "RJCT,AC01,")))
    page = finance.post("/reconciliation/statements/new/", {"partner": "main", "file": file}).url
    report = worked_on(models.Statement.objects.latest("pk"))
    assert "Settles 1 pending payout as failed" in words(finance.get(page))
    finance.submit(f"{page}import/", seen=report.preview["at"])
    worked_on(report)
    assert (states(), open_discrepancies()) == (["pending", "pending", "paid"], ["missing_at_partner"])
    assert "rejects it" in words(finance.get(models.Discrepancy.objects.get().get_absolute_url()))
    assert "Its rejections wait for two people" in words(finance.get("/"))

    assert "second person" in finance.submit(f"{page}vouch/", reason="From the portal.")
    finance.post(f"{models.Proposal.objects.get().get_absolute_url()}approve/")
    assert not worked_on(report).is_trusted
    approve_what_waits(approver)
    worked_on(report)
    assert (states()[0], "wait for two" in words(finance.get("/"))) == ("failed declined", False)


def test_a_mapping_counts_for_fetched_reports_once_two_people_have_seen_it(desk, bank, signed_in, tmp_path):
    finance, approver = signed_in("finance"), signed_in("approver")
    source = add_source(desk, f"file://{tmp_path}/*.csv")

    def arrives(number):
        (tmp_path / f"{number}.csv").write_bytes(status_table((number, "KO,AC04"), headings="Ordre,Etat,Code"))
        fetch(source)
        return models.Statement.objects.latest("pk")

    page = (report := arrives(1)).get_absolute_url()
    assert "Map it as a status report" in words(finance.get(page))
    finance.submit(f"{page}mapping/?as=report", status_column="Etat", **{"status-ko": "RJCT"})
    finance.submit(f"{page}import/", seen=worked_on(report).preview["at"])
    assert (worked_on(report).state, states()[0]) == ("imported", "pending")
    finance.submit(f"{page}vouch/", reason="KO is a rejection.")
    assert "“ko” means RJCT" in words(approver.get(models.Proposal.objects.last().get_absolute_url()))
    approve_what_waits(approver)
    arrives(2)
    assert states() == ["dead_letter invalid_account"] * 2 + ["pending"]
    assert "“ko” means RJCT" in words(finance.get("/reconciliation/mappings/"))


def test_a_person_says_which_payouts_a_rejected_file_held(desk, bank, signed_in):
    operator, approver = signed_in("operator"), signed_in("approver")
    sent(desk, ACCEPTED, [4], ago=1)
    sent(desk, ACCEPTED, [5])
    import_file(pain002(transaction(5, "ACSP"), message="M0"))
    group = f"<OrgnlNbOfTxs>3</OrgnlNbOfTxs><OrgnlCtrlSum>751.50</OrgnlCtrlSum><GrpSts>RJCT</GrpSts>{reasons('FF01')}"
    page = import_file(pain002(group=group, at=days_ago(9).isoformat())).rejected_files.get().get_absolute_url()
    assert page in operator.get("/").text
    likely = operator.get(page).context["form"].initial["references"]
    assert sorted(likely.split()) == [row(number)["reference"] for number in (1, 2, 3)]
    assert "is no open payout" in operator.submit(f"{page}answer/", references=row(4)["reference"])

    bulk = operator.preview(f"{page}answer/", references=likely)
    assert page in operator.get("/").text
    operator.go_on(bulk, "confirm", reason="File M1.", evidence="The bank's report.", written_word="on")
    assert (states(), page in operator.get("/").text) == (["pending"] * 5, False)
    assert "answered this already" in operator.submit(f"{page}dismiss/", reason="Late.")
    approver.go_on(bulk, "approve")
    assert states() == ["dead_letter invalid_request"] * 3 + ["pending"] * 2
    import_file(pain002(transaction(1, "ACSP"), message="M0"))
    assert states()[:2] == ["unsure", "dead_letter invalid_request"]


def test_a_posted_report_is_matched_by_whole_references_and_can_be_read_again(desk, bank):
    first, second, third = (row(number)["reference"] for number in (1, 2, 3))
    rows = [f"{first}-2,rejected,AC06", f"{second.replace('-', '')},rejected,AC04", f"{third},completed,"]
    file = SimpleUploadedFile("a.csv", "\n".join(["reference,status,reason", *rows]).encode())
    url = f"/statements/{desk.client.post('/api/v1/statements', {'partner': 'main', 'file': file}).json()['id']}"
    report = worked_on(models.Statement.objects.get())
    assert desk.get(url)["statuses"] == {"agrees": 2, "unknown": 1}
    assert states() == ["pending", "dead_letter invalid_account", "pending"]
    assert confirm(uploads.read_again(report, actor="finance")).is_report
    assert desk.states(bank[1]) == ["pending", "dead_letter"]


def test_a_statement_can_be_read_again_as_a_report_and_back(desk, bank):
    def read_as(statement, layout):
        mapping = replace(layout.fitted(COLUMNS, []), is_saved=True).settings()
        return confirm(uploads.read_again(statement, actor="finance", mapping=mapping))

    report = read_as(import_rows(row(1), row(2, status="rejected")), USUAL_REPORT)
    assert desk.states(bank[0]) == ["pending", "paid"]
    assert (report.is_report, states()) == (True, ["paid", "dead_letter unrecognised", "pending"])
    assert (read_as(report, PLAIN).is_report, states()) == (False, ["paid", "pending", "pending"])
    assert (models.ReportedStatus.objects.count(), desk.states(bank[0])) == (0, ["pending", "paid"])


def test_reports_do_not_hide_that_statements_are_late(desk, bank, tmp_path, skip_ahead):
    source = add_source(desk, f"file://{tmp_path}/*.csv", late_after_hours=24)
    skip_ahead(hours=25)
    for name, data, is_late in [("a.csv", status_table((1, "ACSP,,")), True), ("b.csv", plain(row(1)), False)]:
        (tmp_path / name).write_bytes(data)
        fetch(source)
        assert (("late_statement", "notify") in desk.alerts()) == is_late


def test_another_partners_report_is_held(desk, bank):
    desk.uncheckable("other")
    assert import_file(pain002(transaction(1, "RJCT", "AC04")), "other").state == "held"
