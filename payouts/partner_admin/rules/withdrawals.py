"""Finds the replies that a rule which is now gone had read as deciding, and what rested on those alone."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from django.db.models import Q

from partners.own_rules.written import DECIDING, is_own
from partners.profiles import Profile
from partners.readings import Verdict
from payouts.models import Call, Decision
from payouts.partner_admin.rules.rereading import is_readable, read, reply_of
from payouts.policy.facts import Reply
from payouts.policy.snapshot import NO_TRANSFER, Payout
from payouts.policy.states import DecisionKind, DecisionState

_PEOPLE_SAID = {DecisionKind.PAID: Verdict.PAID, DecisionKind.NOT_PAID: Verdict.RETURNED}


class Grounds(NamedTuple):
    """All that has decided anything about one payout at one partner."""

    calls: list[Call]
    by_people: set[Verdict]


def grounds_of(partner: str, payout_ids: Sequence[str]) -> defaultdict[str, Grounds]:
    """Load the payouts first: whatever is stored after that changes their versions."""
    grounds, ids = defaultdict[str, Grounds](lambda: Grounds([], set())), list(map(UUID, payout_ids))
    calls = Call.objects.filter(Q(verdict__in=DECIDING) | Q(rereads__isnull=False), payout__in=ids, partner=partner)
    for call in calls.exclude(transfer_number=NO_TRANSFER).order_by("began_at", "id"):
        grounds[str(call.payout_id)].calls.append(call)
    decided = Decision.objects.filter(payout__in=ids, state=DecisionState.APPLIED, kind__in=list(_PEOPLE_SAID))
    for payout_id, kind in decided.values_list("payout", "kind"):
        grounds[str(payout_id)].by_people.add(_PEOPLE_SAID[DecisionKind(kind)])
    return grounds


def withdrawn_of(
    payout: Payout, grounds: Grounds, profile: Profile
) -> tuple[tuple[Reply, ...], dict[str, tuple[Verdict, ...]]]:
    """The new readings and, by transfer, the verdicts that nothing else bears out."""
    superseded = {call.rereads for call in grounds.calls}
    replies, lost, kept = [], defaultdict[str, set[Verdict]](set), defaultdict[str, set[Verdict]](set)
    for call in grounds.calls:
        reference, verdict = payout.transfer(call.transfer_number).reference, Verdict(call.verdict)
        if call.id in superseded or verdict not in DECIDING or not call.authenticated:
            continue
        reading = read(profile, call, reference) if is_own(call.rule) and is_readable(call) else None
        if reading and reading.verdict is not verdict:
            replies.append(reply_of(payout, call, reading))
            lost[reference].add(verdict)
        elif _bears_out(call, profile):
            kept[reference].add(verdict)
    return tuple(replies), {
        reference: tuple(sorted(verdicts - kept[reference] - grounds.by_people)) for reference, verdicts in lost.items()
    }


def _bears_out(call: Call, profile: Profile) -> bool:
    """A refusal is about its own send alone, and a watched sender's "unpaid" is itself believed only on our check."""
    is_unchecked = (
        call.observation_id and profile.settings.can_check and call.verdict in (Verdict.FAILED, Verdict.RETURNED)
    )
    return call.verdict != Verdict.REFUSED and not is_unchecked
