"""All that a month's page shows. A sign-off stores it, so a field that is added later needs a default."""

import hashlib
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec
from django.db.models import QuerySet
from django.urls import reverse
from msgspec import Struct

from partners.models import Partner
from payouts.base.calendar import DAY, days_from, next_month
from payouts.models import LineSum, SignOff
from payouts.reconcile.coverage import calendar_of


class Month(NamedTuple):
    """Of one partner, in one currency."""

    partner: Partner
    currency: str
    first: date

    def __str__(self) -> str:
        return f"{self.partner}, {self.currency}, {self.first:%B %Y}"

    @property
    def key(self) -> tuple[str, str]:
        return self.partner.slug, self.currency

    @property
    def url(self) -> str:
        return reverse("month", args=[self.first, self.partner.slug, self.currency])

    @property
    def after(self) -> date:
        return next_month(self.first)

    @property
    def days(self) -> list[date]:
        return days_from(self.first, self.after - DAY)

    @property
    def start(self) -> datetime:
        return calendar_of(self.partner).start_of(self.first)

    @property
    def cut_off(self) -> datetime:
        return calendar_of(self.partner).start_of(self.after)

    def waits_for(self, due: date | None) -> "Month | None":
        """The earlier month that must be signed off first. `due` is the next to sign."""
        return self._replace(first=due) if due and due < self.first else None

    # These are the partner's in this currency, of any month.
    @property
    def sign_offs(self) -> QuerySet[SignOff]:
        return SignOff.objects.filter(partner=self.partner, currency=self.currency)

    @property
    def sums(self) -> QuerySet[LineSum]:
        return LineSum.objects.filter(statement__partner=self.partner, statement__counts=True, currency=self.currency)


class MovementKind(StrEnum):
    TOP_UPS = "top_ups"
    PAYOUTS = "payouts"
    FEES = "fees"
    RETURNS = "returns"
    SWEEPS = "sweeps"
    BATCHES = "batches"
    OTHER = "other"


class Tie(StrEnum):
    TIES = "Ties"
    DIFFERS = "Does not tie"
    UNKNOWN = "No balance to check"


class Subtotal(Struct):
    """In the month's one currency."""

    count: int = 0
    amount: Decimal = Decimal()

    def add(self, count: int, amount: Decimal) -> None:
        self.count += count
        self.amount += amount


class Flow(Struct):
    """Payouts' money by one side: paid or charged, and returned or refunded. Both are above zero."""

    out: Subtotal
    back: Subtotal

    @property
    def net(self) -> Decimal:
        return self.out.amount - self.back.amount


class StatedBalance(Struct):
    """A balance, by a statement."""

    amount: Decimal
    statement: int
    name: str


class AccountBalances(Struct):
    account: str
    opening: StatedBalance | None
    closing: StatedBalance | None


class MonthBalance(Struct):
    """Amounts are signed, as they move the balance."""

    opening: Decimal | None
    carried_from: date | None  # the signed-off month that `opening` comes from
    moved: dict[MovementKind, Subtotal]
    late: Subtotal  # those of the lines that are dated before the month
    already_in_opening: Decimal  # takes out the late lines that are older than the balance we began from
    revised: Decimal  # by how much signed-off months' lines have changed since
    accounts: list[AccountBalances]
    statements: list[int]  # that hold its lines
    # For the next month to tell what has changed: all that moved from this day to the end of this month.
    counted_from: date
    moved_since: Decimal
    began_on: date | None = None  # the day that `opening` is of, where the first statement begins during the month
    # Signed-off lines that were recorded as something else since. These add up to nothing.
    reclassified: dict[MovementKind, Subtotal] = {}
    next_opening: Decimal | None = None  # where the next month was signed off first

    @property
    def closing(self) -> Decimal | None:
        if self.opening is None:
            return None
        return self.opening + sum(each.amount for each in self.moved.values()) + self.already_in_opening + self.revised

    @property
    def flow(self) -> Flow:
        out = [self.moved[each] for each in (MovementKind.PAYOUTS, MovementKind.BATCHES)]
        paid = Subtotal(sum(each.count for each in out), -sum((each.amount for each in out), Decimal()))
        return Flow(paid, self.moved[MovementKind.RETURNS])

    @property
    def stated_opening(self) -> Decimal | None:
        return total_stated([each.opening for each in self.accounts])

    @property
    def stated_closing(self) -> Decimal | None:
        return total_stated([each.closing for each in self.accounts])

    @property
    def difference(self) -> Decimal | None:
        return None if self.closing is None or self.stated_closing is None else self.stated_closing - self.closing

    @property
    def opening_difference(self) -> Decimal | None:
        """What earlier months left unexplained, and no late line has made up."""
        if self.opening is None or self.stated_opening is None:
            return None
        return self.stated_opening - (self.opening + self.late.amount + self.already_in_opening + self.revised)

    @property
    def next_difference(self) -> Decimal | None:
        return None if self.closing is None or self.next_opening is None else self.next_opening - self.closing

    @property
    def tie(self) -> Tie:
        if self.difference or self.opening_difference or self.next_difference:
            return Tie.DIFFERS
        return Tie.UNKNOWN if self.difference is None else Tie.TIES


