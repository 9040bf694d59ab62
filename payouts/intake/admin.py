"""Ceilings and daily totals, in the admin. Raising or deleting one takes a second person."""

from decimal import Decimal
from typing import Any

from django import forms
from django.apps import apps
from django.contrib import admin
from django.http import HttpRequest

from partners.codes import EXPONENTS, in_decimals, money_words
from partners.forms import CurrencyField
from payouts.approvals import proposals
from payouts.approvals.admin import ProposingAdmin
from payouts.intake.limits import ordered_today
from payouts.intake.schemas import MAX_AMOUNT_DIGITS
from payouts.models import ApiKey, Ceiling, DailyTotal, Proposal, ProposalKind
from payouts.policy.facts import NotAllowedError
from payouts.ui.access import user_of
from payouts.ui.stale_forms import GuardedAdmin


def _amount(help_text: str) -> forms.DecimalField:
    return forms.DecimalField(min_value=0, max_value=10**MAX_AMOUNT_DIGITS, decimal_places=4, help_text=help_text)


class _LimitForm(forms.ModelForm[Any]):
    class Meta:
        field_classes = {"currency": CurrencyField}

    def clean_amount(self) -> Decimal:
        amount: Decimal = self.cleaned_data["amount"]
        currency = self.cleaned_data.get("currency", self.instance.currency)
        if currency and amount != round(amount, EXPONENTS[currency]):
            raise forms.ValidationError(f"{currency} has {EXPONENTS[currency]} decimal places.")
        return in_decimals(amount, currency)


class CeilingForm(_LimitForm):
    amount = _amount("An ordered payout of more than this is held for approval. Other currencies are not affected.")


class _KeyChoice(forms.ModelChoiceField[ApiKey]):
    def label_from_instance(self, key: ApiKey) -> str:
        return _key_in_words(key)


def _key_in_words(key: ApiKey) -> str:
    """Two keys may have one name."""
    return f"{key} ({key.prefix}…{', revoked' if key.revoked_at else ''})"


class DailyTotalForm(_LimitForm):
    amount = _amount("A payout that would take the key's orders of the day past this is held for approval.")


def apply_limit(proposal: Proposal) -> None:
    given = proposal.payload
    as_seen = apps.get_model(given["model"]).objects.filter(pk=given["id"], amount=given["seen"])
    if not (as_seen.update(amount=given["amount"]) if given["amount"] else as_seen.delete()[0]):
        raise NotAllowedError("This limit has been changed or deleted since. Drop this, and propose it again.")


class _LimitAdmin(ProposingAdmin[Any], GuardedAdmin[Any]):
    audit_kind = "limits"

    def audit_subject(self, record: Ceiling | DailyTotal) -> str:
        return f"{record.key} {record.currency}" if isinstance(record, DailyTotal) else record.currency

    def save_model(self, request: HttpRequest, obj: Ceiling | DailyTotal, form: Any, change: bool) -> None:
        stored = self.model.objects.select_for_update(no_key=True).get(pk=obj.pk) if change else None
        if stored and obj.amount > stored.amount:
            self._propose(request, stored, obj.amount)
        else:
            obj.save()

    def delete_model(self, request: HttpRequest, obj: Ceiling | DailyTotal) -> None:
        self._propose(request, obj, None)

    def _propose(self, request: HttpRequest, limit: Ceiling | DailyTotal, amount: Decimal | None) -> None:
        name = f"daily total of {_key_in_words(limit.key)}" if isinstance(limit, DailyTotal) else "ceiling"
        new = money_words(amount, limit.currency) if amount else "No limit"
        proposal = proposals.propose(
            kind=ProposalKind.CHANGE if amount else ProposalKind.REMOVAL,
            subject=f"The {name} for {limit.currency}",
            title=f"{'Raise' if amount else 'Delete'} the {name} for {limit.currency}",
            changes=[proposals.FieldChange("Amount", self.in_words(limit), new)],
            payload={
                "model": self.opts.label,
                "id": limit.pk,
                "seen": str(limit.amount),
                "amount": amount and str(amount),
            },
            user=user_of(request),
            apply=apply_limit,
        )
        self.note_proposal(request, proposal)

    def get_readonly_fields(self, request: HttpRequest, obj: object = None) -> list[str]:
        """Or a change could remove one limit and be logged as another."""
        return [str(name) for name in self.fields or () if name != "amount"] if obj else []

    @admin.display(description="Amount")
    def in_words(self, limit: Ceiling | DailyTotal) -> str:
        return money_words(limit.amount, limit.currency)


class CeilingAdmin(_LimitAdmin):
    form = CeilingForm
    fields = ("currency", "amount")
    list_display = ["currency", "in_words"]


class DailyTotalAdmin(_LimitAdmin):
    form = DailyTotalForm
    fields = ("key", "currency", "amount")
    list_display = ["key_in_words", "in_words", "ordered_today"]

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        return _KeyChoice(
            ApiKey.objects.filter(revoked_at=None, scopes__contains=["order"]).order_by("name", "id"),
            label="API key",
            error_messages={"invalid_choice": "That key is revoked, or cannot order. Choose another."},
        )

    @admin.display(description="API key", ordering="key__name")
    def key_in_words(self, limit: DailyTotal) -> str:
        return _key_in_words(limit.key)

    @admin.display
    def ordered_today(self, limit: DailyTotal) -> str:
        return money_words(ordered_today(limit), limit.currency)
