"""When a check's "not found" is believed. Otherwise it counts as unknown, which no rule builds on.

It proves nothing if it may come from another account, if the partner may have forgotten the transfer, or if the wait
before it passed only on a clock that jumped.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from math import ceil
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from partners.settings import DAY_SECONDS, PartnerSettings
from payouts.policy.canaries import CanaryHistory, CanaryOutcome, CanaryRow, NotFoundDoubt, UnprovenNotFound
from payouts.policy.change import Change
from payouts.policy.facts import Fact, Reply, Rereads
from payouts.policy.snapshot import Send, Transfer
from payouts.policy.states import AlertKind
from payouts.policy.transfer_status import (
    LIVE,
    TransferStatus,
    all_landed_at,
    allows_new_transfer,
    is_unpaid_by_decision_only,
    later,
    may_be_forgotten,
    not_found_confirms_from,
    not_found_counts_from,
    not_found_final_from,
    resend_deadline,
    sends_in_doubt,
)

# The wait before asking again grows with the time for which the answer has not been believed.
SHORTEST_WAIT = timedelta(seconds=1)
LONGEST_WAIT = timedelta(hours=1)
LONGEST_WAIT_FOR_CREDENTIALS = timedelta(minutes=5)  # which someone may put right at any moment
LIKELY_REMEMBERED = timedelta(days=7)  # by a partner too new to have an older transfer, as after a weekend's outage

_SILENT = (Verdict.UNKNOWN, Verdict.ASKED, Verdict.NEVER_SENT, Verdict.REFUSED)
_NOT_LOOKED_AT = (ErrorCode.AUTH, ErrorCode.RATE_LIMIT)  # a send that was refused so reached no account

F = TypeVar("F", bound=Fact)


class _Objection(NamedTuple):
    why: NotFoundDoubt
    canary: CanaryRow | None = None
    until: datetime | None = None


def note_credentials(change: Change) -> None:
    """Of the call that has just been leased."""
    payout, lease = change.payout, change.started
    if lease is None:
        return
    credentials = _history(change, lease.partner or payout.transfer(lease.transfer).partner).in_use
    payout.control.lease = change.started = replace(lease, credentials=credentials)
    if lease.kind is CallKind.SEND:
        evidence = payout.transfer(lease.transfer).evidence
        evidence.sends = (*evidence.sends[:-1], replace(evidence.sends[-1], credentials=credentials))


def discount_if_unproven(change: Change, fact: F) -> F:
    """The fact as it is to be applied."""
    if isinstance(fact, Rereads):
        return replace(fact, replies=tuple(each for each in fact.replies if not _objection(change, each, "")))
    if not (isinstance(fact, Reply) and fact.authenticated):
        return fact
    control, verdict = change.payout.control, fact.reading.verdict
    credentials = _asked_with(change, fact) if fact.kind is CallKind.CHECK else ""
    if objection := _objection(change, fact, credentials):
        _note_unproven(change, fact, objection)
        rule = f"{fact.reading.rule} as “not found”, which proves nothing yet: {objection.why.in_words}"
        return replace(fact, reading=replace(fact.reading, verdict=Verdict.UNKNOWN, rule=rule.strip()))
    if verdict not in _SILENT and (old := control.unproven_not_found):
        control.unproven_not_found = None if (old.partner, old.reference) == (fact.partner, fact.transfer) else old
    if verdict is Verdict.NOT_FOUND and (transfer := change.payout.find_transfer(fact.partner, fact.transfer)):
        transfer.evidence.not_found_with = credentials
    return fact


def checks_due(change: Change) -> list[tuple[datetime, Transfer]]:
    """A search keeps its own schedule."""
    if (unproven := change.payout.control.unproven_not_found) is None:
        return []
    transfer = change.payout.find_transfer(unproven.partner, unproven.reference)
    if transfer is None or later(transfer.evidence.asked_at, unproven.ask_at) or not _is_in_question(change, transfer):
        return []
    return [(unproven.ask_at, transfer)]


def is_soon_believed(change: Change, partner: str) -> bool:
    """Its "not found" waits only for time to pass, or for a canary that is yet to be checked."""
    unproven = change.payout.control.unproven_not_found
    return bool(unproven and (unproven.partner, unproven.canary) == (partner, None) and unproven.ask_at > change.now)


def was_asked_elsewhere(change: Change, transfer: Transfer) -> bool:
    """A resend in doubt goes only to the account that said "not found", since no other would refuse a duplicate."""
    history, evidence = _history(change, transfer.partner), transfer.evidence
    asked_with = evidence.not_found_with or _first_credentials(history) or history.in_use
    return bool(sends_in_doubt(evidence)) and history.in_use not in ("", asked_with)


def may_be_past_resending(change: Change, transfer: Transfer) -> bool:
    """More time may have passed than our clock shows, and the vendor may no longer refuse a duplicate."""
    evidence = transfer.evidence
    if (deadline := resend_deadline(evidence, change.settings(transfer))) is None:
        return False
    since = sends_in_doubt(evidence)[0].began_at
    return change.context.clock().most_passed(since, change.now) >= deadline - since


def _asked_with(change: Change, reply: Reply) -> str:
    """Empty where it is not known. It is kept for an answer that is to come by callback, after the lease."""
    control, lease = change.payout.control, change.payout.control.lease
    asked_at, credentials = control.asked_with.get(reply.partner, (None, ""))
    if lease and lease.began_at == reply.began_at and not reply.observation_id:
        credentials = lease.credentials
    elif asked_at != reply.began_at:
        return ""
    if reply.reading.verdict is Verdict.ASKED and credentials:
        control.asked_with = control.asked_with | {reply.partner: (reply.began_at, credentials)}
    elif asked_at:
        control.asked_with = {slug: asked for slug, asked in control.asked_with.items() if slug != reply.partner}
    return credentials


def _objection(change: Change, reply: Reply, credentials: str) -> _Objection | None:
    if reply.kind is not CallKind.CHECK or reply.reading.verdict is not Verdict.NOT_FOUND:
        return None
    history = _history(change, reply.partner)
    if not credentials and len(history.credentials) == 1:
        credentials = _first_credentials(history)
    objections = list[_Objection]()
    transfer = change.payout.find_transfer(reply.partner, reply.transfer)
    if transfer and _is_in_question(change, transfer):
        objections += _transfer_objections(change, reply, transfer, credentials)
    if change.payout.control.in_restore_search:
        objections += _search_objections(change, reply, credentials)
    return objections[0] if objections else None


def _is_in_question(change: Change, transfer: Transfer) -> bool:
    """Whether a "not found" could change what we do about it."""
    status = change.status(transfer)
    if status is TransferStatus.UNMOVED:
        settings = change.settings(transfer)
        return is_unpaid_by_decision_only(transfer.evidence) or not allows_new_transfer(transfer, settings)
    return status in LIVE


def _transfer_objections(change: Change, reply: Reply, transfer: Transfer, credentials: str) -> Iterator[_Objection]:
    evidence, settings = transfer.evidence, change.settings(transfer)
    if not reply.observation_id:  # a watched sender asks with its own credentials
        yield from (_watched_objections if transfer.watched else _credentials_objections)(change, transfer, credentials)
    confirms_from = not_found_confirms_from(evidence, settings)  # a watched sender's "failed"
    doubts = sends_in_doubt(evidence)
    if confirms_from and evidence.unchecked_since and not doubts:
        yield from _clock_objections(
            change, reply, confirms_from, (confirms_from - evidence.unchecked_since).total_seconds()
        )
    elif doubts and (confirms_from or not evidence.acknowledged_at):
        yield from _age_objections(change, reply, doubts[0].began_at)
        yield from _clock_objections(
            change, reply, not_found_counts_from(evidence, settings), settings.resend_after_seconds
        )
        yield from _clock_objections(
            change, reply, not_found_final_from(evidence, settings), settings.not_found_final_seconds or 0
        )


def _credentials_objections(change: Change, transfer: Transfer, credentials: str) -> Iterator[_Objection]:
    """A send from before credentials were put on record counts as made with the first."""
    history, evidence = _history(change, transfer.partner), transfer.evidence
    first = _first_credentials(history) or credentials
    is_refused = not (evidence.acknowledged_at or sends_in_doubt(evidence))
    is_refused = is_refused or may_be_forgotten(evidence, change.settings(transfer))
    for sent_with in sorted({send.credentials or first for send in evidence.sends if _has_reached(send)}):
        if sent_with != credentials:
            second_since = history.credentials[1][1] if sent_with == first and len(history.credentials) > 1 else None
            row = _canary_row(change, transfer.partner, credentials, f"sent with {sent_with}", change.payout.created_at)
            row = replace(row, sent_with=sent_with, sent_before=second_since, watched=False)
            yield from _unless_canary_found(change, row, can_do_without=is_refused)


def _watched_objections(change: Change, transfer: Transfer, credentials: str) -> Iterator[_Objection]:
    """The sender's account is known only by its own transfers, from before our credentials next changed."""
    history = _history(change, transfer.partner)
    if len(history.credentials) < 2:
        return
    changes = [since for _, since in history.credentials[1:]]
    made = sum(since <= transfer.opened_at for since in changes)
    row = _canary_row(change, transfer.partner, credentials, f"watched after {made} changes", transfer.opened_at)
    row = replace(row, sent_before=changes[made] if made < len(changes) else None, watched=True)
    is_refused = not (transfer.evidence.acknowledged_at or sends_in_doubt(transfer.evidence))
    yield from _unless_canary_found(
        change, row, can_do_without=is_refused or credentials == _first_credentials(history)
    )


