from payouts.health.board import Board
from payouts.health.reading import current_health
from tests.payouts.health.conftest import ACCEPTED, OUTAGE


def test_the_board_says_what_is_to_blame(desk, report, signed_in):
    for slug in "ab":
        desk.uncheckable(slug, name=slug.upper())
        report(slug, "airtel", OUTAGE)
        report(slug, "mtn", ACCEPTED)
    report("a", "zamtel", OUTAGE)
    report("b", "zamtel", ACCEPTED)
    desk.uncheckable("c", name="C")
    report("c", "<i>zed", OUTAGE)

    board = Board(current_health())
    assert {each.title: each.explanation.split(":")[0].split(".")[0] for each in board.incidents} == {
        "Airtel in Zambia is down": "It is the network, not a partner",
        "A is down for Zamtel in Zambia": "It is the partner, not the network",
        "<I>Zed in Zambia, through C, is down": "We cannot tell yet whether it is the network or the partner",
    }
    (table,) = board.tables
    assert {line.network: [cell and cell.word for _, cell in line.cells] for line in table.lines} == {
        "Airtel": ["Down", "Down", None],
        "<I>Zed": [None, None, "Down"],
        "Zamtel": ["Down", "OK", None],
        "MTN": ["OK", "OK", None],
    }
    assert [each.subject for each in Board(board.health, "a").incidents] == ["A", "Airtel in Zambia"]

    operator = signed_in("operator")
    page = operator.get("/health/").text
    assert "Airtel in Zambia is down" in page
    assert "<I>" not in page
    assert operator.get(board.cells[0].link).status_code == 200
