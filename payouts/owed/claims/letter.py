"""A claim's letter. It carries its own styles, so that one that was sent looks the same for ever."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

from django.template.loader import render_to_string
from django.utils import timezone

from payouts.base import clock
from payouts.models import Claim, Company, Discrepancy, Transfer
from payouts.owed.claims.sheet import SheetLine, SheetLines, size_of
from payouts.owed.claims.wording import KindWording, wording_of

MAX_EXAMPLES = 5  # of each kind. The sheet has them all.


@dataclass
class LetterSection:
    """The findings of one kind, in one currency."""

    wording: KindWording
    currency: str
    findings: list[Discrepancy] = field(default_factory=list)
    examples: list[SheetLine] = field(default_factory=list)
    particulars: list[str] = field(default_factory=list)  # of the findings that are about no one payout

    @property
    def amount(self) -> Decimal:
        return sum((each.open_amount for each in self.findings), Decimal())

    @property
    def settled(self) -> Decimal:
        return sum((each.posted for each in self.findings), Decimal())

    @property
    def count(self) -> int:
        return size_of(self.findings)

    @property
    def more(self) -> int:
        return len(self.findings) - len(self.examples) - len(self.particulars)


def write_letter(claim: Claim, company: Company, lines: SheetLines, reply_by: date, *, is_draft: bool) -> str:
    sections = _sections(lines)
    totals = defaultdict[str, Decimal](Decimal)
    for section in sections:
        totals[section.currency] += section.amount
    context = {
        "claim": claim,
        "company": company,
        "our_account": company.accounts[claim.partner_id],
        "today": timezone.localdate(clock.now()),
        "reply_by": reply_by,
        "is_draft": is_draft,
        "sections": sections,
        "totals": dict(sorted(totals.items())),
    }
    if not (recall := claim.recall):
        return render_to_string("owed/claims/letter_of_claim.html", context)
    transfer = Transfer.objects.get(payout=recall.payout_id, number=recall.finding.transfer_number or 0)
    context |= {"recall": recall, "section": sections[0], "line": sections[0].examples[0], "transfer": transfer}
    return render_to_string("owed/claims/letter_of_recall.html", context)


def as_document(claim: Claim, letter: str) -> str:
    """A whole file, which any browser opens and prints."""
    return render_to_string("owed/claims/letter_file.html", {"claim": claim, "letter": letter})


def _sections(lines: SheetLines) -> list[LetterSection]:
    """By currency, and then the largest first."""
    sections: dict[tuple[KindWording, str], LetterSection] = {}
    for finding in lines.findings:
        key = wording_of(finding.kind), finding.currency
        section = sections.setdefault(key, LetterSection(*key))
        section.findings.append(finding)
        if len(section.findings) > MAX_EXAMPLES:
            continue
        if finding.payout_id:
            section.examples.append(lines.line_of(finding))
        else:
            section.particulars.append(finding.detail)
    return sorted(sections.values(), key=lambda section: (section.currency, -section.amount))