def total_stated(balances: Sequence[StatedBalance | None]) -> Decimal | None:
    """A total that left an account out would be wrong."""
    amounts = [each.amount for each in balances if each]
    return sum(amounts, Decimal()) if amounts and len(amounts) == len(balances) else None


class UncoveredDays(Struct):
    """A run of days with no statement."""

    first: date
    last: date
    is_partial: bool
    paid: Subtotal


class OpenKind(Struct):
    kind: str  # of discrepancy, or a payout's state
    total: Subtotal
    closed_since: int
    # These are in later months.
    recovered_since: Decimal = Decimal()
    written_off_since: Decimal = Decimal()


class OpenItem(Struct):
    kind: str
    name: str
    address: str
    day: date
    amount: Decimal


class OpenItems(Struct):
    kinds: list[OpenKind]
    oldest: list[OpenItem]

    @property
    def count(self) -> int:
        return sum(each.total.count for each in self.kinds)


class Cause(StrEnum):
    """Of a difference between our records and another side, in the order in which they are told."""

    SENT_IN_ANOTHER_MONTH = "sent_in_another_month"
    SHOWN_IN_ANOTHER_MONTH = "shown_in_another_month"
    LATE_LINES = "late_lines"
    MADE_IN_ANOTHER_MONTH = "made_in_another_month"
    PAID_IN_OTHER_CURRENCY = "paid_in_other_currency"
    PAID_FROM_OTHER_CURRENCY = "paid_from_other_currency"
    UNKNOWN_LINES = "unknown_lines"
    OPEN_FINDINGS = "open_findings"
    CLOSED_FINDINGS = "closed_findings"
    WAITING = "waiting"
    RETURN_NOT_SHOWN = "return_not_shown"
    PAYMENT_NOT_SHOWN = "payment_not_shown"
    NOT_ENDED = "not_ended"
    NOT_REFUNDED = "not_refunded"
    NO_STATEMENT = "no_statement"
    NO_LEDGER = "no_ledger"
    OWN_FEES = "own_fees"
    UNEXPLAINED = "unexplained"


class LedgerSide(Struct):
    flows: dict[str, Flow]  # by the ledger's currency
    days_uncovered: int
    causes: dict[Cause, Decimal] | None  # None where there is nothing to compare


class MonthSides(Struct):
    """Our records' net amount and the causes add up to the other side's."""

    ours: Flow
    causes: dict[Cause, Decimal]  # of the difference to the statements
    ledger: LedgerSide | None  # None in an installation that has none


class Debt(StrEnum):
    """What a recovery or a write-off settles."""

    BY_PARTNER = "by_partner"
    FEES = "fees"
    CREDIT = "credit"
    BY_CUSTOMER = "by_customer"
    TO_CUSTOMER = "to_customer"
    TO_PARTNER = "to_partner"

    @property
    def is_ours(self) -> bool:
        return self in (Debt.TO_CUSTOMER, Debt.TO_PARTNER)


class PostedKind(Struct):
    kind: str  # of finding
    debt: Debt
    recovered: Decimal
    written_off: Decimal


class MonthPostings(Struct):
    kinds: list[PostedKind]
    ids: list[int]
    late: int  # how many are dated before the month


class MonthFigures(Struct):
    zone: str
    cut_off: datetime
    balance: MonthBalance
    gaps: list[UncoveredDays]
    discrepancies: OpenItems
    payouts: OpenItems
    # An earlier version's sign-off has neither.
    sides: MonthSides | None = None
    postings: MonthPostings | None = None

    @classmethod
    def of(cls, sign_off: SignOff) -> "MonthFigures":
        return msgspec.convert(sign_off.figures, cls)

    @property
    def as_json(self) -> Any:
        return msgspec.to_builtins(self)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self, order="deterministic")).hexdigest()

    @property
    def days_uncovered(self) -> int:
        return sum((gap.last - gap.first).days + 1 for gap in self.gaps)

    @property
    def to_explain(self) -> str:
        """Why a sign-off needs a note, if it does."""
        tie = {Tie.DIFFERS: "it does not tie", Tie.UNKNOWN: "it has no balance to check"}.get(self.balance.tie)
        return " and ".join(filter(None, [tie, "some days have no statement" if self.gaps else ""]))
