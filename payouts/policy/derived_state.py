"""From the evidence to a payout's state, and to whether and where it is sent next."""

from collections import Counter
from datetime import datetime, timedelta
from math import ceil

from msgspec import Struct

from partners.errors import OUTAGE_CODES, ErrorCode
from partners.readings import Verdict
from payouts.policy import not_found
from payouts.policy.change import Change
from payouts.policy.context import RouteOption
from payouts.policy.history_rows import status_in_history
from payouts.policy.snapshot import Payout, Transfer, numbers_left
from payouts.policy.states import Reason, State
from payouts.policy.transfer_status import (
    LIVE,
    TransferStatus,
    allows_new_transfer,
    allows_resend,
    ask_again_soon_at,
    has_been_sent,
    has_exhausted_checks,
    has_failed,
    is_debited,
    is_owed_a_check,
    is_unpaid_by_decision_only,
    last_active_at,
    last_error_code,
    later,
    never_taken,
    next_check_at,
    sends_in_doubt,
)

MAX_FAILED_TRANSFERS = 3
NOT_FOUND_FRESH_FOR = timedelta(minutes=5)  # an older "not found" is asked for again before a resend
STRIKES_PER_TURN = 5  # how long a payout stays with one struggling partner before it tries another again
NUMBERS_FOR_PEOPLE = 2  # with only these left, a payout stays with its partner unless a person moves it

# Sending the same again would meet the same answer, so a person decides.
NEEDS_A_PERSON = (
    ErrorCode.INSUFFICIENT_FUNDS,
    ErrorCode.INVALID_ACCOUNT,
    ErrorCode.RECIPIENT_LIMIT,
    ErrorCode.INVALID_REQUEST,
    ErrorCode.FATAL,
)
WAITED_OUT = (ErrorCode.AUTH, ErrorCode.PARTNER_OUTAGE, ErrorCode.RATE_LIMIT, ErrorCode.INSUFFICIENT_FUNDS)


class NextSend(Struct, frozen=True):
    route: RouteOption
    at: datetime
    resend: Transfer | None = None  # None for a new transfer
    ask_first: Transfer | None = None  # where set, `at` is the time of this check, and the send waits for its answer


class DerivedState(Struct, frozen=True):
    state: State
    transfer: Transfer | None = None  # the one that the state is about
    code: ErrorCode | None = None
    reason: Reason | None = None
    send: NextSend | None = None


def derive_state(change: Change, *, afresh: bool) -> DerivedState:
    """`afresh` lets a dead letter be judged again. Otherwise it waits for a person, whatever the settings become."""
    payout = change.payout
    statuses = [(each, change.status(each)) for each in sorted(payout.transfers, key=last_active_at)]
    last = statuses[-1][0] if statuses else None
    if paid := next((each for each, status in statuses if status is TransferStatus.PAID), None):
        return DerivedState(State.PAID, paid)
    if payout.control.paid_outside:
        return DerivedState(State.PAID)
    if payout.control.stopped:
        is_recalled = payout.control.stopped is State.RETURNED and payout.control.recalled
        return DerivedState(payout.control.stopped, last, payout.error_code, Reason.RECALLED if is_recalled else None)
    if claim := payout.control.resend_claim:
        is_silent = change.now >= claim.until
        return (
            DerivedState(State.UNSURE, last, reason=Reason.CLAIMED) if is_silent else DerivedState(State.SENDING, last)
        )
    if last and payout.control.is_history and (ending := _ending_in_history(payout, statuses)):
        return _once_checked(change, ending)
    if any(status in LIVE for _, status in statuses):
        return _while_live(change, statuses)
    returned = next((each for each, status in statuses if status is TransferStatus.RETURNED), None)
    if returned and not payout.control.is_said_to_be_paid:
        reason = Reason.RECALLED if payout.control.recalled else None
        return _once_checked(change, DerivedState(State.RETURNED, returned, returned.failure_code, reason))
    if payout.control.hold:
        return DerivedState(State.HELD, last, reason=payout.control.hold)
    if payout.state is State.DEAD_LETTER and not (afresh or payout.control.refunded):
        return DerivedState(payout.state, last, payout.error_code, payout.reason)
    derived = _while_unmoved(change, last)
    return _once_checked(change, derived) if derived.state is State.FAILED else derived


