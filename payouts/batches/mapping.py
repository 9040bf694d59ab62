"""Payout files as a kind of table on the mapping screen, for a file whose headings are not recognised."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

from django import forms
from django.http import HttpRequest
from django.utils.text import get_text_list
from msgspec.structs import replace

from partners.codes import Corridor, country_name
from payouts.batches.columns import PAYEE_ID, method_in, payroll_columns, required_details
from payouts.batches.entries import BatchEntry
from payouts.batches.given import MAX_LABEL_CHARACTERS, Given, clean_label, field_title
from payouts.batches.networks import as_routes_spell, network_choices
from payouts.batches.other_references import other_references_refusal
from payouts.batches.reading import read_payout_file
from payouts.mappings.forms import Choices, OneFileMappingForm, guess_by_headings
from payouts.mappings.screen import OneFileMapping
from payouts.models import Batch, BatchRowStatus, BatchState
from payouts.models.batches import UNSUBMITTED
from payouts.store import files
from payouts.store.registry import load_registry
from payouts.tables.amount_grammar import currency_in_heading
from payouts.tables.errors import TableError
from payouts.tables.mappings import Column

ROWS_SHOWN = 6
BAD_ROWS_SHOWN = 3
ROW_NUMBERS = ["1", "2", "3"]

_CHOSEN_ONCE = ("currency", "country", "method")  # each needs a column, or one value for the whole file

# A staff number is never guessed as the reference: next month's file would seem to be paid already.
_HINTS = (
    ("amount", "net(pay|salary|amount|wages?).*"),
    ("amount", "(?!.*(gross|ytd|tax|fee)).*(amount|montant|betrag|importe|valor|value|sum).*"),
    ("currency", ".*(currency|ccy|devise|wahrung|währung|moneda|moeda).*"),
    ("reference", ".*(ref|réf).*|(payment|payout|invoice|voucher)(id|no|number)"),
    ("country", ".*country.*|pays|land|pa[ií]s"),
    ("method", ".*(method|channel|mode|moyen).*|paidby|payby"),
    ("provider", ".*(network|operator|opérateur|provider|réseau|reseau).*|mno|telco|bankname"),
    ("name", ".*name.*|nom|nome|nombre|employee|supplier|bénéficiaire"),
    ("account", ".*(account|msisdn|phone|mobile|wallet|iban|compte|téléphone).*"),
)


class PayoutFilePreview(NamedTuple):
    entries: list[BatchEntry]  # the first few
    bad: list[BatchEntry]  # likewise
    warned: BatchEntry | None  # the first
    tried: int
    new: int
    known: int
    label: str


class PayoutFileMappingForm(OneFileMappingForm):
    main_fields = ("name", "account", "amount", "provider", "reference", PAYEE_ID.name, "currency", "country", "method")
    notation = ("decimal_mark",)
    preview_template = "batches/mapping_preview.html"
    no_meaning = "Do not pay these rows"

    def __init__(self, request: HttpRequest, batch: Batch) -> None:
        self.batch, self.context, self.posted = batch, load_registry().context, request.POST
        networks = network_choices(route for routes in self.context.routes.values() for route in routes)
        self.columns = [
            each._replace(choices=networks) if each.name == "provider" else each
            for each in payroll_columns(self.context, ["reference", *_CHOSEN_ONCE])
        ]
        super().__init__(request, batch.file)
        if "reference" in self.chosen:
            self.chosen.pop(PAYEE_ID.name, None)
        self._word_counts.pop("provider", None)  # a file may name any number of banks
        self._ask_what_is_left_out(networks)

    @cached_property
    def earlier(self) -> Batch | None:
        """The file whose choices are offered: this one if it has any, or the last with these very headings."""
        unproven = (*UNSUBMITTED, BatchState.READING, BatchState.REJECTING, BatchState.REJECTED)
        submitted = Batch.objects.filter(mapping__headings=self.sample.table.headings).exclude(state__in=unproven)
        return self.batch if self.batch.mapping else submitted.order_by("-pk").first()

    def earlier_mapping(self) -> dict[str, Any] | None:
        return self.earlier.mapping if self.earlier else None

    def guess_columns(self, columns: dict[str, str]) -> None:
        guess_by_headings(columns, _HINTS, self.sample.table.headings)

    def initial_settings(self) -> dict[str, Any]:
        """The mark and the label that an earlier file had say nothing of this one."""
        values = self.earlier.given if self.earlier else self._likely_values()
        given = {f"given_{field}": value for field, value in values.items()}
        return {"decimal_mark": self.batch.decimal_mark, "label": self.batch.label, **given}

    def words_in(self, column: Column) -> Iterable[str]:
        """Of the networks, only those that no route takes."""
        words = super().words_in(column)
        return [each for each in words if not self._is_routed(each)] if column.name == "provider" else words

    def possible_meanings(self, column: Column, word: str) -> Choices:
        if column.name == "provider":
            return network_choices(route for each in self._corridors() for route in self.context.routes[each])
        return super().possible_meanings(column, word)

    def left_out_fields(self) -> list[forms.BoundField]:
        return [self[f"given_{field}"] for field in self._givable]

    def last_labelled(self) -> Batch | None:
        return Batch.objects.exclude(label="").filter(approval__isnull=False).order_by("-pk").first()

    def given(self) -> Given:
        """Once it is valid. A column that is chosen takes the place of what was given."""
        values = {field: self.cleaned_data[f"given_{field}"] for field in self._givable if field not in self.chosen}
        given = Given({field: value for field, value in values.items() if value}, self.cleaned_data["label"])
        return given.with_own_references() if "reference" in self.chosen else given

    def mapping(self) -> OneFileMapping:
        mapping = super().mapping()
        ids = self.headings_by_field()[PAYEE_ID.name]  # of no use beside references
        return replace(mapping, overruled=tuple(each for each in mapping.overruled if each not in ids))

    def clean_label(self) -> str:
        try:
            text = self.cleaned_data["label"]
            return clean_label(text) if text else ""
        except ValueError as error:
            if "reference" in self.chosen:  # the field is then hidden
                return ""
            raise forms.ValidationError(str(error)) from None

    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        given = self.given()
        if missing := [each for each in _CHOSEN_ONCE if each not in self.chosen and each not in given.values]:
            fields = get_text_list([f"the {each}" for each in missing], "and")
            raise forms.ValidationError(f"Choose {fields} under “What the file leaves out”, or choose a column.")
        if not (heading := self.chosen.get("reference")):
            if not given.label:
                raise forms.ValidationError(
                    "Give the file a label, such as wages-2027-01, under “What the file leaves out”."
                )
        elif list(self.sample.column(heading).head(len(ROW_NUMBERS))) == ROW_NUMBERS:
            raise forms.ValidationError(
                f"“{heading}” numbers the rows. A row that is added to a copy would renumber the others, and someone "
                "would be paid twice. Choose a column that names each payment, or choose none and give a label."
            )

    def try_mapping(self, mapping: OneFileMapping) -> PayoutFilePreview:
        data, given = files.content_of(self.file), self.given()
        entries = read_payout_file(data, mapping=mapping, given=given, first_rows=self.rows_tried).entries
        if refusal := other_references_refusal(self.batch, mapping.settings(), given, self.rows_tried):
            raise TableError(refusal)
        counts = Counter(each.status for each in entries)
        return PayoutFilePreview(
            entries[:ROWS_SHOWN],
            bad=[each for each in entries if each.status == BatchRowStatus.BAD][:BAD_ROWS_SHOWN],
            warned=next((each for each in entries if each.warning), None),
            tried=len(entries),
            new=counts[BatchRowStatus.NEW],
            known=counts[BatchRowStatus.KNOWN] + counts[BatchRowStatus.DIFFERS],
            label=given.label,
        )

    def _ask_what_is_left_out(self, networks: Choices) -> None:
        corridors = self.context.routes
        choices = {
            "currency": [(each, each) for each in sorted({each.currency for each in corridors})],
            "country": sorted({(each.country, country_name(each.country)) for each in corridors}, key=itemgetter(1)),
            "method": next(each.choices for each in self.columns if each.name == "method"),
            "provider": networks,
        }
        typed = ["narration", *(each for each in required_details(self.context) if not each.startswith("recipient."))]
        self._givable = list(
            dict.fromkeys([*(field for field in choices if choices[field] or field != "provider"), *typed])
        )
        self.fields["label"] = forms.CharField(required=False, max_length=MAX_LABEL_CHARACTERS)
        for field in self._givable:
            name, title = f"given_{field}", field_title(field)
            if field in choices:
                options = [("", "Choose" if field in _CHOSEN_ONCE else "None"), *choices[field]]
                self.fields[name] = forms.ChoiceField(label=title, choices=options, required=False)
                if name not in self.posted and self.values.get(name) not in dict(options):
                    self.values[name] = ""  # a guess for which there is no route
            else:
                self.fields[name] = forms.CharField(label=title, max_length=200, required=False)

    def _likely_values(self) -> dict[str, str]:
        """What its headings say, as "Net pay (ZMW)" does, and what the routes then leave no doubt about."""
        columns = self.guessed.columns
        currency, method = currency_in_heading(columns.get("amount", "")), method_in(columns.get("account", ""))
        countries = {each.country for each in self.context.routes if each.currency == currency}
        return {"currency": currency or "", "method": method, "country": countries.pop() if len(countries) == 1 else ""}

    def _corridors(self) -> list[Corridor]:
        """Those that the file may be for, as far as is given."""
        given = {field: self.values.get(f"given_{field}") for field in _CHOSEN_ONCE if field not in self.chosen}
        return [
            each
            for each in self.context.routes
            if all(getattr(each, field) == value for field, value in given.items() if value)
        ]

    def _is_routed(self, network: str) -> bool:
        for corridor in self._corridors():
            spelt = as_routes_spell(network, corridor, self.context, tidies=False).casefold()
            if any(route.provider.casefold() in ("", spelt) for route in self.context.routes[corridor]):
                return True
        return False
