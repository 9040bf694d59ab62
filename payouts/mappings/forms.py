"""The form of the mapping screen. A kind of table subclasses it, to declare its fields, its guess and its preview.

It loads polars, so a view imports its kind inside the function.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from copy import deepcopy
from functools import cache, cached_property, partial
from typing import Any, Generic, TypeVar
from uuid import UUID
from zoneinfo import available_timezones

from django import forms
from django.http import HttpRequest
from django.utils.text import get_text_list
from msgspec.structs import replace

from partners.codes import currency_code
from payouts.mappings.samples import FIRST_ROWS, MAX_WORDS, TableSample, likeliest_table_in, sample_of
from payouts.mappings.screen import OneFileMapping
from payouts.tables.errors import UnreadableFileError
from payouts.tables.headers import places_in
from payouts.tables.mappings import Column, DateOrder, DecimalMark, TableMapping, heading_key, word_in
from payouts.ui.access import shown_text

MAX_EXAMPLE_CHARACTERS = 24
MAX_WORD_CHARACTERS = 80
RAW_ROWS_SHOWN = 5


@cache
def _zones() -> list[tuple[str, str]]:
    return [("", "The partner's"), *((name, name) for name in ("UTC", *sorted(available_timezones() - {"UTC"})))]


_AS_SHOWN = ("", "As the file shows")
# How a table is written, as far as any kind may ask. Each is a setting of `TableMapping`.
_NOTATION: dict[str, forms.Field] = {
    "date_order": forms.TypedChoiceField(
        label="Order of dates", choices=[_AS_SHOWN, *DateOrder.choices], coerce=DateOrder, empty_value=None
    ),
    "decimal_mark": forms.TypedChoiceField(
        choices=[_AS_SHOWN, *DecimalMark.choices], coerce=DecimalMark, empty_value=None
    ),
    "zone": forms.ChoiceField(label="Time zone", choices=lambda: _zones()),
    "units": forms.ChoiceField(
        label="Amounts are in", choices=[("major", "Whole units: 10.50"), ("minor", "Minor units: 1050")]
    ),
    "currency": forms.CharField(label="Currency, if the file names none", max_length=3),
}

AnyMapping = TypeVar("AnyMapping", bound=TableMapping[Any])
Choices = Sequence[tuple[str, Any]]


class MappingForm(forms.Form, Generic[AnyMapping]):
    """It is always bound: what was not posted, such as the words of a column just chosen, is as it was guessed.

    A field that a subclass declares is the setting of the same name in its mapping.
    """

    columns: Sequence[Column]  # its fields. A column can be chosen for each that is required or has a label.
    main_fields: Collection[str] = ()  # in view beside the required ones. The rest are under "More columns".
    notation: Sequence[str] = ()  # what "How it is written" asks, in order: of `_NOTATION`, or declared fields
    preview_template: str  # is given what `try_mapping` returns, as `preview`
    no_meaning = "Choose"  # what a word's choice says until it has a meaning
    about_words = ""  # advice, above the words that need a meaning
    if_missing = ""  # advice, where a required field has no column

    def __init__(self, request: HttpRequest, sample: TableSample) -> None:
        """It calls `guess`, so a subclass first sets whatever that needs."""
        self.sample, self.shown = sample, partial(shown_text, request)
        self.guessed = self.guess()
        self.values: dict[str, Any] = {
            **self.initial_settings(),
            **{f"{field}_column": heading for field, heading in self.guessed.columns.items()},
            **request.POST.dict(),
        }
        super().__init__(self.values, label_suffix="")
        for name in (name for name in self.notation if name in _NOTATION):
            self.fields[name] = deepcopy(_NOTATION[name])
            self.fields[name].required = name == "units"
        self.chosen: dict[Any, str] = {}  # the heading of each field
        self._asked: dict[str, dict[str, str]] = {}  # the name of each word's choice, by field
        choices = [("", "None"), *((heading, self.with_example(heading)) for heading in sample.table.headings)]
        self._offered = [column for column in self.columns if column.can_be_mapped]
        for column in self._offered:
            name = f"{column.name}_column"
            self.fields[name] = forms.ChoiceField(label=_label(column), choices=choices, required=False)
            if self.values.get(name) in sample.table.headings:
                self.chosen[column.name] = self.values[name]
        self._word_counts: dict[str, int] = {}
        for column in self.columns:
            if column.choices and column.name in self.chosen:
                self._ask_about_words(column)

    # What a kind declares.

    def guess(self) -> AnyMapping:
        """A first mapping for a person to correct."""
        raise NotImplementedError

    def try_mapping(self, mapping: AnyMapping) -> object:
        """What the sample would be read as. It stores nothing, and raises `UnreadableFileError`."""
        raise NotImplementedError

    # What a kind may change.

    def initial_settings(self) -> dict[str, Any]:
        settings = {name: getattr(self.guessed, name, "") or "" for name in (*self.base_fields, *self.notation)}
        return settings | {"units": "minor" if self.guessed.in_minor_units else "major"}

    def words_in(self, column: Column) -> Iterable[str]:
        """The cells that need a meaning."""
        return self.sample.column(self.chosen[column.name]).unique(maintain_order=True)

    def usual_meaning(self, column: Column, word: str) -> str | None:
        return column.usual_meanings.get(word)

    def possible_meanings(self, column: Column, word: str) -> Choices:
        """With none, the word is not asked about."""
        return column.choices

    def clean(self) -> None:
        if missing := [_label(each).lower() for each in self.columns if each.required and each.name not in self.chosen]:
            fields = get_text_list([f"the {each}" for each in missing], "and")
            raise forms.ValidationError(f"Choose the column for {fields}. {self.if_missing}".strip())
        for field, count in self._word_counts.items():
            if count > MAX_WORDS:
                raise forms.ValidationError(f"“{self.chosen[field]}” has too many different values for the {field}.")

    def clean_currency(self) -> str:
        try:
            return currency_code(given, may_be_withdrawn=True) if (given := self.cleaned_data["currency"]) else ""
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def mapping(self) -> AnyMapping:
        """Once it is valid."""
        given = self.cleaned_data
        settings = {name: given[name] for name in (*self.base_fields, *self.notation) if hasattr(self.guessed, name)}
        if "units" in self.notation:
            settings["in_minor_units"] = given["units"] == "minor"
        meanings = {field: self._meanings(field) for field in self._asked}
        headings = tuple(self.sample.table.headings)
        return replace(
            self.guessed, columns=self.chosen, headings=headings, meanings=meanings, is_saved=True, **settings
        )

    # What the screen shows. Whatever comes from the file goes through `shown`, which masks accounts.

    @property
    def problem(self) -> str:
        """Why the mapping cannot be used as it stands."""
        return self.shown(self._outcome[0])

    @property
    def preview(self) -> object:
        return self._outcome[1]

    def raw_rows(self) -> list[list[str]]:
        width = len(self.sample.table.headings)
        rows = [row for row in self.sample.table.first_rows if any(row)][:RAW_ROWS_SHOWN]
        return [list(map(self.shown, (row + [""] * width)[:width])) for row in rows]

    def main_columns(self) -> list[forms.BoundField]:
        names = dict.fromkeys([*self.main_fields, *(each.name for each in self.columns if each.required)])
        return [self[f"{name}_column"] for name in names]

    def other_columns(self) -> list[forms.BoundField]:
        main = self.main_columns()
        return [field for each in self._offered if (field := self[f"{each.name}_column"]) not in main]

    def has_other_columns(self) -> bool:
        return any(field.value() for field in self.other_columns())

    def notation_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.notation]

    def word_groups(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [
            (self.chosen[field], [self[name] for name in asked.values()])
            for field, asked in self._asked.items()
            if asked
        ]

    def with_example(self, heading: str) -> str:
        cells = self.sample.column(heading)
        return f"{heading} · {self.shown(cells[0])[:MAX_EXAMPLE_CHARACTERS]}" if len(cells) else heading

    def add_live_choice(self, name: str, label: str, choices: Choices, initial: str) -> None:
        """One that comes and goes with the columns that are chosen."""
        widget = forms.Select({"hx-preserve": True})  # or a preview on its way could undo a newer choice
        self.fields[name] = forms.ChoiceField(label=label, choices=choices, required=False, widget=widget)
        self.values.setdefault(name, initial)

    def _ask_about_words(self, column: Column) -> None:
        first_written: dict[str, str] = {}
        for written in self.words_in(column):
            first_written.setdefault(word_in(written), written)
        self._word_counts[column.name], asked = len(first_written), self._asked.setdefault(column.name, {})
        for word, written in first_written.items() if len(first_written) <= MAX_WORDS else ():
            # A choice's name holds its word, so one that has to be masked cannot be asked about.
            if (choices := self.possible_meanings(column, word)) and self.shown(written) == written:
                known = self.guessed.meanings.get(column.name, {}).get(word, self.usual_meaning(column, word))
                asked[word] = f"{column.name}-{word.replace(' ', '-')}"
                label = f"“{written[:MAX_WORD_CHARACTERS]}”" if word else "An empty cell"
                self.add_live_choice(asked[word], label, self._word_choices(choices, known), known or "")

    def _meanings(self, field: str) -> dict[str, str]:
        """A word that this file lacks keeps the meaning that it had."""
        return self.guessed.meanings.get(field, {}) | self._chosen_meanings(field)

    def _chosen_meanings(self, field: str) -> dict[str, str]:
        return {word: meaning for word, name in self._asked[field].items() if (meaning := self.cleaned_data[name])}

    def _word_choices(self, choices: Choices, known: str | None) -> Choices:
        return choices if known else [("", self.no_meaning), *choices]

    @cached_property
    def _outcome(self) -> tuple[str, object]:
        if not self.is_valid():
            name, errors = next(iter(self.errors.items()))
            return f"{self[name].label}: {errors[0]}" if name in self.fields else str(errors[0]), None
        try:
            return "", self.try_mapping(self.mapping())
        except UnreadableFileError as error:
            return str(error), None


class OneFileMappingForm(MappingForm[OneFileMapping]):
    """For a file that moves money or decides payouts. Its mapping is stored with it, for the second person to see.

    No later file is read with it unasked: it only becomes the first guess. A word that we know keeps its meaning.
    """

    if_missing = "If the file has no such column, add it and upload the file again."

    def __init__(self, request: HttpRequest, file: UUID) -> None:
        self.file = file
        patterns = ((each.name, each.pattern, each.required) for each in self.columns)  # a Column is no key of a cache
        super().__init__(request, sample_of(file, likeliest_table_in, *patterns))
        self.rows_tried = None if self.sample.is_whole else FIRST_ROWS

    def earlier_mapping(self) -> dict[str, Any] | None:
        """The settings of the last that was made for these very headings."""
        raise NotImplementedError

    def guess_columns(self, columns: dict[str, str]) -> None:
        """Adds to the columns that are recognised."""

    def headings_by_field(self, mapping: OneFileMapping | None = None) -> dict[str, list[str]]:
        """Those that would be read, with that mapping or with none."""
        table = self.sample.table
        places = places_in(table.header[: len(table.headings)], self.columns, mapping)
        return {field: [table.headings[place] for place in found] for field, found in places.items()}

    def guess(self) -> OneFileMapping:
        if settings := self.earlier_mapping():
            return OneFileMapping.from_settings(settings)
        usual = self.headings_by_field()
        columns = {each.name: usual[each.name][0] for each in self.columns if each.can_be_mapped and usual[each.name]}
        self.guess_columns(columns)
        return OneFileMapping("", columns)

    def possible_meanings(self, column: Column, word: str) -> Choices:
        return () if word in column.usual_meanings else column.choices

    def clean(self) -> None:
        super().clean()
        for heading in self.chosen.values():
            if len(fields := [_label(each) for each in self.columns if self.chosen.get(each.name) == heading]) > 1:
                raise forms.ValidationError(f"“{heading}” is chosen twice: as {fields[0]} and as {fields[1]}.")

    def mapping(self) -> OneFileMapping:
        mapping = super().mapping()
        usual, read = self.headings_by_field(), self.headings_by_field(mapping)
        others = {heading: field for field in read for heading in read[field] if heading != self.chosen.get(field)}
        overruled = tuple(heading for field in usual for heading in usual[field] if heading not in read[field])
        return replace(mapping, also_read=others, overruled=overruled)

    def _meanings(self, field: str) -> dict[str, str]:
        return self._chosen_meanings(field)

    def _word_choices(self, choices: Choices, known: str | None) -> Choices:
        """A meaning from an earlier file can be taken back."""
        return [("", self.no_meaning), *choices]


def guess_by_headings(
    columns: dict[Any, str],
    hints: Iterable[tuple[str, str]],
    headings: Collection[str],
    suits: Callable[[Any, str], bool] = lambda field, heading: True,
) -> None:
    """Each hint is a field and a pattern for a heading's key. A field with no column takes the first that is free."""
    for field, pattern in hints:
        for heading in headings:
            is_free = field not in columns and heading not in columns.values()
            if is_free and re.fullmatch(pattern, heading_key(heading)) and suits(field, heading):
                columns[field] = heading


def _label(column: Column) -> str:
    return column.label or column.name.replace("_", " ").capitalize()
