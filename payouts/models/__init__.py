from payouts.models.access import ApiKey, Installation
from payouts.models.attention import Alert, Case, Discrepancy
from payouts.models.audit import AuditEntry
from payouts.models.books import Call, Event, Payout, SearchTerm, Transfer
from payouts.models.bulk import BulkAction, BulkRow, BulkState, RowStatus
from payouts.models.decisions import Attachment, Decision
from payouts.models.traffic import Breaker, FloatHold, Gate, StoredCallback

__all__ = [
    "Alert",
    "ApiKey",
    "Attachment",
    "AuditEntry",
    "Breaker",
    "BulkAction",
    "BulkRow",
    "BulkState",
    "Call",
    "Case",
    "Decision",
    "Discrepancy",
    "Event",
    "FloatHold",
    "Gate",
    "Installation",
    "Payout",
    "RowStatus",
    "SearchTerm",
    "StoredCallback",
    "Transfer",
]
