import json
import re
import threading
from datetime import timedelta
from decimal import Decimal
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from random import Random

import pytest
from django.db import IntegrityError
from django.db.models import F

from payouts import migrations, models
from payouts.base import clock
from payouts.base.calendar import days_from
from payouts.policy.states import LineKind, LineStatus
from payouts.reconcile import lines, locks, manual_match
from payouts.reconcile.months.exports import freeze_exports
from payouts.store import db
from payouts.ui import lists
from tests.support.desk import NO_ACCOUNT, TIMEOUT, in_thread
from tests.support.months import (
    APRIL,
    MARCH,
    MAY,
    balance,
    day,
    discrepancy,
    figures,
    line,
    moment,
    mt940,
    notices,
    sign,
    stored,
)
from tests.support.sla import ACCEPTED, PAID, UGANDA, panel, report, transfer
from tests.support.statements import import_file

EXPORTS = ("summary", "open-items", "lines", "journal")


@pytest.fixture
def finance(desk, signed_in):
    desk.uncheckable()
    return signed_in("finance")


def tie(person, path):
    return figures(person, path).balance.tie


def edges(person, path):
    found = figures(person, path).balance
    return found.stated_opening, found.stated_closing


def march(**more):
    return stored("03-01", "04-01", line("03-05", "payment", -100), **{"opening": 1000, "closing": 900, **more})


def test_the_movements_add_up_to_the_stated_closing_balance(finance):
    stored(
        *("03-01", "04-01", line("03-01", "top_up", 500, 1), line("03-02", "payment", "-100.10", 2)),
        *(line("03-02", "reserved", -50), line("03-03", "refund", 50), line("03-04", "return", 30, "0.50")),
        *(
            line("03-05", "fee", -4),
            line("03-06", "sweep", -200),
            line("03-07", "batch", -70),
            line("03-31", "other", 3),
        ),
        *(line("03-08", "failed", -999, 9), line("03-08", "pending", -999)),
        opening=1000,
        closing=Decimal("1155.40"),
    )
    stored("03-01", "04-01", line("03-02", "payment", -7), opening=7, closing=0, currency="UGX")
    stored("03-01", "04-01", line("03-02", "payment", -7), opening=7, closing=0, counts=False)
    assert list(balance(finance, MARCH).items()) == [
        *[("Opening balance", "1000.00"), ("Top-ups", "500.00"), ("Payouts", "-150.10"), ("Fees", "-7.50")],
        *[("Returns", "80.00"), ("Sweeps", "-200.00"), ("Batches without details", "-70.00")],
        *[("Other movements", "3.00"), ("Closing balance", "1155.40"), ("Stated closing balance", "1155.40")],
        ("Difference", "0.00"),
    ]
    assert notices(finance, MARCH) == ""
    rows = finance.table(f"{MARCH}lines.csv")
    assert (len(rows), sum(Decimal(row["Balance moved by"]) for row in rows)) == (11, Decimal("155.40"))


@pytest.mark.parametrize("given", [{"opening": 1000, "closing": 889}, {"opening": 1000}, {"closing": 889}])
def test_a_statement_that_runs_past_the_month_gives_the_balance_at_its_edges(finance, given):
    moves = [line("02-28", "payment", -1), line("03-31", "payment", -10), line("04-01", "payment", -100)]
    stored("02-20", "04-05", *moves, **given)
    assert (edges(finance, MARCH), tie(finance, MARCH)) == ((999, 989), "Ties")


def test_the_pages_of_a_statement_are_taken_in_order(finance):
    stored("02-28", "03-02", line("02-28", "payment", -1), opening=1000, closing=999)
    stored("02-28", "03-02", line("02-28", "payment", -2), line("03-01", "payment", -4), opening=999, closing=993)
    stored("02-28", "03-02", line("03-01", "payment", -8), opening=993, closing=985)
    stored("03-02", "04-01", line("03-31", "payment", -16), opening=985, closing=969)
    stored("03-02", "04-01", line("03-31", "payment", -32), opening=969, closing=937)
    assert (edges(finance, MARCH), tie(finance, MARCH)) == ((997, 937), "Ties")


