"""The values that are stored and shown: states, reasons, and kinds of decision, alert, discrepancy and line."""

from enum import StrEnum
from typing import NamedTuple, Self


class State(StrEnum):
    HELD = "held"
    QUEUED = "queued"
    SENDING = "sending"
    PENDING = "pending"
    PAID = "paid"
    RETURNED = "returned"
    UNSURE = "unsure"
    DEAD_LETTER = "dead_letter"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def in_words(self) -> str:
        return "a dead letter" if self is State.DEAD_LETTER else self.value


# Callers refund their customer on these, so nothing is ever sent after one.
REFUNDABLE = (State.FAILED, State.CANCELLED, State.RETURNED)
NOT_OVER = tuple(state for state in State if state not in (State.PAID, *REFUNDABLE))

CLOSED_EVENT = "payout.closed"  # in place of an ending on which a caller would refund, where it must not


class Reason(StrEnum):
    """Why a payout is held, unsure, a dead letter or returned, where its error code does not tell the whole story."""

    IN_DOUBT = "in_doubt"
    VANISHED = "vanished"
    MISMATCH = "mismatch"
    UNCONFIRMED_FAILURE = "unconfirmed_failure"
    REVIVED = "revived"
    DISPUTED = "disputed"
    CLAIMED = "claimed"
    PAYMENT_WITHDRAWN = "payment_withdrawn"
    HALTED = "halted"
    MARKED_NOT_PAID = "marked_not_paid"
    EXPIRED = "expired"
    OUT_OF_ATTEMPTS = "out_of_attempts"
    FAILED_REPEATEDLY = "failed_repeatedly"
    OUT_OF_TRANSFERS = "out_of_transfers"
    RESTORED = "restored"
    FAILED_UNSEEN = "failed_unseen"
    MAYBE_RESENT = "maybe_resent"
    NO_ROUTE = "no_route"
    REFUNDED_IN_LEDGER = "refunded_in_ledger"
    REFUND_WITHDRAWN = "refund_withdrawn"
    PARKED = "parked"
    RECALLED = "recalled"
    IN_FILE = "in_file"
    OVER_CEILING = "over_ceiling"
    OVER_DAILY_TOTAL = "over_daily_total"

    @property
    def in_words(self) -> str:
        return _CAUSES[self]


_CAUSES = {
    Reason.IN_DOUBT: "No clear reply",
    Reason.VANISHED: "Partner cannot find it",
    Reason.MISMATCH: "Payment differs",
    Reason.UNCONFIRMED_FAILURE: "Failure not confirmed",
    Reason.REVIVED: "May still be paid",
    Reason.DISPUTED: "Debit on a statement",
    Reason.CLAIMED: "Resend not reported",
    Reason.PAYMENT_WITHDRAWN: "Evidence withdrawn",
    Reason.HALTED: "Sending was stopped",
    Reason.MARKED_NOT_PAID: "Marked not paid",
    Reason.EXPIRED: "Expired",
    Reason.OUT_OF_ATTEMPTS: "No attempts left",
    Reason.FAILED_REPEATEDLY: "Failed three times",
    Reason.OUT_OF_TRANSFERS: "No partner took it",
    Reason.RESTORED: "Database restored",
    Reason.FAILED_UNSEEN: "May be refunded",
    Reason.MAYBE_RESENT: "May have been resent",
    Reason.NO_ROUTE: "No route",
    Reason.REFUNDED_IN_LEDGER: "Refunded in the ledger",
    Reason.REFUND_WITHDRAWN: "Refund was reversed",
    Reason.PARKED: "Set aside after a bug",
    Reason.RECALLED: "Recalled",
    Reason.IN_FILE: "In a payout file",
    Reason.OVER_CEILING: "Over the ceiling",
    Reason.OVER_DAILY_TOTAL: "Over the daily total",
}

OVER_A_LIMIT = (Reason.OVER_CEILING, Reason.OVER_DAILY_TOTAL)


class LostEnding(StrEnum):
    """How a payout had ended in the records that a restore replaced, where no partner knows of it."""

    FAILED = "failed"
    CANCELLED = "cancelled"
    REFUNDED = "refunded"
    PAID_OUTSIDE = "paid_outside"
    REFUNDED_IN_LEDGER = "refunded_in_ledger"


