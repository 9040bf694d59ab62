"""A discrepancy in one sentence: what disagrees, and what to do."""

import re

from django.utils.html import format_html

from payouts.models import Discrepancy, DiscrepancyOutcome, Line
from payouts.models.fields import label
from payouts.policy.states import DiscrepancyKind, LineStatus, State

_TO_DO = {
    DiscrepancyKind.PAID_TWICE: "ask {partner} to reverse one payment, then record what was recovered or written off",
    DiscrepancyKind.PAID_BUT_NOT_RECORDED: "make sure that nobody pays it again, and undo any refund to the sender",
    DiscrepancyKind.MISSING_AT_PARTNER: "ask {partner} for proof of payment, unless a later statement clears it",
    DiscrepancyKind.UNKNOWN_LINE: "ask {partner} what it is, then record it as that or give an outcome",
    DiscrepancyKind.AMOUNT_MISMATCH: "ask {partner} what the recipient got, and settle the difference",
    DiscrepancyKind.CURRENCY_MISMATCH: "ask {partner} what the recipient got, and at what rate",
    DiscrepancyKind.ACCOUNT_MISMATCH: "ask {partner} who was paid, and to reverse it if that is not the recipient",
    DiscrepancyKind.RETURNED: "see that the sender is refunded and the float credited, then explain it",
}


def sentence(discrepancy: Discrepancy, unknown_line: Line | None, *, has_suggestions: bool) -> str:
    if discrepancy.closed_at and unknown_line and (became := _what_became_of(unknown_line)):
        return format_html("This line was {}, so there is nothing to do.", became)
    gist = re.split(r"\. |\.$| \(", discrepancy.detail)[0]  # the rest says where, which the two sides show
    return f"{gist}; {_next_step(discrepancy, has_suggestions)}."


def _what_became_of(line: Line) -> str:
    if line.payout:
        return format_html(
            'matched to <a href="{}">payout {}</a>', line.payout.get_absolute_url(), line.payout.reference
        )
    if line.status == LineStatus.RECORDED:
        return f"recorded as “{label(line.kind).lower()}”"
    return "replaced by another statement's" if line.status == LineStatus.ITEMISED else ""


def _next_step(discrepancy: Discrepancy, has_suggestions: bool) -> str:
    outcome = discrepancy.outcome.replace("_", " ")
    if discrepancy.outcome == DiscrepancyOutcome.CLEARED:
        return "that no longer holds, so there is nothing to do"
    if discrepancy.closed_at:
        return f"it is closed as {outcome}, so there is nothing to do"
    if discrepancy.match_payout:
        return f"matching it to payout {discrepancy.match_payout.reference} waits for a second person's approval"
    if discrepancy.outcome:
        return f"closing it as {outcome} waits for a second person's approval"
    if has_suggestions:
        return "accept the payout that it is, if one of those suggested fits"
    state, is_first = discrepancy.payout and discrepancy.payout.state, discrepancy.occurrence == 0
    if discrepancy.kind == DiscrepancyKind.RETURNED and is_first and state in (State.PAID, State.PENDING):
        return f"ask {discrepancy.partner} whether it came back, and if so mark the payout not paid on its own page"
    is_unconfirmed = discrepancy.kind == DiscrepancyKind.PAID_BUT_NOT_RECORDED and state not in (None, State.PAID)
    if state == State.UNSURE or is_unconfirmed:
        return f"ask {discrepancy.partner} what was paid, and mark the payout paid or not paid on its own page"
    return _TO_DO[DiscrepancyKind(discrepancy.kind)].format(partner=discrepancy.partner)