def test_accounts_are_added_only_when_each_gives_a_balance(finance):
    march(account="A")
    stored("03-01", "04-01", opening=1000, closing=900)  # the same account, in a table that does not name it
    assert edges(finance, MARCH) == (1000, 900)
    stored("03-01", "03-20", line("03-02", "fee", -5), opening=50, closing=45, account="B")
    assert edges(finance, MARCH) == (1050, None)
    assert "every account's balance at the end" in notices(finance, MARCH)
    stored("03-20", "04-01", opening=45, closing=45, account="B")
    stored("04-01", "05-01", opening=900, closing=900, account="A, as another format has it")
    assert (edges(finance, MARCH), tie(finance, MARCH)) == ((1050, 945), "Ties")


def test_a_balance_that_no_statement_gives_is_not_invented(finance):
    stored("02-10", "02-11", opening=5, closing=5)
    stored("03-10", "03-21", line("03-12", "payment", -100), opening=1000, closing=900)
    shown = balance(finance, MARCH)
    assert (shown["Opening balance"], shown["Payouts"], shown["Closing balance"]) == ("", "-100.00", "")
    assert notices(finance, MARCH) == (
        "No statement gives the balance at the start or the end of the month, so it cannot be checked. "
        "20 days have no statement. We paid nothing in that time."
    )
    gaps = [row["Item"] for row in finance.table(f"{MARCH}summary.csv") if row["Section"] == "Days with no statement"]
    assert gaps == ["1 to 9 Mar 2025", "21 to 31 Mar 2025"]
    assert re.search("Write a note.*no balance.*no statement", sign(finance, MARCH))


def test_the_first_statement_of_all_gives_its_month_an_opening_balance(finance):
    stored("03-10", "03-21", line("03-12", "payment", -100), opening=1000, closing=900)
    shown = balance(finance, MARCH)
    assert (shown["Opening balance"], shown["Closing balance"]) == ("1000.00", "900.00")
    assert re.search("begins on 10 Mar .*opening balance", notices(finance, MARCH))

    older = stored("03-11", "03-12", line("03-09", "payment", -5))
    assert balance(finance, MARCH)["Opening balance"] == ""
    models.Statement.objects.filter(id=older.id).update(counts=False)

    sign(finance, MARCH, "The first month")
    stored("03-01", "03-10", line("03-09", "payment", -5), opening=1005, closing=1000)
    stored("03-21", "05-01", line("03-25", "payment", -20), opening=900, closing=880)
    assert (balance(finance, APRIL)["Late lines already in the opening balance"], tie(finance, APRIL)) == (
        "5.00",
        "Ties",
    )


@pytest.mark.parametrize("is_signed", [False, True])
def test_a_line_that_another_formats_replaces_is_counted_once(finance, is_signed):
    first = stored("03-01", "04-01", line("03-05", "payment", -102), opening=1000, closing=898)
    if is_signed:
        sign(finance, MARCH)
    lines.update("main", [lines.LineUpdate(first.id, 1, LineStatus.ITEMISED)])
    stored("03-05", "03-06", line("03-05", "payment", -100, 2))
    stored("04-01", "05-01", opening=898, closing=898)
    shown = balance(finance, path := APRIL if is_signed else MARCH)
    assert (shown["Payouts"], shown["Fees"], tie(finance, path)) == ("-100.00", "-2.00", "Ties")
    assert sum(Decimal(row["Balance moved by"]) for row in finance.table(f"{path}lines.csv")) == -102
    assert [row["Debit"] for row in finance.table(f"{path}journal.csv")] == ["2.00", ""]
    assert ("replaced a batch or line" in finance.get(path).text) is is_signed