class ResendWith(StrEnum):
    """How the sender of a watched payout may safely send it again."""

    SAME_REFERENCE = "same_reference"
    NEW_REFERENCE = "new_reference"


class TransferOutcome(StrEnum):
    """Of one transfer."""

    OPEN = "open"
    PAID = "paid"
    RETURNED = "returned"
    UNPAID = "unpaid"


class HistoryMarkKind(StrEnum):
    """What has happened between a load of history and one payout."""

    CHANGED = "changed"  # the payout was there before, and the load added to it
    ANSWERED = "answered"  # its partner or its sender has had a word on it since


class DecisionKind(StrEnum):
    PAID = "paid"
    NOT_PAID = "not_paid"
    PAID_OUTSIDE = "paid_outside"
    CORRECT_RECIPIENT = "correct_recipient"
    SEND_AGAIN = "send_again"

    @property
    def in_words(self) -> str:
        return {
            DecisionKind.PAID: "Mark paid",
            DecisionKind.NOT_PAID: "Mark not paid",
            DecisionKind.PAID_OUTSIDE: "Paid another way",
            DecisionKind.CORRECT_RECIPIENT: "Correct the recipient",
            DecisionKind.SEND_AGAIN: "Send it again",
        }[self]


class DecisionState(StrEnum):
    PROPOSED = "proposed"
    APPROVED = "approved"  # and waiting for its fresh check
    APPLIED = "applied"
    REJECTED = "rejected"
    LAPSED = "lapsed"


class Severity(StrEnum):
    PAGE = "page"
    NOTIFY = "notify"

    @property
    def in_words(self) -> str:
        return "Urgent" if self is Severity.PAGE else "Warning"


class AlertTraits(NamedTuple):
    in_words: str  # the kind's name, in filters and in a channel's settings
    title: str  # it may have {partner}, {subject}, {currency} and {our}
    screen: str = ""  # the address that shows more. It may have {partner} and {alert}.
    screen_needs: str = "view_payout"
    is_urgent: bool = False
    lists_payouts: bool = False  # each of the incident's payouts needs a person's eye
    is_measured: bool = False  # it clears only by itself, since cleared by hand it would open again at once


_ITS_PAYOUTS, _ITS_DISCREPANCIES = "/payouts/?alert={alert}", "/discrepancies/?alert={alert}&status=all"