def _ending_in_history(payout: Payout, statuses: list[tuple[Transfer, TransferStatus]]) -> DerivedState | None:
    """Its sender's export has it as over, so nothing is left to decide. A statement alone does not undo that."""
    is_live = any(status in LIVE and status is not TransferStatus.DISPUTED for _, status in statuses)
    if is_live or payout.control.is_said_to_be_paid:
        return None
    if returned := next((each for each, status in statuses if status is TransferStatus.RETURNED), None):
        return DerivedState(State.RETURNED, returned, returned.failure_code) if returned.evidence.history else None
    last = statuses[-1][0]
    has_failed_there = status_in_history(last.evidence) is Verdict.FAILED
    return DerivedState(State.FAILED, last, last_error_code(last)) if has_failed_there else None


def _once_checked(change: Change, ending: DerivedState) -> DerivedState:
    """The caller refunds on it, so no transfer may be unpaid on the word of a sender, or of a rule that is gone."""
    for each in change.payout.transfers:
        if each.evidence.unfounded or (each.evidence.unchecked_since and change.status(each) is TransferStatus.UNMOVED):
            return DerivedState(State.UNSURE, each, each.failure_code, Reason.UNCONFIRMED_FAILURE)
    return ending


def _while_live(change: Change, statuses: list[tuple[Transfer, TransferStatus]]) -> DerivedState:
    live = [(each, status) for each, status in statuses if status in LIVE]
    if revived := next((each for each, status in live if each.closed and status is not TransferStatus.DISPUTED), None):
        return DerivedState(State.UNSURE, revived, reason=Reason.REVIVED)
    if disputed := change.disputed:
        payout = change.payout
        # Against the partner's own word, a file changes no state. It only keeps people from acting.
        is_denied = all(has_failed(each.evidence) or never_taken(each.evidence) for each in disputed)
        if payout.state is State.DEAD_LETTER and is_denied and len(disputed) == len(live):
            return DerivedState(payout.state, statuses[-1][0], payout.error_code, payout.reason)
        return DerivedState(State.UNSURE, disputed[-1], reason=Reason.DISPUTED)
    transfer, status = next((pair for pair in live if pair[1] is TransferStatus.UNSURE), live[-1])
    evidence = transfer.evidence
    if status is TransferStatus.SENDING:
        return DerivedState(State.SENDING, transfer)
    if status is TransferStatus.PENDING:
        is_duplicate = last_error_code(transfer) is ErrorCode.DUPLICATE
        return DerivedState(State.PENDING, transfer, ErrorCode.DUPLICATE if is_duplicate else None)
    if evidence.mismatch_at:
        return DerivedState(State.UNSURE, transfer, reason=Reason.MISMATCH)
    if evidence.failed_at:
        return DerivedState(State.UNSURE, transfer, transfer.failure_code, Reason.UNCONFIRMED_FAILURE)
    if evidence.acknowledged_at:
        return DerivedState(State.UNSURE, transfer, reason=Reason.VANISHED)
    if is_debited(evidence) and evidence.statements and later(evidence.not_found_at, evidence.statements.debited_at):
        return DerivedState(State.UNSURE, transfer, reason=Reason.DISPUTED)

    doubts = sends_in_doubt(evidence)
    others_unmoved = all(status is TransferStatus.UNMOVED for each, status in statuses if each is not transfer)
    send = _resend_in_doubt(change, transfer) if others_unmoved else None
    return DerivedState(State.UNSURE, transfer, doubts[-1].code if doubts else None, Reason.IN_DOUBT, send)


def _resend_in_doubt(change: Change, transfer: Transfer) -> NextSend | None:
    payout = change.payout
    if (
        not allows_resend(transfer.evidence, change.settings(transfer), change.now)
        or not_found.may_be_past_resending(change, transfer)
        or last_error_code(transfer) in (*NEEDS_A_PERSON, ErrorCode.DECLINED)
        or _reason_to_stop(change)
        or not any(route.partner == transfer.partner for route in _route_options(change, transfer))
    ):
        return None
    return _next_send(change, RouteOption(transfer.partner), transfer, payout.control.retry_at)