def test_a_difference_is_shown_and_carried_until_the_missing_line_comes(finance):
    march(closing=860)
    assert "closing balance is 40.00 ZMW lower" in notices(finance, MARCH)
    assert re.search("Write a note.*does not tie", sign(finance, MARCH, " \n"))
    assert "March 2025 is signed off" in sign(finance, MARCH, "Asked the bank")
    stored("04-01", "05-01", line("04-02", "payment", -60), opening=860, closing=800)
    assert "opening balance is 40.00 ZMW lower" in notices(finance, APRIL)

    stored("03-20", "03-21", line("03-20", "payment", -40))
    shown = balance(finance, APRIL)
    assert [shown[name] for name in ("Opening balance", "Payouts", "Difference")] == ["900.00", "-100.00", "0.00"]
    ((_, only_notice),) = finance.get(APRIL).context["notices"]
    assert "1 late line of -40.00 ZMW" in only_notice
    assert [row["Late"] for row in finance.table(f"{APRIL}lines.csv")] == ["yes", "no"]
    stored("05-01", "06-01", opening=800, closing=800)
    assert [tie(finance, each) for each in (MARCH, APRIL, MAY)] == ["Does not tie", "Ties", "Ties"]


@pytest.mark.parametrize("first_opening", [1000, None])
def test_lines_from_before_the_first_known_balance_are_not_counted_twice(finance, first_opening):
    stored("03-01", "04-01", opening=first_opening, closing=first_opening)
    sign(finance, MARCH, "The first month")
    stored("04-01", "05-01", line("04-02", "payment", -60), opening=1000, closing=940)
    stored("02-01", "03-01", line("02-10", "top_up", 1000), opening=0, closing=1000)
    assert (balance(finance, APRIL)["Top-ups"], tie(finance, MARCH.replace("-03", "-02"))) == ("0.00", "Ties")
    assert sign(finance, APRIL) == "April 2025 is signed off."
    stored("05-01", "06-01", opening=940, closing=940)
    assert tie(finance, MAY) == "Ties"


def test_a_batch_that_is_itemised_after_its_sign_off_is_counted_once(finance):
    batch = stored("03-01", "04-01", line("03-05", "batch", -100), opening=1000, closing=900)
    sign(finance, MARCH)
    lines.update("main", [lines.LineUpdate(batch.id, 1, LineStatus.ITEMISED)])
    stored("03-05", "03-06", line("03-05", "payment", -60), line("03-05", "payment", -40))
    stored("04-01", "06-01", opening=900, closing=900)
    shown = balance(finance, APRIL)
    assert (shown["Payouts"], shown["Changes to signed-off months"], tie(finance, MAY)) == ("-100.00", "100.00", "Ties")
    assert "holds 2 late lines of -100.00 ZMW in all" in notices(finance, APRIL)
    assert sign(finance, APRIL) == "April 2025 is signed off."
    assert (tie(finance, MAY), "Changes to signed-off months" in balance(finance, MAY)) == ("Ties", False)


@pytest.mark.parametrize("seed", range(6))
def test_whatever_order_statements_and_sign_offs_come_in_the_open_month_ties_once_all_have(finance, seed):
    random, days = Random(seed), [f"{each:%m-%d}" for each in days_from(day("03-01"), day("06-01"))]
    cuts, held, statements = [0, *sorted(random.sample(range(1, 92), 5)), 92], 1000, []
    for first, after in pairwise(cuts):
        moves = [line(random.choice(days[first:after]), "payment", -random.randint(1, 99), 1) for _ in range(3)]
        opening, held = held, held + sum(each["amount"] - each["fee"] for each in moves)
        statements.append(partial(stored, days[first], days[after], *moves, opening=opening, closing=held))
    random.shuffle(statements)
    for store in statements:
        store()
        if random.random() < 0.5:
            for path in (APRIL, MARCH):
                sign(finance, path, "So far")
    assert models.SignOff.objects.exists()
    assert (tie(finance, MAY), figures(finance, MAY).balance.closing) == ("Ties", held)


