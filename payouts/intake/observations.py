"""Takes another sender's reports of its exchanges with partners."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import NamedTuple

from django.db import IntegrityError, OperationalError, transaction
from psycopg.errors import DeadlockDetected, UniqueViolation

from partners.errors import ErrorCode, PartnerError
from partners.profiles import Profile
from partners.readings import SENDERS_OWN, CallKind, Reading, Verdict, possible_verdict
from partners.rules import ANOTHER_TRANSFER, Response
from payouts import store
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.intake.results import (
    Accepted,
    Refused,
    Result,
    conflict,
    invalid,
    new_payout,
    payouts_by_reference,
    validate,
)
from payouts.intake.schemas import ObservationIn
from payouts.jobs.queues import wake_dispatchers
from payouts.policy import decide
from payouts.policy.change import Change
from payouts.policy.context import PolicyContext
from payouts.policy.facts import Reply
from payouts.policy.snapshot import Payout
from payouts.policy.states import State
from payouts.store import db
from payouts.store.registry import PartnerRegistry, load_registry

MAX_CLOCK_ERROR = timedelta(hours=1)  # a time further ahead points to a wrong zone, which would spoil every deadline

_LOCK = "SELECT FROM payouts_payout WHERE reference = ANY($1::text[]) ORDER BY reference FOR NO KEY UPDATE"
_KNOWN_OBSERVATIONS = "SELECT observation_id, payout_id::text FROM payouts_call WHERE observation_id = ANY($1::text[])"
# Each is looked up by key, whatever stale statistics say of a table that is filling.
_KNOWN_TRANSFERS = """
    SELECT partner, reference, payout_id::text, account FROM unnest($1::text[]) AS given,
        LATERAL (SELECT * FROM payouts_transfer WHERE reference = given OFFSET 0) AS t
"""


class Observed(NamedTuple):
    payout: Payout  # as it would be stored, if it is new
    reply: Reply


def observe(items: Sequence[object]) -> list[Result]:
    """A result for each item, in order. One bad item stops no other."""
    registry = load_registry()
    read = [read_observation(item, registry) for item in items]
    results = iter(store_observations([each for each in read if isinstance(each, Observed)], registry))
    return [each if isinstance(each, Refused) else next(results) for each in read]


def read_observation(item: object, registry: PartnerRegistry, *, imported: bool = False) -> Observed | Refused:
    given = validate(ObservationIn, item)
    if isinstance(given, Refused):
        return given
    profile = registry.profiles.get(given.partner)
    if profile is None:
        return invalid("partner", "No partner has this slug.")
    if given.at > max(clock.now(), clock.wall()) + MAX_CLOCK_ERROR:
        return invalid("at", "Is in the future. Check the sender's clock and time zone.")
    reading = _reading(given, profile)
    if reading.error and reading.error.message == ANOTHER_TRANSFER:
        return invalid("transfer", f"{ANOTHER_TRANSFER} Give the reference that the partner was sent.")
    duration = timedelta(milliseconds=given.duration_ms or 0)
    if given.duration_ms is None and given.kind is CallKind.SEND and reading.verdict is Verdict.UNKNOWN:
        # The waits before a resend count from the end of this send, so it must not be guessed too early.
        duration = timedelta(seconds=profile.settings.timeout_seconds)
    # A sender's fast clock may delay what follows a send, but must not make a "not found" later than it can be.
    began_at = given.at if given.kind is CallKind.SEND else min(given.at, clock.now())
    reply = Reply(
        id=new_id(given.at),
        partner=given.partner,
        transfer=given.transfer,
        kind=given.kind,
        began_at=began_at,
        ended_at=began_at + duration,
        reading=reading,
        authenticated=given.authenticated or given.kind is not CallKind.CALLBACK,
        observation_id=given.id,
        account=given.payout.recipient.account,
        provider=given.payout.recipient.provider,
        imported=imported,
        timed=given.duration_ms is not None,
    )
    return Observed(new_payout(given.payout, given.at), reply)


def store_observations(observations: Sequence[Observed], registry: PartnerRegistry) -> list[Result]:
    """Stores all that can be, in one transaction. Where another writer got in first, it starts again."""
    for races_left in reversed(range(store.MAX_RACES)):
        try:
            with transaction.atomic():
                results = _admit_and_apply(observations, registry)
                if results is None:
                    transaction.set_rollback(True)
                    continue
        except (IntegrityError, OperationalError) as error:
            if not (races_left and isinstance(error.__cause__, UniqueViolation | DeadlockDetected)):
                raise
        else:
            wake_dispatchers()
            return results
    raise OperationalError("Other writers kept changing these payouts.")


def known_transfers(references: list[str]) -> dict[tuple[str, str], tuple[str, str]]:
    """By partner and reference, each one's payout and account."""
    transfers = db.execute(_KNOWN_TRANSFERS, [references])
    return {(partner, reference): (id_, account) for partner, reference, id_, account in transfers}