class AlertKind(StrEnum):
    """A new kind is an entry here, and one in the playbook. Screens, filters and channels follow from these."""

    traits: AlertTraits

    def __new__(cls, value: str, *traits: AlertTraits) -> Self:
        kind = str.__new__(cls, value)
        kind._value_, (kind.traits,) = value, traits
        return kind

    # fmt: off
    AUTH = "auth", AlertTraits(
        "Credentials refused", "{partner} is refusing {our} credentials",
        "/partners/{partner}/", is_urgent=True,
    )
    FATAL = "fatal", AlertTraits(
        "Bug in Payout Desk", "Payout Desk hit a bug on a payout at {partner}",
        _ITS_PAYOUTS, is_urgent=True, lists_payouts=True,
    )
    PAID_TWICE = "paid_twice", AlertTraits(
        "Paid twice", "A recipient was paid twice through {partner}",
        _ITS_DISCREPANCIES, is_urgent=True, lists_payouts=True,
    )
    PAID_LATE = "paid_late", AlertTraits(
        "Paid after all", "{partner} paid a payout that we had as not paid",
        _ITS_DISCREPANCIES, is_urgent=True, lists_payouts=True,
    )
    MISMATCH = "mismatch", AlertTraits(
        "Payment differs from our records", "A payment by {partner} differs from our records",
        _ITS_DISCREPANCIES, is_urgent=True, lists_payouts=True,
    )
    REVIVED = "revived", AlertTraits(
        "May still be paid", "{partner} may still pay a transfer that we had closed",
        _ITS_PAYOUTS, is_urgent=True, lists_payouts=True,
    )
    SECOND_TRANSFER = "second_transfer", AlertTraits(
        "Sent again too soon", "A payout was sent again through {partner} before that was safe",
        _ITS_PAYOUTS, is_urgent=True, lists_payouts=True,
    )
    RESTORED = "restored", AlertTraits(
        "Database restored", "The database was restored, so sending was paused",
        "/recovery/", is_urgent=True, is_measured=True,
    )
    OTHER_ACCOUNT = "other_account", AlertTraits(
        "Credentials of another account", "Our credentials for {partner} may belong to another account",
        _ITS_PAYOUTS, is_urgent=True,
    )
    STUCK_SEARCH = "stuck_search", AlertTraits(
        "Recovery waits for a partner", "Recovery is waiting for an answer from {partner}",
        "/recovery/", is_urgent=True,
    )
    NETWORK_DOWN = "network_down", AlertTraits(
        "Network is failing", "{subject} is failing",
        "/health/", is_urgent=True, is_measured=True,
    )
    PARTNER_DOWN = "partner_down", AlertTraits(
        "Partner is down", "Payouts through {partner} are failing",
        "/health/", is_urgent=True, is_measured=True,
    )
    FAST_BURN = "fast_burn", AlertTraits(
        "Many faults at a partner", "{partner} is failing far more often than its target allows",
        "/sla/partners/{partner}/?period=24h", "view_sla", is_urgent=True, is_measured=True,
    )
    SLOW_BURN = "slow_burn", AlertTraits(
        "Partner may miss its target", "{partner} will miss its target at this rate of faults",
        "/sla/partners/{partner}/?period=7d", "view_sla", is_measured=True,
    )
    INSUFFICIENT_FUNDS = "insufficient_funds", AlertTraits(
        "Float has run out", "Our {currency} float at {partner} has run out",
        "/dead-letters/?partner={partner}&error_code=insufficient_funds",
    )
    LOW_FLOAT = "low_float", AlertTraits(
        "Float is low", "Our {currency} float at {partner} is running low",
        "/partners/{partner}/", is_measured=True,
    )
    UNREAD_BALANCE = "unread_balance", AlertTraits(
        "Balance cannot be read", "We cannot read our {currency} balance at {partner}",
        "/partners/{partner}/", is_measured=True,
    )
    OVERDUE = "overdue", AlertTraits(
        "Payouts are late", "Payouts through {partner} are taking too long",
        "/payouts/?partner={partner}&overdue=True",
    )
    RETURNED = "returned", AlertTraits(
        "Payment returned", "{partner} returned a payment",
        _ITS_PAYOUTS, lists_payouts=True,
    )
    UNRECOGNISED = "unrecognised", AlertTraits(
        "Unrecognised reply", "{partner} sent a reply that we do not recognise",
        "/partners/replies/?partner={partner}", "view_account",
    )
    WEBHOOKS_FAILING = "webhooks_failing", AlertTraits(
        "Webhooks are failing", "Webhooks are not reaching one of your systems",
        "/webhooks/?state=retrying", "view_account", is_measured=True,
    )
    SOURCE_FAILING = "source_failing", AlertTraits(
        "Statements cannot be fetched", "We cannot fetch statements from {partner}",
        "/reconciliation/sources/", "view_account", is_measured=True,
    )
    LATE_STATEMENT = "late_statement", AlertTraits(
        "Statement is late", "A statement from {partner} is late",
        "/reconciliation/sources/", "view_account", is_measured=True,
    )
    CERTIFICATE_EXPIRING = "certificate_expiring", AlertTraits(
        "Certificate needs renewing", "A certificate for {partner} needs renewing",
        is_measured=True,
    )
    DISK_LOW = "disk_low", AlertTraits(
        "Disk is filling up", "The disk of Payout Desk's database is filling up",
        is_measured=True,
    )
    DISK_FULL = "disk_full", AlertTraits(
        "Disk is nearly full", "The disk of Payout Desk's database is nearly full",
        is_urgent=True, is_measured=True,
    )
    FEW_CONNECTIONS = "few_connections", AlertTraits(
        "Database is short of connections", "Payout Desk's database is running out of connections",
        is_measured=True,
    )
    FEED_HELD = "feed_held", AlertTraits(
        "Events are held up", "Events and webhooks are held up by an open transaction",
        is_urgent=True, is_measured=True,
    )
    # fmt: on

    @property
    def severity(self) -> Severity:
        return Severity.PAGE if self.traits.is_urgent else Severity.NOTIFY

    @property
    def is_about_a_partner(self) -> bool:
        return "{partner}" in self.traits.title


