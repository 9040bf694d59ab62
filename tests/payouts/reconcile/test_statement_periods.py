"""Correcting the days that a statement covers, and counts of its lines that add up."""

from io import StringIO

from django.core.management import call_command

from payouts import models
from tests.support.statements import days_ago, import_rows, open_discrepancies, plain, row, sent, worked_on


def test_a_corrected_period_opens_and_clears_missing_payouts(desk, signed_in):
    desk.uncheckable()
    sent(desk), sent(desk, numbers=[2], ago=12)
    finance, statement = signed_in("finance"), import_rows(row(1))
    path, covered = f"{statement.get_absolute_url()}period/", statement.sections.values_list("since", "until")
    as_the_file_says, wider = covered.get(), {"since": days_ago(12).date(), "until": days_ago(10).date()}

    def correct(**period):
        assert finance.post(path, {"reason": "The bank said so", **period}).status_code == 302
        assert "not being worked on" in finance.post(path, {"reason": "Twice", **wider}).text
        return worked_on(statement).state, open_discrepancies()

    assert correct(**wider) == ("imported", ["missing_at_partner"])
    assert "has this period already" in finance.post(path, {"reason": "Again", **wider}).text
    elsewhere = {"since": days_ago(40).date(), "until": days_ago(30).date(), "reason": "A slip"}
    assert "none is in the period given" in finance.post(path, elsewhere).text
    assert (correct(partial="on"), covered.get()) == (("imported", []), (None, None))
    assert (correct(), covered.get(), statement.lines.count()) == (("imported", []), as_the_file_says, 1)
    entry = models.AuditEntry.objects.filter(action="statement.period_corrected").earliest("id")
    assert f"as the file says → {wider['since']} to {wider['until']}. The bank said so" in entry.detail


def test_the_counts_add_up_to_the_lines_and_the_command_corrects_a_period(desk, signed_in, tmp_path):
    desk.uncheckable()
    sent(desk, numbers=[1, 2, 3]), sent(desk, numbers=[4], ago=12)
    import_rows(row(3))
    (file := tmp_path / "march.csv").write_bytes(plain(row(1), row(2), row(3), row(8), row(9, status="failed")))

    def reconcile(*options):
        call_command("reconcile", "main", file, *options, stdout=(said := StringIO()), stderr=StringIO())
        return [" ".join(line.split()) for line in said.getvalue().splitlines()]

    assert reconcile()[:5] == [
        *("Agree with our records 2", "Match no payout of ours 1", "Moved no money 1"),
        *("Were already on another statement 1", "Lines in the file 5"),
    ]
    listed = signed_in("finance").get("/reconciliation/statements/").text
    assert "2 agree, 1 matches no payout, 1 moved no money, 1 is a repeat" in listed

    reconcile(f"--since={days_ago(12).date()}", f"--until={days_ago(10).date()}")
    assert "Missing at partner 1" in reconcile()  # with no period, it keeps that
