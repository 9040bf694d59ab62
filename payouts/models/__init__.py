from payouts.models.access import ApiKey, Installation, KeyScope, Purge, RoleDefaults, SubmittedForm
from payouts.models.alerts import Alert, AlertPayout, Channel, Delivery
from payouts.models.approvals import Approval, ApprovalKind, Departure, GivenPassword
from payouts.models.audit import AuditEntry
from payouts.models.balances import Balance, ConnectionTest
from payouts.models.batches import Batch, BatchRow, BatchRowStatus, BatchState
from payouts.models.bulk import BulkAction, BulkRow, BulkState, RowStatus
from payouts.models.clock import Clock
from payouts.models.decisions import Attachment, Decision
from payouts.models.discrepancies import Case, Discrepancy, DiscrepancyNote, DiscrepancyOutcome, Suggestion
from payouts.models.dispatch import Breaker, FloatHold, Gate, Heartbeat, StoredCallback
from payouts.models.limits import Ceiling, DailyTotal, DaysOrders
from payouts.models.payouts import Call, Event, Payout, SearchTerm, Transfer
from payouts.models.proposals import Proposal, ProposalKind, ProposalState
from payouts.models.rereading import Rereading
from payouts.models.signin import Authenticator, Guess, Reactivation
from payouts.models.sla import CountedAttempt, CountedTransfer, Outage, Report, Sum, SumsState, Uncounted
from payouts.models.statements import FilePart, Line, LineSum, Mapping, Section, SignOff, Statement, StatementState
from payouts.models.webhooks import Bookmark, Endpoint, Webhook, WebhookState
from payouts.models.witnesses import UsedCredentials, Witness

__all__ = [
    "Alert",
    "AlertPayout",
    "ApiKey",
    "Approval",
    "ApprovalKind",
    "Attachment",
    "AuditEntry",
    "Authenticator",
    "Balance",
    "Batch",
    "BatchRow",
    "BatchRowStatus",
    "BatchState",
    "Bookmark",
    "Breaker",
    "BulkAction",
    "BulkRow",
    "BulkState",
    "Call",
    "Case",
    "Ceiling",
    "Channel",
    "Clock",
    "ConnectionTest",
    "CountedAttempt",
    "CountedTransfer",
    "DailyTotal",
    "DaysOrders",
    "Decision",
    "Delivery",
    "Departure",
    "Discrepancy",
    "DiscrepancyNote",
    "DiscrepancyOutcome",
    "Endpoint",
    "Event",
    "FilePart",
    "FloatHold",
    "Gate",
    "GivenPassword",
    "Guess",
    "Heartbeat",
    "Installation",
    "KeyScope",
    "Line",
    "LineSum",
    "Mapping",
    "Outage",
    "Payout",
    "Proposal",
    "ProposalKind",
    "ProposalState",
    "Purge",
    "Reactivation",
    "Report",
    "Rereading",
    "RoleDefaults",
    "RowStatus",
    "SearchTerm",
    "Section",
    "SignOff",
    "Statement",
    "StatementState",
    "StoredCallback",
    "SubmittedForm",
    "Suggestion",
    "Sum",
    "SumsState",
    "Transfer",
    "Uncounted",
    "UsedCredentials",
    "Webhook",
    "WebhookState",
    "Witness",
]