def _while_unmoved(change: Change, last: Transfer | None) -> DerivedState:
    payout = change.payout
    recent = _since_retry(payout)
    code = last_error_code(last) if last and recent else None
    if payout.control.is_said_to_be_paid:  # so it is neither sent, nor failed and refunded
        return DerivedState(
            State.DEAD_LETTER, last, code, payout.reason if payout.state is State.DEAD_LETTER else Reason.HALTED
        )
    if declined := [transfer for transfer in recent if last_error_code(transfer) is ErrorCode.DECLINED]:
        # The caller refunds a failed payout, so a weak refusal waits for its check.
        is_weak = any(awaits_a_check(change, each) and not each.evidence.failed_at for each in declined)
        return DerivedState(State.QUEUED if is_weak else State.FAILED, last, ErrorCode.DECLINED)
    was_refunded = payout.control.refunded or (payout.control.refund_signalled and payout.control.paid_withdrawn)
    if was_refunded and not any(awaits_a_check(change, each) for each in payout.transfers):
        return DerivedState(State.FAILED, last, code)
    if payout.control.paid_withdrawn:
        return DerivedState(State.DEAD_LETTER, last, code, Reason.PAYMENT_WITHDRAWN)
    # A failure with no known cause might recur for ever.
    has_no_cause = last and recent and last.evidence.failed_at and code in (None, ErrorCode.UNRECOGNISED)
    awaits_float = code is ErrorCode.INSUFFICIENT_FUNDS and payout.control.awaits_float
    if (code in NEEDS_A_PERSON and not awaits_float) or has_no_cause:
        return DerivedState(State.DEAD_LETTER, last, code)
    if reason := _reason_to_stop(change):
        given = last.failure_code if last and reason is Reason.MARKED_NOT_PAID else None
        return DerivedState(State.DEAD_LETTER, last, given or code, reason)
    if sum(_counts_as_failed(transfer) for transfer in recent) >= MAX_FAILED_TRANSFERS:
        return DerivedState(State.DEAD_LETTER, last, code, Reason.FAILED_REPEATEDLY)
    route = _best_route(change, last)
    if route is None:
        return DerivedState(State.DEAD_LETTER, last, code, Reason.NO_ROUTE)

    if payout.is_refunded_in_ledger:  # a ledger changes no state
        return DerivedState(State.QUEUED, last, code, Reason.REFUNDED_IN_LEDGER)

    stays = last is not None and last.partner == route.partner
    resend = None
    if last and stays and not (payout.watched or last.closed) and last.provider_code == route.provider_code:
        is_unused = not (last.evidence.acknowledged_at or sends_in_doubt(last.evidence))
        resend = last if is_unused else None
    if last and not (resend or payout.watched) and numbers_left(payout) <= 0:
        return DerivedState(State.DEAD_LETTER, last, code, Reason.OUT_OF_TRANSFERS)
    return DerivedState(
        State.QUEUED, last, code, send=_next_send(change, route, resend, payout.control.retry_at if stays else None)
    )


def _next_send(
    change: Change, route: RouteOption, resend: Transfer | None, wait_until: datetime | None
) -> NextSend | None:
    payout = change.payout
    if payout.control.decision or payout.is_refunded_in_ledger:
        return None
    # A payout's own age is its place in the queue, so the oldest go first.
    at = max(payout.created_at, wait_until or payout.created_at)
    for transfer in payout.transfers:
        evidence, settings = transfer.evidence, change.settings(transfer)
        if transfer is resend:
            is_clear = allows_resend(evidence, settings, change.now)
            is_fresh = later(evidence.not_found_at, change.now - NOT_FOUND_FRESH_FOR)
            is_fresh = is_fresh and not not_found.was_asked_elsewhere(change, transfer)
            if is_clear and has_been_sent(evidence) and not (payout.watched or is_fresh):
                is_stale = evidence.not_found_at == evidence.asked_at
                return NextSend(route, at if is_stale else max(at, _ask_again_at(change, transfer)), resend, transfer)
        else:
            is_worth_asking = (
                settings.can_check and is_unpaid_by_decision_only(evidence) and not has_exhausted_checks(evidence)
            )
            is_clear = allows_new_transfer(transfer, settings) and not is_worth_asking
        if not is_clear or awaits_a_check(change, transfer):
            return NextSend(route, max(at, _ask_again_at(change, transfer)), resend, transfer)
    return NextSend(route, at, resend)


