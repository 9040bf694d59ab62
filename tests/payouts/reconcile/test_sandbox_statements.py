"""Payouts sent to the sandbox, and reconciled against the statements that it issues."""

from datetime import timedelta
from urllib.request import ProxyHandler, build_opener

import pytest

from payouts import models
from tests.support.statements import found, import_file, moved, open_discrepancies

FAULTS = ["none", "blocked", "book_twice", "book_nothing", "book_more", "book_unnamed", "book_a_failure"]


@pytest.mark.parametrize(
    ("adapter", "layout", "lines", "total"),
    [
        ("mtn_momo", "plain", 6, "-1603.00"),
        ("mtn_momo", "camt053", 10, "-1611.00"),
        ("pawapay", "pawapay", 12, "-1611.00"),
    ],
)
def test_what_only_a_statement_shows_is_found(desk, skip_ahead, adapter, layout, lines, total):
    vendor = desk.partner(adapter=adapter, statement_lag_seconds=60, max_attempts=1)
    vendor.behave(sends={"next": FAULTS}, fee="2.00")
    desk.order_many(len(FAULTS))
    desk.until(lambda: not models.Payout.objects.filter(state__in=["queued", "sending", "pending", "unsure"]).exists())

    skip_ahead(days=2)
    with build_opener(ProxyHandler({})).open(
        f"{vendor.url}/control/statement?layout={layout}&until=2100-01-01T00:00:00Z"
    ) as reply:
        days = sorted(each.date() for each in models.Payout.objects.values_list("created_at", flat=True))
        statement = import_file(reply.read(), first=days[0], last=days[-1] + timedelta(days=1))
    assert (found(statement)[0], moved()) == (lines, total)
    # Only a plain statement has no account, by which the line with no reference is suggested.
    missing = ["missing_at_partner"] * (1 + (layout == "plain"))
    assert open_discrepancies() == ["amount_mismatch", *missing, "paid_but_not_recorded", "paid_twice", "unknown_line"]
