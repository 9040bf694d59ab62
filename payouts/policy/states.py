"""The values that are stored and shown: states, reasons, and kinds of decision, alert, discrepancy and line."""

from enum import StrEnum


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
            DecisionKind.PAID_OUTSIDE: "Paid outside the desk",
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


class AlertKind(StrEnum):
    AUTH = "auth"
    FATAL = "fatal"
    PAID_TWICE = "paid_twice"
    PAID_LATE = "paid_late"
    MISMATCH = "mismatch"
    REVIVED = "revived"
    SECOND_TRANSFER = "second_transfer"
    RESTORED = "restored"
    OTHER_ACCOUNT = "other_account"
    STUCK_SEARCH = "stuck_search"
    INSUFFICIENT_FUNDS = "insufficient_funds"
    LOW_FLOAT = "low_float"
    UNREAD_BALANCE = "unread_balance"
    OVERDUE = "overdue"
    RETURNED = "returned"
    UNRECOGNISED = "unrecognised"
    FAST_BURN = "fast_burn"
    SLOW_BURN = "slow_burn"
    WEBHOOKS_FAILING = "webhooks_failing"
    SOURCE_FAILING = "source_failing"
    LATE_STATEMENT = "late_statement"
    CERTIFICATE_EXPIRING = "certificate_expiring"

    @property
    def severity(self) -> Severity:
        return Severity.NOTIFY if self in _CAN_WAIT else Severity.PAGE

    @property
    def lists_payouts(self) -> bool:
        """Whether each of the incident's payouts needs a person's eye."""
        return self in _ABOUT_PAYOUTS

    @property
    def is_burn(self) -> bool:
        return self in (AlertKind.FAST_BURN, AlertKind.SLOW_BURN)

    @property
    def is_of_a_balance(self) -> bool:
        return self in (AlertKind.LOW_FLOAT, AlertKind.UNREAD_BALANCE)

    @property
    def is_of_a_source(self) -> bool:
        return self in (AlertKind.SOURCE_FAILING, AlertKind.LATE_STATEMENT)

    @property
    def clears_only_by_itself(self) -> bool:
        """Cleared by hand, it would open again at once."""
        is_measured = self.is_burn or self.is_of_a_balance or self.is_of_a_source
        return is_measured or self in (AlertKind.WEBHOOKS_FAILING, AlertKind.RESTORED, AlertKind.CERTIFICATE_EXPIRING)


_CAN_WAIT = (
    AlertKind.INSUFFICIENT_FUNDS,
    AlertKind.LOW_FLOAT,
    AlertKind.UNREAD_BALANCE,
    AlertKind.OVERDUE,
    AlertKind.RETURNED,
    AlertKind.UNRECOGNISED,
    AlertKind.SLOW_BURN,
    AlertKind.WEBHOOKS_FAILING,
    AlertKind.SOURCE_FAILING,
    AlertKind.LATE_STATEMENT,
    AlertKind.CERTIFICATE_EXPIRING,
)
_ABOUT_PAYOUTS = (
    AlertKind.FATAL,
    AlertKind.PAID_TWICE,
    AlertKind.PAID_LATE,
    AlertKind.MISMATCH,
    AlertKind.REVIVED,
    AlertKind.SECOND_TRANSFER,
    AlertKind.RETURNED,
)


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
