from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any
from zoneinfo import available_timezones

import msgspec
from django import forms
from django.db.models import TextChoices

from partners.codes import currency_code
from payouts.reconcile.formats.table import layouts, unread
from payouts.reconcile.formats.table.layouts import MOVED, WORD_HEADINGS, Fees, LineField, Signs, StatementLayout
from payouts.reconcile.formats.table.line_kinds import type_in_id
from payouts.reconcile.mappings.samples import MAX_WORDS, Sample
from payouts.tables import mappings
from payouts.tables.mappings import DateOrder, DecimalMark

MAX_EXAMPLE_CHARACTERS = 24
MAIN_FIELDS = (
    *(
        LineField.DATE,
        LineField.CURRENCY,
        LineField.REFERENCE,
        LineField.PARTNER_REFERENCE,
        LineField.AMOUNT,
        LineField.FEE,
    ),
    *(
        LineField.PAID_OUT,
        LineField.PAID_IN,
        LineField.STATUS,
        LineField.TYPE,
        LineField.ACCOUNT,
        LineField.TEXT,
    ),
)
MEANINGS: dict[LineField, type[TextChoices]] = {
    LineField.STATUS: layouts.StatusMeaning,
    LineField.TYPE: layouts.TypeMeaning,
    LineField.DIRECTION: layouts.DirectionMeaning,
}
_AS_SHOWN = ("", "As the file shows")
_WHEN_UNREAD = [("", "Stop if it may matter"), ("ignore", "Ignore it")]


@cache
def _zones() -> list[tuple[str, str]]:
    return [(name, name) for name in ("UTC", *sorted(available_timezones() - {"UTC"}))]


