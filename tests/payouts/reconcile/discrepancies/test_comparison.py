"""What imported statements and late replies look like, on a discrepancy's page and a payout's."""

import io
import json
import re
import zipfile
from types import SimpleNamespace

import pytest
from django.contrib.auth.models import AnonymousUser

from payouts import models, store
from payouts.sla.rollup import count_changes
from payouts.ui.access import shown_text
from tests.support.desk import NO_ACCOUNT, TIMEOUT, observation, own_check
from tests.support.discrepancies import discrepancy, line, statement, unknown
from tests.support.statements import PAID, import_rows, row, sent, withdraw
from tests.support.wording import Saying


def page_of(person, kind):
    return person.get(models.Discrepancy.objects.filter(kind=kind).latest("id").get_absolute_url())


def theirs(page):
    return [(said.line.row if said.line else "reply", *sorted(said.differs)) for said in page.context["sides"].theirs]


def test_each_kind_marks_what_differs(desk, signed_in):
    desk.uncheckable(statement_lag_seconds=0)
    sent(desk, PAID, [1, 2, 3, 4, 5]), sent(desk, NO_ACCOUNT, [6])
    count_changes()
    rows = [row(1), row(1), row(2, amount="250"), row(3, currency="USD"), row(5), row(5, status="returned"), row(6)]
    stored, operator = (
        import_rows(*rows, row(7), row(8, ago=12, status="failed"), row(9, ago=8, status="failed")),
        signed_in("operator"),
    )
    expected = {
        "paid_twice": [(2,), (3, "what")],
        "amount_mismatch": [(4, "amount")],
        "currency_mismatch": [(5, "currency")],
        "returned": [(6,), (7, "what")],
        "paid_but_not_recorded": [(8, "what")],
        "unknown_line": [(9,)],
        "missing_at_partner": [("reply",)],
    }
    pages = {kind: page_of(operator, kind) for kind in expected}
    assert {kind: theirs(page) for kind, page in pages.items()} == expected
    assert all(f'href="{stored.get_absolute_url()}"' in page.text for page in pages.values())
    sentence = pages["amount_mismatch"].context["sentence"]
    assert sentence == Saying("has 250.00", "not 250.50 ZMW", "ask main", "difference")
    assert len(operator.get("/discrepancies/", {"statement": stored.id}).context["rows"]) == len(expected)

    assert "mark the payout not paid" in pages["returned"].context["sentence"]
    assert "mark the payout paid or not paid" in pages["paid_but_not_recorded"].context["sentence"]

    withdraw(stored)
    assert "Its statement was withdrawn" in page_of(operator, "unknown_line").text
    for kind in ("missing_at_partner", "returned"):
        assert "no longer holds" in page_of(operator, kind).context["sentence"]
    assert operator.get("/discrepancies/?status=all").status_code == 200


def test_one_opened_by_a_late_reply_shows_that_reply(desk, signed_in):
    desk.partner()
    desk.watch(TIMEOUT)
    said = {"payoutId": observation()["transfer"], "status": "COMPLETED", "amount": "251.50", "currency": "ZMW"}
    desk.observe(observation("check", {"status": 200, "body": json.dumps({"status": "FOUND", "data": said})}))
    page = page_of(operator := signed_in("operator"), "amount_mismatch")
    assert (theirs(page), str(page.context["sides"].theirs[0].amount)) == ([("reply", "amount")], "251.50")
    assert "mark the payout paid or not paid" in page.context["sentence"]
    assert "COMPLETED" in page.text
    assert "COMPLETED" not in page_of(signed_in("viewer"), "amount_mismatch").text

    sent(desk, PAID, [2]), import_rows(row(2))
    (report,) = desk.observe(observation("check", {"verdict": "returned"}, number=2))
    store.apply(report["payout"]["id"], own_check(report["payout"]["id"], "returned"))
    assert theirs(page_of(operator, "returned")) == [(2,), ("reply", "what")]

    sent(desk, PAID, [3]), import_rows(row(3)), sent(desk, PAID, [3], transfer="another")
    assert theirs(page_of(operator, "paid_twice")) == [(2,), ("reply", "what")]