def awaits_a_check(change: Change, transfer: Transfer) -> bool:
    """Someone has hinted that the partner knows more than we do, and it has not answered yet."""
    evidence = transfer.evidence
    may_have_it = has_been_sent(evidence) or evidence.acknowledged_at is not None
    return is_owed_a_check(evidence) and may_have_it and change.settings(transfer).can_check


def _ask_again_at(change: Change, transfer: Transfer) -> datetime:
    """At once if nobody has asked since the last news; then by the schedule, but not as rarely as it ends."""
    evidence = transfer.evidence
    times = [transfer.opened_at, evidence.first_failed_at, change.payout.control.retried_at]
    news_at = max(at for at in (*times, *(send.over_at for send in evidence.sends)) if at)
    if evidence.asked_at is None or evidence.asked_at <= news_at:
        return news_at
    if is_unpaid_by_decision_only(evidence) and not has_exhausted_checks(evidence):
        return ask_again_soon_at(transfer, change.settings(transfer))
    return min(next_check_at(transfer, change.settings(transfer)), evidence.asked_at + NOT_FOUND_FRESH_FOR)


def _reason_to_stop(change: Change) -> Reason | None:
    payout = change.payout
    control = payout.control
    if control.paid_withdrawn:
        return Reason.PAYMENT_WITHDRAWN
    if control.halted or control.refund_signalled or control.refunded or control.said_paid_outside or control.erased_at:
        is_marked = any(each.evidence.decided_unpaid_at for each in payout.transfers[-1:])
        return Reason.MARKED_NOT_PAID if is_marked else Reason.HALTED
    if payout.is_refund_withdrawn:
        return Reason.REFUND_WITHDRAWN
    if change.has_expired:
        return Reason.EXPIRED
    attempts: dict[str, int] = {}
    for transfer in payout.transfers:
        sends = sum(later(send.began_at, payout.control.retried_at) for send in transfer.evidence.sends)
        attempts[transfer.partner] = attempts.get(transfer.partner, 0) + sends
        if (limit := change.settings(transfer).max_attempts) and attempts[transfer.partner] >= limit:
            return Reason.OUT_OF_ATTEMPTS
    return None


def _since_retry(payout: Payout) -> list[Transfer]:
    return [each for each in payout.transfers if later(last_active_at(each), payout.control.retried_at)]


def _counts_as_failed(transfer: Transfer) -> bool:
    """Not where the partner is merely unavailable to us, which is waited out however long it takes."""
    if transfer.evidence.failed_at:
        return transfer.failure_code not in WAITED_OUT
    return last_error_code(transfer) is ErrorCode.UNRECOGNISED


def _route_options(change: Change, last: Transfer | None) -> list[RouteOption]:
    if change.payout.watched:
        return [RouteOption(last.partner)] if last else []
    return change.context.route_options(change.payout)


def _best_route(change: Change, last: Transfer | None) -> RouteOption | None:
    routes = _route_options(change, last)
    if len(routes) < 2:
        return routes[0] if routes else None
    strikes = Counter[str]()
    for transfer in _since_retry(change.payout):
        codes = [transfer.failure_code, *(send.code for send in transfer.evidence.sends)]
        strikes[transfer.partner] += sum(code in OUTAGE_CODES for code in codes) + _counts_as_failed(transfer)
    current = last.partner if last and not last.closed else None
    if current and numbers_left(change.payout) <= NUMBERS_FOR_PEOPLE:
        routes = [route for route in routes if route.partner == current] or routes

    def rank(route: RouteOption) -> tuple[bool, int, bool, int]:
        is_unavailable = change.context.is_unavailable(route.partner, change.payout)
        turns = 0 if is_unavailable else ceil(strikes[route.partner] / STRIKES_PER_TURN)
        return is_unavailable, turns, route.partner != current, route.priority

    return min(routes, key=rank)
