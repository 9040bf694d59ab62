"""A network that is down changes which partner is best, and never what is safe."""

from msgspec.structs import replace

from payouts.policy.context import network_of
from payouts.policy.facts import Reevaluate
from tests.support.story import Story


def down(story, *partners, on_trial=()):
    networks = {network_of(story.payout, each): frozenset(on_trial) for each in partners}
    story.context = replace(story.context, down_networks=networks)
    return story.tell(Reevaluate()).payout


def test_a_payout_goes_round_a_network_that_is_down_unless_it_is_on_trial():
    story = Story(partners="abc")
    assert down(story, "a", "b").partner == "c"
    assert down(story, "a", on_trial=[story.payout.id]).partner == "a"


def test_a_refused_payout_stays_where_the_network_is_down_behind_the_fallback_too():
    story = Story(partners="ab")
    story.send("refused", "partner_outage")
    assert down(story, "a", "b").partner == "a"
    assert down(story, "a").partner == "b"
    assert (story.payout.send_at, story.payout.check_partner) == (None, "a")  # which must first say "not found"


def test_a_payout_that_may_have_been_paid_never_moves():
    for verdict, code in (("unknown", "partner_outage"), ("accepted", None)):
        story = Story(partners="ab")
        story.send(verdict, code)
        down(story, "a")
        story.wait(3600)
        assert [each.partner for each in (story.payout, *story.payout.transfers)] == ["a", "a"]