def test_imported_statements_tie_and_a_return_that_comes_after_the_sign_off_goes_into_the_next_month(desk, finance):
    sends = [
        each | {"transfer": f"T0000000{n}"} for n in (1, 2) for each in transfer(moment("03-05"), PAID, amount="100")
    ]
    report(desk, sends, transfer(moment("03-31"), TIMEOUT))
    paid = [("0305", "D100,00", "T00000001"), ("0305", "D100,00", "T00000002"), ("0306", "D7,00", "NONREF")]
    import_file(mt940("0228ZMW1000,00", "0330ZMW793,00", *paid))
    april = import_file(mt940("0401ZMW893,00", "0430ZMW893,00"))
    assert april.state == "imported"
    overview = {
        cell.text: cell.link for cell in panel(finance, "/reconciliation/", "partners", period="2025-03").rows[0]
    }
    assert "200.00 ZMW" in overview
    assert [each.amount for each in finance.get(overview["7.00 ZMW"]).context["page"].rows] == [7]
    assert "March 2025 is signed off" in sign(finance, MARCH, "The last day is still to come")
    before = figures(finance, MARCH)
    assert (before.balance.closing, before.balance.difference, before.days_uncovered) == (793, 100, 1)

    import_file(mt940("0330ZMW793,00", "0331ZMW893,00", ("0331", "RD100,00", "T00000002")))
    assert (models.Discrepancy.objects.filter(kind="returned").count(), figures(finance, MARCH)) == (1, before)
    assert [row["Counted as"] for row in finance.table(f"{MARCH}lines.csv")] == 3 * ["Payouts"]
    assert (balance(finance, APRIL)["Returns"], tie(finance, APRIL)) == ("100.00", "Ties")
    assert "holds 1 late line of 100.00 ZMW" in notices(finance, APRIL)
    (returned,) = finance.table(f"{APRIL}lines.csv")
    assert returned["Payout"] == sends[1]["payout"]["reference"]


def test_the_discrepancies_are_those_not_closed_by_the_cut_off(desk, finance):
    desk.uncheckable(statement_time_zone="Africa/Nairobi")
    cut_off, early = moment("03-31T21:00"), moment("03-20")
    discrepancy("02-10", 1, opened_at=early)
    discrepancy("03-31", 2, outcome="explained", closed_at=moment("04-03"))
    discrepancy("03-10", 4, opened_at=early, outcome="cleared", closed_at=cut_off)
    discrepancy("03-10", 8, opened_at=early, outcome="explained", closed_at=cut_off - timedelta(seconds=1))
    discrepancy("03-10", 16, outcome="cleared", closed_at=moment("04-03"))
    discrepancy("04-01", 32)
    discrepancy("03-10", 64, currency="UGX")
    discrepancy("03-10", 128, statement=march(counts=False), line_number=1)
    (kind,) = figures(finance, MARCH).discrepancies.kinds
    assert (kind.total.count, kind.total.amount, kind.closed_since) == (3, 7, 2)
    items = [(row["Amount"], row["Outcome since"]) for row in finance.table(f"{MARCH}open-items.csv")]
    assert items == [("1.00", ""), ("4.00", "Cleared"), ("2.00", "Explained")]


def test_an_unknown_line_that_was_matched_since_is_exported_with_its_payout(desk, finance):
    report(desk, transfer(moment("03-05"), PAID, reference="order-1", metadata={"n": 1}))
    statement = stored("03-01", "04-01", line("03-05", "payment", -10, payout=models.Payout.objects.get()))
    discrepancy("03-05", 10, statement=statement, line_number=1, outcome="explained", closed_at=moment("04-03"))
    (item,) = finance.table(f"{MARCH}open-items.csv")
    assert (item["Payout"], item["Metadata"]) == ("order-1", '{"n": 1}')


