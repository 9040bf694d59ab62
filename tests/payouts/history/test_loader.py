from decimal import Decimal

import pytest
from django.core.management import call_command
from django.db.models import Sum

from payouts import models, store
from payouts.history import exported, loader
from payouts.reconcile import unmatched
from payouts.reconcile.discrepancies import debts
from payouts.sla import rollup
from project.devtools.harness import payout
from tests.support import statements
from tests.support.desk import observation, own_check, run_jobs
from tests.support.history import begun, chunks_of, load, past
from tests.support.imports import history

RECIPIENT = {"name": "Amani Mfano", "country": "ZM", "method": "mobile_money", "account": "0763 456 789"}


def states():
    return dict(models.Payout.objects.values_list("reference", "state"))


def sums(measure):
    by_key = models.SlaSum.objects.filter(measure=measure, span="day").values_list("key").annotate(Sum("total"))
    return {key: total for key, total in by_key if total}


def findings():
    return sorted(models.Discrepancy.objects.filter(closed_at=None).values_list("kind", "payout__reference"), key=str)


def test_a_closed_month_arrives_closed_and_counts_in_the_sla(desk, signed_in):
    desk.partner()
    upload = load(
        past(1, took=3, receipt="RCPT-0001", **RECIPIENT),
        past(2),
        past(3, "failed", error="partner_outage"),
        past(3, "paid", minutes=5, transfer="second", took=7),
        past(4, "failed"),
        past(5, "returned", took=90_000, currency="SLL", amount=Decimal(5000)),
    )
    assert upload.tally.counts == {"payouts": 5, "new": 5}
    run_jobs()
    assert desk.dispatch() == 0
    assert list(states().values()).count("paid") == 3
    assert (desk.alerts(), findings(), desk.get("/events")["results"]) == ([], [], [])
    assert sums("attempts") == sums("imported") == {"": 4, "partner_outage": 1, "unrecognised": 1}
    assert sums("transfers") == {"paid:ZMW": 3, "unpaid:ZMW": 2, "returned:SLL": 1}
    assert (sums("final_ms"), sums("reply_ms"), sums("minutes_to_pay")) == ({"3000": 1, "7000": 1}, {}, {"1": 2})
    counted = set(models.SlaSum.objects.exclude(total=0).values_list("measure", "start", "key", "total"))
    rollup.rebuild()
    assert set(models.SlaSum.objects.exclude(total=0).values_list("measure", "start", "key", "total")) == counted

    person = signed_in("operator")
    first = desk.get("/payouts", reference="theirs-1")["results"][0]
    assert (first["amount"], first["imported"], first["recipient"]["account"]) == ("250.50", True, "+260763456789")
    for text in ("RCPT-0001", "mfano", "0763456789", statements.row(1)["reference"]):
        assert "theirs-1" in person.get("/payouts/", {"q": text}, follow=True).text
    for each in models.Payout.objects.all():
        assert f"import {upload.pk}" in person.get(each.get_absolute_url()).text
        assert person.get(f"{each.get_absolute_url()}evidence.zip").status_code == 200
        assert desk.payout(each.id)["safe_to_resend"] is False
    assert (
        statements.row(3)["reference"] in signed_in("manager").get("/sla/partners/main/report/", {"period": "30d"}).text
    )


def test_a_later_export_adds_only_what_is_new(desk):
    desk.partner()
    december = [past(1), past(2, "pending"), past(3, "unknown"), past(4, "failed"), past(5, "pending")]
    load(*december)
    assert (desk.count("pending"), desk.count("unsure"), desk.alerts()) == (2, 1, [])
    assert models.Payout.objects.filter(check_at__isnull=False).count() == 3
    answered = str(models.Payout.objects.get(reference="theirs-5").id)
    store.apply(answered, own_check(answered, "paid"))

    retried = past(4, minutes=9, transfer="again")
    later = load(past(1), past(1, "returned"), past(2), past(3, "failed"), retried, past(5, "failed"), past(6))
    assert later.tally.counts == {"payouts": 6, "new": 1, "updated": 4, "overruled": 1}
    assert "Row 7 changes nothing. It says failed, and the partner" in later.tally.sentences[-1]
    ended = states()
    assert [ended[f"theirs-{n}"] for n in range(1, 7)] == ["returned", "paid", "failed", "paid", "paid", "paid"]
    versions = set(models.Payout.objects.values_list("id", "version", "check_at", "overdue"))
    assert {(check_at, overdue) for _, _, check_at, overdue in versions} == {(None, False)}
    assert load(*december).tally.counts == {"payouts": 5, "new": 0}
    assert set(models.Payout.objects.values_list("id", "version", "check_at", "overdue")) == versions
    assert (findings(), desk.alerts()) == ([], [])


