"""What each step asks for."""

import re
from decimal import Decimal
from typing import Any

from django import forms
from django.contrib.auth.models import User

from partners.codes import RECORDED_EXPONENTS, in_decimals
from payouts.models import Discrepancy, DiscrepancyOutcome, StatementLine
from payouts.models.fields import label
from payouts.policy.states import LineKind
from payouts.reconcile import manual_match
from payouts.roles import people_who_may
from payouts.tables.amount_grammar import possible_amounts
from payouts.ui.forms import MAX_REASON_CHARACTERS, long_text

OUTCOMES = (DiscrepancyOutcome.EXPLAINED, DiscrepancyOutcome.RECOVERED, DiscrepancyOutcome.WRITTEN_OFF)


def owner_choices() -> list[tuple[str, str]]:
    return list(people_who_may("reconcile").values_list("username", "username"))


class OwnerForm(forms.Form):
    owner: "forms.ModelChoiceField[User]" = forms.ModelChoiceField(
        None, to_field_name="username", label="Assign to", empty_label="Nobody", required=False
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["owner"].queryset = people_who_may("reconcile")  # type: ignore[attr-defined]


class DiscrepancyNoteForm(forms.Form):
    text = long_text("Note")


class ExplanationForm(forms.Form):
    reason = long_text("Reason", "What happened, and how you know.")


class RecordForm(forms.Form):
    kind = forms.TypedChoiceField(label="Record as", coerce=LineKind)
    reason = forms.CharField(label="How you know", max_length=MAX_REASON_CHARACTERS)

    def __init__(self, data: Any = None, *, line: StatementLine) -> None:
        super().__init__(data, auto_id="record_%s")
        kinds = [(kind, label(kind)) for kind in manual_match.recordable(line)]
        self.fields["kind"].choices = [("", "Choose one"), *kinds]  # type: ignore[attr-defined]


class OutcomeForm(ExplanationForm):
    outcome = forms.TypedChoiceField(choices=[(each, label(each)) for each in OUTCOMES], coerce=DiscrepancyOutcome)
    amount = forms.CharField(max_length=40, widget=forms.TextInput({"inputmode": "decimal", "autocomplete": "off"}))
    field_order = ["outcome", "amount"]
    use_required_attribute = False  # a browser would ask for the amount while it is out of sight

    def __init__(self, data: Any = None, *, discrepancy: Discrepancy) -> None:
        self.at_stake, self.currency = in_decimals(discrepancy.amount, discrepancy.currency), discrepancy.currency
        super().__init__(data, initial={"amount": f"{self.at_stake:f}"})
        self.fields["amount"].label = f"Amount in {discrepancy.currency}"

    def clean_amount(self) -> Decimal:
        text, at_stake, currency = self.cleaned_data["amount"], self.at_stake, self.currency
        places = RECORDED_EXPONENTS.get(currency, 2)
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            amounts = {Decimal(text)}
        else:
            amounts = possible_amounts(text) if re.fullmatch(r"[0-9\s.,']+", text) else set()
        if len(amounts) > 1 and places < 3:  # the last digits of 50,000 are too many to be decimals
            amounts = {max(amounts)}
        if len(amounts) != 1:
            raise forms.ValidationError("Give digits, with a point before any decimals, such as 1250.50.")
        (amount,) = amounts
        if not 0 < amount <= at_stake:
            raise forms.ValidationError(f"Give more than 0, and at most the {at_stake:,f} {currency} at stake.")
        if amount == at_stake:
            return at_stake
        if round(amount, places) != amount:
            raise forms.ValidationError(f"{currency} has {places or 'no'} decimals.")
        return round(amount, places)

    def clean(self) -> dict[str, Any]:
        if self.cleaned_data.get("outcome") is DiscrepancyOutcome.EXPLAINED:
            self.errors.pop("amount", None)
            self.cleaned_data["amount"] = None
        return self.cleaned_data
