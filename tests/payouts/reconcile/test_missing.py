"""A payout is missing only where statements cover its time and the lag has passed."""

from datetime import timedelta

from payouts import models
from payouts.base import clock
from payouts.reconcile import jobs
from tests.support.desk import TIMEOUT
from tests.support.statements import camt, days_ago, detail, entry, found, import_file, import_rows, row, sent

MISSING = {"missing_at_partner": 1}


def test_a_later_statement_clears_a_missing_payout_by_itself(desk):
    desk.uncheckable()
    sent(desk, numbers=[1, 2])
    first = import_rows(row(1))
    assert (found(first), desk.count("paid")) == ((1, 1, MISSING), 2)
    assert found(import_rows(row(2, ago=9))) == (1, 1, {})
    assert (found(first), models.Discrepancy.objects.get().outcome) == ((1, 1, {}), "cleared")


def test_only_a_paid_payout_of_a_covered_time_and_currency_is_missing(desk):
    desk.uncheckable()
    sent(desk), sent(desk, TIMEOUT, [2]), sent(desk, numbers=[3], ago=11), sent(desk, numbers=[4], ago=9)
    assert found(import_rows(row(1))) == (1, 1, {})
    assert found(import_rows(row(9, ago=9, currency="USD"))) == (1, 0, {"unknown_line": 1})
    jobs.sweep()
    assert (models.Discrepancy.objects.count(), desk.count("unsure")) == (1, 1)


def test_it_is_missing_once_the_lag_has_passed(desk, skip_ahead):
    desk.uncheckable(statement_lag_seconds=5 * 86_400)
    sent(desk, numbers=[1, 2], ago=4)
    statement = import_rows(row(1, ago=4))
    assert found(statement) == (1, 1, {})
    skip_ahead(days=2)
    jobs.sweep()
    assert found(statement) == (1, 1, MISSING)


def test_a_statement_covers_nothing_after_its_upload(desk, skip_ahead):
    desk.uncheckable()
    statement = import_rows(row(9, ago=0), last=days_ago(-1).date(), first=days_ago(1).date())
    desk.watch({"verdict": "paid"}, at=clock.now() + timedelta(seconds=1))
    skip_ahead(days=9)
    jobs.sweep()
    assert found(statement) == (1, 0, {"unknown_line": 1})


def test_the_uploader_may_widen_the_period_or_say_that_the_file_is_partial(desk):
    desk.uncheckable()
    sent(desk, numbers=[1, 2, 3]), sent(desk, numbers=[4], ago=12)
    assert found(import_rows(row(1), is_partial=True)) == (1, 1, {})
    assert found(import_rows(row(2), row(3), first=days_ago(12).date(), last=days_ago(10).date())) == (2, 2, MISSING)
    refused = import_rows(row(4), first=days_ago(40).date(), last=days_ago(30).date())
    assert (refused.state, "none is in the period given" in refused.problem) == ("refused", True)


def test_the_payouts_of_a_batch_with_no_details_are_not_missing_until_it_is_itemised(desk):
    desk.uncheckable()
    sent(desk, numbers=[1, 2, 3])
    assert found(summary := import_file(camt(entry("501.00", batch=2)))) == (1, 0, {})
    import_file(camt(entry("501.00", detail(1), detail(2)), kind="054"))
    assert found(summary) == (1, 0, MISSING)


def test_a_paid_payout_that_the_statement_lists_as_failed_is_missing_at_once_and_stays_paid(desk):
    desk.uncheckable()
    sent(desk, ago=1), sent(desk, TIMEOUT, [2], ago=1)
    statement = import_rows(row(1, ago=1, status="failed"), row(2, ago=1, status="failed"))
    assert (found(statement), desk.count("paid"), desk.count("unsure")) == ((2, 0, MISSING), 1, 1)


def test_one_that_was_explained_is_not_opened_again(desk):
    desk.uncheckable()
    sent(desk, numbers=[1, 2])
    import_rows(row(1))
    models.Discrepancy.objects.update(outcome="explained", closed_at=clock.now())
    jobs.sweep()
    assert models.Discrepancy.objects.get().outcome == "explained"


def test_an_account_that_pays_nobody_covers_nothing_for_the_one_that_does(desk):
    desk.uncheckable()
    sent(desk, ago=12), sent(desk, numbers=[2])
    import_file(camt(entry("250.50", detail(1)), ago=12))
    savings = camt(entry("9.00", way="CRDT", code="RCDT/DMCT"))
    assert found(import_file(savings.replace(b"ZM001", b"ZM002"))) == (1, 0, {})
    assert found(import_file(savings)) == (1, 0, MISSING)
