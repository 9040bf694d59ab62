"""Our side of a discrepancy and the partner's, and where they differ."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from hashlib import sha256

from partners.profiles import adapter_of
from partners.readings import CallKind, Verdict
from partners.rules import Response
from payouts.base.accounts import AccountMatch, compare_accounts
from payouts.models import Call, Discrepancy, LedgerEntry, MatchSuggestion, Payout, StatementLine, Transfer
from payouts.models.fields import label
from payouts.policy.ledger import LedgerTotals
from payouts.policy.states import PAYMENTS, RETURNS, DiscrepancyKind, LineKind
from payouts.reconcile.discrepancies import queries
from payouts.reconcile.ledger.entries import entries_of, totals_of

_FINAL_VERDICTS = (Verdict.PAID, Verdict.FAILED, Verdict.RETURNED)


@dataclass
class PartnerEntry:
    """What a line or a reply says of one movement."""

    what: str
    transfer_number: int | None
    amount: Decimal | None
    currency: str
    account: str
    is_payment: bool
    is_return: bool
    line: StatementLine | None = None
    reply: Call | None = None
    differs: set[str] = field(default_factory=set)  # of what, amount, currency and account


@dataclass
class Comparison:
    discrepancy: Discrepancy
    transfers: list[Transfer]
    theirs: list[PartnerEntry]
    entries: Sequence[LedgerEntry] = ()  # for one of the ledger's kinds

    @property
    def ledger(self) -> LedgerTotals:
        return totals_of(self.entries, self.discrepancy.currency)

    @property
    def unknown_line(self) -> StatementLine | None:
        return self.theirs[0].line if self.theirs and not self.transfers else None

    @property
    def is_cut_short(self) -> bool:
        return len(self.theirs) >= queries.MAX_LINES

    @property
    def is_missing(self) -> bool:
        """Still, since a line may come after it was closed."""
        is_shown = any(entry.line and (entry.is_payment or entry.is_return) for entry in self.theirs)
        return self.discrepancy.kind == DiscrepancyKind.MISSING_AT_PARTNER and not is_shown

    @property
    def differs(self) -> set[str]:
        return {"what"} if self.is_missing else {name for entry in self.theirs for name in entry.differs}

    @property
    def at_odds(self) -> PartnerEntry | None:
        """The one that best shows what disagrees."""
        about = self.discrepancy.kind.removesuffix("_mismatch")
        return max(self.theirs, key=lambda entry: (about in entry.differs, "what" in entry.differs), default=None)

    @property
    def payments(self) -> int:
        """A reply that a line repeats is not shown, so none is counted twice."""
        return sum(entry.is_payment for entry in self.theirs)

    @property
    def version_token(self) -> str:
        """Changes with anything that someone who closes it or approves that relies on."""
        it = self.discrepancy
        seen = [
            *(it.id, it.detail, it.amount, it.outcome, it.outcome_amount, it.reason, it.decided_by, it.closed_at),
            *(it.approval_id, it.posted, it.loss),
            it.payout and it.payout.state,
            [(entry.line.pk, entry.what) if entry.line else entry.what for entry in self.theirs],
        ]
        return sha256(repr(seen).encode()).hexdigest()[:20]


def compare_sides(discrepancies: Sequence[Discrepancy]) -> list[Comparison]:
    """In a fixed number of queries, if each comes with its payout and its partner."""
    payouts = {each.payout_id for each in discrepancies if each.payout_id}
    transfers, their_lines, replies = defaultdict(list), defaultdict(list), defaultdict(list)
    for transfer in Transfer.objects.filter(payout__in=payouts).select_related("partner").order_by("number"):
        transfers[transfer.payout_id].append(transfer)
    for line in queries.lines_of_payouts(payouts).prefetch_related("statement"):
        their_lines[line.payout_id, line.transfer_number].append(line)
    for call in Call.objects.filter(payout__in=payouts, verdict__in=_FINAL_VERDICTS, authenticated=True).order_by("id"):
        replies[call.payout_id, call.transfer_number].append(call)
    places = [(each.statement_id, each.line_number) for each in discrepancies]
    unknown = {line.pk: line for line in queries.lines_at(places).prefetch_related("statement")}
    entries = entries_of(each.ledger_reference for each in discrepancies)

    found = []
    for discrepancy, place in zip(discrepancies, places, strict=True):
        booked = entries[discrepancy.ledger_reference]
        if (payout := discrepancy.payout) is None:
            theirs = [_of_line(unknown[place], None)] if place in unknown else []
            found.append(Comparison(discrepancy, [], theirs, booked))
            continue
        is_twice = discrepancy.kind == DiscrepancyKind.PAID_TWICE
        ours = [each for each in transfers[payout.id] if is_twice or discrepancy.transfer_number in (None, each.number)]
        theirs = []
        for transfer in ours:
            key = (payout.id, transfer.number)
            theirs += _of_transfer(discrepancy, payout, transfer, their_lines[key], replies[key])
        if is_twice:
            _mark_further_payments(theirs)
        found.append(Comparison(discrepancy, ours, theirs, booked))
    return found


def suggested(discrepancy: Discrepancy) -> list[tuple[MatchSuggestion, Transfer]]:
    """What our side of an unknown line may be. Whoever approves an outcome sees them all too."""
    suggestions = list(discrepancy.suggestions.select_related("payout").order_by("payout", "transfer_number"))
    transfers = {each.pk: each for each in Transfer.objects.filter(payout__in=[s.payout_id for s in suggestions])}
    return [(each, transfers[each.payout_id, each.transfer_number]) for each in suggestions]


def _of_transfer(
    discrepancy: Discrepancy, payout: Payout, transfer: Transfer, its_lines: list[StatementLine], replies: list[Call]
) -> list[PartnerEntry]:
    """Its lines, and the partner's reply too where that says something that no line does."""
    theirs = [_compared(_of_line(line, payout), discrepancy, payout) for line in its_lines]
    if reply := _reply_behind(discrepancy, replies):
        entry = _compared(_of_reply(reply, transfer), discrepancy, payout)
        alike = [each for each in theirs if (each.is_payment, each.is_return) == (entry.is_payment, entry.is_return)]
        if not any(entry.differs <= each.differs for each in alike):
            theirs.append(entry)
    return theirs