class MappingForm(forms.Form):
    """It is always bound: what was not posted, such as the words of a column just chosen, is as in `first`."""

    name = forms.CharField(label="Name of the mapping", max_length=80)
    signs = forms.ChoiceField(label="Sign of the amount", choices=Signs.choices)
    fees = forms.ChoiceField(label="The fee is", choices=Fees.choices)
    date_order = forms.ChoiceField(label="Order of dates", choices=[_AS_SHOWN, *DateOrder.choices], required=False)
    decimal_mark = forms.ChoiceField(choices=[_AS_SHOWN, *DecimalMark.choices], required=False)
    zone = forms.ChoiceField(label="Time zone", choices=lambda: [("", "The partner's"), *_zones()], required=False)
    units = forms.ChoiceField(
        label="Amounts are in", choices=[("major", "Whole units: 10.50"), ("minor", "Minor units: 1050")]
    )
    currency = forms.CharField(label="Currency, if the file names none", max_length=3, required=False)
    fee_phrases = forms.CharField(label="Descriptions that mark a fee", max_length=300, required=False)

    def __init__(self, posted: Mapping[str, str], sample: Sample, first: StatementLayout) -> None:
        self.values: dict[str, Any] = {
            **{name: getattr(first, name) or "" for name in self.base_fields if name not in ("units", "fee_phrases")},
            **{_column_name(field): heading for field, heading in first.columns.items()},
            "units": "minor" if first.in_minor_units else "major",
            "fee_phrases": "; ".join(first.fee_phrases),
            **posted,
        }
        super().__init__(self.values, label_suffix="")
        self.sample, self.first = sample, first
        self.fields["fee_phrases"].widget.attrs["placeholder"] = "Payment charge; Excise duty"
        choices = [("", "None"), *((heading, self._with_example(heading)) for heading in sample.table.headings)]
        for field in LineField:
            self.fields[_column_name(field)] = forms.ChoiceField(label=field.label, choices=choices, required=False)
        chosen = {field: self.values.get(_column_name(field), "") for field in LineField}
        self.columns = {field: heading for field, heading in chosen.items() if heading in sample.table.headings}
        self.words = {field: self._words_in(field) for field in WORD_HEADINGS if field in self.columns}
        for field, found in self.words.items():
            for word, written in list(found.items())[:MAX_WORDS]:
                self._ask_about(field, word, written)
        self.unread = self._ask_about_unread_columns()

    def _with_example(self, heading: str) -> str:
        cells = self.sample.column(heading)
        return f"{heading} · {cells[0][:MAX_EXAMPLE_CHARACTERS]}" if len(cells) else heading

    def _words_in(self, field: LineField) -> dict[str, str]:
        """Each as it is first written."""
        cells = self.sample.words(
            self.columns[field], self.columns.get(LineField.DATE), is_status=field is LineField.STATUS
        )
        if field is LineField.TYPE and self.columns[field] == self.columns.get(LineField.PARTNER_REFERENCE):
            cells = type_in_id(cells)
        found: dict[str, str] = {}
        for written in cells.unique(maintain_order=True):
            found.setdefault(mappings.word_in(written), written)
        return found

    def _ask_about(self, field: LineField, word: str, written: str) -> None:
        usual = {LineField.STATUS: layouts.STATUSES, LineField.DIRECTION: layouts.DIRECTIONS}.get(field, {}).get(word)
        usual = layouts.usual_type(word, is_money_in=False) if field is LineField.TYPE else usual
        known = self.first.meanings.get(field, {}).get(word, usual)
        choices = [*([] if known else [("", "Choose")]), *MEANINGS[field].choices]
        label = f"“{written[:80]}”" if word else "An empty cell"
        widget = forms.Select({"hx-preserve": True})  # or a preview on its way could undo a newer choice
        name = _word_name(field, word)
        self.fields[name] = forms.ChoiceField(label=label, choices=choices, required=False, widget=widget)
        self.values.setdefault(name, known or "")

    def _ask_about_unread_columns(self) -> dict[str, str]:
        """Those that may be a status or a type. Returns the name of each one's field, by its heading."""
        table, names = self.sample.table, {}
        layout = msgspec.structs.replace(self.first, columns=self.columns, preset=self._preset())
        suspects = unread.suspect_columns(table, layout).keys() | {
            column.heading
            for column in unread.unread_columns(table, layout)
            if unread.should_ask_about(column, self.sample.column(column.heading), layout)
        }
        for place, heading in enumerate(table.headings):
            if heading in suspects:
                name = names[heading] = f"unread-{place}"
                label, widget = self._with_example(heading), forms.Select({"hx-preserve": True})
                self.fields[name] = forms.ChoiceField(label=label, choices=_WHEN_UNREAD, required=False, widget=widget)
                self.values.setdefault(name, "ignore" if heading in self.first.ignored else "")
        return names

    def _preset(self) -> str:
        return self.first.preset if self.columns == self.first.columns else ""

    def unread_columns(self) -> list[forms.BoundField]:
        return self._bound(self.unread.values())

    def main_columns(self) -> list[forms.BoundField]:
        return self._bound(map(_column_name, MAIN_FIELDS))

    def other_columns(self) -> list[forms.BoundField]:
        return self._bound(_column_name(field) for field in LineField if field not in MAIN_FIELDS)

    def has_other_columns(self) -> bool:
        return bool(self.columns.keys() - set(MAIN_FIELDS))

    def notation(self) -> list[forms.BoundField]:
        return self._bound(name for name in self.base_fields if name != "name")

    def word_groups(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [
            (self.columns[field], self._bound(_word_name(field, word) for word in found))
            for field, found in self.words.items()
            if 0 < len(found) <= MAX_WORDS
        ]

    def _bound(self, names: Iterable[str]) -> list[forms.BoundField]:
        return [self[name] for name in names]

    def clean_currency(self) -> str:
        try:
            return currency_code(self.cleaned_data["currency"]) if self.cleaned_data["currency"] else ""
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def clean(self) -> None:
        moved = [field for field in MOVED if field in self.columns]
        if LineField.DATE not in self.columns:
            raise forms.ValidationError("Choose the column for the date.")
        if not moved or (LineField.AMOUNT in moved and len(moved) > 1):
            raise forms.ValidationError("Choose either a column for the amount, or columns for money out and money in.")
        for field, found in self.words.items():
            if len(found) > MAX_WORDS:
                raise forms.ValidationError(f"“{self.columns[field]}” has too many different values for a {field}.")

    def layout(self) -> StatementLayout:
        given, meanings = self.cleaned_data, {}
        for field, found in self.words.items():
            chosen = {word: choice for word in found if (choice := given[_word_name(field, word)])}
            meanings[field] = self.first.meanings.get(field, {}) | chosen
        return msgspec.structs.replace(
            self.first,
            name=given["name"],
            columns=self.columns,
            headings=tuple(self.sample.table.headings),
            signs=Signs(given["signs"]),
            fees=Fees(given["fees"]),
            date_order=DateOrder(given["date_order"]) if given["date_order"] else None,
            decimal_mark=DecimalMark(given["decimal_mark"]) if given["decimal_mark"] else None,
            in_minor_units=given["units"] == "minor",
            zone=given["zone"],
            currency=given["currency"],
            meanings=meanings,
            fee_phrases=tuple(filter(None, map(str.strip, given["fee_phrases"].split(";")))),
            ignored=(
                *(heading for heading in self.first.ignored if heading not in (*self.unread, *self.columns.values())),
                *(heading for heading, name in self.unread.items() if given[name]),
            ),
            preset=self._preset(),
            is_saved=True,
            remarks=(),
        )


def _column_name(field: LineField) -> str:
    return f"{field}_column"


def _word_name(field: LineField, word: str) -> str:
    return f"{field}-{word.replace(' ', '-')}"
