"""A month's CSV files, and the job that stores those of a signed-off month.

Each is read a page at a time, with no transaction held open.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from heapq import merge
from itertools import islice
from operator import attrgetter
from typing import Any

from django.db.models import Case, F, OuterRef, Subquery, Sum, UUIDField, When

from partners.codes import in_decimals
from payouts.base import clock
from payouts.jobs.scheduler import Job
from payouts.jobs.worklist import Worklist
from payouts.models import Posting, PostingKind, SignOff, Statement, StatementLine
from payouts.models.fields import spelled_out
from payouts.reconcile.discrepancies.debts import OWED_BY, OwedBy
from payouts.reconcile.locks import partner_lock
from payouts.reconcile.months import journal, panels, side_panels, signing
from payouts.reconcile.months.balance import movement_of
from payouts.reconcile.months.figures import Month, MonthFigures
from payouts.store import db, files
from payouts.tables.writing import csv_pieces
from payouts.ui.lists import EXPORT_PAGE_SIZE, every_row

TITLES = {"summary": "Summary", "open-items": "Open items", "lines": "Every line", "journal": "Journal"}

_SUMMARY = ["Partner", "Currency", "Month", "Section", "Item", "Count", "Amount", "Note"]
_OPEN_ITEMS = [
    *("Item", "Kind", "Day", "Amount", "Currency", "Discrepancy", "Detail", "Outcome since", "Closed at (UTC)"),
    *("Payout", "Metadata", "Owed at first", "Recovered by the cut-off", "Written off by the cut-off"),
    *("Recovered since", "Written off since", "Owed by"),
]
_OWED_BY: dict[str, str] = {OwedBy.ELSEWHERE: "Counted in another item"}
_LINES = [
    *("Statement", "Row", "Day", "Time (UTC)", "Late", "Kind", "Status", "Counted as", "Amount", "Fee"),
    *("Balance moved by", "Currency", "Reference", "Partner reference", "Account", "Text", "Payout", "Metadata"),
]
_LINE_FIELDS = ["row", "day", "at", "kind", "status", "amount", "fee", "payout_id"]
_LINE_TEXTS = ["reference", "partner_reference", "account", "text"]

_PAYOUTS = """
    SELECT reference, metadata::text FROM unnest($1::uuid[]) WITH ORDINALITY AS given(id, place)
    LEFT JOIN LATERAL (SELECT reference, metadata FROM payouts_payout WHERE id = given.id OFFSET 0) AS p ON true
    ORDER BY place