class Admission:
    """Judges observations against what is stored, and against those that it has admitted so far."""

    def __init__(self, observations: Sequence[Observed]) -> None:
        self.payouts = payouts_by_reference(_references(observations))
        store.read_ledger([each.payout for each in observations if each.payout.reference not in self.payouts])
        self.replies: dict[str, list[Reply]] = {}
        self._observations = dict(
            db.execute(_KNOWN_OBSERVATIONS, [[each.reply.observation_id for each in observations]])
        )
        self._observations |= {key: each.id for each in self.payouts.values() for key in each.control.kept_replies}
        self._transfers = known_transfers([each.reply.transfer for each in observations])

    def admit(self, observations: Sequence[Observed]) -> list[HTTPStatus | Refused]:
        """In order of time, so that a payout goes through its states as it did."""
        by_time = sorted(enumerate(observations), key=lambda pair: pair[1].reply.began_at)
        statuses = {position: self._admit(observed) for position, observed in by_time}
        return [statuses[position] for position in range(len(observations))]

    def _admit(self, observed: Observed) -> HTTPStatus | Refused:
        reply = observed.reply
        payout = self.payouts.get(observed.payout.reference, observed.payout)
        if refusal := self._refusal(observed, payout):
            return refusal
        if reply.observation_id in self._observations:
            return HTTPStatus.OK
        self.payouts[payout.reference] = payout
        self._observations[reply.observation_id] = payout.id
        self._transfers.setdefault((reply.partner, reply.transfer), (payout.id, reply.account))
        self.replies.setdefault(payout.reference, []).append(reply)
        return HTTPStatus.CREATED

    def _refusal(self, observed: Observed, payout: Payout) -> Refused | None:
        given, reply = observed
        if not payout.watched:
            return conflict("payout.reference", "Belongs to a payout that was ordered from us.")
        if (given.amount, given.currency) != (payout.amount, payout.currency):
            return conflict(
                "payout.amount", f"This reference was first reported for {payout.amount} {payout.currency}."
            )
        if self._observations.get(reply.observation_id, payout.id) != payout.id:
            return conflict("id", "Already used for an observation of another payout.")
        owner, account = self._transfers.get((reply.partner, reply.transfer), (payout.id, ""))
        if owner != payout.id:
            return conflict("transfer", "Belongs to another payout.")
        if account and reply.account not in ("", account):
            return conflict("payout.recipient.account", "This transfer was first reported for another account.")
        return None


def _reading(given: ObservationIn, profile: Profile) -> Reading:
    reply = given.reply
    if reply.verdict is None:
        status = HTTPStatus.OK if given.kind is CallKind.CALLBACK else reply.status  # a callback has none of its own
        assert status
        return profile.read(given.kind, Response(int(status), reply.body), given.transfer)
    verdict = possible_verdict(given.kind, reply.verdict, reply.code)
    code = reply.code or (ErrorCode.UNRECOGNISED if verdict is Verdict.UNKNOWN else None)
    body = profile.storable(reply.body)
    error = PartnerError(code, raw=body) if code else None
    return Reading(verdict, error, SENDERS_OWN, status=reply.status, body=body)


def _admit_and_apply(observations: Sequence[Observed], registry: PartnerRegistry) -> list[Result] | None:
    # Locked, so that the workers' checks cannot make a large request start again and again.
    db.execute(_LOCK, [_references(observations)])
    admission = Admission(observations)
    statuses = admission.admit(observations)
    now = clock.now()
    if (changed := _apply_or_park(admission.payouts, admission.replies, registry.context, now)) is None:
        return None
    payouts = admission.payouts | changed
    return [
        status if isinstance(status, Refused) else Accepted(status, payouts[each.payout.reference])
        for each, status in zip(observations, statuses, strict=True)
    ]


def _references(observations: Sequence[Observed]) -> list[str]:
    return list({each.payout.reference for each in observations})


def _apply_or_park(
    payouts: Mapping[str, Payout], replies: Mapping[str, Sequence[Reply]], context: PolicyContext, now: datetime
) -> dict[str, Payout] | None:
    """Applies the replies, and keeps those that a bug stops us from applying. It finds them by halving.

    All is by the payout's reference. Returns the payouts as they now are, or None if another writer got in first.
    """
    try:
        with transaction.atomic():
            changes = [decide(payouts[reference], each, context, now) for reference, each in replies.items()]
            if len(store.write(changes)) < len(changes):
                return None
            return {change.payout.reference: change.payout for change in changes}
    except Exception as error:
        # A kept reply holds no id or transfer against other payouts, so its clash would outlast every new start.
        has_kept = any(payouts[reference].control.kept_replies for reference in replies)
        is_race = isinstance(error.__cause__, UniqueViolation) and not has_kept
        if db.is_outage(error) or is_race:
            raise
        if len(replies) == 1:
            ((reference, kept),) = replies.items()
            return _park(payouts[reference], kept, error, context, now)
    items, half = list(replies.items()), len(replies) // 2
    first, second = (_apply_or_park(payouts, dict(part), context, now) for part in (items[:half], items[half:]))
    return None if first is None or second is None else first | second


def _park(
    payout: Payout, replies: Sequence[Reply], error: Exception, context: PolicyContext, now: datetime
) -> dict[str, Payout] | None:
    if payout.version == 0:
        # It is stored with no event. Its first comes when its replies are applied.
        undecided = payout.draft()
        undecided.state, undecided.partner = State.UNSURE, replies[0].partner
        if not store.write([Change(payout, undecided, context, now)]):
            return None
    store.park(payout.id, error, replies)
    return {payout.reference: store.get(payout.id)}