def _reply_behind(discrepancy: Discrepancy, replies: list[Call]) -> Call | None:
    """The last of the right kind before it was opened. A watched sender's clock may be ahead, so else the next."""
    is_return = discrepancy.kind in (DiscrepancyKind.RETURNED, DiscrepancyKind.REFUND_DUE)
    fitting = sorted(
        (each for each in replies if (each.verdict != Verdict.PAID) == is_return), key=lambda c: c.began_at
    )
    before = [each for each in fitting if each.began_at <= discrepancy.opened_at]
    return next(iter(before[-1:] + fitting), None)


def _of_line(line: StatementLine, payout: Payout | None) -> PartnerEntry:
    amount, currency, kind = abs(line.amount), line.currency, LineKind(line.kind)
    if (
        payout
        and line.sent_currency == payout.currency
        and line.sent_amount is not None
        and (currency != payout.currency or line.sent_amount == payout.amount)
    ):
        amount, currency = line.sent_amount, payout.currency
    return PartnerEntry(
        *(label(kind), line.transfer_number, amount, currency, line.account or ""),
        is_payment=kind in PAYMENTS,
        is_return=kind in RETURNS,
        line=line,
        differs={"account"} if line.is_other_account else set(),
    )


def _of_reply(reply: Call, transfer: Transfer) -> PartnerEntry:
    """Only the raw reply is kept, so its figures are read from it again."""
    read = adapter_of(transfer.partner).read(CallKind(reply.kind), Response(reply.status or 0, reply.body))
    is_other = (
        read.account and transfer.account and compare_accounts(read.account, transfer.account) < AccountMatch.IDENTICAL
    )
    return PartnerEntry(
        *(label(reply.verdict), reply.transfer_number, read.amount, read.currency, read.account),
        is_payment=reply.verdict == Verdict.PAID,
        is_return=reply.verdict != Verdict.PAID,
        reply=reply,
        differs={"account"} if is_other else set(),
    )


def _compared(entry: PartnerEntry, discrepancy: Discrepancy, payout: Payout) -> PartnerEntry:
    if entry.is_payment or entry.is_return:
        if entry.currency not in ("", payout.currency):
            entry.differs.add("currency")
        elif entry.amount not in (None, payout.amount):
            entry.differs.add("amount")
    is_at_odds = {
        DiscrepancyKind.PAID_BUT_NOT_RECORDED: entry.is_payment,
        DiscrepancyKind.RETURNED: entry.is_return,
        DiscrepancyKind.MISSING_AT_PARTNER: entry.line and entry.line.kind == LineKind.FAILED,
    }
    if is_at_odds.get(DiscrepancyKind(discrepancy.kind)):
        entry.differs.add("what")
    return entry


def _mark_further_payments(theirs: list[PartnerEntry]) -> None:
    """One alone is the second where the first was made outside the desk."""
    payments = [entry for entry in theirs if entry.is_payment]
    for entry in payments[1:] or payments:
        entry.differs.add("what")
