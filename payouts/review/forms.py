"""What each action asks for."""

from datetime import date, timedelta
from typing import Any

import msgspec
from django import forms
from django.utils import timezone

from partners.errors import ErrorCode
from payouts.base import clock
from payouts.intake.accounts import account_problem
from payouts.intake.results import Refused, validate
from payouts.intake.schemas import RecipientIn, WatchedRecipientIn
from payouts.models.fields import spelled_out
from payouts.policy.snapshot import Payout, Recipient
from payouts.roles import operator_choices
from payouts.store import files
from payouts.store.registry import load_registry
from payouts.ui.forms import MAX_REASON_CHARACTERS, DayAheadField, UploadField, long_text

_DETAIL = "recipient.details."


class ActionInput(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a person gave with an action. Each action's form asks for a part of it."""

    seen: str | None = None
    reason: str = ""
    evidence: str = ""
    attachment: str | None = None
    written_word: bool = False
    partner_reference: str = ""
    transfer: int | None = None
    recipient: Recipient | None = None
    code: ErrorCode | None = None
    partner: str = ""
    decision: str = ""
    assignee: str = ""
    ticket: str = ""
    chase_on: date | None = None
    replaces_ticket: bool = False
    seen_ticket: str | None = None  # the one that a bulk action's preview found
    seen_warning: str = ""  # what that preview warned of

    @classmethod
    def of(cls, *parts: dict[str, Any]) -> "ActionInput":
        return msgspec.convert({name: value for part in parts for name, value in part.items()}, cls)

    def as_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


def _written_word_tick(help_text: str) -> forms.BooleanField:
    return forms.BooleanField(label="The evidence is the partner's written word", required=False, help_text=help_text)


class ActionForm(forms.Form):
    """`payout` is None where the action is on many."""

    def __init__(self, *args: Any, payout: Payout | None = None, **options: Any) -> None:
        super().__init__(*args, **options)
        self.payout = payout
        self.prepare()

    def prepare(self) -> None:
        """Fits the fields to the moment."""

    def given(self, *known: dict[str, Any]) -> ActionInput:
        """Stores the file, if there is one."""
        data = dict(self.cleaned_data)
        if upload := data.pop("file", None):
            data["attachment"] = str(files.keep_as_evidence(upload.name, upload.chunks()).id)
        return ActionInput.of(*known, data)


class ReasonForm(ActionForm):
    reason = forms.CharField(max_length=MAX_REASON_CHARACTERS)


class OptionalReasonForm(ActionForm):
    reason = forms.CharField(max_length=MAX_REASON_CHARACTERS, required=False)


class PartnerChoiceForm(ReasonForm):
    partner = forms.ChoiceField(help_text="It then stays with this partner, and never moves to another by itself.")
    field_order = ["partner"]

    def offer(self, partners: list[tuple[str, str]]) -> None:
        self.fields["partner"].choices = [("", "Choose one"), *partners] if len(partners) > 1 else partners  # type: ignore[attr-defined]


class EvidenceForm(ReasonForm):
    evidence = long_text("Evidence", "What you saw or were told, where, and by whom.")
    file = UploadField(required=False, help_text="Such as a screenshot or the partner's e-mail.")


class PaidForm(EvidenceForm):
    partner_reference = forms.CharField(
        label="The partner's reference",
        max_length=200,
        help_text="The receipt number. It goes on the proof of payment.",
    )
    transfer = forms.TypedChoiceField(label="The transfer that was paid", coerce=int)
    written_word = _written_word_tick(
        "Such as an e-mail from the partner. This is needed if our check cannot find the payout."
    )
    field_order = ["transfer", "partner_reference"]

    def prepare(self) -> None:
        transfers = self.payout.transfers if self.payout else []
        if len(transfers) > 1:
            options = [(each.number, f"Transfer {each.number}: {each.partner}, {each.reference}") for each in transfers]
            self.fields["transfer"].choices = [("", "Choose one"), *options]  # type: ignore[attr-defined]
        else:
            del self.fields["transfer"]
        if self.payout is None:
            self.fields[
                "partner_reference"
            ].help_text = (
                "Such as its ticket number. To give each payout its own receipt number, upload the partner's answers."
            )

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.payout is None and "evidence" in data:
            data["evidence"] += f"\nThe partner's reference: {data.pop('partner_reference', '')}"
        return data


class PaidOutsideForm(EvidenceForm):
    partner_reference = forms.CharField(
        label="The payment's reference", max_length=200, help_text="It goes on the proof of payment."
    )
    field_order = ["partner_reference"]


class NotPaidForm(EvidenceForm):
    written_word = _written_word_tick(
        "Such as an e-mail from the partner. This is needed if no check can show that it was not paid."
    )


class AnswersForm(ReasonForm):
    evidence = long_text("Evidence", "Who at the partner sent the file, and when. The file is attached.")
    written_word = forms.BooleanField(label="These answers are the partner's written word")


class RecipientForm(EvidenceForm):
    name = forms.CharField(max_length=200)
    account = forms.CharField(max_length=200)
    provider = forms.CharField(label="Network or bank", max_length=200, required=False)
    field_order = ["name", "account", "provider"]

    def prepare(self) -> None:
        assert self.payout
        recipient = self.payout.recipient
        self.initial = msgspec.to_builtins(recipient)
        # Its details, such as a branch code, and those that a route has come to require.
        required = [name for route in load_registry().context.routes_for(self.payout) for name in route.requires]
        details = {name.removeprefix(_DETAIL): "" for name in required if name.startswith(_DETAIL)} | recipient.details
        for key, value in details.items():
            if isinstance(value, str):
                self.fields[_DETAIL + key] = forms.CharField(label=spelled_out(key), required=False, initial=value)
        self.order_fields([*self.field_order, *self._details()])

    def _details(self) -> list[str]:
        return [name for name in self.fields if name.startswith(_DETAIL)]

    def clean(self) -> dict[str, Any]:
        assert self.payout
        data = self.cleaned_data
        if self.errors.keys() & {*self.field_order, *self._details()}:
            return data
        typed = dict(self.initial) | {name: data.pop(name) for name in self.field_order}
        changed = {name.removeprefix(_DETAIL): data[name] for name in self._details() if name in self.changed_data}
        typed["details"] = typed["details"] | changed
        # A watched payout may have come with no country or method to judge an account by.
        recipient = validate(RecipientIn if typed["country"] and typed["method"] else WatchedRecipientIn, typed)
        if isinstance(recipient, Refused):
            for name, message in recipient.problems.items():
                self.add_error(name if name in self.fields else None, message)
            return data
        if isinstance(recipient, RecipientIn) and (
            problem := account_problem(recipient.account, recipient.country, recipient.method)
        ):
            self.add_error("account", problem)
        return data | {"recipient": vars(recipient)}


class NoteForm(ActionForm):
    reason = long_text("Note")


class AssignForm(ActionForm):
    assignee = forms.ChoiceField(label="Assign to", required=False)

    def prepare(self) -> None:
        self.fields["assignee"].choices = [("", "Nobody"), *operator_choices()]  # type: ignore[attr-defined]


class WaitForm(ActionForm):
    ticket = forms.CharField(label="The partner's ticket number", max_length=100)
    chase_on = DayAheadField(label="Chase on")
    reason = forms.CharField(label="Note for the next shift", max_length=MAX_REASON_CHARACTERS, required=False)
    replaces_ticket = forms.BooleanField(
        label="Replace any other ticket",
        required=False,
        help_text="Unless you tick this, a payout that waits on another ticket stays as it is.",
    )

    def prepare(self) -> None:
        self.initial["chase_on"] = timezone.localdate(clock.now()) + timedelta(days=1)


class DecisionForm(ActionForm):
    decision = forms.CharField(max_length=36, widget=forms.HiddenInput)


class RejectionForm(DecisionForm, OptionalReasonForm):
    pass
