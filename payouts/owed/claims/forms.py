"""What each step of a claim or a recall asks for."""

from datetime import date
from decimal import Decimal
from typing import Any

from django import forms

from payouts.base.accounts import AccountMatch, compare_accounts
from payouts.models import Payout
from payouts.policy.states import State
from payouts.reconcile.discrepancies.forms import DiscrepancyOwnerForm, RecoveryDayField, TypedAmountField
from payouts.ui.forms import MAX_REASON_CHARACTERS, DayAheadField, long_text

MAX_REFERENCE_CHARACTERS = 200


def _ticket() -> forms.CharField:
    return forms.CharField(label="The partner's ticket number", max_length=100, required=False)


def _replacement() -> forms.CharField:
    return forms.CharField(
        label="Reference of the payout that replaces it",
        max_length=MAX_REFERENCE_CHARACTERS,
        required=False,
        help_text="If a new payout pays the right person, name it. "
        "Once that is approved, nobody is told to refund this one.",
    )


class SendingForm(forms.Form):
    reply_by = DayAheadField(label="Ask for an answer by", help_text="The letter says so. It is also the day to chase.")
    ticket = _ticket()


class FollowUpForm(DiscrepancyOwnerForm):
    ticket = _ticket()
    chase_on = DayAheadField(label="Chase on", required=False)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["owner"].label = "Owner"
        # A day that has passed may stay as it is.
        self.fields["chase_on"].allowed_anyway = self.initial["chase_on"]  # type: ignore[attr-defined]


class ChaseForm(forms.Form):
    note = long_text("What you did", "Such as: Phoned Mary in settlements. She will answer on Friday.")
    chase_on = DayAheadField(label="Chase again on")


class CreditForm(forms.Form):
    def __init__(self, data: Any = None, *, most: Decimal, currency: str) -> None:
        super().__init__(data)
        self.fields["amount"] = TypedAmountField(most, currency, "that this claim can take of it")


class RecoveryByHandForm(forms.Form):
    def __init__(self, data: Any = None, *, most: Decimal, currency: str, first_day: date) -> None:
        super().__init__(data)
        self.fields["amount"] = TypedAmountField(most, currency)
        self.fields["day"] = RecoveryDayField(first_day)
        self.fields["reason"] = long_text("How you know", "Such as: Credit note 118, set against December's invoice.")


class ReplacementForm(forms.Form):
    replacement = _replacement()
    was_not_refunded = forms.BooleanField(label="The sender was not refunded, and will not be", required=False)

    def __init__(self, data: Any = None, *, may_be_refunded: bool, **options: Any) -> None:
        super().__init__(data, **options)
        if not may_be_refunded:
            del self.fields["was_not_refunded"]

    def clean_was_not_refunded(self) -> bool:
        if self.cleaned_data.get("replacement") and not self.cleaned_data["was_not_refunded"]:
            raise forms.ValidationError("If they were refunded, the new payout replaces nothing. Charge them for it.")
        return True


class RecallForm(forms.Form):
    reason = forms.CharField(
        max_length=MAX_REASON_CHARACTERS, help_text="The partner reads this. Such as: Two digits were swapped."
    )
    right_account = forms.CharField(label="The right number or account", max_length=200, required=False)
    replacement = _replacement()

    def __init__(self, data: Any = None, *, payout: Payout) -> None:
        super().__init__(data)
        self.recipient = payout.recipient
        if payout.state == State.RETURNED:  # naming one then asks about the refund, on a page of its own
            del self.fields["replacement"]
            self.fields["reason"].help_text = "Such as: Two digits were swapped, and we asked for it back by phone."

    def clean_right_account(self) -> str:
        given: str = self.cleaned_data["right_account"]
        match = compare_accounts(given, self.recipient["account"], self.recipient["country"])
        if given and match >= AccountMatch.EQUIVALENT:
            raise forms.ValidationError("That is the account that was paid.")
        return given