"""

Rows = Iterator[list[object]]


@dataclass(frozen=True)
class MonthExports:
    month: Month
    figures: MonthFigures
    sign_off: SignOff | None

    def pieces(self, name: str) -> Iterator[str]:
        headings, rows = {
            "summary": (_SUMMARY, self._summary),
            "open-items": (_OPEN_ITEMS, self._open_items),
            "lines": (_LINES, self._lines),
            "journal": (journal.HEADINGS, self._journal),
        }[name]
        return csv_pieces(headings, rows())

    def _summary(self) -> Rows:
        month = self.month
        slug, name = month.partner.slug, f"{month.first:%Y-%m}"
        yield from ([slug, month.currency, name, *row] for row in self._balance_items())
        for side, currency, flow in side_panels.flows_of(month, self.figures):
            items = ("Charged", "Refunded") if side == "Ledger" else ("Paid", "Returned")
            for item, total in zip(items, (flow.out, flow.back), strict=True):
                yield [slug, currency, name, side, item, total.count, in_decimals(total.amount, currency), None]
        yield from ([slug, month.currency, name, *row] for row in self._other_items())

    def _balance_items(self) -> Rows:
        month, balance = self.month, self.figures.balance
        for name, lines, value in panels.balance_panel(month, balance).rows:
            note = name.note if value.value is not None else value.text
            yield ["Balance", name.value, lines.value, value.value, note]
        if balance.late.count:
            late = in_decimals(balance.late.amount, month.currency)
            yield ["Late lines", "Dated in a signed-off month", balance.late.count, late, "Included above"]
        for account, *edges in panels.stated_panel(month, balance).rows:
            for section, edge in zip(("Stated opening", "Stated closing"), edges, strict=True):
                yield [section, account.value, None, edge.value, edge.note or edge.text]

    def _other_items(self) -> Rows:
        month, figures, balance = self.month, self.figures, self.figures.balance
        yield from self._differences_and_postings()
        for days, paid, value in (gaps := panels.gaps_panel(month, figures)).rows:
            yield [gaps.title, days.value, paid.value, value.value, "Payouts that we paid then"]
        for kinds, _ in panels.open_panels(month, figures):
            for kind, items, value, closed in kinds.rows:
                note = "; ".join(filter(None, [f"{closed.text} closed since", kind.note]))
                yield [kinds.title, kind.value, items.value, value.value, note]
        yield ["Sign-off", "Check", None, None, balance.tie]
        yield ["Sign-off", "Cut-off (UTC)", None, None, figures.cut_off]
        if signed := self.sign_off:
            said = {"Signed off by": signed.signed_by, "Signed off at (UTC)": signed.signed_at, "Note": signed.note}
            yield from (["Sign-off", name, None, None, value] for name, value in said.items())
        else:
            yield ["Sign-off", "Not signed off", None, None, "These figures may still change"]

    def _differences_and_postings(self) -> Rows:
        month, figures = self.month, self.figures
        if not (figures.sides and figures.postings):
            return
        for panel in side_panels.difference_panels(month, figures.sides):
            yield from ([panel.title, item.value, None, value.value, None] for item, value in panel.rows)
        for kind, owed, *values in side_panels.postings_panel(figures.postings, month.currency).rows:
            for section, value in zip(("Recovered", "Written off"), values, strict=True):
                if owed.value and value.value:
                    yield [section, kind.value, None, value.value, f"Owed {owed.text.lower()}"]

    def _journal(self) -> Rows:
        month, ids = self.month, self.figures.postings.ids if self.figures.postings else []
        entries = merge(
            journal.fee_entries(month),
            journal.posting_entries(Posting.objects.filter(id__in=ids)),
            key=attrgetter("day"),
        )
        return journal.journal_rows(entries, "-".join(month.key), month.first)

    def _open_items(self) -> Rows:
        month, cut_off, currency = self.month, self.figures.cut_off, self.month.currency
        as_of = self.sign_off.signed_at if self.sign_off else clock.now()
        posted = {
            f"{kind}_{side}": signing.posted_sum(as_of, kind=kind, **{f"day__{side}": month.after})
            for side in ("lt", "gte")
            for kind in PostingKind
        }
        fields = ["kind", "left", "detail", "outcome", "closed_at", "its_payout", "owed", "owed_by", *posted]
        its_line = StatementLine.objects.filter(statement=OuterRef("statement"), number=OuterRef("line_number"))
        matched_since = When(payout=None, closed_at__lte=as_of, then=Subquery(its_line.values("payout")))
        discrepancies = signing.discrepancies_open(month, cut_off, as_of).annotate(
            its_payout=Case(matched_since, default=F("payout"), output_field=UUIDField()), owed_by=OWED_BY, **posted
        )
        for each, payout in _with_payouts(every_row(discrepancies, signing.OLDEST_FIRST, *fields), "its_payout"):
            is_closed = each["closed_at"] is not None and each["closed_at"] <= as_of
            yield [
                *("Discrepancy", spelled_out(each["kind"]), each["day"], in_decimals(each["left"], currency), currency),
                *(each["id"], each["detail"]),
                *((spelled_out(each["outcome"]), each["closed_at"]) if is_closed else (None, None)),
                *payout,
                *(in_decimals(each[name], currency) for name in ("owed", *posted)),
                _OWED_BY.get(each["owed_by"]) or spelled_out(each["owed_by"]),
            ]
        undecided = signing.payouts_undecided(month, cut_off, self.figures.zone)
        for each, payout in _with_payouts(one._asdict() for one in undecided):
            value = in_decimals(each["amount"], currency)
            row = ["Payout", spelled_out(each["state"]), each["day"], value, currency, None, None, None, None, *payout]
            yield row + [None] * (len(_OPEN_ITEMS) - len(row))

    def _lines(self) -> Rows:
        month, currency = self.month, self.month.currency
        statements = Statement.objects.filter(id__in=self.figures.balance.statements).order_by("first_day", "id")
        for statement, name in statements.values_list("id", "name"):
            lines = StatementLine.objects.filter(statement=statement, month=month.first, currency=currency)
            for line, payout in _with_payouts(every_row(lines, ["number"], *_LINE_FIELDS, *_LINE_TEXTS)):
                movement = movement_of(line["kind"], line["status"])
                amount, fee = in_decimals(line["amount"], currency), in_decimals(line["fee"], currency)
                counted_as = panels.MOVEMENTS[movement] if movement else "Nothing"
                yield [
                    *(name, line["row"], line["day"], line["at"], line["day"] < month.first),
                    *(spelled_out(line["kind"]), spelled_out(line["status"]), counted_as),
                    *(amount, fee, amount - fee if movement else Decimal(), currency),
                    *(line[name] for name in _LINE_TEXTS),
                    *payout,
                ]
        yield from self._reclassified_lines()

    def _reclassified_lines(self) -> Rows:
        """Each statement's and day's signed-off lines, taken out as what they were and put in as what they are."""
        month, balance = self.month, self.figures.balance
        if not balance.reclassified:
            return
        changes = month.sums.filter(month=month.first, day__lt=month.first).exclude(statement__in=balance.statements)
        keys = ("day", "statement", "statement__name", "kind")
        for day, _, name, kind, total in changes.values_list(*keys).annotate(Sum("amount")).order_by(*keys):
            if total and (movement := movement_of(kind, "")):
                amount, nothing = in_decimals(total, month.currency), in_decimals(Decimal(), month.currency)
                yield [
                    *(name, None, day, None, True, spelled_out(kind), "Correction", panels.MOVEMENTS[movement]),
                    *(amount, nothing, amount, month.currency, *[None] * (len(_LINE_TEXTS) + 2)),
                ]


def freeze_exports() -> None:
    """Makes the files of the months that were signed off. A partner that is busy waits for the next run."""
    _UNFROZEN.run()


def freeze_exports_of(slug: str) -> None:
    """For a caller that holds the partner's lock, and must not change its lines if this raises."""
    for sign_off in _UNFROZEN.due.filter(partner=slug).order_by("pk"):
        _freeze(sign_off)


def _with_payouts(
    rows: Iterator[dict[str, Any]], key: str = "payout_id"
) -> Iterator[tuple[dict[str, Any], tuple[str | None, ...]]]:
    """Each row, with its payout's reference and metadata. Read as text, the metadata's numbers stay exact."""
    while page := list(islice(rows, EXPORT_PAGE_SIZE)):
        found = db.execute(_PAYOUTS, [[row[key] for row in page]])
        yield from zip(page, found, strict=True)


def _freeze(sign_off: SignOff) -> None:
    month = Month(sign_off.partner, sign_off.currency, sign_off.month)
    exports = MonthExports(month, MonthFigures.of(sign_off), sign_off)
    sign_off.files = {name: str(files.keep(name, map(str.encode, exports.pieces(name))).id) for name in TITLES}
    sign_off.save(update_fields=["files"])


_UNFROZEN = Worklist(
    job=Job.PROCESS_STATEMENTS,
    due=SignOff.objects.filter(files__isnull=True),
    step=_freeze,
    lock=lambda sign_off: partner_lock(sign_off.partner_id),
)