def _search_objections(change: Change, reply: Reply, credentials: str) -> Iterator[_Objection]:
    """What the records have lost was sent to the account that took the last transfers that they have."""
    search, history = change.payout.control.restore_search, _history(change, reply.partner)
    assert search
    if len(history.credentials) > 1 or any(since >= search.since for _, since in history.credentials):
        used_before = [each for each, since in history.credentials if since < search.since]
        in_backup = used_before[-1:] or [_first_credentials(history)]
        row = _canary_row(change, reply.partner, credentials, f"before {search.since.isoformat()}", search.since)
        row = replace(row, sent_before=search.since)
        yield from _unless_canary_found(change, row, can_do_without=credentials in in_backup)
    # Whatever was lost is no older than the payout, where the records have that.
    yield from _age_objections(change, reply, min(change.payout.created_at, search.since), can_do_without=True)
    landed_at = all_landed_at(search.since, change.context.settings[reply.partner])
    yield from _clock_objections(change, reply, landed_at, (landed_at - search.since).total_seconds())


def _age_objections(
    change: Change, reply: Reply, sent_at: datetime, can_do_without: bool = False
) -> Iterator[_Objection]:
    age = reply.began_at - sent_at + max(change.context.clock().behind, timedelta())
    days = ceil(age / timedelta(days=1))
    is_remembered = age.total_seconds() <= _remembered_seconds(change.context.settings[reply.partner])
    if not is_remembered and days > _history(change, reply.partner).remembers_days:
        before = change.now - timedelta(days=days)
        row = replace(
            _canary_row(change, reply.partner, "", f"{days} days old", before), sent_before=before, age_days=days
        )
        yield from _unless_canary_found(change, row, can_do_without=can_do_without or age <= LIKELY_REMEMBERED)


