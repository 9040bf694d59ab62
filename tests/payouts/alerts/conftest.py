import pytest

from tests.support.channel import Inbox, finish


@pytest.fixture
def inbox(desk):
    desk.uncheckable()
    made = []
    yield lambda: made.append(Inbox()) or made[-1]
    for each in made:
        each.close()
    finish()
