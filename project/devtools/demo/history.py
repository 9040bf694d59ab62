"""Sixty days of a sender's logs, with an outage, a slow decline, a failing network and refused credentials."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from decimal import Decimal
from math import log
from random import Random
from typing import NamedTuple
from uuid import UUID

from django.utils import timezone

from partners.codes import EXPONENTS
from partners.errors import ErrorCode, PartnerError
from partners.readings import CallKind, Reading, Verdict
from payouts.base.calendar import DAY, HOUR
from payouts.base.ids import new_id
from payouts.policy.facts import Reply
from payouts.policy.snapshot import Payout, Recipient
from project.devtools.demo.fixtures import SMALL_PARTNERS, sample_payout

DAYS = 60
TIMEOUT_SECONDS = 30
_BY_HOUR = [1, 1, 1, 1, 2, 3, 5, 7, 8, 9, 9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 4, 3, 2, 1]

# The bank is down for an hour on Sundays, as agreed.
MAINTENANCE_WEEKDAY, MAINTENANCE_AT, MAINTENANCE_MINUTES = 6, time(9), 60
DECLINE_DAYS = 28
BATCH_IN_AN_INCIDENT = 15  # payouts, so that it shows on a quiet day too
_BAD_GATEWAY = "<html><body><h1>502 Bad Gateway</h1></body></html>"


class PastCall(NamedTuple):
    kind: str
    verdict: str
    code: str | None = None
    after_seconds: float = 0
    takes_seconds: float = 0
    status: int | None = None
    body: str = ""


class TrafficProfile(NamedTuple):
    partner: str
    corridor: str
    prefix: str
    per_day: int
    reply_seconds: float  # the medians
    settle_seconds: float
    percents: dict[str, float]  # of each fault


_USUAL = {"timeout": 0.6, "transient": 0.5, "rate_limit": 0.4, "invalid_account": 1, "declined": 0.5}
TRAFFIC_PROFILES = [
    TrafficProfile("pawapay-zm", "pawapay-zm", "zm", 55, 0.28, 9, {"timeout": 0.3, "rate_limit": 0.8, "declined": 0.6}),
    # In Uganda, pawaPay beats MTN on the network that they share, and looks worse since it also carries Airtel.
    TrafficProfile("pawapay-zm", "mtn-ug", "zu", 35, 0.34, 14, {"timeout": 0.2, "invalid_account": 1, "declined": 0.6}),
    TrafficProfile("pawapay-zm", "airtel-ug", "za", 12, 0.4, 18, {"partner_outage": 40, "declined": 0.6}),
    TrafficProfile(
        "mtn-ug",
        "mtn-ug",
        "ug",
        80,
        0.7,
        25,
        {"timeout": 0.5, "transient": 0.5, "unrecognised": 0.4, "declined": 0.9, "invalid_account": 0.3, "return": 0.1},
    ),
    TrafficProfile("pawapay-ke", "pawapay-ke", "ke", 90, 0.24, 6, {"timeout": 0.3, "rate_limit": 0.5, "declined": 0.4}),
    TrafficProfile(
        "lakeside-bank", "lakeside-bank", "bank", 60, 1.1, 420, {"no_answer": 0.4, "declined": 0.5, "return": 0.6}
    ),
    *(
        TrafficProfile(each.slug, each.slug, each.slug, 10, each.reply_seconds, each.settle_seconds, _USUAL)
        for each in SMALL_PARTNERS
    ),
]


def histories(profile: TrafficProfile, now: datetime) -> Iterator[tuple[Payout, list[Reply]]]:
    """Made as intake would make them, without the time that it takes to validate them."""
    random = Random(profile.prefix)
    for number, (at, calls) in enumerate(_calls_over_time(profile, now, random), 70_000):
        given = sample_payout(random, profile.corridor, f"{profile.prefix}-{number}")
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
        replies = [_reply(step, payout, profile.partner, transfer, place) for place, step in enumerate(calls)]
        if replies[-1].ended_at < now:
            yield payout, replies


def _calls_over_time(
    profile: TrafficProfile, now: datetime, random: Random
) -> Iterator[tuple[datetime, list[PastCall]]]:
    today = timezone.localtime(now).replace(hour=0, minute=0, second=0, microsecond=0)
    for day in (today - ago * DAY for ago in range(DAYS - 1, -1, -1)):
        count = round(profile.per_day * (0.7 if day.weekday() >= 5 else 1.1) * random.uniform(0.9, 1.1))
        for hour in sorted(hour + random.random() for hour in random.choices(range(24), _BY_HOUR, k=count)):
            at = day + hour * HOUR
            yield at, _calls_of_payout(profile, at, today, random)
    if profile.partner == profile.corridor and profile.partner in ("mtn-ug", "pawapay-zm"):
        began, lasted, _ = _incident(profile, today, today)
        for at in (began + lasted * number / BATCH_IN_AN_INCIDENT for number in range(BATCH_IN_AN_INCIDENT)):
            yield at, _calls_of_payout(profile, at, today, random)
    if profile.partner == "lakeside-bank":
        # Last night the bank, which cannot be checked, was down for half an hour, in the middle of a payroll.
        bad_gateway = PastCall("send", "unknown", "partner_outage", takes_seconds=0.4, status=502, body=_BAD_GATEWAY)
        for step in [bad_gateway] * 28 + [PastCall("send", "unknown", "timeout", takes_seconds=TIMEOUT_SECONDS)] * 7:
            yield now - 9 * HOUR + HOUR / 2 * random.random(), [step]


def _calls_of_payout(profile: TrafficProfile, at: datetime, today: datetime, random: Random) -> list[PastCall]:
    # Kenya has been getting slower, and timing out more, for four weeks.
    decline = max(1 - (today - at) / (DECLINE_DAYS * DAY), 0) if profile.partner == "pawapay-ke" else 0
    percents = profile.percents | ({"timeout": 0.3 + 6 * decline**1.5} if decline else {})
    (fault,) = random.choices([*percents, ""], [*percents.values(), 100 - sum(percents.values())])
    replies = random.lognormvariate(log(profile.reply_seconds * (1 + 4 * decline)), 0.45)
    settles = replies + random.lognormvariate(log(profile.settle_seconds * (1 + 5 * decline)), 0.8)

    steps = list(_refused_calls(profile, at, today))
    start = steps[-1].after_seconds + 60 if steps else 0
    if fault in ("rate_limit", "transient"):
        steps += [
            PastCall("send", "refused", fault, start, replies),
            PastCall("check", "not_found", None, start + 10, replies),
        ]
        start += 12 + replies
    if fault in ("timeout", "no_answer"):
        replies, settles = TIMEOUT_SECONDS, TIMEOUT_SECONDS + 5 + settles
    code = {"timeout": "timeout", "no_answer": "timeout", "unrecognised": "unrecognised"}.get(fault)
    steps.append(PastCall("send", "unknown" if code else "accepted", code, start, replies))
    if fault in ("declined", "invalid_account", "partner_outage"):
        steps.append(PastCall("check", "failed", fault, start + settles, 0.2))
    elif fault != "no_answer":
        steps.append(PastCall("check", "paid", None, start + settles, 0.2))
    if fault == "return":
        steps.append(PastCall("callback", "returned", None, start + settles + 80_000))
    return steps


def _incident(profile: TrafficProfile, at: datetime, today: datetime) -> tuple[datetime, timedelta, str]:
    """The partner's own, or that of the week of `at`: when it began, how long it lasted, and its error code."""
    sunday = at.replace(hour=MAINTENANCE_AT.hour, minute=0) + (MAINTENANCE_WEEKDAY - at.weekday()) * DAY
    return {
        "mtn-ug": (today - 3 * DAY + 10 * HOUR, 1.25 * HOUR, "partner_outage"),
        "pawapay-zm": (today - 5 * DAY + 7 * HOUR, 3 * HOUR, "auth"),
        "lakeside-bank": (sunday, timedelta(minutes=MAINTENANCE_MINUTES - 1), "partner_outage"),
    }.get(profile.partner, (at, timedelta(), ""))


def _refused_calls(profile: TrafficProfile, at: datetime, today: datetime) -> Iterator[PastCall]:
    """During an incident the sender tries at once, and again near its end."""
    began, lasted, code = _incident(profile, at, today)
    if began <= at < began + lasted:
        yield PastCall("send", "never_sent", code)
        yield PastCall("send", "never_sent", code, (began + lasted - at).total_seconds())


def _reply(step: PastCall, payout: Payout, partner: str, transfer: str, place: int) -> Reply:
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