def test_conflicts_are_named_and_a_loaded_reference_is_never_sent(desk):
    desk.partner()
    desk.order(reference="ours")
    desk.watch({"verdict": "accepted"}, [2])
    load(past(1, "failed", **RECIPIENT), past(5, **RECIPIENT), past(6), past(9))
    rows = [
        past(1, amount=Decimal(9)),
        past(2),
        past(3, reference="ours"),
        past(4, transfer=past(6)["transfer"]),
        past(5, account="0977000111"),
        *(past(7, transfer=f"wages-{number}") for number in range(101)),
        past(9, transfer="theirs-9"),
    ]
    causes = dict(loader.check(begun(), chunks_of(*rows)).bad_rows)
    expected = {2: "250.50 ZMW", 4: "may be sent again", 5: "another payout", 6: "another account"}
    expected |= {7: "has 101 rows", 108: "If that import was wrong"}
    assert {row: words for row, words in expected.items() if words in causes[row]} == expected

    versions = set(models.Payout.objects.values_list("id", "version"))
    whole_table = load(past(2, "pending"), past(3, "pending", reference="ours", transfer="ours"), past(8))
    assert whole_table.tally.counts == {"payouts": 3, "new": 1}
    assert versions < set(models.Payout.objects.values_list("id", "version"))

    assert desk.post("/payouts", payout(1, "theirs")).status_code == 409
    (result,) = desk.observe(observation(reply={"verdict": "refused", "code": "transient"}, transfer="again"))
    assert (result["payout"]["state"], result["payout"]["safe_to_resend"]) == ("failed", False)


def test_a_load_that_is_cut_short_or_raced_is_finished(desk, monkeypatch):
    desk.partner()
    monkeypatch.setattr(exported, "PAYOUTS_AT_ONCE", 2)
    rows, upload = [past(number, minutes=number) for number in range(1, 8)], begun()

    def cut_short():
        yield from chunks_of(*rows[:3])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        loader.load(upload, cut_short())
    assert load(*rows, upload=upload).tally.counts == {"payouts": 7, "new": 7}
    assert sums("transfers") == {"paid:ZMW": 7}

    judge = loader.judge

    def overtaken(*given):
        judged = judge(*given)
        desk.watch({"verdict": "accepted"}, [8])
        return judged

    monkeypatch.setattr(loader, "judge", overtaken)
    tally = loader.load(begun(), chunks_of(past(8), past(9)))
    assert tally.counts == {"payouts": 2, "new": 1, "overruled": 1}
    assert (states()["theirs-8"], states()["theirs-9"]) == ("pending", "paid")


@pytest.mark.parametrize("is_statement_first", [False, True])
def test_statements_match_in_either_order(desk, is_statement_first, monkeypatch):
    monkeypatch.setattr(unmatched, "LINES_IN_MEMORY", 1)
    desk.uncheckable()
    line = statements.row
    by_receipt = line(2, reference="", partner_reference="RCPT-0002")
    lines = [
        line(1),
        by_receipt,
        line(3),
        line(4),
        line(4, ago=9, partner_reference="B"),
        line(5),
        line(6, status="failed"),
    ]
    rows = [past(1), past(2, receipt="RCPT-0002"), past(3, "failed"), past(4), past(5, "pending"), past(6, "failed")]
    rows += [past(7), past(8), past(8, minutes=1, transfer=line(9)["reference"])]
    steps = [lambda: load(*rows), lambda: statements.import_rows(*lines, line(8), line(9))]
    for step in reversed(steps) if is_statement_first else steps:
        step()
    assert findings() == [
        ("missing_at_partner", "theirs-7"),
        ("paid_but_not_recorded", "theirs-3"),
        ("paid_twice", "theirs-4"),
        ("paid_twice", "theirs-8"),
    ]
    assert (states()["theirs-3"], states()["theirs-5"]) == ("failed", "paid")
    assert not models.StatementLine.objects.filter(payout=None).exists()
    statements.moved()  # which holds the sums to the lines


def test_two_paid_transfers_are_owed_once_unless_the_statements_deny_it(desk):
    desk.uncheckable()
    again = statements.row(9)
    upload = load(past(1), past(1, minutes=1, transfer=again["reference"]))
    assert "1 of them was paid more than once" in upload.tally.sentences[1]
    owed = debts.owed().values_list("kind", "owed_by", "still_open")
    assert list(owed.all()) == [("paid_twice", "partner", Decimal("250.50"))]
    statements.import_rows(statements.row(1))
    assert not owed.all()
    statements.import_rows(statements.row(1), again)
    assert list(owed.all()) == [("paid_twice", "partner", Decimal("250.50"))]


def test_an_export_with_mere_days_and_no_recipients_loads_by_command(desk, signed_in, tmp_path):
    desk.uncheckable()
    day, next_day = (statements.days_ago(ago).date() for ago in (10, 9))
    rows = [f"a,5,ZMW,main,paid,{day},{day}", f"b,5000,SLL,main,paid,{day},{next_day}", f"c,5,ZMW,main,unknown,{day},"]
    (file := tmp_path / "export.csv").write_text(history(*rows, more=",finished_at"))
    call_command("importhistory", file)
    assert states() == {"a": "paid", "b": "paid", "c": "unsure"}
    assert (sums("final_ms"), sums("minutes_to_pay")) == ({}, {})
    assert (
        "export.csv, row 3"
        in signed_in("operator").get(models.Payout.objects.get(reference="b").get_absolute_url()).text
    )
