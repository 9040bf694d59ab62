"""Mapping a table that no preset reads."""

import pytest

from payouts.mappings import samples
from payouts.models import AuditEntry, SavedMapping, StatementLine
from tests.support.statements import camt, confirm, days_ago, entry, found, import_file, row, sent
from tests.support.tables import workbook

LIVE = {"headers": {"HX-Request": "true"}}


def export(*rows):
    lines = ["Acme Pay", "Booked;Note;Beleg;Betrag;Kind;State"]
    for number, amount, state in rows:
        lines.append(f"{days_ago(10):%Y-%m-%d};<b>;{row(number)['reference']};{amount};Out;{state}")
    return "\n".join(lines).encode()


def address(statement):
    assert statement.state == "needs_mapping"
    return f"/reconciliation/statements/{statement.pk}/mapping/"


def save(person, statement, **fields):
    said = person.submit(address(statement), **fields)
    confirm(statement)
    return said


@pytest.fixture
def finance(desk, signed_in):
    desk.partner()
    return signed_in("finance")


def test_a_mapping_is_guessed_previewed_saved_and_used_again(desk, finance):
    sent(desk, numbers=[1, 2, 3])
    statement = import_file(export((1, "-250,50", "Sent"), (9, "-1,00", "Failed")))
    page = finance.get(address(statement))
    form = page.context["form"]
    assert form.chosen == {
        "date": "Booked",
        "reference": "Beleg",
        "amount": "Betrag",
        "direction": "Kind",
        "status": "State",
    }
    assert (form["signs"].value(), form["decimal_mark"].value(), form["currency"].value()) == (
        "negative_out",
        ",",
        "ZMW",
    )
    assert "“Sent” is not a known status" in page.context["form"].problem
    assert b'<td class="clip">&lt;b&gt;' in page.content

    preview = finance.post(address(statement), {"status-sent": "paid"}, **LIVE).context["form"].preview
    assert [(line["kind"], str(line["amount"])) for line in preview.lines] == [
        ("payment", "-250.50"),
        ("failed", "-1.00"),
    ]
    assert (preview.ours, preview.references, SavedMapping.objects.count()) == (1, 2, 0)

    assert "is saved" in save(finance, statement, **{"status-sent": "paid", "name": "Acme"})
    assert (statement.state, statement.format, found(statement)[1]) == ("imported", "Acme", 1)
    assert statement.mapping == SavedMapping.objects.get(partner="main", saved_by="finance").settings
    assert "Amount: “Betrag”" in AuditEntry.objects.get(action="mapping.saved", actor="finance").detail
    assert found(import_file(export((2, "-250,50", "SENT"))))[1] == 1

    # A new word is asked about, and the mapping keeps the old ones.
    later = import_file(export((3, "-250,50", "Done")))
    save(finance, later, **{"status-done": "paid"})
    assert (later.state, later.format) == ("imported", "Acme")
    assert SavedMapping.objects.get().settings["meanings"]["status"] == {
        "sent": "paid",
        "failed": "failed",
        "done": "paid",
    }
    bank = import_file(camt(entry("1.00")))
    assert "not waiting for a mapping" in finance.submit(f"/reconciliation/statements/{bank.pk}/mapping/")


def test_a_mapping_that_cannot_read_the_file_is_not_saved(finance):
    statement = import_file(b"Day,Debit,Credit,Who\n03/04/2026,5,,A\n04/04/2026,,7,B")
    for fields, problem in [
        ({}, "could be 4 March 2026 or 3 April 2026"),
        ({"date_column": ""}, "Choose the column for the date"),
        ({"date_column": "Nothing"}, "Date: Select a valid choice"),
        ({"amount_column": "Debit"}, "Choose either"),
        ({"currency": "ZZZ"}, "Not an ISO 4217"),
        ({"zone": "../etc"}, "Time zone: Select a valid choice"),
        ({"date_order": "dmy", "fee_column": "Who"}, "Row 2, column “Who”: “A” is not an amount"),
    ]:
        assert problem in finance.post(address(statement), fields).context["form"].problem
    assert not SavedMapping.objects.exists()
    save(finance, statement, date_order="dmy")
    assert [(str(line.day), line.amount) for line in StatementLine.objects.order_by("row")] == [
        ("2026-04-03", -5),
        ("2026-04-04", 7),
    ]


def test_a_column_of_statuses_is_not_guessed_to_be_a_reference(finance):
    statement = import_file(b"Day,Ref,Sum,Code\n2026-04-03,a,5,Paid\n2026-04-04,b,7,Failed")
    form = finance.get(address(statement)).context["form"]
    assert (form.chosen["status"], [line["kind"] for line in form.preview.lines]) == ("Code", ["payment", "failed"])


def test_a_preset_that_lacks_one_word_keeps_the_rest_of_what_it_knows(finance):
    rows = [["Creation Date", "MSISDN", "Transaction ID", "Amount", "Currency", "Type"]]
    rows += [["2026-03-04 10:00", 260760000123, "a", 5, "ZMW", kind] for kind in ("Payout", "Adjustment")]
    statement = import_file(workbook(rows))
    save(finance, statement, **{"type-adjustment": "other_in"})
    assert (statement.layout, statement.remarks) == ("pawapay", [])
    assert list(StatementLine.objects.order_by("row").values_list("kind", "amount")) == [("reserved", -5), ("other", 5)]


def test_the_preview_of_a_large_file_has_each_of_its_words(finance, monkeypatch):
    monkeypatch.setattr(samples, "FIRST_ROWS", 10)
    lines = [f"r{number},1,ZMW,2026-03-04,{'Held' if number == 700 else 'payout'}" for number in range(900)]
    statement = import_file("\n".join(["reference,amount,currency,date,type", *lines, ",900"]).encode())
    assert "Row 702, column “type”" in finance.get(address(statement)).context["form"].problem
    preview = finance.post(address(statement), {"type-held": "other_out"}, **LIVE).context["form"].preview
    assert ([line["row"] for line in preview.lines], preview.totals) == ([2, 3, 4, 5, 6, 7, 702], [])


def test_who_may_map_and_remove(finance, signed_in):
    statement, other = import_file(export((1, "5", "paid"))), signed_in("manager")
    assert other.get(address(statement)).status_code == 403
    save(finance, statement, name="Acme")
    removal = f"/reconciliation/mappings/{SavedMapping.objects.get().pk}/remove/"
    listed = other.get("/reconciliation/mappings/").content.decode()
    assert ("Acme" in listed, listed.count("Unconfirmed"), removal in listed) == (True, 4, False)
    assert other.post(removal, {"reason": "Wrong"}).status_code == 403
    assert "Give a reason" in finance.submit(removal)
    assert "is removed" in finance.submit(removal, reason="Wrong")
    assert AuditEntry.objects.get(action="mapping.removed").detail == "Acme. Wrong"
    assert import_file(export((2, "5", "paid"))).state == "needs_mapping"
