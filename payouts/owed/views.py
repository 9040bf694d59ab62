"""The screen of Money owed, the lines behind each of its figures, and its workbook."""

from collections.abc import Sequence
from decimal import Decimal
from tempfile import TemporaryFile
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.db.models import Count, Sum
from django.http import FileResponse, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse

from payouts.audit import log as audit
from payouts.base.totals import total, totals_by
from payouts.models import PostingKind, Statement
from payouts.owed.filters import AGES, FIGURES, select_lines, select_owed, today
from payouts.owed.needed_files import needed_files
from payouts.owed.report import OwedRow, owed_rows, totals_of
from payouts.owed.wording import DEBTOR_WORDS, DebtorWords, kind_in_words
from payouts.owed.workbook import write_owed
from payouts.reconcile.discrepancies.debts import DEBTORS, OwedBy
from payouts.reconcile.discrepancies.queries import visible, written_off_in_vain
from payouts.reconcile.fees.summary import unpriced_in_words
from payouts.tables.writing import XLSX
from payouts.ui.access import may, needs, user_of
from payouts.ui.lists import NONE, Selection

MAX_NAMED = 10  # discrepancies, in a notice

_COLUMNS = ("open", *AGES, *PostingKind)


class LinkedFigure(NamedTuple):
    amount: Decimal
    currency: str
    link: str  # to just its lines

    @property
    def text(self) -> str:
        return f"{self.amount:,f}"


class ShownRow(NamedTuple):
    row: OwedRow
    figures: list[LinkedFigure]  # what is still open comes first


class DebtorSection(NamedTuple):
    owed_by: OwedBy
    words: DebtorWords
    totals: list[ShownRow]  # by currency
    groups: list[tuple[ShownRow, list[ShownRow]]]  # by partner and currency: the total, and each kind

    @property
    def is_open(self) -> bool:
        return any(each.row.amount for each in self.totals)

    @property
    def is_claimed(self) -> bool:
        return not any(each.row.unclaimed for each in self.totals)


@needs("view_payout")
def owed(request: HttpRequest) -> HttpResponse:
    selection = select_owed(request.GET)
    rows, needed = owed_rows(selection.rows) if selection.is_valid else [], needed_files()
    sections = [_section(who, [row for row in rows if row.owed_by is who], selection) for who in DEBTOR_WORDS]
    context = {
        "unpriced": unpriced_in_words(selection.form.cleaned_data),
        "in_vain": written_off_in_vain(visible()).order_by("id").only("id")[:MAX_NAMED],
        "selection": selection,
        "debts": [each for each in sections if each.owed_by in DEBTORS],
        "sections": [each for each in sections if each.groups],
        "ages": AGES.values(),
        "needed": needed,
        "has_ledger": needed[-1].is_done,
        "lacking": [each for each in needed if not each.is_done],
        "is_new": not (
            rows
            or selection.query
            or Statement.objects.filter(counts=True, is_report=False).exists()
            or needed[-1].is_done
        ),
    }
    return render(request, "owed/owed.html", context)


@needs("view_payout")
def lines(request: HttpRequest) -> HttpResponse:
    selection = select_lines(request.GET)
    context: dict[str, Any] = {"selection": selection, "title": "Money owed", "lead": "", "page": None, "total": None}
    if selection.is_valid:
        asked = selection.form.cleaned_data
        sums = selection.rows.values("owed_by", "currency").annotate(count=Count("*"), value=Sum("figure"))
        by_debtor = totals_by(sums, "owed_by")
        page = selection.page(selection.rows.select_related("payout", "partner", "owner"))
        context |= {
            "title": words.title if (words := DEBTOR_WORDS.get(asked["owed_by"])) else "Money owed",
            "figure": FIGURES[asked["figure"]],
            "lead": words.to_do if words and asked["figure"] == "open" else "",
            "may_claim": may(request, "reconcile")
            and page.rows
            and (asked["owed_by"], asked["figure"]) == (OwedBy.PARTNER, "open"),
            "page": page,
            "rows": [(each, kind_in_words(each.kind, each.owed_by), DEBTOR_WORDS[each.owed_by]) for each in page.rows],
            # What we owe is never added to what we are owed.
            "total": total(sums) if len(by_debtor) == 1 else None,
            "totals": [(words, by_debtor[who,]) for who, words in DEBTOR_WORDS.items() if (who,) in by_debtor],
        }
    return render(request, "owed/lines.html", context)


@needs("view_account")
def workbook(request: HttpRequest) -> HttpResponseBase:
    selection = select_owed(request.GET)
    if not selection.is_valid:
        return redirect(selection.url)
    audit.record(user_of(request), "export.made", "Money owed", str(selection))
    file = TemporaryFile()  # noqa: SIM115 - the response closes it
    write_owed(file, selection, owed_rows(selection.rows))
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=f"money-owed-{today()}.xlsx", content_type=XLSX)


def _section(owed_by: OwedBy, rows: Sequence[OwedRow], selection: Selection[Any]) -> DebtorSection:
    def shown(row: OwedRow, *, by_partner: bool = True) -> ShownRow:
        about = {"owed_by": owed_by, "currency": row.currency, "kind": row.kind}
        about |= {"partner": row.partner.slug if row.partner else NONE} if by_partner else {}
        query = selection.query | {name: value for name, value in about.items() if value}
        links = (urlencode(query | {"age" if name in AGES else "figure": name}) for name in _COLUMNS)
        return ShownRow(
            row,
            [
                LinkedFigure(row.figure(name), row.currency, f"{path}?{link}")
                for name, link in zip(_COLUMNS, links, strict=True)
            ],
        )

    path = reverse("owed_lines")
    by_currency = sorted((each for each, _ in totals_of(rows, by_partner=False)), key=lambda row: row.currency)
    return DebtorSection(
        owed_by,
        DEBTOR_WORDS[owed_by],
        [shown(each, by_partner=False) for each in by_currency],
        [(shown(whole), list(map(shown, own))) for whole, own in totals_of(rows, by_partner=True)],
    )
