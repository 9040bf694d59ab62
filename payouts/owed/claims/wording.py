"""What a partner is told of each kind of finding."""

from typing import NamedTuple

from payouts.models import FeeCause
from payouts.policy.states import DiscrepancyKind


class KindWording(NamedTuple):
    title: str
    happened: str
    ask: str  # what follows "We ask you to"
    arithmetic: str = "{owed}"  # of a finding that is about one transfer
    basis: str = "Your statements"  # the evidence of one that is not


_OF_KINDS: dict[str, KindWording] = {
    DiscrepancyKind.PAID_TWICE: KindWording(
        "Paid twice",
        "Each payout below was to be paid once. It was paid again, and our account was debited for that.",
        "reverse each extra payment",
        "1 extra payment of {owed} = {owed}",
    ),
    DiscrepancyKind.AMOUNT_MISMATCH: KindWording(
        "Debited too much",
        "Our account was debited more than the amount that we ordered.",
        "refund the difference",
        "{with_excess} debited - {ordered} ordered = {owed}",
    ),
    DiscrepancyKind.RETURNED: KindWording(
        "Returned short",
        "Each payout below was returned, and less came back to our account than had gone out.",
        "refund the rest",
        "{debited} debited - {returned} returned = {owed}",
    ),
    DiscrepancyKind.PAID_BUT_NOT_RECORDED: KindWording(
        "Debited, and not paid",
        "Each payout below was not paid. Your statement shows a debit for it, and no refund.",
        "refund each debit",
        "{owed} debited - 0 refunded = {owed}",
    ),
    DiscrepancyKind.FEE_OVERCHARGED: KindWording(
        "Fees above the tariff",
        "Your statements show higher fees than our agreement allows. We rounded each agreed fee up, in your favour.",
        "charge the agreed fees from now on, and refund the excess",
    ),
    DiscrepancyKind.SLA_CREDIT: KindWording(
        "Service credit",
        "Your service was below the level in our agreement, which gives us a share of that month's fees.",
        "apply the credit",
        basis="Our service report for that month, and the fees on your statements",
    ),
    DiscrepancyKind.RECALL: KindWording(
        "Paid to the wrong account",
        "The payment went to an account that was not meant to have it.",
        "reverse the payment",
        "{owed} paid to the wrong account",
    ),
}
WHY_NO_FEE: dict[str, str] = {
    FeeCause.FAILURE: "No fee is agreed for a payment that failed or was returned. ",
    FeeCause.SECOND_PAYMENT: "We ordered one payment, so one fee is due. ",
}
_OF_ANY_OTHER = KindWording("Other differences", "Your records and ours differ.", "refund the difference")


def wording_of(kind: str) -> KindWording:
    return _OF_KINDS.get(kind, _OF_ANY_OTHER)
