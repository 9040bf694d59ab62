"""Every model, and the choices of their fields."""

from payouts.models.access import (
    ApiKey,
    Authenticator,
    Ceiling,
    DailyTotal,
    DailyTotalUsage,
    GroupMapping,
    Identity,
    KeyScope,
    LoginAttempt,
    Reactivation,
    RoleDefaults,
    RoleDescription,
    SignInLink,
    SubmittedForm,
)
from payouts.models.alerts import Alert, AlertDelivery, AlertNews, AlertNote, AlertPayout, Channel, HandoverVisit
from payouts.models.approvals import (
    Approval,
    ApprovalKind,
    AuditEntry,
    GivenPassword,
    PermissionLoss,
    Proposal,
    ProposalKind,
    ProposalState,
)
from payouts.models.batches import Batch, BatchRow, BatchRowStatus, BatchState
from payouts.models.claims import Claim, ClaimItem, ClaimNote, Company, Recall
from payouts.models.discrepancies import (
    Discrepancy,
    DiscrepancyBulkAction,
    DiscrepancyNote,
    DiscrepancyOutcome,
    MatchSuggestion,
)
from payouts.models.dispatch import (
    Balance,
    BreakerState,
    CanaryCheck,
    ConnectionTest,
    FloatHold,
    Heartbeat,
    PartnerThrottle,
    Rereading,
    SettlerFallback,
    StoredCallback,
    UsedCredentials,
)
from payouts.models.fees import FeeCause, FeeFinding, FeeLine, FeeStatus, FeeSum, RateChange, ServiceCredit
from payouts.models.health import NetworkOutage
from payouts.models.history import HistoryLoad, HistoryMark
from payouts.models.installation import Clock, Installation, PurgeProgress
from payouts.models.ledger import LedgerDay, LedgerEntry, LedgerMark, LedgerProgress, LedgerSettings, LedgerSum
from payouts.models.lists import Facets, SavedView
from payouts.models.payouts import Call, Event, Payout, SearchTerm, Transfer
from payouts.models.personal_data import Erasure, LegalHold
from payouts.models.postings import Posting, PostingKind
from payouts.models.reports import RejectedFile, ReportedStatus
from payouts.models.review import Attachment, BulkAction, BulkRow, BulkRowStatus, BulkState, Decision, PayoutCase
from payouts.models.sla import CountedAttempt, CountedTransfer, Outage, SlaReport, SlaSum, SlaSumsState, UncountedPayout
from payouts.models.sources import SourceFile, SourceStatus
from payouts.models.statements import (
    LineSum,
    SignOff,
    Statement,
    StatementLine,
    StatementSection,
)
from payouts.models.uploads import FilePart, Import, ImportKind, SavedMapping, Upload, UploadState
from payouts.models.webhooks import Endpoint, EndpointCursor, Webhook, WebhookState
