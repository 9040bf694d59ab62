"""What screens call the stored values whose own names would need explaining. Any other is shown as it is spelled."""

from partners.errors import ErrorCode
from payouts.policy.states import DecisionState, DiscrepancyKind, LineKind, LineStatus

LABELS: dict[str, str] = {
    ErrorCode.TRANSIENT: "Temporary fault",
    ErrorCode.AUTH: "Credentials refused",
    ErrorCode.FATAL: "Bug in Payout Desk",
    DecisionState.LAPSED: "Not applied",
    DiscrepancyKind.MISSING_AT_PARTNER: "Missing from the statement",
    DiscrepancyKind.CHARGED_NOT_SENT: "Charged but not sent",
    DiscrepancyKind.PAID_NOT_CHARGED: "Paid but not charged",
    DiscrepancyKind.SLA_CREDIT: "Service credit",
    LineKind.TOP_UP: "Top-up",
    LineStatus.ITEMISED: "Detailed elsewhere",
}

# The audit log's actions that do not read well as they are stored.
ACTION_TITLES = {
    "alert.note": "Note added to an alert",
    "claim.gathered": "Claim drafted",
    "claim.note": "Note added to a claim",
    "claim.requested": "Recall requested",
    "claim.taken_out": "Lines taken out of a claim",
    "discrepancy.note": "Note added to a discrepancy",
    "export.made": "Exported",
    "group_permission.added": "Permission given to a role",
    "group_permission.removed": "Permission taken from a role",
    "partner.tested": "Connection tested",
    "payout.claimed": "Taken",
    "payout.never_send_again": "Marked never to be sent again",
    "payout.not_replaced": "No longer replaced",
    "payout.released": "Approved for sending",
    "payout.stop_overtaken": "Too late to stop it",
    "payout.stop_stored": "Asked to stop it",
    "sending.topped_up": "Float topped up",
    "two_people.asked_to_switch_off": "Asked to switch two-person approval off",
}
# What comes before an action's dot.
TOPICS = {
    "api_key": "API key",
    "batch": "Payout file",
    "bulk": "Bulk action",
    "credit": "Service credit",
    "maintenance": "Maintenance window",
    "payout": "",
    "proposal": "Change",
    "sign_in": "Sign-in",
    "two_people": "Two-person approval",
    "two_step": "Two-step sign-in",
}

# The same for the events of a payout's history.
EVENT_TITLES = {
    "history.withdrawn": "Import withdrawn",
    "lease.lost": "Send interrupted",
    "ledger.refunded": "Refunded in the ledger",
    "payout.decided": "Decision applied",
    "payout.not_safe_to_resend": "No longer safe to send again",
    "payout.safe_to_resend": "Safe to send again",
    "report.accepted": "Accepted, by a status report",
    "report.paid": "Paid, by a status report",
    "report.rejected": "Rejected, by a status report",
    "report.withdrawn": "Evidence withdrawn",
    "search.ended": "All partners were asked",
    "search.found": "Found at a partner",
    "search.skipped": "A partner could not be asked",
    "statement.paid": "Settled by a statement",
    "statement.prompted": "Questioned by a statement",
    "statement.returned": "Returned, by a statement",
    "statement.withdrawn": "Evidence withdrawn",
    "stop.overtaken": "Too late to stop it",
    "stop.stored": "It will be stopped",
}
