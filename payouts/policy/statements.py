"""Adds what statements show to a transfer's evidence. Hearing the same lines again changes nothing."""

from collections.abc import Iterator

from msgspec.structs import replace

from payouts.policy.change import Change, ClearedRow, Finding
from payouts.policy.consequences import notice_money, surprise_of_payment
from payouts.policy.facts import Movement, Statements
from payouts.policy.snapshot import Stated, Transfer
from payouts.policy.standing import LIVE, NOT_TAKEN, Standing
from payouts.policy.states import AlertKind, DiscrepancyKind, LineKind, LineStatus
from payouts.policy.tally import Return, Tally

# A discrepancy's `occurrence`, where the same kind may be open for another cause too.
DIFFERENCE, WITHDRAWN = 1, 2
NEVER_REFUNDED = (DiscrepancyKind.PAID_BUT_NOT_RECORDED, 0)
LEAST_LINKING_CHARACTERS = 6  # a shorter reference of a bank's may be a mere count


def hear(change: Change, fact: Statements) -> None:
    transfer, tally = change.payout.transfer(fact.transfer), Tally.of(change.payout, fact.lines)
    before = _note(transfer)
    if line := tally.proof:
        _hear_payment(change, transfer, line, follows_return=bool(tally.returns))
    elif (line := tally.payment) and line.kind is LineKind.PAYMENT:
        _hear_mismatch(change, transfer)
    elif (back := tally.undoing) and _is_returned_by(change, transfer, back.line):
        _hear_return(change, transfer, back)
    if len(fact.lines) < before.lines:
        _hear_withdrawal(change, transfer, tally)
    elif len(fact.lines) > before.lines:
        _prompt_if_in_doubt(change, transfer, tally)

    found = {(each.kind, each.occurrence): each for each in _findings(change, transfer, tally)}
    for key, finding in found.items():
        if key not in before.findings:
            change.discrepancy(transfer, finding)
    change.payout.course.halted |= NEVER_REFUNDED in found and NEVER_REFUNDED not in before.findings
    gone = [key for key in before.findings if key not in found and not _rests_on_a_reply(transfer, *key)]
    change.rows += [ClearedRow(change.payout.id, transfer.number, *key, change.now) for key in gone]
    _note(transfer, lines=len(fact.lines), findings=tuple(found))


def statuses(change: Change, fact: Statements) -> list[LineStatus]:
    """Of each line, once it has been heard."""
    transfer, tally = change.payout.transfer(fact.transfer), Tally.of(change.payout, fact.lines)
    standing, was_disputed = _standing(change, transfer), _note(transfer).was_disputed
    return [tally.status(line, standing, was_disputed=was_disputed) for line in fact.lines]


def _note(transfer: Transfer, **changes: object) -> Stated:
    stated = transfer.evidence.stated = replace(transfer.evidence.stated or Stated(), **changes)
    return stated


def _standing(change: Change, transfer: Transfer) -> Standing:
    """Once statements have shown the money back, a further debit is as odd as that of an unpaid transfer."""
    return Standing.UNMOVED if _note(transfer).returned else change.standing(transfer)


def _hear_payment(change: Change, transfer: Transfer, line: Movement, *, follows_return: bool) -> None:
    evidence, was = transfer.evidence, change.standing(transfer)
    if len(line.partner_reference) >= LEAST_LINKING_CHARACTERS:
        transfer.partner_reference = transfer.partner_reference or line.partner_reference
    # A return that only the partner's API has told of will be on a later statement.
    if was is Standing.PAID or (was is Standing.RETURNED and not (follows_return and _note(transfer).returned)):
        return
    evidence.paid_at, evidence.returned, evidence.decided_unpaid_at = change.now, False, None
    evidence.acknowledged_at, evidence.prompted_at = change.now, None
    evidence.first_acknowledged_at = evidence.first_acknowledged_at or change.now
    _note(transfer, paid_at=change.now, returned=False)
    _note(transfer, was_disputed=surprise_of_payment(change, transfer) is not None)
    how = f"A statement shows the payment ({line.where})."
    change.event("statement.paid", note=how)
    notice_money(change, transfer, was, line.day, how)


