"""A claim gathers what a partner owes, and stays as it was sent."""

import io
from decimal import Decimal

import pytest
from django.core.management import CommandError, call_command
from django.db import IntegrityError
from python_calamine import load_workbook

from payouts import models
from payouts.owed.claims import actions, sending
from payouts.reconcile.discrepancies.actions import add_note
from payouts.store import files
from tests.support.claims import COMPANY, figures_of, gather, give_company, in_days, overcharge, sent_claim, step
from tests.support.discrepancies import discrepancy
from tests.support.statements import import_rows, row, sent, withdraw


def downloads(person, claim):
    url = claim.get_absolute_url()
    sheets = [b"".join(person.get(f"{url}sheet.{each}").streaming_content) for each in ("xlsx", "csv")]
    return [person.get(f"{url}letter/?download").content, *sheets]


def test_a_claim_has_each_lines_evidence_and_stays_as_it_was_sent(desk, signed_in):
    desk.partner()
    sent(desk, numbers=[1, 2])
    twice = [row(1, partner_reference="RCPT-A1"), row(1, partner_reference="RCPT-A2")]
    statement = import_rows(*twice, row(2, amount="300"), name="december.csv")
    fees = overcharge(sent(desk, numbers=[3, 4], ago=1))
    discrepancy("sla_credit", amount="40", currency="USD", detail="10% of 400.00 USD in fees.")
    discrepancy("refund_due", amount="9")
    finance = signed_in("finance")
    add_note(fees, "Our secret plan", user=finance.user)

    claim = gather(finance)
    assert (figures_of(claim), figures_of(claim, "USD")) == ("draft 302.5 0 0 302.5", "draft 40 0 0 40")
    assert "in a claim already" in finance.submit("/claims/new/?partner=main")
    assert "Give its details first" in finance.get(f"{claim.get_absolute_url()}letter/", follow=True).text
    assert "required" in step(finance, claim, "company", **COMPANY)
    step(finance, claim, "company", **COMPANY, **{"account-main": "MERCHANT-77"})
    assert b"DRAFT" in downloads(finance, claim)[0]
    assert "has changed" in step(finance, claim, "send", seen="earlier")
    step(finance, claim, "send", ticket="<T-1>")
    assert "already" in step(finance, claim, "send")

    letter, workbook, csv = as_sent = downloads(finance, claim)
    for words in ("Tuma Pesa Ltd", "MERCHANT-77", "302.50", "40.00", "&lt;T-1&gt;", f"{in_days(14):%-d %b %Y}"):
        assert words in letter.decode()
    assert not any(word in letter + csv for word in (b"DRAFT", b"secret", finance.user.username.encode()))
    lines = finance.table(f"{claim.get_absolute_url()}sheet.csv")
    assert [(line["Amount claimed"], line["Arithmetic"]) for line in lines] == [
        ("40.00", "10% of 400.00 USD in fees."),
        ("49.50", "300.00 debited - 250.50 ordered = 49.50"),
        *[("1.25", "3.76 charged - 2.51 agreed = 1.25. Tariff: 1%")] * 2,
        ("250.50", "1 extra payment of 250.50 = 250.50"),
    ]
    assert (lines[2]["Reference sent to you"], lines[2]["Evidence"]) == (row(3)["reference"], "'=fees.csv, row 2")
    assert lines[4]["Your receipt"] == "RCPT-A1, RCPT-A2"
    assert [each.partition(":")[0] for each in lines[4]["Evidence"].split("; ")] == [
        "december.csv, row 2",
        "december.csv, row 3",
    ]
    cells = load_workbook(io.BytesIO(workbook)).get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [each[8] for each in cells] == ["Amount claimed", 40, 49.5, 1.25, 1.25, 250.5]

    withdraw(statement)
    models.Discrepancy.objects.filter(pk=fees.pk).update(amount=Decimal("1.25"))
    step(finance, claim, "company", **COMPANY | {"name": "Renamed", "account-main": "2"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "UNUSED_FILES_LAST", -files.UNUSED_FILES_LAST)
        files.delete_unused()
    assert (downloads(finance, claim), figures_of(claim)) == (as_sent, "sent 302.5 0 0 1.25")
    page = finance.get(claim.get_absolute_url()).text
    assert (page.count("It has cleared"), page.count("It was 2.50 ZMW, and is now 1.25 ZMW")) == (2, 1)
    with pytest.raises(IntegrityError):
        models.Claim.objects.update(letter="Another")


def test_a_finding_is_in_one_live_claim_which_is_chased_until_it_is_cancelled(desk, signed_in, monkeypatch):
    desk.partner()
    first, second, third = (discrepancy("sla_credit", amount=amount) for amount in ("1", "20", "300"))
    finance = signed_in("finance")
    claim = gather(finance, first)
    assert gather(finance, second) == claim
    assert "Taken out" in step(finance, claim, "take-out", only=claim.items.get(finding=first).id)
    assert "cancel the claim" in step(finance, claim, "take-out", only=claim.items.get().id)
    assert sent_claim(finance, third) == claim
    assert "stays as it was sent" in step(finance, claim, "take-out", only=claim.items.first().id)
    other = gather(finance)
    assert (figures_of(claim), figures_of(other)) == ("sent 320 0 0 320", "draft 1 0 0 1")

    assert not finance.get("/").context["claims"]
    assert "from today" in step(finance, claim, "follow-up", chase_on=in_days(-1))
    step(finance, claim, "follow-up", owner=finance.user.username, ticket="T-9", chase_on=in_days(0))
    assert "Ticket T-9" in finance.get("/").text
    assert finance.get("/claims/", {"status": "to_chase"}).context["page"].rows == [claim]
    step(finance, claim, "chase", note="Phoned Mary", chase_on=in_days(7))
    assert not finance.get("/").context["claims"]

    step(finance, claim, "cancel", reason="Sent to the wrong desk")
    assert "is cancelled" in step(finance, claim, "chase", note="Again", chase_on=in_days(7))
    monkeypatch.setattr(actions, "MAX_FINDINGS", 2)
    assert "Make another for the rest" in finance.submit("/claims/new/?partner=main")
    assert (figures_of(claim), figures_of(other)) == ("cancelled 320 0 0 0", "draft 21 0 0 21")
    assert figures_of(gather(finance)) == "draft 300 0 0 300"
    logged = models.AuditEntry.objects.filter(subject=str(claim)).order_by("id").values_list("action", flat=True)
    assert list(logged)[-4:] == ["claim.marked_as_sent", "claim.changed", "claim.chased", "claim.cancelled"]


def test_a_worker_writes_a_long_sheet_and_starts_again_if_a_finding_changes(desk, signed_in, monkeypatch):
    desk.partner()
    fees, finance = overcharge(sent(desk, numbers=[1, 2, 3])), signed_in("finance")
    monkeypatch.setattr(sending, "MAX_LINES_AT_ONCE", 2)
    monkeypatch.setattr("payouts.tables.workbooks.ROWS_PER_WORKSHEET", 3)
    give_company()
    claim = gather(finance)
    assert (
        "is being written"
        in finance.post(
            f"{claim.get_absolute_url()}send/",
            {"reply_by": in_days(1), "seen": sending.version_token([fees])},
            follow=True,
        ).text
    )

    keep = files.keep
    with monkeypatch.context() as patch:
        patch.setattr(files, "keep", lambda *given: models.Discrepancy.objects.update(posted=1) and keep(*given))
        sending.freeze_claims()
    assert figures_of(claim).startswith("draft")
    sending.freeze_claims()
    lines = finance.table(f"{claim.get_absolute_url()}sheet.csv")
    assert [line["Amount claimed"] for line in lines] == ["1.25", "1.25", "1.25", "-1.00"]
    assert figures_of(claim) == "sent 2.75 0 0 2.75"
    assert load_workbook(io.BytesIO(downloads(finance, claim)[1])).sheet_names == [
        "Lines",
        "Lines, part 2",
    ]


def test_the_command_claims_each_finding_once(desk, tmp_path):
    def run(*more):
        out = io.StringIO()
        call_command("claim", "main", "--out", tmp_path / "out", *more, stdout=out, stderr=out)
        return out.getvalue()

    desk.partner()
    with pytest.raises(CommandError, match=r"(?s)--company: .*--account: "):
        run()
    details = ["--company=Tuma", "--address=Lusaka", "--contact=ap@tuma.example", "--account=M-77"]
    assert "nothing to claim" in run(*details)
    discrepancy("sla_credit")
    assert "250.50 ZMW: a draft" in run("--draft")
    assert "250.50 ZMW: marked as sent" in run()
    written = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir() if "draft" not in path.name}
    reference = models.Claim.objects.get().reference
    assert sorted(written) == [f"{reference}-{each}" for each in ("letter.html", "sheet.csv", "sheet.xlsx")]
    assert "no new one was made" in run("--company=Renamed")
    assert all((tmp_path / "out" / name).read_bytes() == content for name, content in written.items())
    discrepancy("sla_credit", amount="7")
    assert "for 7.00 ZMW" in run()
    assert models.Claim.objects.count() == 2
