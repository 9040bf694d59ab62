from partners.readings import CallKind
from payouts.policy.effects import MAX_FLOAT_REFUSALS
from payouts.policy.facts import Retry
from tests.support.story import Story, reading


def refuse(story, verdict="refused"):
    """As a wallet that is already held."""
    lease, said = story.lease("send"), reading(verdict, "insufficient_funds")
    return story.receive(CallKind.SEND, story.address_of(lease), lease.began_at, said, float_is_held=True)


def test_a_later_refusal_waits_and_is_asked_about_before_it_is_sent_again():
    story = refuse(Story(partners=("a", "b")))
    assert (story.state, story.payout.error_code) == ("queued", "insufficient_funds")
    story.check("not_found").send("paid")
    assert (story.state, story.partners) == ("paid", ["a"])


def test_a_payout_that_is_refused_again_and_again_goes_to_a_person():
    story = Story()
    for _ in range(MAX_FLOAT_REFUSALS - 1):
        refuse(story, "failed").check("failed", "insufficient_funds")
    assert story.state == "queued"
    assert (refuse(story, "failed").state, story.payout.reason) == ("dead_letter", None)
    assert refuse(story.tell(Retry("one")).check("failed", "insufficient_funds"), "failed").state == "queued"


def test_a_refusal_clears_no_doubt():
    story = refuse(Story().send("unknown", "timeout").wait(301).check("not_found"))
    assert (story.state, story.will_send) == ("unsure", False)
