"""A person is told what a file would change before it does, and afterwards what it did."""

import io
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from payouts import models
from payouts.alerts.incidents import payout_count
from payouts.alerts.jobs import process_alerts
from payouts.reconcile import effects, previewing
from tests.support.desk import TIMEOUT
from tests.support.statements import (
    confirm,
    days_ago,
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

FAILED = {"verdict": "failed", "code": "declined"}


@pytest.fixture
def finance(desk, signed_in):
    desk.uncheckable()
    return signed_in("finance")


def upload(person, content):
    person.post("/reconciliation/statements/new/", {"partner": "main", "file": SimpleUploadedFile("a.csv", content)})
    return newest()


def newest():
    return worked_on(models.Statement.objects.latest("pk"))


def step(person, statement, name, **fields):
    said = person.submit(f"{statement.get_absolute_url()}{name}/", **fields)
    worked_on(statement)
    return said


def facts(told):
    return [(each.action, each.count, *filter(None, [each.of, each.to])) for each in told.listed]


def foreseen(statement):
    return facts(effects.preview_of(statement))


def done(statement):
    return facts(effects.recorded_effects(statement))


def records():
    return (
        list(models.Payout.objects.order_by("id").values_list("state", "version")),
        *(
            model.objects.count()
            for model in (models.StatementLine, models.StatementSection, models.Discrepancy, models.Alert)
        ),
    )


def portal(*rows):
    lines = [f"{days_ago(10):%Y-%m-%d},{row(number)['reference']},250.50,{said}" for number, said in rows]
    return "\n".join(["Day,Order,Value,Response", *lines]).encode()


def test_nothing_changes_until_the_preview_is_confirmed_and_then_it_comes_true(desk, finance):
    sent(desk, TIMEOUT, [1, 2]), sent(desk, FAILED, [3]), sent(desk, numbers=[4, 5])
    before = records()
    statement = upload(finance, plain(*map(row, (1, 2, 3, 4, 9))))
    said = foreseen(statement)
    of_lines = [("opens", 1, "unknown_line"), ("omits", 1)]
    assert {("moves", 2, "unsure", "paid"), ("contradicts", 1, "failed"), *of_lines} <= set(said)
    assert (statement.state, records()) == ("unconfirmed", before)
    page = finance.get(statement.get_absolute_url()).content.decode()
    sentences = [each.sentence() for each in effects.preview_of(statement).listed]
    assert all(words in page for words in (*sentences, "2 unsure", "1 failed", "1 paid", "1 agrees", "theirs-3"))

    step(finance, statement, "import", seen=statement.preview["at"])
    assert (statement.state, done(statement)) == ("imported", [each for each in said if each not in of_lines])
    assert open_discrepancies() == ["missing_at_partner", "paid_but_not_recorded", "unknown_line"]
    assert "Settled 2 unsure" in finance.get(statement.get_absolute_url()).content.decode()
    settled = {"action": "moves", "of": "unsure", "to": "paid", "count": 2}
    assert settled in desk.get(f"/statements/{statement.pk}")["effects"]
    assert "no longer waiting" in step(finance, statement, "import", seen="")


def test_a_preview_that_is_old_or_unseen_imports_nothing_and_one_can_be_cancelled(desk, finance, skip_ahead):
    sent(desk, TIMEOUT)
    statement = upload(finance, plain(row(1)))
    seen = statement.preview["at"]
    assert "Look at it again" in step(finance, statement, "import")
    skip_ahead(minutes=20)
    for _ in range(2):
        assert "Look at it again" in step(finance, statement, "import", seen=seen)
    assert effects.preview_of(statement).is_fresh
    seen = statement.preview["at"]
    step(finance, statement, "cancel")
    assert "no longer waiting" in step(finance, statement, "import", seen=seen)
    assert (statement.state, desk.count("unsure")) == ("withdrawn", 1)


def test_a_file_that_waits_for_a_person_can_still_be_imported_by_a_program(desk, finance):
    sent(desk, TIMEOUT)
    waiting = upload(finance, plain(row(1)))
    assert (import_rows(row(1)).state, worked_on(waiting).state, desk.count("paid")) == ("imported", "withdrawn", 1)


def test_lines_that_another_statement_has_are_not_foreseen_as_second_payments(desk, finance):
    sent(desk, TIMEOUT, [1, 2])
    import_rows(row(1))
    assert foreseen(upload(finance, plain(row(1), row(2)))) == [("moves", 1, "unsure", "paid")]
    assert ("opens", 1, "paid_twice") in foreseen(upload(finance, plain(row(1), row(1))))


def test_a_withdrawal_is_foreseen_with_what_other_statements_still_show(desk, finance):
    sent(desk, TIMEOUT, [1, 2])
    statement = import_rows(row(1), row(2), row(2), row(9))
    import_rows(row(1))
    before = records()
    step(finance, statement, "withdrawal")
    said, named = foreseen(statement), effects.preview_of(statement).listed
    assert {reference for each in named for reference in each.examples.values()} == {"theirs-2"}
    assert {("clears", 1, "paid_twice"), ("clears", 1, "unknown_line")} <= set(said)
    assert records() == before
    assert "Look at it again" in step(finance, statement, "withdraw", reason="Wrong", seen="earlier")
    step(finance, statement, "withdraw", reason="Wrong", seen=statement.preview["at"])
    assert (statement.state, done(statement)) == ("withdrawn", [each for each in said if "unknown_line" not in each])


def test_a_withdrawal_foresees_what_passes_to_another_statement_without_having_been_applied(desk, finance):
    sent(desk, FAILED)
    whole = import_rows(row(1), row(1, status="returned"), row(9))
    import_rows(row(1), row(9))
    assert open_discrepancies() == ["unknown_line"]
    step(finance, whole, "withdrawal")
    said = foreseen(whole)
    step(finance, whole, "withdraw", reason="Wrong", seen=whole.preview["at"])
    assert (done(whole), open_discrepancies()) == (said, ["paid_but_not_recorded", "unknown_line"])


def test_a_preview_is_made_again_once_another_statement_has_come_or_gone(desk, finance):
    sent(desk, TIMEOUT)
    waiting, first = upload(finance, plain(row(1), row(9))), import_rows(row(1))
    assert "Look at it again" in step(finance, waiting, "import", seen=waiting.preview["at"])
    assert foreseen(waiting) == [("opens", 1, "unknown_line")]
    confirm(waiting), step(finance, first, "withdrawal")
    assert foreseen(first) == []
    withdraw(waiting)
    assert "Look at it again" in step(finance, first, "withdraw", reason="Wrong", seen=first.preview["at"])
    assert (foreseen(first), desk.count("paid")) == ([("moves", 1, "paid", "unsure")], 1)


def test_a_preview_that_hits_a_bug_does_not_stand_in_the_way_of_a_withdrawal(finance, monkeypatch):
    statement = import_rows(row(9))
    monkeypatch.setattr(previewing, "_preview_withdrawal", lambda *given: 1 / 0)
    step(finance, statement, "withdrawal")
    assert b"has not been worked out" in finance.get(f"{statement.get_absolute_url()}withdrawal/").content
    step(finance, statement, "withdraw", reason="Wrong", seen="")
    assert statement.state == "withdrawn"


def test_an_alert_ends_with_the_last_of_its_discrepancies(desk, finance):
    sent(desk, numbers=[1, 2])
    first, second = import_rows(row(1), row(1)), import_rows(row(2), row(2))
    withdraw(first), process_alerts()
    assert desk.alerts() == [("paid_twice", "page")]
    withdraw(second), process_alerts()
    assert (desk.alerts(), payout_count(models.Alert.objects.get())) == ([], 2)
    import_rows(row(1), row(1)), process_alerts()
    assert desk.alerts() == [("paid_twice", "page")]


def test_a_mapping_guesses_the_status_by_its_values_and_will_not_pass_it_over_unasked(desk, finance):
    statement = import_file(portal((1, "Successful"), (2, "Failed")))
    address = f"{statement.get_absolute_url()}mapping/"
    assert finance.get(address).context["form"].chosen["status"] == "Response"
    page = finance.post(address, {"status_column": "", "currency": "ZMW"})
    assert "Row 3, column “Response”: “Failed” suggests" in page.context["form"].problem
    assert b"Columns that are not read" in page.content
    assert not models.SavedMapping.objects.exists()


def test_a_statement_is_read_again_with_an_edited_mapping_and_what_was_right_is_not_disturbed(desk, finance):
    (right, _), _ = sent(desk, TIMEOUT, [1, 2]), sent(desk, numbers=[3])
    old = import_file(portal((1, "Successful"), (2, "Failed"), (3, "Successful"), (3, "Failed")))
    step(
        finance,
        old,
        "mapping",
        **{"currency": "ZMW", "reference_column": "Order", "status_column": "", "unread-3": "ignore"},
    )
    confirm(old)
    assert (open_discrepancies(), moved()) == (["paid_twice"], "-1002.00")

    before, edit = records(), f"/reconciliation/mappings/{models.SavedMapping.objects.get().pk}/"
    assert "is saved" in finance.submit(edit, status_column="Response")
    assert "has been changed" in finance.submit(edit, status_column="")
    assert b"Imported with an earlier version" in finance.get("/reconciliation/mappings/").content
    saved = models.SavedMapping.objects.get().settings
    assert (saved["columns"]["status"], saved.get("ignored", [])) == ("Response", [])

    step(finance, old, "mapping"), step(finance, old, "mapping")  # the second takes the place of the first
    new = newest()
    said = foreseen(new)
    assert (("clears", 1, "paid_twice") in said, records()) == (True, before)
    assert models.Statement.objects.filter(state="unconfirmed").get() == new
    confirm(new)
    assert (worked_on(old).state, new.state, done(new), moved()) == ("withdrawn", "imported", said, "-501.00")
    assert (desk.states(right), "paid_twice" in open_discrepancies()) == (["unsure", "paid"], False)


def test_a_report_that_calls_payments_credits_waits_for_a_person_to_say_so(desk, finance):
    sent(desk, numbers=[1, 2]), sent(desk, TIMEOUT, [3])
    lines = [f"{row(number)['reference']},250.50,ZMW,{row()['date']},Credit,Successful" for number in (1, 2, 3)]
    before = records()
    statement = import_file("\n".join(["Reference,Amount,Currency,Date,Type,Status", *lines]).encode())
    assert (statement.state, "3 of our payouts came back" in statement.problem, records()) == (
        "needs_mapping",
        True,
        before,
    )
    step(finance, statement, "mapping")
    assert ("contradicts", 2, "paid") in foreseen(statement)
    step(finance, statement, "mapping", **{"type-credit": "payment"})
    assert foreseen(statement) == [("moves", 1, "unsure", "paid")]
    assert (confirm(statement).state, desk.count("paid"), open_discrepancies()) == ("imported", 3, [])


def test_a_dry_run_says_what_would_change_and_keeps_nothing(desk, finance, tmp_path):
    def dry_run(content, *more):
        (tmp_path / "a.csv").write_bytes(content)
        out = io.StringIO()
        call_command("reconcile", "main", tmp_path / "a.csv", "--dry-run", *more, stdout=out, stderr=io.StringIO())
        return out.getvalue()

    sent(desk, TIMEOUT), sent(desk, numbers=[2])
    before = records()
    assert "Settles 1 unsure" in dry_run(plain(row(1), row(2)))
    result = json.loads(dry_run(plain(row(1), row(2)), "--json"))
    assert (result["agreeing"], result["effects"]) == (
        1,
        [{"action": "moves", "of": "unsure", "to": "paid", "count": 1}],
    )
    with pytest.raises(CommandError, match="No preset or saved mapping fits"):
        dry_run(portal((1, "Failed")))
    assert (records(), models.Statement.objects.count(), models.FilePart.objects.count()) == (before, 0, 0)
