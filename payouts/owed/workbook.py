"""Money owed as a workbook: a summary, and every line behind it."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from django.db.models import ExpressionWrapper, F

from partners.codes import in_decimals
from payouts.base.periods import day_in_words
from payouts.models import Discrepancy, Posting, PostingKind
from payouts.models.fields import AmountField
from payouts.owed.filters import AGES, FIGURES, fee_lines_between, today
from payouts.owed.report import OwedRow
from payouts.owed.wording import DEBTOR_WORDS, kind_in_words
from payouts.policy.states import DiscrepancyKind
from payouts.reconcile.discrepancies.debts import DEBTORS, Debts, OwedBy
from payouts.reconcile.discrepancies.queries import OPEN, posted_as
from payouts.tables.workbooks import Sheet, write_workbook
from payouts.ui.lists import EXPORT_PAGE_SIZE, Row, Selection, every_row

Cells = Iterator[Sequence[object]]

_WHO = {"Owed by": 12, "Partner": 18, "Currency": 11, "Kind": 22, "What happened": 30}
_SUMMARY_FIGURES = ("open", *AGES, *PostingKind)
_SUMMARY = _WHO | {"Payouts": 10} | {FIGURES.get(name) or AGES[name].words: 16 for name in _SUMMARY_FIGURES}
_LINES = _WHO | {
    "Discrepancy": 13,
    "Day": 11,
    "Age in days": 13,
    "Payout": 28,
    "Payouts": 10,
    "Still open": 16,
    "Owed at first": 16,
    "Owner": 14,
    "Detail": 90,
}
_FEES = {"Partner": 18, "Currency": 11, "Discrepancy": 13, "Day": 11, "Payout": 28}
_FEES |= {"Payout amount": 16, "Fee charged": 14, "Fee allowed": 14, "Too much": 14, "Statement": 30, "Row": 9}
_POSTINGS = _WHO | {"Discrepancy": 13, "Day": 11, "Payout": 28, "Recovered": 16, "Written off": 16}
_POSTINGS |= {"By": 14, "Approved by": 14, "Reason": 70}
_OF_A_FINDING = ("id", "partner", "currency", "kind", "payout__reference", "ledger_reference")


def write_owed(target: IO[bytes] | Path, selection: Selection[Any], rows: Sequence[OwedRow]) -> None:
    """`rows` are the selection's."""
    open_ = selection.rows.filter(OPEN, still_open__gt=0)
    notes = [
        f"{selection}. As on {day_in_words(today())}.",
        "Add amounts only within one currency, and for one value of “Owed by”.",
        "What is disputed is not yet anybody's debt. It has its own sheet, and is in no figure here.",
    ]
    write_workbook(
        target,
        [
            Sheet("Summary", _SUMMARY, _summary(rows), notes),
            Sheet("Lines", _LINES, _lines(open_.filter(owed_by__in=DEBTORS))),
            Sheet("Fees above the tariff", _FEES, _fees(open_, selection)),
            Sheet("Recovered and written off", _POSTINGS, _postings(selection.rows)),
            Sheet("Disputed", _LINES, _lines(open_.filter(owed_by=OwedBy.DISPUTED))),
        ],
    )


def _summary(rows: Sequence[OwedRow]) -> Cells:
    for row in rows:
        if row.owed_by in DEBTORS:
            yield *_who(row.public()), row.count, *map(row.figure, _SUMMARY_FIGURES)


def _lines(findings: Debts) -> Cells:
    # In one query, since each would work out again which findings overlap.
    debts, now = list(findings.order_by("id").values_list("id", "owed_by", "payouts", "still_open")), today()
    fields = (*_OF_A_FINDING, "day", "amount", "loss", "owner__username", "detail")
    for start in range(0, len(debts), EXPORT_PAGE_SIZE):
        part = debts[start : start + EXPORT_PAGE_SIZE]
        stored = {
            row["id"]: row for row in Discrepancy.objects.filter(id__in=[each[0] for each in part]).values(*fields)
        }
        for id_, owed_by, payouts, still_open in (each for each in part if each[0] in stored):
            row = {**stored[id_], "owed_by": owed_by}
            at_first = row["amount"] if row["loss"] is None else abs(row["loss"])
            yield (
                *(*_who(row), id_, row["day"], (now - row["day"]).days, _reference(row), payouts),
                *(in_decimals(amount, row["currency"]) for amount in (still_open, at_first)),
                *(row["owner__username"], row["detail"]),
            )


def _fees(findings: Debts, selection: Selection[Any]) -> Cells:
    period, amounts = selection.form.cleaned_data, ("amount", "charged", "allowed", "excess")
    of_fees = findings.filter(kind=DiscrepancyKind.FEE_OVERCHARGED).values("id")
    fees = fee_lines_between(period["since"], period["until"]).filter(finding__in=of_fees)
    about = ("finding__partner", "finding__currency", "finding_id", "day", "payout__reference")
    for row in every_row(fees, ["id"], *about, *amounts, "statement__name", "row"):
        yield (
            *(row[name] for name in about),
            *(in_decimals(row[name], row["finding__currency"]) for name in amounts),
            *(row["statement__name"], row["row"]),
        )


def _postings(findings: Debts) -> Cells:
    posted = findings.filter(posted__gt=0, owed_by__in=DEBTORS)
    rests = {f"rest_{kind}": ExpressionWrapper(F(kind) - posted_as(kind), AmountField()) for kind in PostingKind}
    by_id = {row["id"]: row for row in posted.values("owed_by", *_OF_A_FINDING, **rests)}
    for each in Posting.objects.filter(finding__in=list(by_id)).order_by("id"):
        finding = by_id[each.finding_id]
        amounts = (
            in_decimals(each.amount if each.kind == kind else Decimal(), finding["currency"]) for kind in PostingKind
        )
        yield (
            *(*_who(finding), each.finding_id, each.day, _reference(finding), *amounts),
            *(each.posted_by or "Payout Desk", each.approved_by, each.reason),
        )
    for id_, finding in by_id.items():
        if any(less := [in_decimals(finding[name], finding["currency"]) for name in rests]):
            yield *_who(finding), id_, None, None, *less, None, None, "Less the part for fees of other days"


def _who(row: Row) -> tuple[str, ...]:
    owed_by, kind = row["owed_by"], row["kind"]
    return DEBTOR_WORDS[owed_by].name, row["partner"], row["currency"], kind, kind_in_words(kind, owed_by)


def _reference(row: Row) -> str:
    return str(row["payout__reference"] or row["ledger_reference"])