class DiscrepancyKind(StrEnum):
    PAID_TWICE = "paid_twice"
    PAID_BUT_NOT_RECORDED = "paid_but_not_recorded"
    MISSING_AT_PARTNER = "missing_at_partner"
    UNKNOWN_LINE = "unknown_line"
    AMOUNT_MISMATCH = "amount_mismatch"
    CURRENCY_MISMATCH = "currency_mismatch"
    ACCOUNT_MISMATCH = "account_mismatch"
    RETURNED = "returned"
    REFUNDED_BUT_PAID = "refunded_but_paid"
    REFUNDED_TWICE = "refunded_twice"
    REFUND_DUE = "refund_due"
    CHARGED_NOT_SENT = "charged_not_sent"
    PAID_NOT_CHARGED = "paid_not_charged"
    LEDGER_MISMATCH = "ledger_mismatch"
    FEE_OVERCHARGED = "fee_overcharged"
    FEE_UNDERCHARGED = "fee_undercharged"
    RECALL = "recall"
    SLA_CREDIT = "sla_credit"


LEDGER_KINDS = (
    DiscrepancyKind.REFUNDED_BUT_PAID,
    DiscrepancyKind.REFUNDED_TWICE,
    DiscrepancyKind.REFUND_DUE,
    DiscrepancyKind.CHARGED_NOT_SENT,
    DiscrepancyKind.PAID_NOT_CHARGED,
    DiscrepancyKind.LEDGER_MISMATCH,
)
FEE_KINDS = (DiscrepancyKind.FEE_OVERCHARGED, DiscrepancyKind.FEE_UNDERCHARGED)
# Money that is owed although no two records disagree, so the queue of discrepancies leaves it out.
UNQUEUED_KINDS = (DiscrepancyKind.RECALL, DiscrepancyKind.SLA_CREDIT)
QUEUED_KINDS = tuple(kind for kind in DiscrepancyKind if kind not in UNQUEUED_KINDS)


class LineKind(StrEnum):
    """What a line of a statement is."""

    PAYMENT = "payment"
    RESERVED = "reserved"  # a payment that the vendor may yet refund, so it proves nothing
    RETURN = "return"
    REFUND = "refund"  # of what was reserved
    CREDIT = "credit"  # money in, and the file does not say why. Matching makes it a return or a top-up.
    FEE = "fee"
    TOP_UP = "top_up"
    SWEEP = "sweep"
    BATCH = "batch"  # several payments, with no details
    OTHER = "other"  # interest, collections and the like
    FAILED = "failed"  # these two moved no money
    PENDING = "pending"
    NO_STATUS = "no_status"  # its status is missing or unknown, so it says nothing and is about no transfer


PAYMENTS = (LineKind.PAYMENT, LineKind.RESERVED)
RETURNS = (LineKind.RETURN, LineKind.REFUND)
UNBOOKED = (LineKind.FAILED, LineKind.PENDING, LineKind.NO_STATUS)


class Debit(StrEnum):
    """What statements show of money that went out for a transfer, and has not come back."""

    FINAL = "final"
    RESERVED = "reserved"  # the partner's "failed" explains it, since a refund is to follow
    WITHDRAWN = "withdrawn"  # its statement was, which one person can do, so that proves nothing either way


class LineStatus(StrEnum):
    NEW = "new"  # its transfer is known, and the policy has yet to apply it
    MATCHED = "matched"
    WAITING = "waiting"  # for a check, or a refund in a later statement
    DIFFERS = "differs"
    UNKNOWN = "unknown"
    RECORDED = "recorded"  # it is no payout
    ITEMISED = "itemised"  # another statement has it in more detail, so it counts for nothing


class StatusResult(StrEnum):
    """What became of one status of a report."""

    NEW = "new"  # its transfer is known, and the policy has yet to apply it
    AGREES = "agrees"
    DIFFERS = "differs"
    UNAPPROVED = "unapproved"  # a rejection that fails its transfer once two people trust the report
    CHECKING = "checking"  # a rejection that the partner's check decides
    DOUBTED = "doubted"  # a rejection that may not be the last word
    UNKNOWN = "unknown"
    EARLIER = "earlier"  # than the send
    SILENT = "silent"  # such as a duplicate's rejection