def test_a_statement_is_the_proof_until_it_is_withdrawn(desk, signed_in):
    desk.uncheckable()
    (payout_id,), operator = sent(desk, TIMEOUT), signed_in("operator")
    stored = import_rows(row(partner_reference="R770001"), name="march.csv")
    page = operator.get(f"/payouts/{payout_id}/").text
    assert "Settled by a statement" in page
    assert f'<a href="{stored.get_absolute_url()}">march.csv</a>, row 2' in page
    assert re.search(
        "R770001.*statement of main.*row 2",
        operator.get(f"/payouts/{payout_id}/proof/").text,
        re.S,
    )
    record = json.loads(
        zipfile.ZipFile(io.BytesIO(operator.get(f"/payouts/{payout_id}/evidence.zip").content)).read("record.json")
    )
    assert (record["statement_lines"][0]["partner_reference"], record["statements"][0]["sha256"]) == (
        "R770001",
        stored.sha256,
    )
    withdraw(stored)
    page = operator.get(f"/payouts/{payout_id}/proof/", follow=True).text
    assert "There is no proof" in page
    assert "Evidence withdrawn" in page


def test_there_is_no_proof_while_a_statement_disputes_the_amount(desk, signed_in):
    desk.uncheckable()
    (payout_id,), viewer = sent(desk), signed_in("viewer")
    assert viewer.get(f"/payouts/{payout_id}/").context["proof"]
    import_rows(row(amount="25.05"))
    assert not viewer.get(f"/payouts/{payout_id}/").context["proof"]


def test_a_viewer_sees_no_account_and_nobody_sees_markup(desk, signed_in):
    desk.uncheckable()
    account, (payout_id,) = "760000001", sent(desk, TIMEOUT)
    import_rows(row(), row(), name=f"{account} (1).csv")
    everywhere = dict.fromkeys(["reference", "other_reference", "partner_reference", "linked_reference"], account)
    line(march := statement(name=account), payout_id, account=account, text=account, **everywhere)
    odd = unknown(march, account=account, text=f"<script>{account}", **everywhere)
    odd.suggestions.create(payout_id=payout_id, transfer_number=1, is_only=True)
    twice, operator, viewer = (
        models.Discrepancy.objects.get(kind="paid_twice"),
        signed_in("operator"),
        signed_in("viewer"),
    )
    seen = operator.get(twice.get_absolute_url()).context["seen"]
    operator.post(
        f"{twice.get_absolute_url()}outcome/", {"outcome": "recovered", "amount": 1, "reason": account, "seen": seen}
    )
    paths = ["/", "/approvals/", "/alerts/", "/discrepancies/", "/discrepancies/export.csv", f"/payouts/{payout_id}/"]
    for path in [*paths, odd.get_absolute_url(), twice.get_absolute_url()]:
        assert account.encode() not in viewer.get(path).getvalue(), path
    assert f"&lt;script&gt;{account}" in operator.get(odd.get_absolute_url()).text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("To 254712345678 - JANE, batch 12", "To •••678 - JANE, batch 12"),
        ("+260 (76) 000-0123", "+•••123"),
        ("06.12.34.56.78", "•••.78"),
        ("GB29 NWBK 6016 1331 9268 19", "GB29 NWBK ••• 19"),
        ("IBAN:DE89370400440532013000/Miete", "IBAN:•••000/Miete"),
        ("upi jane@okbank paid", "upi •••ank paid"),
    ],
)
def test_accounts_are_masked_however_a_partner_writes_them(text, shown):
    assert shown_text(SimpleNamespace(user=AnonymousUser()), text) == shown


@pytest.mark.parametrize(
    ("more", "shown", "other", "differs"),
    [(0, 0, "Less its charge", set()), (26, 0, "Booked", set()), (30, 30, "Less its charge", {"amount"})],
)
def test_a_line_whose_charge_may_be_inside_it_shows_both_figures(desk, signed_in, more, shown, other, differs):
    desk.uncheckable()
    payout = models.Payout.objects.get(id=sent(desk, PAID, [1])[0])
    line(statement(), payout.id, -payout.amount - more, sent_amount=payout.amount + more - 26, sent_currency="ZMW")
    page = signed_in("finance").get(discrepancy("account_mismatch", payout.id).get_absolute_url())
    said = page.context["sides"].theirs[0]
    assert (said.amount, said.differs) == (payout.amount + shown, differs)
    assert f"<dt>{other}</dt>" in page.text