def test_the_payouts_are_those_pending_or_unsure_at_the_cut_off(desk, finance):
    days = 86_400
    report(
        desk,
        transfer(moment("02-10"), TIMEOUT, reference="silent", metadata={"n": 1}),
        transfer(moment("03-30"), ACCEPTED, (5 * days, PAID), reference="slow"),
        transfer(moment("03-31T23:59"), ACCEPTED, (90, PAID), reference="at-midnight"),
        transfer(moment("03-31T23:58"), ACCEPTED, (90, PAID), reference="just-in-time"),
        transfer(moment("03-10"), ACCEPTED, (5 * days, PAID), reference="over"),
        transfer(moment("03-10"), NO_ACCOUNT, reference="refused"),
        transfer(moment("04-01"), ACCEPTED, reference="later"),
        transfer(moment("03-30"), ACCEPTED, reference="shillings", **UGANDA),
    )
    items = [(row["Payout"], row["Kind"], row["Metadata"]) for row in finance.table(f"{MARCH}open-items.csv")]
    assert items == [("silent", "Unsure", '{"n": 1}'), ("slow", "Pending", "{}"), ("at-midnight", "Pending", "{}")]
    kinds = figures(finance, MARCH).payouts.kinds
    assert [(each.kind, each.total.count, each.closed_since) for each in kinds] == [("pending", 2, 2), ("unsure", 1, 0)]


def test_a_payout_that_became_unsure_only_after_the_cut_off_was_pending(desk, finance):
    report(desk, transfer(moment("03-30"), ACCEPTED, (5 * 86_400, {"verdict": "not_found"})))
    assert desk.count("unsure") == 1
    assert [each.kind for each in figures(finance, MARCH).payouts.kinds] == ["pending"]


def test_every_line_is_exported_with_its_payout_and_no_formula(desk, finance, monkeypatch):
    monkeypatch.setattr(lists, "EXPORT_PAGE_SIZE", 2)
    metadata = {"ledger": "=4100", "city": "Lomé"}
    report(desk, transfer(moment("03-05"), PAID, reference="order-1", metadata=metadata))
    paid = line("03-05", "payment", "-10.0000", "0.2500", payout=models.Payout.objects.get(), text="=1+1")
    stored("02-01", "05-01", line("02-01", "fee", -9), *(line("03-01", "fee", -n) for n in (1, 2, 3)), paid)
    *fees, row = finance.table(f"{MARCH}lines.csv")
    assert [(fee["Amount"], fee["Payout"]) for fee in fees] == [("-1.00", ""), ("-2.00", ""), ("-3.00", "")]
    assert (row["Payout"], json.loads(row["Metadata"]), row["Text"]) == ("order-1", metadata, "'=1+1")
    assert (row["Amount"], row["Fee"], row["Balance moved by"]) == ("-10.00", "0.25", "-10.25")


def test_a_sign_off_freezes_the_page_and_the_files(finance):
    statement, item = march(), discrepancy("03-05", 100)
    before, drafts = figures(finance, MARCH), [finance.table(f"{MARCH}{name}.csv") for name in EXPORTS]
    assert "March 2025 is signed off" in sign(finance, MARCH, "<b>Fine</b>")
    assert "still being made" in finance.get(f"{MARCH}lines.csv", follow=True).text

    # What happens before the job has run must not get into the files.
    models.Discrepancy.objects.filter(id=item.id).update(outcome="explained", closed_at=clock.now())
    discrepancy("03-06", 5, opened_at=clock.now())
    stored("03-30", "03-31", line("03-30", "return", 100))
    freeze_exports()
    made = models.SignOff.objects.get().files
    statement.lines.all().delete()
    models.Statement.objects.update(counts=False)
    freeze_exports()

    summary, *others = [finance.table(f"{MARCH}{name}.csv") for name in EXPORTS]
    assert (figures(finance, MARCH), others, summary[:-3]) == (before, drafts[1:], drafts[0][:-1])
    assert [row["Note"] for row in summary[-3::2]] == ["finance", "<b>Fine</b>"]
    assert models.SignOff.objects.get().files == made
    assert "Note: &lt;b&gt;Fine" in finance.get(MARCH).text
    entry = models.AuditEntry.objects.get(action="month.signed_off")
    assert (entry.actor, entry.subject, entry.detail) == ("finance", "main ZMW 2025-03", "Ties. <b>Fine</b>")
    with pytest.raises(IntegrityError):
        models.SignOff.objects.update(figures={})


