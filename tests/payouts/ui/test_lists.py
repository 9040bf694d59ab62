from uuid import uuid4

import pytest

from tests.support.discrepancies import statement


@pytest.fixture
def administrator(signed_in):
    return signed_in("administrator", is_superuser=True)


def test_statements_are_filtered_by_partner_and_an_unknown_one_selects_nothing(desk, administrator):
    for slug in "main", "other":
        desk.uncheckable(slug)
        statement(slug)

    def listed(**query):
        page = administrator.get("/reconciliation/statements/", query)
        return [each.partner_id for each in page.context["page"].rows], 'role="alert"' in page.text

    assert listed() == listed(partner="") == (["other", "main"], False)
    assert listed(partner="main") == (["main"], False)
    assert listed(partner="nobody") == ([], True)


@pytest.mark.parametrize(
    ("path", "possible", "impossible"),
    [
        ("/payouts/", uuid4(), ["1", "x", "\0"]),
        ("/webhooks/", uuid4(), ["1", "x"]),
        ("/discrepancies/", 1, [uuid4(), "0", 2**63]),
        ("/audit/export.csv", 1, ["x", ""]),
    ],
)
def test_a_tick_that_cannot_be_an_id_makes_a_bad_request(administrator, path, possible, impossible):
    assert administrator.get(path, {"only": possible}).status_code == 200
    assert {administrator.get(path, {"only": each}).status_code for each in impossible} == {400}
