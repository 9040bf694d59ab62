"""The list of claims, the page that gathers findings into one, and our company's details."""

import django_filters
from django import forms
from django.contrib import messages
from django.db.models import Count, Min, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone

from partners.models import Partner
from payouts.base import clock
from payouts.base.totals import total, totals_by
from payouts.models import Claim, Discrepancy
from payouts.models.fields import labelled
from payouts.owed.claims import actions, figures
from payouts.owed.claims.company import CompanyForm
from payouts.owed.claims.figures import ClaimStatus
from payouts.policy.states import DiscrepancyKind
from payouts.reconcile.discrepancies.debts import with_debts
from payouts.reconcile.discrepancies.forms import owner_choices
from payouts.store.registry import partner_names
from payouts.ui.access import needs, reporting, user_of
from payouts.ui.lists import Selection, choice_filter, day_filter, ids_in, model_filter

TO_CHASE = "to_chase"


class ClaimFilter(django_filters.FilterSet):  # type: ignore[misc]
    status = choice_filter("Status", [(TO_CHASE, "To chase"), *ClaimStatus.choices], method="by_status")
    partner = model_filter("Partner", Partner)
    kind = choice_filter("Kind", [("claim", "Claims"), ("recall", "Recalls")], method="by_kind")
    owner = choice_filter("Owner", owner_choices, field_name="owner__username", null_label="Nobody")
    ticket = django_filters.CharFilter(label="Ticket", lookup_expr="icontains", max_length=100)

    def by_status(self, claims: QuerySet[Claim], name: str, status: str) -> QuerySet[Claim]:
        if status == TO_CHASE:
            return claims.filter(id__in=figures.to_chase())
        return claims.filter(id__in=figures.with_status(claims).filter(status=status).values("id"))

    def by_kind(self, claims: QuerySet[Claim], name: str, kind: str) -> QuerySet[Claim]:
        return claims.filter(recall__isnull=kind == "claim")


class ClaimableFilter(django_filters.FilterSet):  # type: ignore[misc]
    partner = model_filter("Partner", Partner)
    kind = choice_filter("Kind", labelled(DiscrepancyKind), widget=forms.HiddenInput)
    currency = django_filters.CharFilter(label="Currency", lookup_expr="iexact", widget=forms.HiddenInput)
    since = day_filter("From", field_name="day", lookup_expr="gte")
    until = day_filter("To", field_name="day", lookup_expr="lte")


@needs("view_account")
def claims(request: HttpRequest) -> HttpResponse:
    selection = Selection(
        Claim.objects.all(),
        ClaimFilter,
        request.GET,
        title="Claims",
        path=reverse("claims"),
        orders={"newest": ["-id"]},
    )
    page = selection.page(figures.with_status(Claim.objects.select_related("partner", "owner").defer("letter")))
    totals = figures.totals(page.rows)
    context = {
        "selection": selection,
        "page": page,
        "rows": [(claim, totals[claim.pk]) for claim in page.rows],
        "today": timezone.localdate(clock.now()),
    }
    return render(request, "owed/claims/list.html", context)


@needs("reconcile")
def new_claim(request: HttpRequest) -> HttpResponse:
    """What is owed and in no claim: by partner, and then one partner's findings, to tick."""
    selection: Selection[Discrepancy] = Selection(
        figures.claimable(),
        ClaimableFilter,
        request.GET,
        title="Findings",
        path=reverse("new_claim"),
        orders={"oldest": ["day", "id"]},
    )
    partner = selection.form.cleaned_data.get("partner")
    if request.method == "POST" and partner:
        ticked = ids_in(Discrepancy, request.POST.getlist("only"))
        with reporting(request):
            claim = actions.gather(
                partner, selection.rows.filter(id__in=ticked) if ticked else selection.rows, by=user_of(request)
            )
            if not ticked and selection.rows.exists():
                messages.warning(
                    request, f"A claim has {actions.MAX_FINDINGS:,} findings at most. Make another for the rest."
                )
            return redirect(claim)
        return redirect(selection.url)
    columns = {"count": Count("*"), "value": Sum("still_open"), "oldest": Min("opened_at")}
    sums = list(selection.rows.order_by().values("partner", "currency").annotate(**columns))
    context = {
        "selection": selection,
        "partner": partner,
        "page": selection.page(with_debts(Discrepancy.objects.select_related("payout"))) if partner else None,
        "total": total(sums),
        "partners": [(slug, each) for (slug,), each in totals_by(sums, "partner").items()],
        "names": partner_names(),
    }
    return render(request, "owed/claims/new.html", context)


@needs("reconcile", "waive_approval")
def company(request: HttpRequest, claim_id: int | None = None) -> HttpResponse:
    """For a claim, it asks only for what that claim's letter needs."""
    claim = get_object_or_404(Claim, pk=claim_id) if claim_id else None
    partners = [claim.partner] if claim else list(Partner.objects.order_by("slug"))
    form = CompanyForm(request.POST or None, partners=partners, is_account_needed=claim is not None)
    if form.is_valid():
        form.save(user_of(request))
        messages.success(request, "Saved." if claim else "Saved. Letters that were already sent stay as they were.")
        return redirect(claim or "claims")
    return render(request, "owed/claims/company.html", {"form": form, "claim": claim})
