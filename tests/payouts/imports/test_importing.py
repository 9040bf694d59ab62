"""The whole way of a file, in the browser and by command."""

import io
import json

import pytest
from django.core.management import CommandError, call_command

from payouts.imports.jobs import process_imports
from payouts.models import AuditEntry, FilePart, Import, LedgerEntry, Payout, SavedMapping
from payouts.reconcile.ledger import loader
from tests.support.imports import history, ledger, uploaded

CHARGES = ledger("P-1,5,ZMW,2026-03-02,charge", "P-2,7,ZMW,2026-03-03,charge")
OWN_LEDGER = "Posted,Narrative,Dr,Cr\n02/03/2026,Payout PAY-001 to Mary,5.00,\n03/03/2026,Rent for March,90.00,\n"
OWN_HISTORY = "Txn Ref,Value (cents),Rail,Stage Result,When\nP-1,1050,MoMo,Done,2026-03-02 12:00\n"


@pytest.fixture
def run(transactional_db, tmp_path):
    def run_command(kind, content, *options):
        """Returns what it printed, and why it failed."""
        (file := tmp_path / "export.csv").write_text(content)
        out, failure = io.StringIO(), ""
        try:
            call_command(f"import{kind}", file, "--json", *options, stdout=out, stderr=io.StringIO())
        except CommandError as error:
            failure = str(error)
        return json.loads(out.getvalue()), failure

    return run_command


def press(person, upload, button, **fields):
    response = person.post(f"{upload.get_absolute_url()}{button}/", fields, follow=True)
    process_imports()
    upload.refresh_from_db()
    return " ".join(map(str, response.context["messages"]))


def test_the_command_tries_loads_and_adds_only_what_is_new(run):
    loaded = {"entries": 2, "new": 2, "remarks": [], "errors": []}
    assert run("ledger", CHARGES, "--dry-run") == (loaded, "")
    assert not any(model.objects.exists() for model in (Import, FilePart, LedgerEntry))
    assert run("ledger", CHARGES) == (loaded, "")
    assert run("ledger", CHARGES) == (loaded | {"new": 0}, "")
    assert (Import.objects.get().counts, LedgerEntry.objects.count()) == (True, 2)


def test_a_file_with_a_bad_row_stores_nothing_and_all_of_them_can_be_downloaded(run, signed_in):
    printed, failure = run(
        "ledger", "\n".join([CHARGES, *(f"P-{number},x,ZMW,2026-03-02,charge" for number in range(150))])
    )
    first = "Row 4, column “amount”: “x” is not an amount, or has more than four decimals."
    assert (printed["new"], printed["bad_rows"], printed["errors"][0]) == (0, 150, {"row": 4, "message": first})
    assert f"150 rows cannot be loaded.\n{first}" in failure
    assert not LedgerEntry.objects.exists()
    rows = signed_in("finance").table(f"{Import.objects.get().get_absolute_url()}bad-rows.csv")
    assert (len(rows), rows[0]) == (150, {"row": "4", "problem": first})

    printed, failure = run("ledger", CHARGES, "--since", "2025-01-01", "--until", "2025-01-31")
    assert "none is in the period given" in printed["errors"][0]["message"]
    assert run("history", CHARGES, "--partner", "nobody")[1] == "partner: No partner has this slug."


def test_a_file_is_previewed_imported_and_withdrawn(signed_in):
    person = signed_in("finance")
    assert "no longer waiting" not in press(person, cancelled := uploaded(person, "ledger", CHARGES), "cancel")
    assert "no longer waiting" in press(person, cancelled, "import", seen=cancelled.summary["checked_at"])

    upload = uploaded(person, "ledger", CHARGES)
    page = person.get(upload.get_absolute_url())
    assert "2 entries are new." in page.text
    assert page.context["totals"] == [("charge", 2, 12, "ZMW")]
    assert "nothing to withdraw" in press(person, upload, "withdraw", reason="Wrong")
    assert "Look at it again" in press(person, upload, "import", seen="an earlier preview")
    assert not LedgerEntry.objects.exists()
    press(person, upload, "import", seen=upload.summary["checked_at"])
    assert (upload.state, LedgerEntry.objects.count()) == ("imported", 2)
    assert uploaded(person, "ledger", CHARGES) == upload
    assert b"".join(person.get(f"{upload.get_absolute_url()}file/").streaming_content) == CHARGES.encode()

    press(person, upload, "withdraw", reason="Wrong month")
    assert (upload.state, upload.counts, LedgerEntry.objects.count()) == ("withdrawn", False, 0)
    assert AuditEntry.objects.get(action="import.withdrawn", actor="finance").detail.endswith("Wrong month")
    assert uploaded(person, "ledger", CHARGES) != upload