def test_months_are_signed_off_in_order_once_and_only_when_over(desk, finance, signed_in, monkeypatch):
    desk.uncheckable(statement_time_zone="America/Lima")
    assert "No statement in ZMW" in sign(finance, MARCH, "x")
    march()
    assert "March 2025 first" in sign(finance, APRIL, "x")
    assert "later month" in sign(finance, MARCH.replace("-03", "-02"), "x")
    assert signed_in("operator").post(f"{MARCH}sign-off/").status_code == 403
    monkeypatch.setattr(clock, "now", lambda: moment("04-01T04:59"))
    assert "not ended" in sign(finance, MARCH)
    monkeypatch.setattr(clock, "now", lambda: moment("04-01T05:00"))
    assert "March 2025 is signed off" in sign(finance, MARCH)
    assert "finance has signed" in sign(signed_in("manager"), MARCH)
    monkeypatch.undo()
    assert "April 2025 first" in sign(finance, MAY, "x")
    assert models.SignOff.objects.count() == 1


def test_a_sign_off_is_of_the_figures_that_were_seen_and_keeps_its_note_if_refused(finance):
    statement = march()
    seen = figures(finance, MARCH).fingerprint
    statement.sums.update(amount=F("amount") + 1)
    page = finance.post(f"{MARCH}sign-off/", {"seen": seen, "note": "My long note"}).text
    assert "figures have changed" in page
    assert "My long note" in page
    assert not models.SignOff.objects.exists()


def test_a_sign_off_waits_for_the_partners_statements(finance, monkeypatch):
    march()
    busy, waiting = str(locks.PartnerBusyError()), stored("04-01", "05-01", state="importing", counts=False)
    assert sign(finance, MARCH) == busy
    waiting.delete()

    held, said = locks.partner_locked, []
    monkeypatch.setattr(locks, "partner_locked", lambda slug: held(slug, wait_seconds=0))
    with held("main"):
        other = threading.Thread(target=in_thread(lambda: said.append(sign(finance, MARCH))))
        other.start()
        other.join()
    assert (said, sign(finance, MARCH)) == ([busy], "March 2025 is signed off.")


def test_the_list_has_each_partner_and_currency_with_its_next_step(desk, finance):
    assert "Nothing to sign off" in finance.get("/reconciliation/months/").text
    march()
    stored("02-01", "04-01", line("02-02", "fee", -1), currency="KES")
    report(desk, transfer(moment("03-05"), PAID, **UGANDA))
    rows = finance.get("/reconciliation/months/2025-03/").context["rows"]
    assert [(row.month.currency, row.balance.tie, row.objection) for row in rows] == [
        ("KES", "No balance to check", "Sign off February 2025 first."),
        ("UGX", "No balance to check", "No statement in UGX has been imported for this partner."),
        ("ZMW", "Ties", ""),
    ]
    sign(finance, MARCH)
    assert "Signed off by finance" in finance.get("/reconciliation/months/2025-03/").text


def test_an_address_that_names_no_month_is_not_found(finance):
    wrong = [MARCH.replace(*pair) for pair in [("-03", "-13"), ("2025", "0000"), ("2025", "9999"), ("main", "other")]]
    assert {finance.get(path).status_code for path in [*wrong, f"{MARCH}other.csv"]} == {404}
    assert {finance.get(MARCH.replace("2025-03", far)).status_code for far in ("1970-02", "9000-01")} == {200}


