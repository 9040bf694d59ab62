"""The filters and orders of the discrepancies' queue, which the API and a statement's page use too."""

from collections.abc import Sequence

import django_filters
from django import forms
from django.db.models import Case, Exists, OuterRef, Q, When
from django.http import QueryDict
from django.urls import reverse

from partners.models import Partner
from payouts.alerts.incidents import payouts_of
from payouts.models import Alert, Discrepancy, DiscrepancyOutcome, MatchSuggestion, Statement, StatementLine
from payouts.models.fields import label, labelled
from payouts.policy.states import FEE_KINDS, LEDGER_KINDS, QUEUED_KINDS, DiscrepancyKind
from payouts.reconcile.discrepancies.forms import owner_choices
from payouts.reconcile.discrepancies.queries import OPEN, PROPOSED, Discrepancies, days_covered, queued
from payouts.ui.lists import Selection, choice_filter, day_filter, model_filter

STATUSES = {
    "open": ("Open", OPEN),
    "proposed": ("Awaiting approval", PROPOSED),
    "closed": ("Closed", ~OPEN),
    **{outcome: (words, ~OPEN & Q(outcome=outcome)) for outcome, words in labelled(DiscrepancyOutcome)},
    "all": ("Any", Q()),
}
CAN_WAIT = Case(When(kind=DiscrepancyKind.PAID_TWICE, then=0), default=1)  # the order "urgent" sorts by it
ORDERS = {
    "urgent": ["can_wait", "id"],
    "oldest": ["id"],
    "newest": ["-id"],
    "largest": ["currency", "-figure", "id"],
    "smallest": ["currency", "figure", "id"],
    "partner": ["partner_id", "id"],
}


class DiscrepancyFilter(django_filters.FilterSet):  # type: ignore[misc]
    in_view = ("status", "kind", "partner", "owner", "suggested")

    status = django_filters.ChoiceFilter(
        choices=[(name, words) for name, (words, _) in STATUSES.items()],
        method="by_status",
        label="Status",
        empty_label=None,
    )
    kind = choice_filter("Kind", [(kind.value, label(kind)) for kind in QUEUED_KINDS])
    partner = model_filter("Partner", Partner, null_label="No partner")
    since = day_filter("From", field_name="day", lookup_expr="gte")
    until = day_filter("To", field_name="day", lookup_expr="lte")
    owner = choice_filter("Owner", owner_choices, field_name="owner__username", null_label="Nobody")
    suggested = choice_filter(
        "Suggestion", [("yes", "Has one"), ("only", "Has only one"), ("no", "Has none")], method="by_suggested"
    )
    currency = django_filters.CharFilter(method="by_currency", label="Currency", widget=forms.HiddenInput)
    side = choice_filter(
        "Side", [("statement", "The partner's"), ("ledger", "The ledger")], method="by_side", widget=forms.HiddenInput
    )
    statement = model_filter("Statement", Statement, method="by_statement", widget=forms.HiddenInput)
    alert = model_filter("Alert", Alert, method="by_alert", widget=forms.HiddenInput)

    def by_status(self, found: Discrepancies, name: str, status: str) -> Discrepancies:
        return found.filter(STATUSES[status][1])

    def by_currency(self, found: Discrepancies, name: str, currency: str) -> Discrepancies:
        return found.filter(currency=currency.upper())

    def by_side(self, found: Discrepancies, name: str, side: str) -> Discrepancies:
        return (found.filter if side == "ledger" else found.exclude)(kind__in=LEDGER_KINDS)

    def by_suggested(self, found: Discrepancies, name: str, which: str) -> Discrepancies:
        suggestions = MatchSuggestion.objects.filter(
            Q(is_only=True) if which == "only" else Q(), discrepancy=OuterRef("id")
        )
        return found.filter(~Exists(suggestions) if which == "no" else Exists(suggestions))

    def by_statement(self, found: Discrepancies, name: str, statement: Statement) -> Discrepancies:
        """Its unknown lines, the transfers that it has a line of, its wrong fees, and those that it should have had."""
        about = Q(statement=statement)
        if statement.counts and statement.is_report:
            statuses = statement.statuses.filter(payout=OuterRef("payout"), transfer_number=OuterRef("transfer_number"))
            about |= Q(Exists(statuses), statement=None)
        elif statement.counts:
            lines = StatementLine.objects.filter(payout=OuterRef("payout"), transfer_number=OuterRef("transfer_number"))
            about |= Q(Exists(lines.filter(statement=statement)), statement=None)
            about |= Q(Exists(statement.fee_lines.filter(finding=OuterRef("id"))), kind__in=FEE_KINDS)
            for currency, days in days_covered(statement):
                about |= Q(kind=DiscrepancyKind.MISSING_AT_PARTNER, currency=currency, day__range=days)
        return found.filter(about, partner=statement.partner_id)

    def by_alert(self, found: Discrepancies, name: str, alert: Alert) -> Discrepancies:
        return found.filter(payout__in=payouts_of(alert).values("payout"))


def select_discrepancies(query: QueryDict, ticked: Sequence[str] = ()) -> Selection[Discrepancy]:
    usual = "urgent" if (query.get("status") or "open") in ("open", "proposed") else "newest"
    return Selection(
        queued(),
        DiscrepancyFilter,
        query,
        title="Discrepancies",
        path=reverse("discrepancies"),
        orders={usual: ORDERS[usual]} | ORDERS,
        defaults={"status": "open"},
        ticked=ticked,
    )