def _remembered_seconds(settings: PartnerSettings) -> float:
    """A vendor that refuses a duplicate, or documents a deadline, remembers the transfer for that long."""
    deadline = max(settings.resend_after_seconds, settings.not_found_final_seconds or 0)
    return max(settings.refuses_duplicates_seconds or 0, DAY_SECONDS, 2 * deadline)


def _clock_objections(change: Change, reply: Reply, over_at: datetime | None, seconds: float) -> Iterator[_Objection]:
    if over_at and reply.began_at >= over_at:
        wait = timedelta(seconds=seconds)
        if reply.began_at < (until := change.context.clock().surely_after(over_at - wait, wait)):
            yield _Objection(NotFoundDoubt.CLOCK, until=until)


def _unless_canary_found(change: Change, row: CanaryRow, *, can_do_without: bool) -> Iterator[_Objection]:
    """`can_do_without` holds only where the records have no transfer that could be a canary."""
    if not (row.credentials or row.age_days):
        yield _Objection(NotFoundDoubt.CREDENTIALS)  # the next check will have its credentials on record
        return
    outcome = _history(change, row.partner).outcomes.get(row.key)
    if outcome is not CanaryOutcome.FOUND and not (can_do_without and outcome is CanaryOutcome.NONE_KNOWN):
        yield _Objection(NotFoundDoubt.AGE if row.age_days else NotFoundDoubt.CREDENTIALS, row)


def _note_unproven(change: Change, reply: Reply, objection: _Objection) -> None:
    control, row = change.payout.control, objection.canary
    transfer = change.payout.find_transfer(reply.partner, reply.transfer)
    if transfer and transfer.evidence.decided_unpaid_at and not control.in_restore_search:
        control.unproven_not_found = None  # people have the partner's written word, so nothing waits for this
        return
    outcome = _history(change, reply.partner).outcomes.get(row.key) if row else None
    old = control.unproven_not_found
    since = old.since if old and (old.why, old.canary) == (objection.why, outcome) else change.now
    longest = LONGEST_WAIT_FOR_CREDENTIALS if objection.why is NotFoundDoubt.CREDENTIALS else LONGEST_WAIT
    ask_at = objection.until or change.now + min(max(change.now - since, SHORTEST_WAIT), longest)
    control.unproven_not_found = UnprovenNotFound(reply.partner, reply.transfer, objection.why, since, ask_at, outcome)
    if row and outcome is None:
        change.rows.append(row)
        if transfer:
            transfer.evidence.misses = 0  # so that a decision waits for the canary
    if objection.why is NotFoundDoubt.CREDENTIALS and outcome is CanaryOutcome.MISSING and since == change.now:
        message = "With its new credentials, the partner cannot find a transfer that it has. Payouts in doubt wait."
        change.alert(AlertKind.OTHER_ACCOUNT, reply.partner, message)


def _canary_row(change: Change, partner: str, credentials: str, about: str, near: datetime) -> CanaryRow:
    return CanaryRow(change.payout.id, partner, f"{credentials} {about}".strip(), change.now, near, credentials)


def _has_reached(send: Send) -> bool:
    is_turned_away = send.verdict is Verdict.REFUSED and send.code in _NOT_LOOKED_AT
    return send.verdict is not Verdict.NEVER_SENT and not is_turned_away


def _history(change: Change, partner: str) -> CanaryHistory:
    return change.context.canaries.get(partner) or CanaryHistory()


def _first_credentials(history: CanaryHistory) -> str:
    return history.credentials[0][0] if history.credentials else ""