def test_a_month_before_the_first_sign_off_keeps_its_lines_and_can_be_signed_off(finance):
    import_file(mt940("0331ZMW900,00", "0430ZMW840,00", ("0402", "D60,00", "NONREF")))
    assert sign(finance, APRIL) == "April 2025 is signed off."
    april = figures(finance, APRIL)
    import_file(mt940("0430ZMW840,00", "0531ZMW840,00"))
    import_file(mt940("0228ZMW1000,00", "0331ZMW900,00", ("0305", "D100,00", "NONREF")))
    assert (balance(finance, MARCH)["Payouts"], tie(finance, MARCH)) == ("-100.00", "Ties")
    assert (balance(finance, MAY)["Payouts"], tie(finance, MAY), notices(finance, MAY)) == ("0.00", "Ties", "")
    rows = [finance.get(f"/reconciliation/months/2025-{month}/").context["rows"][0] for month in ("03", "05")]
    assert [row.objection for row in rows] == ["", ""]  # neither waits for the other
    assert sign(finance, MARCH) == "March 2025 is signed off."

    late = import_file(mt940("0320ZMW0,00", "0321ZMW5,00", ("0321", "C5,00", "NONREF")))
    assert (late.lines.get().month, figures(finance, APRIL)) == (day("05-01"), april)


def test_an_upgrade_gives_lines_from_before_the_first_sign_off_back_to_their_month(finance):
    stored("04-01", "06-01", opening=900, closing=900)
    sign(finance, APRIL)
    older, late = march(), stored("04-05", "04-06", line("04-05", "fee", -1))
    older.lines.update(month=day("05-01")), older.sums.update(month=day("05-01"))  # as they used to be stored
    (name,) = (each.stem for each in Path(migrations.__file__).parent.glob("*_months_of_lines.py"))
    db.execute(import_module(f"payouts.migrations.{name}").TO_THEIR_OWN_MONTHS)
    assert (older.lines.get().month, late.lines.get().month) == (day("03-01"), day("05-01"))
    assert (tie(finance, MARCH), balance(finance, MAY)["Payouts"]) == ("Ties", "0.00")


def test_a_month_must_close_with_what_the_next_was_signed_off_as_opening_with(finance):
    stored("04-01", "05-01", opening=930, closing=930)
    sign(finance, APRIL)
    march()
    assert "opening balance 30.00 ZMW higher than this closing one" in notices(finance, MARCH)
    assert "Write a note" in sign(finance, MARCH)


def test_a_signed_off_line_that_is_recorded_as_a_fee_is_corrected_in_the_next_open_month(finance):
    import_file(mt940("0228ZMW1000,00", "0331ZMW900,00", ("0305", "D100,00", "NONREF")))
    sign(finance, MARCH)
    with pytest.raises(locks.PartnerBusyError):  # until March's files are made
        manual_match.record_as(models.Discrepancy.objects.get(), LineKind.FEE, actor="finance", reason="")
    import_file(mt940("0331ZMW900,00", "0531ZMW900,00"))
    manual_match.record_as(models.Discrepancy.objects.get(), LineKind.FEE, actor="finance", reason="The monthly fee")
    shown = balance(finance, APRIL)
    corrections = {name.partition(",")[0]: amount for name, amount in shown.items() if "corrected" in name}
    assert (corrections, tie(finance, APRIL)) == ({"Payouts": "100.00", "Fees": "-100.00"}, "Ties")
    assert "recorded as something else" in notices(finance, APRIL)
    rows = [(row["Day"], row["Counted as"], row["Balance moved by"]) for row in finance.table(f"{APRIL}lines.csv")]
    assert rows == [("2025-03-05", "Fees", "-100.00"), ("2025-03-05", "Payouts", "100.00")]
    fee, _ = finance.table(f"{APRIL}journal.csv")
    assert (fee["Date"], fee["Debit"], fee["Description"]) == ("2025-04-01", "100.00", "Fees (of 5 Mar 2025)")
    assert finance.table(f"{MARCH}journal.csv") == []
    assert (balance(finance, MARCH)["Payouts"], notices(finance, MAY)) == ("-100.00", "")
