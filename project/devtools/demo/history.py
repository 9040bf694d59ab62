"""Sixty days of a sender's logs, with an outage, a slow decline and a credentials incident in them."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from random import Random
from uuid import UUID

from partners.codes import EXPONENTS
from partners.errors import ErrorCode, PartnerError
from partners.readings import CallKind, Reading, Verdict
from payouts.base.ids import new_id
from payouts.policy.facts import Reply
from payouts.policy.snapshot import Payout, Recipient
from project.devtools.demo import stories
from project.devtools.demo.samples import sample_payout
from project.devtools.demo.stories import Lane, Step


def histories(lane: Lane, now: datetime) -> Iterator[tuple[Payout, list[Reply]]]:
    """Made as intake would make them, without the time that it takes to validate them."""
    random = Random(lane.prefix)
    for number, (at, story) in enumerate(stories.of(lane, now, random), 70_000):
        given = sample_payout(random, lane.corridor, f"{lane.prefix}-{number}")
        payout = Payout(
            id=new_id(at),
            reference=given["reference"],
            amount=Decimal(given["amount"]).quantize(Decimal(10) ** -EXPONENTS[given["currency"]]),
            currency=given["currency"],
            recipient=Recipient(**given["recipient"]),
            created_at=at,
            watched=True,
            narration=given["narration"],
            sender=given["sender"],
            metadata=given["metadata"],
        )
        transfer = str(UUID(int=random.getrandbits(128), version=4))
        replies = [_reply(step, payout, lane.partner, transfer, place) for place, step in enumerate(story)]
        if replies[-1].ended_at < now:
            yield payout, replies


def _reply(step: Step, payout: Payout, partner: str, transfer: str, place: int) -> Reply:
    began_at = payout.created_at + timedelta(seconds=step.after_seconds)
    error = PartnerError(ErrorCode(step.code), raw=step.body) if step.code else None
    rule = "HTTP 500-599" if step.status else "the sender's own reading"
    return Reply(
        id=new_id(began_at),
        partner=partner,
        transfer=transfer,
        kind=CallKind(step.kind),
        began_at=began_at,
        ended_at=began_at + timedelta(seconds=step.takes_seconds),
        reading=Reading(Verdict(step.verdict), error, rule, status=step.status, body=step.body),
        observation_id=f"{payout.reference}/{place}",
        account=payout.recipient.account,
        imported=True,
    )
