from collections.abc import Sequence
from urllib.parse import urlencode

import django_filters
from django import forms
from django.core.exceptions import BadRequest, ValidationError
from django.db.models import Exists, OuterRef, Q
from django.http import QueryDict
from django.urls import reverse

from partners.models import Partner
from payouts.alerts.incidents import payouts_of
from payouts.models import Alert, DiscrepancyOutcome, MatchSuggestion, Statement, StatementLine
from payouts.models.fields import choices
from payouts.policy.states import DiscrepancyKind
from payouts.reconcile.discrepancies.forms import owner_choices
from payouts.reconcile.discrepancies.queries import OPEN, PROPOSED, Discrepancies, days_covered, visible
from payouts.review.filters import Filtered
from payouts.ui.lists import choice_filter

STATUSES = {
    "open": ("Open", OPEN),
    "proposed": ("Awaiting approval", PROPOSED),
    "closed": ("Closed", ~OPEN),
    **{outcome: (words, ~OPEN & Q(outcome=outcome)) for outcome, words in choices(DiscrepancyOutcome)},
    "all": ("Any", Q()),
}


def _day_filter(label: str, lookup: str) -> django_filters.DateFilter:
    return django_filters.DateFilter("day", lookup, label=label, widget=forms.DateInput({"type": "date"}))


class DiscrepancyFilter(django_filters.FilterSet):  # type: ignore[misc]
    status = django_filters.ChoiceFilter(
        choices=[(name, words) for name, (words, _) in STATUSES.items()],
        method="by_status",
        label="Status",
        empty_label=None,
    )
    kind = choice_filter("Kind", choices(DiscrepancyKind))
    partner = django_filters.ModelChoiceFilter(queryset=Partner.objects.all(), label="Partner", empty_label="Any")
    since = _day_filter("From", "gte")
    until = _day_filter("To", "lte")
    owner = choice_filter("Owner", owner_choices, field_name="owner__username", null_label="Nobody")
    suggested = choice_filter(
        "Suggestion", [("yes", "Has one"), ("only", "Has only one"), ("no", "Has none")], method="by_suggested"
    )
    currency = django_filters.CharFilter(method="by_currency", label="Currency", widget=forms.HiddenInput)
    statement = django_filters.ModelChoiceFilter(
        queryset=Statement.objects.all(), method="by_statement", label="Statement", widget=forms.HiddenInput
    )
    alert = django_filters.ModelChoiceFilter(
        queryset=Alert.objects.all(), method="by_alert", label="Alert", widget=forms.HiddenInput
    )

    def by_status(self, found: Discrepancies, name: str, status: str) -> Discrepancies:
        return found.filter(STATUSES[status][1])

    def by_currency(self, found: Discrepancies, name: str, currency: str) -> Discrepancies:
        return found.filter(currency=currency.upper())

    def by_suggested(self, found: Discrepancies, name: str, which: str) -> Discrepancies:
        suggestions = MatchSuggestion.objects.filter(
            Q(is_only=True) if which == "only" else Q(), discrepancy=OuterRef("id")
        )
        return found.filter(~Exists(suggestions) if which == "no" else Exists(suggestions))

    def by_statement(self, found: Discrepancies, name: str, statement: Statement) -> Discrepancies:
        """Its unknown lines, the transfers that it has a line of, and those that it should have had."""
        about = Q(statement=statement)
        if statement.counts:
            lines = StatementLine.objects.filter(payout=OuterRef("payout"), transfer_number=OuterRef("transfer_number"))
            about |= Q(Exists(lines.filter(statement=statement)), statement=None)
            for currency, days in days_covered(statement):
                about |= Q(kind=DiscrepancyKind.MISSING_AT_PARTNER, currency=currency, day__range=days)
        return found.filter(about, partner=statement.partner_id)

    def by_alert(self, found: Discrepancies, name: str, alert: Alert) -> Discrepancies:
        return found.filter(payout__in=payouts_of(alert).values("payout"))


class Selection(Filtered):
    """The queue, with the filters in its URL. A filter that is not valid selects nothing."""

    def __init__(self, query: QueryDict, ticked: Sequence[str] = ()) -> None:
        given = query.copy()
        given["status"] = self.status = query.get("status") or "open"
        filters = DiscrepancyFilter(given, visible())
        super().__init__(filters, query)
        self.ticked = ticked or query.getlist("only")
        self.discrepancies: Discrepancies = filters.qs if self.is_valid else visible().none()
        if self.ticked:
            self.discrepancies = self.discrepancies.filter(id__in=ids_in(self.ticked))

    def __str__(self) -> str:
        return ", ".join(["Those ticked" if self.ticked else "Discrepancies", *map(self._in_words, self.query)])

    @property
    def url(self) -> str:
        return f"{reverse('discrepancies')}?{urlencode(self.query)}"


def ids_in(texts: Sequence[str]) -> list[int]:
    field = forms.IntegerField(min_value=1, max_value=2**63 - 1)
    try:
        return [field.clean(text) for text in texts]
    except ValidationError:
        raise BadRequest from None
