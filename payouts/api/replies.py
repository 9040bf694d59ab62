"""The shapes of replies, for the OpenAPI document. Views do not spend time on them; a test holds the two together."""

from datetime import date, datetime
from enum import StrEnum
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from payouts.events.feed import EVENT_TYPES
from payouts.health.judging import HealthCause, HealthStatus
from payouts.models import DiscrepancyOutcome, UploadState
from payouts.policy.states import DiscrepancyKind, Reason, ResendWith, State, StatusResult
from payouts.reconcile.effects import EffectKind

Amount = Annotated[str, Field(pattern=r"^-?[0-9]+(\.[0-9]+)?$", description="In major units, exactly")]
# Generated clients know these by these names.
StatementState = StrEnum("StatementState", {each.name: each.value for each in UploadState})  # type: ignore[misc]
Action = StrEnum("Action", {each.name: each.value for each in EffectKind})  # type: ignore[misc]
Action.__doc__ = "In the order in which they are told."


class FieldProblem(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[FieldProblem]


class Recipient(BaseModel):
    name: str
    country: str
    method: str
    account: str
    provider: str
    details: dict[str, Any]


class Payout(BaseModel):
    """A key without the scope `read` gets the fields that are not required only in the reply to an order."""

    id: UUID
    reference: str
    amount: Amount
    currency: str
    recipient: Recipient | SkipJsonSchema[None] = None
    state: State
    partner: str | None = Field(description="The one that has it, or is to get it")
    error_code: ErrorCode | None
    reason: Reason | None = Field(description="Why it is unsure, a dead letter or returned, where no code tells")
    watched: bool = Field(description="Another sender sends it, and reports to us")
    safe_to_resend: bool
    resend_with: ResendWith | None
    refunded: bool = Field(description="Its sender was already refunded, or another payout replaced it")
    returned_amount: Amount | None = Field(None, description="What came back, once it is returned. It may be less.")
    imported: bool = Field(False, description="It is imported history, so nobody is to refund or resend it")
    narration: str = ""
    purpose: str = ""
    sender: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    expires_at: datetime | None
    created_at: datetime
    replaced_by: str | SkipJsonSchema[None] = Field(None, description="The reference that replaced a recalled payout")


class ResendClaim(BaseModel):
    resend_with: ResendWith = Field(description="How you, and nobody else, may now send it")
    payout: Payout


class Call(BaseModel):
    transfer_number: int
    kind: CallKind
    began_at: datetime
    duration_ms: int
    status: int | None
    verdict: Verdict
    code: ErrorCode | None
    rule: str
    reread: bool


class Transfer(BaseModel):
    number: int
    partner: str
    reference: str
    short_reference: str
    partner_reference: str
    closed: bool
    calls: list[Call]


class HistoryLine(BaseModel):
    sequence: int
    type: str
    at: datetime
    actor: str
    note: str


class PayoutInFull(Payout):
    transfers: list[Transfer]
    history: list[HistoryLine]


class StateTotal(BaseModel):
    state: State
    count: int
    amounts: dict[str, str] = Field(description="The sum in each currency, by its code")


class Payouts(BaseModel):
    results: list[Payout]
    next: UUID | None = Field(description="Pass it as `cursor`")
    totals: list[StateTotal] = Field([], description="Of all that match, on every page. Only with `totals=true`.")


class Taken(BaseModel):
    status: Literal[200, 201]
    payout: Payout


class NotTaken(BaseModel):
    status: Literal[409, 422]
    error: Problem


class EntryTaken(BaseModel):
    status: Literal[200, 201] = Field(description="201 where it is new, and 200 where the ledger had it already")


class LedgerResults(BaseModel):
    results: list[EntryTaken | NotTaken]


class Results(BaseModel):
    results: list[Taken | NotTaken] = Field(description="One for each item, in order")


class Decision(BaseModel):
    kind: str
    by: str
    reason: str


class Event(BaseModel):
    id: str = Field(description="The same in the feed, and in every webhook")
    type: str = Field(json_schema_extra={"enum": [*EVENT_TYPES]})
    at: datetime
    sequence: int = Field(description="Rises within a payout, with gaps")
    payout: Payout = Field(description="As it was at this event")
    decision: Decision | None = Field(None, description="What people decided, where that led to it")
    corrects: bool = Field(False, description="An earlier event, that it was paid or is to be refunded, was wrong")
    imported: bool = Field(False, description="It is about imported history. Do not act on it.")


class Events(BaseModel):
    results: list[Event]
    next: str = Field(description="Pass it as `after`")


class ErrorRate(BaseModel):
    count: int
    rate: float


class PartnerSla(BaseModel):
    partner: str
    attempts: int
    errors: dict[ErrorCode, ErrorRate]


class Sla(BaseModel):
    results: list[PartnerSla]


class NetworkHealth(BaseModel):
    partner: str
    country: str
    currency: str
    method: str
    provider: str = Field(description="The network, in lower case. It is empty for payouts that name none.")
    status: HealthStatus
    cause: HealthCause | None = Field(description="Null where nothing is wrong, or nothing tells")
    attempts: int
    fault_rate: float | None = Field(description="The share that met a fault or are left hanging. Null with none.")


class NetworksHealth(BaseModel):
    results: list[NetworkHealth]
    as_of: datetime = Field(description="Everything that we knew by then is counted")


class StatementEffect(BaseModel):
    action: Action
    of: str | None = Field(description="The payouts' state before, or the discrepancies' kind")
    to: State | None
    count: int


class StatementFees(BaseModel):
    discrepancy: int
    kind: DiscrepancyKind
    count: int = Field(description="Payouts")
    amount: str
    currency: str
    detail: str


class Statement(BaseModel):
    id: int
    partner: str
    name: str
    format: str
    state: StatementState
    percent: int
    problem: str | None
    remarks: list[str]
    is_report: bool = Field(description="It is a status report, whose lines are statuses")
    statuses: dict[StatusResult, int] = Field(description="Of a status report: how many have each result")
    lines: int
    matched: int
    waiting: int
    recorded: int
    repeated: int
    discrepancies: dict[DiscrepancyKind, int] = Field(description="Those that are open")
    fees: list[StatementFees] = Field(description="Those on this statement that differ from the tariff")
    effects: list[StatementEffect] = Field(description="What importing it did or, after that, withdrawing it")


class UploadedStatement(Statement):
    statements: list[Statement] = Field(
        [], description="Of a ZIP archive: all of them. The other fields are the first's."
    )


class Discrepancy(BaseModel):
    id: int
    kind: DiscrepancyKind
    partner: str | None
    payout: UUID | None
    reference: str | None = Field(description="The payout's or, where there is no payout, the ledger's")
    transfer_number: int | None
    statement: int | None
    detail: str
    amount: Amount
    currency: str
    day: date
    opened_at: datetime
    closed_at: datetime | None
    outcome: DiscrepancyOutcome | None
    outcome_amount: Amount | None
    open: Amount = Field(description="What is not yet recovered or written off. It is 0 once it is closed.")
    recovered: Amount
    written_off: Amount


class OwedAmount(BaseModel):
    kind: DiscrepancyKind
    owed_by: Literal["partner", "customer", "us"]
    partner: str | None
    currency: str
    count: int = Field(description="Of payouts")
    amount: Amount = Field(description="What is still open")


class Owed(BaseModel):
    results: list[OwedAmount]


class Discrepancies(BaseModel):
    results: list[Discrepancy]
    next: int | None = Field(description="Pass it as `cursor`")
