"""The sheet that asks a partner's support how its transfers ended."""

from collections.abc import Iterator, Sequence

from partners.readings import CallKind, Verdict
from payouts import store
from payouts.models import Call
from payouts.policy.context import PolicyContext
from payouts.policy.snapshot import Payout, Transfer
from payouts.policy.transfer_status import LIVE, last_active_at, status_of
from payouts.store.registry import load_registry

PAYOUTS_AT_ONCE = 2000
MAX_REPLY_CHARACTERS = 500

REFERENCE, ANSWER, RECEIPT, SENDS = "Transfer reference", "Answer (paid or not paid)", "Receipt number", "Sends"
WIDTHS = {
    REFERENCE: 40,
    ANSWER: 24,
    RECEIPT: 20,
    "Short reference": 20,
    "Amount": 14,
    "Currency": 9,
    "Account": 18,
    "Provider": 18,
    "First sent (UTC)": 20,
    "Last sent (UTC)": 20,
    SENDS: 7,
    "Reply to the last send": 50,
    "Last checked (UTC)": 20,
    "Reply to the last check": 50,
}
CHOICES = {ANSWER: ["paid", "not paid", "pending"]}


def inquiry_rows(payout_ids: Sequence[str], partner: str) -> Iterator[list[object]]:
    """It leaves out names and our callers' references, which the partner does not need."""
    context = load_registry().context
    for at in range(0, len(payout_ids), PAYOUTS_AT_ONCE):
        ids = payout_ids[at : at + PAYOUTS_AT_ONCE]
        keys = ("payout_id", "transfer_number", "kind")
        latest = Call.objects.filter(payout_id__in=ids).order_by(*keys, "-began_at").distinct(*keys)
        calls = {(str(call.payout_id), call.transfer_number, call.kind): call for call in latest}
        for payout in store.load("WHERE id = ANY($1::uuid[]) ORDER BY p.id", ids):
            for transfer in _worth_asking(payout, partner, context):
                send, check = (
                    calls.get((payout.id, transfer.number, kind)) for kind in (CallKind.SEND, CallKind.CHECK)
                )
                sends = transfer.evidence.sends
                yield [
                    *(transfer.reference, "", "", transfer.short_reference, payout.amount, payout.currency),
                    *(transfer.account, transfer.provider_code or payout.recipient.provider),
                    *(
                        sends[0].began_at if sends else None,
                        sends[-1].began_at if sends else None,
                        sends_that_left(transfer),
                    ),
                    *(_said(send), check and check.began_at, _said(check)),
                ]


def sends_that_left(transfer: Transfer) -> int:
    return sum(send.verdict is not Verdict.NEVER_SENT for send in transfer.evidence.sends)


def _worth_asking(payout: Payout, partner: str, context: PolicyContext) -> list[Transfer]:
    """Those that may still be paid, or else the last."""
    theirs = sorted((each for each in payout.transfers if each.partner == partner), key=last_active_at)
    return [each for each in theirs if status_of(each, context.settings[partner]) in LIVE] or theirs[-1:]


def _said(call: Call | None) -> str:
    if call is None:
        return ""
    if call.status is None:
        return call.message or call.verdict.replace("_", " ")
    return f"HTTP {call.status} {' '.join(call.shown_body.split())}"[:MAX_REPLY_CHARACTERS]
