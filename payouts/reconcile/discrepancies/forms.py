"""What each step asks for."""

import re
from datetime import date
from decimal import Decimal
from typing import Any

from django import forms
from django.utils import timezone

from partners.codes import RECORDED_EXPONENTS, in_decimals
from payouts.base import clock
from payouts.base.periods import day_in_words
from payouts.models import Discrepancy, DiscrepancyOutcome, StatementLine
from payouts.models.fields import label
from payouts.policy.states import LineKind
from payouts.reconcile import manual_match
from payouts.roles import people_who_may
from payouts.tables.amount_grammar import possible_amounts
from payouts.ui.forms import MAX_REASON_CHARACTERS, OwnerForm, long_text

OUTCOMES = (DiscrepancyOutcome.EXPLAINED, DiscrepancyOutcome.RECOVERED, DiscrepancyOutcome.WRITTEN_OFF)


def owner_choices() -> list[tuple[str, str]]:
    return list(people_who_may("reconcile").values_list("username", "username"))


class DiscrepancyOwnerForm(OwnerForm):
    permissions = ("reconcile",)


class ExplanationForm(forms.Form):
    reason = long_text("Reason", "What happened, and how you know.")


class RecordForm(forms.Form):
    kind = forms.TypedChoiceField(label="Record as", coerce=LineKind)
    reason = forms.CharField(label="How you know", max_length=MAX_REASON_CHARACTERS)

    def __init__(self, data: Any = None, *, line: StatementLine) -> None:
        super().__init__(data, auto_id="record_%s")
        kinds = [(kind, label(kind)) for kind in manual_match.recordable(line)]
        self.fields["kind"].choices = [("", "Choose one"), *kinds]  # type: ignore[attr-defined]


class TypedAmountField(forms.CharField):
    """An amount as a person types it, from the least that its currency has to `most`."""

    def __init__(self, most: Decimal, currency: str, what: str = "still open") -> None:
        self.most, self.currency, self.what = in_decimals(most, currency), currency, what
        widget = forms.TextInput({"inputmode": "decimal", "autocomplete": "off"})
        super().__init__(label=f"Amount in {currency}", max_length=40, initial=f"{self.most:f}", widget=widget)

    def clean(self, value: Any) -> Decimal:
        text, places = super().clean(value), RECORDED_EXPONENTS.get(self.currency, 2)
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            amounts = {Decimal(text)}
        else:
            amounts = possible_amounts(text) if re.fullmatch(r"[0-9\s.,']+", text) else set()
        if len(amounts) > 1 and places < 3:  # the last digits of 50,000 are too many to be decimals
            amounts = {max(amounts)}
        if len(amounts) != 1:
            raise forms.ValidationError("Give digits, with a point before any decimals, such as 1250.50.")
        (amount,) = amounts
        if not 0 < amount <= self.most:
            raise forms.ValidationError(
                f"Give more than 0, and at most the {self.most:,f} {self.currency} {self.what}."
            )
        if amount == self.most:
            return self.most
        if round(amount, places) != amount:
            raise forms.ValidationError(f"{self.currency} has {places or 'no'} decimals.")
        return round(amount, places)


class RecoveryDayField(forms.DateField):
    """From the day on which the money went out, to today, which is the default."""

    def __init__(self, first: date | None) -> None:
        self.last = timezone.localdate(clock.now())
        self.first = min(first or date.min, self.last)
        widget = forms.DateInput({"type": "date"}, "%Y-%m-%d")
        super().__init__(label="Day on which it came back", required=False, initial=self.last, widget=widget)

    def clean(self, value: Any) -> date:
        day: date = super().clean(value) or self.last
        if not self.first <= day <= self.last:
            raise forms.ValidationError(f"Give a day from {day_in_words(self.first)} to today.")
        return day


class OutcomeForm(ExplanationForm):
    outcome = forms.TypedChoiceField(choices=[(each, label(each)) for each in OUTCOMES], coerce=DiscrepancyOutcome)
    use_required_attribute = False  # a browser would ask for the amount while it is out of sight

    def __init__(self, data: Any = None, *, discrepancy: Discrepancy) -> None:
        super().__init__(data)
        self.fields["amount"] = TypedAmountField(discrepancy.owed_amount - discrepancy.posted, discrepancy.currency)
        self.fields["day"] = RecoveryDayField(discrepancy.day)
        self.order_fields(["outcome", "amount", "day"])

    def clean(self) -> dict[str, Any]:
        outcome = self.cleaned_data.get("outcome")
        is_asked = {
            "amount": outcome is not DiscrepancyOutcome.EXPLAINED,
            "day": outcome is DiscrepancyOutcome.RECOVERED,
        }
        for name in (name for name in is_asked if not is_asked[name]):
            self.errors.pop(name, None)
            self.cleaned_data[name] = None
        return self.cleaned_data


class LateRecoveryForm(ExplanationForm):
    """For money that came back after it was written off."""

    def __init__(self, data: Any = None, *, discrepancy: Discrepancy, recovered: Decimal) -> None:
        super().__init__(data, auto_id="late_%s")
        self.fields["amount"] = TypedAmountField(
            discrepancy.owed_amount - recovered, discrepancy.currency, "not yet recovered"
        )
        self.fields["day"] = RecoveryDayField(discrepancy.day)
        self.order_fields(["amount", "day"])