def test_a_mapping_is_made_once_and_the_command_then_uses_it(run, signed_in):
    person = signed_in("finance")
    _, failure = run("ledger", OWN_LEDGER)
    upload = Import.objects.get()
    assert "To make a mapping" in failure
    assert upload.get_absolute_url() in failure
    screen = f"{upload.get_absolute_url()}mapping/"
    form = person.get(screen).context["form"]
    assert (form.chosen["reference"], form["reference_examples"].value()) == ("Narrative", "PAY-001")
    answers = {"currency": "ZMW", "date_order": "dmy"}
    assert "which entries are charges" in person.post(screen, answers).context["form"].problem
    assert "mapping is saved" in press(person, upload, "mapping", charges_are="debit", **answers)
    assert (upload.state, upload.summary["counts"]) == ("unconfirmed", [["entries", 1], ["new", 1]])

    assert run("ledger", OWN_LEDGER.replace("PAY-001", "PAY-002").replace("/03/", "/04/"))[0]["new"] == 1
    assert [(each.reference, each.day.month) for each in LedgerEntry.objects.all()] == [("PAY-002", 4)]
    assert "Charges: debits" in person.get("/reconciliation/mappings/").text
    person.submit(f"/reconciliation/mappings/{SavedMapping.objects.get().pk}/remove/", reason="Wrong")
    assert "needs a mapping" in run("ledger", OWN_LEDGER, "--dry-run")[1]


def test_a_mapping_keeps_the_side_that_its_file_showed(signed_in):
    person = signed_in("finance")
    upload = uploaded(person, "ledger", f"{OWN_LEDGER}13/03/2026,PAY-002,1.00,\n14/03/2026,PAY-001,,5.00")
    press(person, upload, "mapping", currency="ZMW")
    assert uploaded(person, "ledger", OWN_LEDGER).summary["totals"] == [["charge", 1, "5.00", "ZMW"]]


def test_history_is_mapped_with_its_own_words_and_a_partner_given_once_is_not_saved(run, partners, signed_in):
    person = signed_in("finance")
    upload = uploaded(person, "history", OWN_HISTORY)
    answers = {"currency": "ZMW", "zone": "Africa/Lusaka", "status-done": "paid", "partner_column": ""}
    press(person, upload, "mapping", whole_partner="other", **answers)
    press(person, upload, "import", seen=upload.summary["checked_at"])
    payout = Payout.objects.get()
    assert (payout.state, str(payout.amount), payout.partner_id, payout.created_at.hour) == (
        "paid",
        "10.50",
        "other",
        10,
    )

    later = OWN_HISTORY.replace("P-1", "P-2")
    assert "--partner" in run("history", later)[1]
    printed, _ = run("history", later, "--partner", "main")
    assert (printed["payouts"], printed["new"], printed["errors"]) == (1, 1, [])
    printed, _ = run("history", history("P-2,99,ZMW,main,paid,2026-03-02"))
    assert printed["errors"][0]["message"].startswith("Row 2: ")

    edit = f"/reconciliation/mappings/{SavedMapping.objects.get().pk}/"
    assert edit in person.get("/reconciliation/mappings/").text
    assert "Edit Our history" in person.get(edit).text
    assert "mapping is saved" in person.submit(edit, **{"status-done": "pending"})
    assert SavedMapping.objects.get().settings["meanings"]["status"] == {"done": "pending"}
    assert set(Payout.objects.values_list("state", flat=True)) == {"paid"}


def test_a_load_that_stopped_halfway_is_finished_by_the_next_try(run, signed_in, monkeypatch, caplog):
    def load_and_fail(upload, chunks, load=loader.load):
        load(upload, (each.head(1) for each in chunks))
        raise RuntimeError

    with monkeypatch.context() as patch:
        patch.setattr(loader, "load", load_and_fail)
        assert "only partly imported" in run("ledger", CHARGES)[1]
    upload = Import.objects.get()
    page = signed_in("finance").get(upload.get_absolute_url())
    assert (upload.counts, page.context["can_be_withdrawn"], "Try again" in page.text) == (False, True, True)
    assert run("ledger", CHARGES)[1] == ""
    assert (Import.objects.get().state, LedgerEntry.objects.count()) == ("imported", 2)
