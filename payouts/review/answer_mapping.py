"""A partner's answers as a kind of table on the mapping screen, for a file whose headings are not recognised."""

from collections import Counter
from typing import Any, NamedTuple
from uuid import UUID

from django import forms
from django.http import HttpRequest
from msgspec.structs import replace

from partners.models import Partner
from payouts.mappings.forms import Choices, OneFileMappingForm, guess_by_headings
from payouts.mappings.samples import column_of_our_references
from payouts.mappings.screen import OneFileMapping
from payouts.models import BulkAction
from payouts.review.answers import ACTION_BY_ANSWER, COLUMNS, possible_actions, read_answers
from payouts.review.bulk import SelectedRow
from payouts.store import files
from payouts.tables.errors import TableError
from payouts.tables.mappings import Column, word_in

ROWS_SHOWN = 6
CAUSES_SHOWN = 3

_REMARKS = ("remark", "description")
_HINTS = (
    ("answer", ".*(state|statut|estado|état|résultat|resultat|response|réponse|verdict).*"),
    ("receipt", ".*(reçu|recibo|beleg).*"),
    ("reversal", ".*(rembours|reembols|retourn|extourn|storn|devuel|devol|erstatt).*"),
    ("paid_on", "(date|fecha|data)(de|du)?(paiement|pago|pagamento)|payéle|zahlungsdatum"),
    ("amount", "(?!.*(fee|frais|charge)).*(amount|montant|betrag|importe|monto).*|valor"),
    ("account", ".*(compte|cuenta|konto|téléphone|teléfono|telefone?|wallet|mobile)(no|nr|number|nummer)?|conta"),
    ("remark", ".*(comment|coment|komment|remarque|motif|motivo|bemerkung|observa).*"),
    ("currency", "ccy|devise|währung|moneda|moeda"),
)


class AnswersPreview(NamedTuple):
    rows: list[SelectedRow]  # the first few
    first_left_out: list[SelectedRow]
    paid: int
    not_paid: int
    left_out: int


class AnswersMappingForm(OneFileMappingForm):
    columns = COLUMNS
    main_fields = ("reference", "answer", "receipt", "amount")
    preview_template = "review/answers_mapping_preview.html"
    no_meaning = "Leave these rows out"
    about_words = (
        "Choose “Not paid” only for a word that means that the partner will never pay. "
        "If it may mean pending or unknown, leave those rows out, or a payout could be refunded and then paid."
    )

    def __init__(self, request: HttpRequest, file: UUID, partner: Partner) -> None:
        self.partner = partner
        super().__init__(request, file)

    def earlier_mapping(self) -> dict[str, Any] | None:
        same = BulkAction.objects.filter(mapping__name=self.partner.slug, mapping__headings=self.sample.table.headings)
        return (
            same.filter(approval__isnull=False, rejected_by=None)
            .order_by("-pk")
            .values_list("mapping", flat=True)
            .first()
        )

    def guess_columns(self, columns: dict[str, str]) -> None:
        if ours := column_of_our_references(self.sample, self.partner):
            _choose(columns, "reference", ours)
        for heading, cells in self.sample.first_cells().items():
            if "answer" not in columns and 2 * sum(word_in(each) in ACTION_BY_ANSWER for each in cells) > len(cells):
                _choose(columns, "answer", heading)
        guess_by_headings(columns, _HINTS, self.sample.table.headings)

    def possible_meanings(self, column: Column, word: str) -> Choices:
        return [choice for choice in super().possible_meanings(column, word) if choice[0] in possible_actions(word)]

    def clean(self) -> None:
        """A column that could leave a row out, such as "Amount" or "Reversed", cannot be taken for another field."""
        super().clean()
        chosen_as = {heading: field for field, heading in self.chosen.items()}
        for column in (each for each in COLUMNS if each.is_check):
            # A remark that is taken for the answer is judged more strictly than it was.
            allowed = (column.name, "answer", *_REMARKS) if column.name in _REMARKS else (column.name,)
            for heading in self.headings_by_field()[column.name]:
                if chosen_as.get(heading, column.name) not in allowed:
                    raise forms.ValidationError(
                        f"“{heading}” is always checked, since it can show that an answer is wrong. "
                        "If it holds something else, rename it in the file."
                    )

    def mapping(self) -> OneFileMapping:
        return replace(super().mapping(), name=self.partner.slug)

    def try_mapping(self, mapping: OneFileMapping) -> AnswersPreview:
        data = files.content_of(self.file)
        rows = read_answers(data, self.partner.slug, mapping=mapping, first_rows=self.rows_tried).rows
        if not any(row.payout_id for row in rows) and self.sample.is_whole:
            raise TableError(f"“{mapping.columns['reference']}” has no reference that {self.partner} was sent.")
        counts = Counter("" if row.why else row.action for row in rows)
        left_out = [row for row in rows if row.why][:CAUSES_SHOWN]
        return AnswersPreview(rows[:ROWS_SHOWN], left_out, counts["mark_paid"], counts["mark_not_paid"], counts[""])


def _choose(columns: dict[str, str], field: str, heading: str) -> None:
    """What a column holds says more than its heading."""
    for other in [each for each in columns if columns[each] == heading]:
        del columns[other]
    columns[field] = heading
