"""A claim's sheet: every line's references, arithmetic and evidence. It is for the partner, so nothing is internal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from uuid import UUID

from django.db.models import OuterRef, Subquery

from partners.codes import in_decimals, money_words
from partners.models import Partner
from payouts.base.periods import day_in_words
from payouts.models import Discrepancy, FeeLine, StatementLine, Transfer
from payouts.owed.claims.wording import WHY_NO_FEE, wording_of
from payouts.policy.states import PAYMENTS, RETURNS, DiscrepancyKind
from payouts.reconcile.discrepancies.queries import lines_of_payouts
from payouts.tables.workbooks import Sheet, write_workbook
from payouts.tables.writing import CSV, XLSX, copied_to_csv
from payouts.ui.lists import every_row

CONTENT_TYPES = {"xlsx": XLSX, "csv": CSV}
# Each with its width.
HEADINGS = {
    "Line": 7,
    "What happened": 30,
    "Date": 11,
    "Reference sent to you": 38,
    "Your receipt": 22,
    "Our payout": 22,
    "Currency": 9,
    "Payout amount": 15,
    "Amount claimed": 15,
    "Arithmetic": 70,
    "Evidence": 70,
}


class SheetLine(NamedTuple):
    what: str
    day: date
    reference: str
    receipt: str
    payout: str
    currency: str
    payout_amount: Decimal | None
    claimed: Decimal
    arithmetic: str
    evidence: str


class SheetLines:
    """Of one partner's findings. Each finding's lines add up to what is open of it."""

    def __init__(self, partner: Partner, findings: Sequence[Discrepancy]) -> None:
        self.partner, self.findings = partner, findings
        payouts = {each.payout_id for each in findings if each.payout_id}
        transfers = Transfer.objects.filter(payout__in=payouts, partner=partner).select_related("payout")
        self._transfers = {(each.payout_id, each.number): each for each in transfers}
        self._on_statements = defaultdict[UUID | None, list[StatementLine]](list)
        for line in lines_of_payouts(payouts).filter(statement__partner=partner).prefetch_related("statement"):
            if line.kind in (*PAYMENTS, *RETURNS):
                self._on_statements[line.payout_id].append(line)

    def __iter__(self) -> Iterator[SheetLine]:
        for finding in self.findings:
            listed = Decimal()
            for line in self._of_fees(finding) if _is_of_fees(finding) else [self.line_of(finding)]:
                listed += line.claimed
                yield line
            if less := listed - finding.open_amount:
                yield self._bare(finding)._replace(
                    claimed=in_decimals(-less, finding.currency),
                    arithmetic="Less the part of the above that is already settled",
                )

    def line_of(self, finding: Discrepancy) -> SheetLine:
        """Of any finding but a fee's, which has many."""
        if (transfer := self._transfers.get((finding.payout_id, finding.transfer_number or 0))) is None:  # type: ignore[arg-type]
            return self._bare(finding)._replace(arithmetic=finding.detail, evidence=wording_of(finding.kind).basis)
        shown = self._on_statements[finding.payout_id]
        own = [line for line in shown if line.transfer_number == transfer.number]
        # Only both payments together show that one was too many.
        relevant = shown if finding.kind == DiscrepancyKind.PAID_TWICE else own
        return self._bare(finding)._replace(
            day=self._paid_on(transfer, own) if finding.kind == DiscrepancyKind.RECALL else finding.day,
            reference=transfer.reference,
            receipt=", ".join(
                dict.fromkeys(filter(None, [transfer.partner_reference, *(x.partner_reference for x in own)]))
            ),
            payout=transfer.payout.reference,
            payout_amount=transfer.payout.amount if transfer.payout.currency == finding.currency else None,
            arithmetic=_arithmetic(finding, transfer, own),
            evidence="; ".join(map(_cited, relevant)) or "Your replies to our requests about this reference",
        )

    def _bare(self, finding: Discrepancy) -> SheetLine:
        owed = in_decimals(finding.owed_amount, finding.currency)
        return SheetLine(wording_of(finding.kind).title, finding.day, "", "", "", finding.currency, None, owed, "", "")

    def _paid_on(self, transfer: Transfer, lines: Sequence[StatementLine]) -> date:
        return lines[0].day if lines else transfer.opened_at.astimezone(self.partner.statement_zone).date()

    def _of_fees(self, finding: Discrepancy) -> Iterator[SheetLine]:
        transfer = Transfer.objects.filter(payout=OuterRef("payout"), number=OuterRef("transfer_number"))
        lines = FeeLine.objects.filter(finding=finding, excess__gt=0).annotate(
            sent_as=Subquery(transfer.values("reference")), receipt=Subquery(transfer.values("partner_reference"))
        )
        columns = ("sent_as", "receipt", "payout__reference", "amount", "charged", "allowed", "excess", "row")
        title, currency, terms = wording_of(finding.kind).title, finding.currency, finding.fees.terms
        why = WHY_NO_FEE.get(finding.fees.cause, "")
        for row in every_row(lines, ["day", "id"], *columns, "statement__name"):
            amount, charged, allowed, excess = (
                in_decimals(row[name], currency) for name in ("amount", "charged", "allowed", "excess")
            )
            apart = charged - allowed - excess
            less = f" - {apart:,f} not claimed here" if apart else ""
            yield SheetLine(
                *(
                    title,
                    row["day"],
                    row["sent_as"],
                    row["receipt"],
                    row["payout__reference"],
                    currency,
                    amount,
                    excess,
                ),
                arithmetic=f"{charged:,f} charged - {allowed:,f} agreed{less} = {excess:,f}. {why}Tariff: {terms}",
                evidence=f"{row['statement__name']}, row {row['row']}",
            )


def size_of(findings: Iterable[Discrepancy]) -> int:
    """About how many lines they have."""
    return sum(each.payout_count for each in findings)


@contextmanager
def written(lines: Iterable[SheetLine]) -> Iterator[dict[str, Path]]:
    """Temporary files, by extension. They are written in one pass, so they agree, and in little memory."""
    with TemporaryDirectory() as folder:
        paths = {extension: Path(folder, f"sheet.{extension}") for extension in CONTENT_TYPES}
        with paths["csv"].open("w", encoding="utf-8", newline="") as csv:
            numbered = ((number, *line) for number, line in enumerate(lines, 1))
            write_workbook(paths["xlsx"], [Sheet("Lines", HEADINGS, copied_to_csv(csv, list(HEADINGS), numbered))])
        yield paths


def _is_of_fees(finding: Discrepancy) -> bool:
    return finding.kind == DiscrepancyKind.FEE_OVERCHARGED


def _arithmetic(finding: Discrepancy, transfer: Transfer, lines: Sequence[StatementLine]) -> str:
    owed, ordered = finding.owed_amount, transfer.payout.amount
    debits = [-line.amount for line in lines if line.kind in PAYMENTS and line.currency == finding.currency]
    debited = debits[-1] if debits else ordered
    figures = {
        "owed": owed,
        "ordered": ordered,
        "with_excess": ordered + owed,
        "debited": debited,
        "returned": debited - owed,
    }
    in_words = {name: f"{in_decimals(amount, finding.currency):,f}" for name, amount in figures.items()}
    return wording_of(finding.kind).arithmetic.format(**in_words)


def _cited(line: StatementLine) -> str:
    moved = f"{money_words(abs(line.amount), line.currency)} {'debited' if line.amount < 0 else 'credited'}"
    return f"{line.statement.name}, row {line.row}: {moved} on {day_in_words(line.day)}"