def _hear_mismatch(change: Change, transfer: Transfer) -> None:
    evidence, was = transfer.evidence, change.standing(transfer)
    if was in (Standing.PAID, Standing.RETURNED) or _note(transfer).mismatch_at:
        return
    evidence.mismatch_at, evidence.decided_unpaid_at = evidence.mismatch_at or change.now, None
    change.payout.course.halted = True
    _note(transfer, mismatch_at=change.now)


def _is_returned_by(change: Change, transfer: Transfer, line: Movement) -> bool:
    """A watched sender may use a reference again, and an old return says nothing of the new send."""
    if any(send.began_at > line.latest and send.verdict not in NOT_TAKEN for send in transfer.evidence.sends):
        return False
    is_ = change.standing(transfer)
    # A refund is how a failure shows, and a check tells its cause.
    return is_ in (Standing.PAID, Standing.RETURNED) or (is_ in LIVE and line.kind is LineKind.RETURN)


def _hear_return(change: Change, transfer: Transfer, back: Return) -> None:
    was = change.standing(transfer)
    transfer.evidence.returned = True
    _note(transfer, returned=True)
    if was is not Standing.RETURNED:
        _note(transfer, told_of_return=True)
        change.event("statement.returned", note=str(back))
        notice_money(change, transfer, was, back.line.day, str(back))


def _prompt_if_in_doubt(change: Change, transfer: Transfer, tally: Tally) -> None:
    is_, line = _standing(change, transfer), tally.payment or tally.lines[-1]
    doubts = {
        LineKind.RESERVED: is_ in (*LIVE, Standing.UNMOVED),
        LineKind.PENDING: is_ is Standing.UNMOVED,
        LineKind.FAILED: is_ in (*LIVE, Standing.PAID),
    }
    if doubts.get(line.kind, tally.undoing is not None and is_ in (*LIVE, Standing.PAID)):
        transfer.evidence.prompted_at = change.now
        change.event("statement.prompted", note=f"A statement has it as “{line.kind}” ({line.where}).")
        # The partner has taken the money, so its "not found" must not lead to another send.
        change.payout.course.halted |= line is tally.payment and not transfer.evidence.failed_at


def _hear_withdrawal(change: Change, transfer: Transfer, tally: Tally) -> None:
    """Callers have acted on `paid` and `returned`, so those stay, for a check and a person to look into."""
    evidence, stated = transfer.evidence, _note(transfer)
    change.event("statement.withdrawn", note="A statement that had this transfer was withdrawn.")
    if stated.mismatch_at and not tally.payment:
        evidence.mismatch_at = None if evidence.mismatch_at == stated.mismatch_at else evidence.mismatch_at
        _note(transfer, mismatch_at=None)
    if stated.paid_at and not (tally.kept or tally.returns):
        evidence.prompted_at = change.now
        _note(transfer, paid_at=None, is_unproven=True)


def _findings(change: Change, transfer: Transfer, tally: Tally) -> Iterator[Finding]:
    stated = _note(transfer)
    yield from tally.findings(_standing(change, transfer))
    if stated.is_unproven and not (tally.kept or tally.returns):
        detail = "It was called paid on the evidence of a statement that has been withdrawn."
        yield Finding(DiscrepancyKind.MISSING_AT_PARTNER, detail, AlertKind.MISMATCH, WITHDRAWN)
    if stated.told_of_return and stated.returned and not tally.returns:
        detail = "It was called returned on the evidence of a statement that has been withdrawn."
        yield Finding(DiscrepancyKind.RETURNED, detail, AlertKind.MISMATCH, WITHDRAWN)
    # The return that made it returned has a discrepancy already, which gives its difference.
    others = tally.returns[:-1] if stated.told_of_return and tally.undoing else tally.returns
    if back := next((each for each in others if each.difference), None):
        currency, day = back.line.currency, back.line.day
        yield Finding(DiscrepancyKind.RETURNED, str(back), None, DIFFERENCE, back.difference, currency, day)


def _rests_on_a_reply(transfer: Transfer, kind: DiscrepancyKind, occurrence: int) -> bool:
    """The partner's API told of the mismatch too, and the two share a discrepancy."""
    was_told = transfer.evidence.mismatch_at not in (None, _note(transfer).mismatch_at)
    return was_told and occurrence == 0 and kind.endswith("_mismatch")
