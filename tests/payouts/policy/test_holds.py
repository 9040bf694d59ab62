import pytest

from payouts.policy.change import EventRow
from payouts.policy.facts import HoldForApproval, MoveToPartner, NotAllowedError, Release, Retry, Stop
from payouts.policy.states import Reason, State
from tests.support.story import Story

CANCEL = Stop(State.CANCELLED, "one")


def held(batch=None, **more):
    return Story(first=HoldForApproval(Reason.IN_FILE if batch else Reason.OVER_CEILING, batch), **more)


def events(story):
    return [(row.type, row.actor) for row in story.rows if isinstance(row, EventRow)]


def test_a_held_payout_waits_for_any_time_and_is_not_overdue_on_release():
    story = held(partners="ab").wait(30 * 86_400).unavailable("a")
    payout = story.payout
    assert (payout.state, payout.reason, payout.send_at, payout.check_at) == ("held", "over_ceiling", None, None)
    payout = story.tell(Release("two")).payout
    assert (payout.state, payout.reason, payout.partner, payout.overdue) == ("queued", None, "b", False)
    assert events(story) == [("payout.held", ""), ("payout.queued", "two")]
    assert story.send("paid").state == "paid"


def test_a_held_payout_can_be_moved_or_cancelled_and_is_not_sent():
    story = held(partners="ab")
    assert (story.tell(MoveToPartner("one", "b")).state, story.payout.partner, story.will_send) == ("held", "b", False)
    assert (story.tell(CANCEL).state, story.payout.reason) == ("cancelled", None)


@pytest.mark.parametrize(
    ("story", "fact"),
    [
        (lambda: held().tell(CANCEL), Release("two")),
        (lambda: held().tell(Release("two")), Release("two")),
        (held, Retry("two")),
        (held, Release("two", 7)),
        (lambda: held(7), Release("two")),
        (lambda: held(7), Release("two", 8)),
        (Story, HoldForApproval(Reason.OVER_CEILING)),
    ],
)
def test_only_its_own_approval_releases_it_and_only_a_new_payout_is_held(story, fact):
    before = story()
    with pytest.raises(NotAllowedError):
        before.tell(fact)


def test_one_that_expired_while_it_was_held_is_not_sent():
    story = held(7, expires_in=60).wait(61).tell(Release("two", 7))
    assert (story.state, story.payout.reason, story.will_send) == ("dead_letter", "expired", False)


def test_one_that_a_limit_held_cannot_be_approved_once_it_has_expired():
    story = held(expires_in=60).wait(61)
    with pytest.raises(NotAllowedError, match="expired"):
        story.tell(Release("two"))
    assert story.tell(CANCEL).state == "cancelled"
