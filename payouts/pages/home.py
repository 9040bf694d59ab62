"""The home page: what needs a person now."""

from datetime import timedelta
from typing import Any

from django.db.models import Case, Count, F, Min, OuterRef, Q, Subquery, Value, When, Window
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from payouts import models
from payouts.approvals import proposals
from payouts.base import clock
from payouts.base.totals import total, totals_by
from payouts.dispatch.floats.positions import dry_floats
from payouts.models.uploads import STOPPED
from payouts.owed.claims.figures import to_chase
from payouts.pages.first_steps import is_new, steps_for
from payouts.policy.states import DiscrepancyKind, State
from payouts.reconcile.discrepancies import queries as discrepancies
from payouts.reconcile.reports import trust
from payouts.review import awaiting_approval
from payouts.review.queues import DEAD_LETTERS, IS_ASKED, UNSURE, WaitsFor, sums, waits_for
from payouts.store.registry import partner_names
from payouts.ui.access import may, needs, user_of

MAX_LISTED = 6
# Each with the age at which it begins.
AGES = {
    "Over 7 days": timedelta(days=7),
    "1 to 7 days": timedelta(days=1),
    "1 to 24 hours": timedelta(hours=1),
    "Under 1 hour": timedelta(),
}


@needs("view_payout")
def home(request: HttpRequest) -> HttpResponse:
    now, payouts, names = clock.now(), models.Payout.objects, partner_names()
    *older, youngest = AGES
    age = Case(*(When(created_at__lte=now - AGES[name], then=Value(name)) for name in older), default=Value(youngest))
    in_doubt = sums(payouts.filter(UNSURE.condition), "partner", status=waits_for(), age=age)
    cells = totals_by(in_doubt, "status", "partner", "currency", "age")
    lines = totals_by(in_doubt, "status", "partner", "currency")
    sections = {
        status: [
            (slug, names[slug], currency, [cells.get((status, slug, currency, name)) for name in reversed(AGES)], line)
            for (of, slug, currency), line in lines.items()
            if of == status
        ]
        for status in WaitsFor
    }
    dead = sums(payouts.filter(DEAD_LETTERS.condition), "partner", "error_code")
    disagreeing = discrepancies.open_discrepancies().aggregate(
        paid_twice=Count("kind", filter=Q(kind=DiscrepancyKind.PAID_TWICE)),
        mine=Count("kind", filter=Q(owner=request.user.pk)),
        oldest=Min("opened_at"),
    )
    first_question = Subquery(trust.unanswered_files().filter(statement=OuterRef("pk")).order_by("pk").values("pk")[:1])
    files = models.Statement.objects.filter(
        Q(is_fetched=True, state__in=STOPPED, is_preview_due=False)
        | Q(pk__in=trust.awaiting_approval())
        | Q(pk__in=trust.unanswered_files().values("statement"))
    )
    fetched = files.select_related("partner").annotate(in_all=Window(Count("*")), rejected_file=first_question)
    fetched = fetched.order_by("id")
    context = {
        "fetched": fetched[:MAX_LISTED] if may(request, "view_account") else [],
        "discrepancies": disagreeing,
        "outcomes": discrepancies.proposed().select_related("partner").order_by("id")[:MAX_LISTED],
        "ages": list(reversed(AGES)),
        "sections": {status: section for status, section in sections.items() if section},
        "needs_a_person": total(row for row in in_doubt if row["status"] == WaitsFor.PERSON),
        "settling": total(row for row in in_doubt if row["status"] == WaitsFor.CHECKS),
        "dead": total(dead),
        "dead_groups": [
            (slug, names[slug], code, group) for (slug, code), group in totals_by(dead, "partner", "error_code").items()
        ][:MAX_LISTED],
        "tickets": _tickets(names),
        "claims": to_chase().select_related("partner", "owner").defer("letter")[:MAX_LISTED],
        "proposals": proposals.waiting()[:MAX_LISTED],
        "today": timezone.localdate(now),
        "decisions": awaiting_approval.single_decisions().order_by("id")[:MAX_LISTED],
        "bulks": awaiting_approval.described(awaiting_approval.bulk_actions()[:MAX_LISTED]),
        "batches": awaiting_approval.batches()[:MAX_LISTED],
        "held": awaiting_approval.held_by_cause(),
        "stuck": payouts.filter(state=State.QUEUED, overdue=True).count(),
        "steps": steps_for(user_of(request)) if is_new() else None,
        "floats": dry_floats(),
        "mine": [
            (queue, count)
            for queue in (UNSURE, DEAD_LETTERS)
            if (count := payouts.filter(queue.condition, case__assignee=request.user.pk).count())
        ],
    }
    return render(request, "pages/home.html", context)


def _tickets(names: dict[str, str]) -> list[dict[str, Any]]:
    """The soonest to chase first."""
    asked = models.Payout.objects.filter(IS_ASKED)
    columns = {"ticket": F("case__ticket"), "chase_on": F("case__chase_on")}
    tickets = [
        {**row, "queue": queue, "name": names[row["partner"]]}
        for queue in (UNSURE, DEAD_LETTERS)
        for row in asked.filter(queue.condition).values("partner", **columns).annotate(count=Count("*"))
    ]
    return sorted(tickets, key=lambda ticket: ticket["chase_on"])
