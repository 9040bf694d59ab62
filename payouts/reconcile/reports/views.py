"""A report's part of the statement's page, and vouching for its rejections."""

from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest

from payouts.models import Statement
from payouts.policy.states import StatusResult
from payouts.reconcile import effects
from payouts.reconcile.reports import trust
from payouts.reconcile.reports.results import TITLES, WORDS, result_counts
from payouts.ui.access import acts_on, needs, user_of
from payouts.ui.forms import given_reason
from payouts.ui.lists import page_of

# A result has the colour of the line's status that is most like it.
_TONES = dict.fromkeys(StatusResult, "recorded") | {
    StatusResult.AGREES: "matched",
    StatusResult.DIFFERS: "differs",
    **dict.fromkeys([StatusResult.UNAPPROVED, StatusResult.CHECKING, StatusResult.DOUBTED], "waiting"),
}


def report_context(request: HttpRequest, report: Statement) -> dict[str, Any]:
    counts, result = result_counts([report])[report.pk], request.GET.get("status")
    statuses = report.statuses.filter(Q(result=result) if result in WORDS else Q()).prefetch_related("payout")
    return {
        "page": page_of(statuses, request.GET, ["row"]),
        "results": [(each, title, counts[each]) for each, title in TITLES.items() if counts[each]],
        "words": TITLES,
        "tones": _TONES,
        "unapproved": counts[StatusResult.UNAPPROVED],
        "proposal": trust.waiting_proposal(report),
        "rejected_files": report.rejected_files.order_by("pk"),
        "unanswered": set(trust.unanswered_files().filter(statement=report).values_list("pk", flat=True)),
        "discrepancies": sum(effects.open_discrepancies(report).values()),
    }


@needs("reconcile")
@acts_on(Statement)
def vouch(request: HttpRequest, report: Statement) -> None:
    proposal = trust.propose(report, reason=given_reason(request.POST), user=user_of(request))
    messages.success(request, "It waits for a second person." if proposal.is_waiting else "They are being applied.")
