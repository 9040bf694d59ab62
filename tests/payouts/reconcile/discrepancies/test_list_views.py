"""The list of discrepancies: its order, filters and export, and where else it shows."""

from datetime import UTC, date, datetime

import pytest

from payouts import models
from payouts.ui import lists
from tests.payouts.pages.test_monitoring import samples
from tests.support.discrepancies import confirm, discrepancy, line, listed, previewed, statement, step, unknown

PAID = {"verdict": "paid"}


@pytest.fixture
def march(desk):
    desk.uncheckable()
    return statement()


def test_paid_twice_comes_first_on_every_page_and_then_the_lowest_number(desk, march, signed_in, monkeypatch):
    monkeypatch.setattr(lists, "PAGE_SIZE", 2)
    older = [unknown(march) for _ in range(3)]
    twice = [discrepancy("paid_twice", each) for each in desk.watch(PAID, [1, 2, 3])]
    viewer = signed_in("viewer")
    pages = [listed(viewer), listed(viewer, after=twice[1].id), listed(viewer, after=older[0].id)]
    assert pages == [twice[:2], [twice[2], older[0]], older[1:]]
    assert listed(viewer, before=older[1].id) == pages[1]
    assert listed(viewer, sort="oldest") == older[:2]


def test_filters(desk, march, signed_in, django_assert_max_num_queries):
    desk.uncheckable("other")
    operator, april = signed_in("operator"), statement(name="april.csv")
    first, second, third = desk.watch(PAID, [1, 2, 3])
    march.sections.create(
        currency="ZMW",
        since=datetime(2026, 3, 1, tzinfo=UTC),
        until=datetime(2026, 4, 1, tzinfo=UTC),
        moved=0,
        moved_by_month={},
    )
    line(march, first, "-251")
    differs, missing = discrepancy("amount_mismatch", first), discrepancy("missing_at_partner", second)
    later = discrepancy("missing_at_partner", third, day=date(2026, 4, 1))
    euros, elsewhere, closed = unknown(april, currency="EUR"), unknown(statement("other")), unknown(april)
    euros.suggestions.create(payout_id=third, transfer_number=1, is_only=True)
    elsewhere.suggestions.create(payout_id=second, transfer_number=1, is_only=False)
    step(operator, differs, "take")
    step(operator, closed, "outcome", outcome="explained", reason="Ours")
    step(signed_in("finance"), closed, "approve")
    step(operator, missing, "outcome", outcome="recovered", amount="1", reason="Sent back")

    with django_assert_max_num_queries(32):
        assert listed(operator) == [differs, missing, later, euros, elsewhere]
    assert listed(operator, partner="other") == [elsewhere]
    assert listed(operator, kind="missing_at_partner") == [missing, later]
    assert listed(operator, currency="eur") == listed(operator, suggested="only") == [euros]
    assert listed(operator, suggested="yes") == [euros, elsewhere]
    assert listed(operator, suggested="no") == [differs, missing, later]
    assert listed(operator, since="2026-04-01", until="2026-04-01") == [later]
    assert listed(operator, owner="operator") == [differs]
    assert differs not in listed(operator, owner="null")
    assert listed(operator, statement=march.id) == [differs, missing]
    assert listed(operator, statement=april.id, status="all") == [closed, euros]
    assert listed(operator, status="proposed") == [missing]
    assert listed(operator, status="closed") == listed(operator, status="explained") == [closed]
    assert listed(operator, status="recovered") == []
    total = operator.get("/discrepancies/").context["total"]
    assert {currency: str(amount) for currency, amount in total.amounts.items()} == {"EUR": "250.50", "ZMW": "1002.00"}


@pytest.mark.parametrize("query", ["kind=x", "status=x", "since=x", "statement=" + "9" * 30, "currency=%00", "alert=x"])
def test_a_bad_filter_says_so_and_selects_nothing(march, signed_in, query):
    unknown(march)
    operator = signed_in("operator")
    page = operator.get(f"/discrepancies/?{query}")
    assert (page.context["rows"], 'role="alert"' in page.text) == ([], True)
    assert (previewed(operator, "explain", query)["rows"], models.DiscrepancyBulkAction.objects.count()) == ([], 0)


def test_those_of_a_statement_that_does_not_count_yet_are_nowhere(desk, march, signed_in):
    shown, staged = unknown(march), unknown(statement(state="importing", counts=False))
    operator = signed_in("operator")
    assert listed(operator, status="all") == [shown]
    assert operator.get(staged.get_absolute_url()).status_code == 404
    assert operator.get("/").context["waiting"].discrepancies == 1
    preview = previewed(operator, "take")
    assert preview["bulk"].keys == [shown.id]
    models.DiscrepancyBulkAction.objects.update(keys=[staged.id])
    assert confirm(operator, preview).startswith("1 skipped")
    found = samples(desk.client.get("/metrics").text)
    assert (found["open_discrepancies unknown_line main"], found["open_discrepancies paid_twice main"]) == (1, 0)


def test_the_export_has_a_row_for_each_with_both_sides(desk, march, signed_in):
    (payout_id,) = desk.watch(PAID)
    line(march, payout_id, partner_reference="R1"), line(march, payout_id, partner_reference="R2")
    discrepancy("paid_twice", payout_id)
    odd = unknown(march, "7.00", text="=SUM(A1)")
    operator = signed_in("operator")
    twice, stray = operator.table("/discrepancies/export.csv")
    assert (twice["Payout"], twice["Line receipt"], twice["Row"]) == ("theirs-1", "R1 | R2", "2 | 3")
    assert (stray["At stake"], stray["Line amount"], stray["Line text"]) == ("7.00", "-7.00", "'=SUM(A1)")
    assert [row["ID"] for row in operator.table("/discrepancies/export.csv", only=odd.id)] == [str(odd.id)]
    assert models.AuditEntry.objects.filter(action="export.made", subject="Discrepancies").count() == 2


def test_home_approvals_alerts_and_the_playbook_lead_here(desk, signed_in):
    desk.uncheckable()
    desk.watch(PAID), desk.watch(PAID, transfer="a second one")
    twice, operator = models.Discrepancy.objects.get(), signed_in("operator")
    unknown(statement())
    step(operator, twice, "take")
    step(operator, twice, "outcome", outcome="recovered", amount="250.50", reason="Reversed")
    home = operator.get("/")
    assert (home.context["waiting"].discrepancies, home.context["waiting"].approvals) == (2, 1)
    assert "1 paid twice" in home.text
    assert "1 in Discrepancies" in home.text
    for path in ("/", "/approvals/", twice.payout.get_absolute_url()):
        assert f'href="{twice.get_absolute_url()}"' in operator.get(path).text
    led_to = operator.get(
        operator.get(models.Alert.objects.get(kind="paid_twice").get_absolute_url()).context["screen"]
    )
    assert [sides.discrepancy for sides in led_to.context["rows"]] == [twice]
    assert 'href="/discrepancies/?kind=paid_twice"' in operator.get("/playbook/").text
