"""Adds what status reports say to a transfer's evidence. Applying the same statuses again changes nothing.

They are the partner's word on a watched transfer that cannot be checked. On another, a rejection only prompts a check.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from partners.errors import ErrorCode
from partners.readings import Verdict
from payouts.policy.change import Change, DiscrepancyFinding
from payouts.policy.corrections import take_back_not_paid, take_back_payment, take_back_rejection
from payouts.policy.effects import flag_money_moved
from payouts.policy.facts import MatchedStatus, ReportedStatuses
from payouts.policy.snapshot import EarlierFailure, Evidence, ReportEvidence, Send, Transfer
from payouts.policy.statements import may_be_settled
from payouts.policy.states import AlertKind, Debit, DiscrepancyKind, StatusResult
from payouts.policy.transfer_status import LIVE, TransferStatus, has_failed, later, taken_sends

CLOCK_SLACK = timedelta(minutes=5)  # a bank may answer within seconds, by a clock that is behind the sender's
OCCURRENCE = -1  # of a report's discrepancies, which keeps them apart from those of replies and statements

_SETTLED = (TransferStatus.PAID, TransferStatus.RETURNED)


def apply_statuses(change: Change, fact: ReportedStatuses) -> None:
    transfer = change.payout.transfer(fact.transfer)
    evidence, was = transfer.evidence, change.status(transfer)
    before, statuses = evidence.update_reports(), _of_its_sends(transfer, fact.statuses)
    fitting = [each for each in statuses if not _mismatch(change, each)]
    reports = tuple(sorted({each.report for each in fact.statuses}))
    if not set(before.reports) <= set(reports):
        change.event("report.withdrawn", note="A status report that had this transfer was withdrawn.")
        # Or one person could cause a refund, by withdrawing the report that speaks against a rejection.
        if not (before.rejected_by and has_failed(evidence)):
            rejecting = {each.report for each in statuses if each.verdict is Verdict.FAILED} & set(before.reports)
            evidence.update_reports(overruled=tuple(sorted({*before.overruled, *rejecting})))

    rejection = _believed_rejection(change, transfer, statuses)
    if before.rejected_by and has_failed(evidence) and rejection:
        evidence.update_reports(rejected_by=rejection.report)  # it may rest on another report from now on
    elif before.rejected_by and (has_failed(evidence) or before.rejected_by not in reports):
        take_back_rejection(change, transfer)  # one that a later send has overtaken lasts as long as its report
    _apply_acceptance(change, transfer, fitting)
    _apply_payment(change, transfer, _last(fitting, Verdict.PAID))
    if rejection and change.status(transfer) in LIVE and not has_failed(evidence):
        _reject(change, transfer, rejection)
    if not evidence.paid_at and change.status(transfer) is not was:
        flag_money_moved(change, transfer, was)

    if any(each.report not in before.reports and _doubts(change, transfer, each) for each in statuses):
        evidence.prompted_at = change.now if change.settings(transfer).can_check else evidence.prompted_at
    found = {each.kind: each for each in _findings(change, transfer, statuses)}
    for kind in found.keys() - set(before.findings):
        change.discrepancy(transfer, found[kind])
        change.payout.control.halted |= kind is not DiscrepancyKind.MISSING_AT_PARTNER
    for kind in set(before.findings) - found.keys():
        change.clear(transfer, kind, OCCURRENCE)
    evidence.update_reports(reports=reports, findings=tuple(found))


def status_results(change: Change, fact: ReportedStatuses) -> list[StatusResult]:
    """Of each status, once it has been applied."""
    transfer = change.payout.transfer(fact.transfer)
    statuses = _of_its_sends(transfer, fact.statuses)
    return [
        _result(change, transfer, each, statuses) if each in statuses else StatusResult.EARLIER
        for each in fact.statuses
    ]


def _result(change: Change, transfer: Transfer, said: MatchedStatus, statuses: Sequence[MatchedStatus]) -> StatusResult:
    status = change.status(transfer)
    if said.verdict is Verdict.ACCEPTED:
        return StatusResult.AGREES
    if _mismatch(change, said):
        return StatusResult.DIFFERS
    if said.verdict is Verdict.PAID:
        return StatusResult.AGREES if status in _SETTLED else StatusResult.DIFFERS
    if _is_before_last_send(transfer, said):
        return StatusResult.EARLIER
    if status not in LIVE:
        return StatusResult.DIFFERS if status is TransferStatus.PAID else StatusResult.AGREES
    if not _takes_its_word(change, transfer):
        return StatusResult.CHECKING if change.settings(transfer).can_check else StatusResult.DOUBTED
    if has_failed(transfer.evidence):
        return StatusResult.DIFFERS
    if not said.is_trusted and _believed_rejection(change, transfer, statuses, supposing=said.report):
        return StatusResult.UNAPPROVED
    return StatusResult.DOUBTED


def _takes_its_word(change: Change, transfer: Transfer) -> bool:
    return transfer.watched and not change.settings(transfer).can_check


def _of_its_sends(transfer: Transfer, statuses: Sequence[MatchedStatus]) -> list[MatchedStatus]:
    """One from before the first send is about another payment, which had the same reference."""
    since = min((send.surely_began_after for send in transfer.evidence.sends), default=transfer.opened_at)
    return [each for each in statuses if each.latest + CLOCK_SLACK >= since]


def _last(statuses: Sequence[MatchedStatus], verdict: Verdict) -> MatchedStatus | None:
    return next((each for each in reversed(statuses) if each.verdict is verdict), None)


def _is_before_last_send(transfer: Transfer, said: MatchedStatus) -> bool:
    sends = taken_sends(transfer.evidence)
    return len(sends) > 1 and said.latest < sends[-1].began_at


def _mismatch(change: Change, said: MatchedStatus) -> DiscrepancyKind | None:
    if said.currency not in ("", change.payout.currency):
        return DiscrepancyKind.CURRENCY_MISMATCH
    if said.amount and said.amount != change.payout.amount:
        return DiscrepancyKind.AMOUNT_MISMATCH
    return DiscrepancyKind.ACCOUNT_MISMATCH if said.is_other_account else None


def _believed_rejection(
    change: Change, transfer: Transfer, statuses: Sequence[MatchedStatus], supposing: int | None = None
) -> MatchedStatus | None:
    """The one that shows that no send of the transfer will be paid. `supposing` is a report to take as trusted."""
    evidence = transfer.evidence
    if not _takes_its_word(change, transfer) or _may_be_paid(change, evidence) or _last(statuses, Verdict.PAID):
        return None
    overruled = (evidence.reports or ReportEvidence()).overruled
    rejections = [
        each
        for each in statuses
        if each.verdict is Verdict.FAILED
        and (each.is_trusted or each.report == supposing)
        and not (each.report in overruled or _mismatch(change, each))
    ]
    if not (rejections := _of_last_send(taken_sends(evidence), rejections, statuses)):
        return None
    alive_at = [evidence.accepted_checked_at, *(each.earliest for each in statuses if each.verdict is Verdict.ACCEPTED)]
    if any(later(at, rejections[-1].latest) for at in alive_at):
        return None
    # Within one report, only the order of the rows may tell which is the last word.
    last_word = [each for each in statuses if each.report == rejections[-1].report][-1]
    if last_word.verdict is Verdict.ACCEPTED:
        return None
    return next((each for each in rejections if each.code is not ErrorCode.UNRECOGNISED), rejections[0])


def _may_be_paid(change: Change, evidence: Evidence) -> bool:
    """Also once the file that said so is withdrawn, which takes only one person."""
    is_withdrawn = change.payout.control.paid_withdrawn or (
        evidence.statements and evidence.statements.debit is Debit.WITHDRAWN
    )
    return bool(evidence.paid_at or evidence.mismatch_at or evidence.returned or is_withdrawn)


def _of_last_send(
    sends: Sequence[Send], rejections: list[MatchedStatus], statuses: Sequence[MatchedStatus]
) -> list[MatchedStatus]:
    """None, unless the bank had rejected every earlier send. A bank may answer late, and may repeat itself."""
    accepted = {each.message for each in statuses if each.verdict is Verdict.ACCEPTED} - {""}
    if (rejected := {each.message for each in rejections} - {""}) and accepted - rejected:
        return []  # the bank took it in one file, and turned it down in another
    if len(sends) < 2:
        return rejections
    for send, again in pairwise(sends):
        # Even a send that its sender saw fail may be the one that a later report rejects.
        if not any(send.began_at - CLOCK_SLACK <= each.latest <= again.began_at for each in rejections):
            return []
    fresh = [each for each in rejections if later(each.earliest, sends[-1].began_at)]
    answered = {each.message for each in rejections if each not in fresh} - {""}
    return [each for each in fresh if each.message not in answered]


def _reject(change: Change, transfer: Transfer, said: MatchedStatus) -> None:
    """There is no check to confirm it, so it counts as one."""
    evidence, at = transfer.evidence, _time_of(change, transfer, said)
    earlier = None
    if evidence.failed_at:
        earlier = EarlierFailure(
            evidence.failed_at, evidence.failed_checked_at, transfer.failure_code, evidence.failure_reply
        )
    evidence.update_reports(rejected_by=said.report, earlier_failure=earlier)
    evidence.first_failed_at = evidence.first_failed_at or at
    evidence.failed_at = evidence.failed_checked_at = at
    evidence.read_failure_twice, evidence.failure_reply = False, f"Status report, {said.reason or 'no reason code'}"
    evidence.outranks_history |= bool(evidence.history)
    transfer.failure_code = said.code
    change.event("report.rejected", note=_cited(said))
    if said.code is ErrorCode.INSUFFICIENT_FUNDS and not change.payout.control.is_history:
        message = f"The partner turned down a payout, because our {change.payout.currency} float is too low."
        change.alert(AlertKind.INSUFFICIENT_FUNDS, transfer.partner, message, about=change.payout.currency, at=at)


def _time_of(change: Change, transfer: Transfer, said: MatchedStatus) -> datetime:
    return max([min(said.latest, change.now), *(send.began_at for send in taken_sends(transfer.evidence))])


def _apply_acceptance(change: Change, transfer: Transfer, statuses: Sequence[MatchedStatus]) -> None:
    evidence, said = transfer.evidence, _last(statuses, Verdict.ACCEPTED)
    if news := next((each for each in statuses if _is_news_to_people(evidence, each)), None):
        take_back_not_paid(transfer)
        change.event("report.accepted", note=_cited(news))
    if evidence.update_reports().is_acknowledged and not said:
        evidence.acknowledged_at = None
        evidence.update_reports(is_acknowledged=False)
    elif said and not evidence.acknowledged_at and _takes_its_word(change, transfer):
        evidence.acknowledged_at = _time_of(change, transfer, said)
        evidence.update_reports(is_acknowledged=True)
        change.event("report.accepted", note=_cited(said))


def _is_news_to_people(evidence: Evidence, said: MatchedStatus) -> bool:
    """An acceptance that came after they marked it not paid. However old it is, they may have chosen wrongly."""
    if said.verdict is not Verdict.ACCEPTED or evidence.paid_at or has_failed(evidence):
        return False
    return evidence.decided_unpaid_at is not None and said.received_at > evidence.decided_unpaid_at


def _apply_payment(change: Change, transfer: Transfer, said: MatchedStatus | None) -> None:
    evidence, was = transfer.evidence, change.status(transfer)
    before = evidence.update_reports()
    evidence.update_reports(says_paid=said is not None)
    if said is None and before.paid_at:
        evidence.update_reports(paid_at=None)
        if evidence.statements and evidence.statements.debit is Debit.FINAL and not evidence.mismatch_at:
            evidence.update_statements(paid_at=evidence.paid_at)  # it rests on the statement from now on
        elif evidence.paid_at == before.paid_at and was is TransferStatus.PAID:
            take_back_payment(change, transfer)
            evidence.prompted_at = change.now if change.settings(transfer).can_check else evidence.prompted_at
    # Only when it is news, since two people may have overruled it.
    if said is None or before.says_paid or was in _SETTLED:
        return
    is_its_word = said.is_trusted and _takes_its_word(change, transfer) and not evidence.mismatch_at
    if is_its_word or may_be_settled(change, transfer):
        evidence.paid_at, evidence.decided_unpaid_at = _time_of(change, transfer, said), None
        if evidence.failed_checked_at:  # or that failure would be read as a reversal
            evidence.paid_at = change.now
        evidence.outranks_history |= bool(evidence.history)
        evidence.update_reports(paid_at=evidence.paid_at)
        change.event("report.paid", note=_cited(said))
        flag_money_moved(change, transfer, was, how=f"A status report shows the payment ({said.where}).")


def _doubts(change: Change, transfer: Transfer, said: MatchedStatus) -> bool:
    agreeing = {
        Verdict.PAID: _SETTLED,
        Verdict.FAILED: (TransferStatus.UNMOVED, TransferStatus.RETURNED),
        Verdict.ACCEPTED: (TransferStatus.PENDING, *_SETTLED),
    }
    is_stale = said.verdict is Verdict.ACCEPTED and has_failed(transfer.evidence)
    return change.status(transfer) not in agreeing[said.verdict] and not is_stale


def _findings(change: Change, transfer: Transfer, statuses: Sequence[MatchedStatus]) -> Iterator[DiscrepancyFinding]:
    status = change.status(transfer)
    for said in statuses:
        if said.verdict is Verdict.PAID and (kind := _mismatch(change, said)):
            detail = f"A status report says that another amount, currency or account was paid ({said.where})."
            yield DiscrepancyFinding(kind, detail, AlertKind.MISMATCH, OCCURRENCE)
        elif said.verdict is Verdict.PAID and status not in _SETTLED:
            detail = f"We do not have this transfer as paid, and a status report says that it is ({said.where})."
            yield DiscrepancyFinding(DiscrepancyKind.PAID_BUT_NOT_RECORDED, detail, AlertKind.PAID_LATE, OCCURRENCE)
        elif (
            said.verdict is Verdict.FAILED
            and status is TransferStatus.PAID
            and not _is_before_last_send(transfer, said)
        ):
            detail = f"We have it as paid, and a status report rejects it ({said.where}: {said.words})."
            yield DiscrepancyFinding(DiscrepancyKind.MISSING_AT_PARTNER, detail, AlertKind.MISMATCH, OCCURRENCE)


def _cited(said: MatchedStatus) -> str:
    """What is in brackets is kept from those who may not see accounts, and the partner's own words may hold one."""
    return (
        f"{f'The reason code is {said.reason}' if said.reason else 'The partner says so'} ({said.where}: {said.words})."
    )
