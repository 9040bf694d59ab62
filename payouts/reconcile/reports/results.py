"""What became of a report's statuses, counted and in words."""

from collections import Counter
from collections.abc import Sequence
from uuid import UUID

from django.db.models import Count, QuerySet

from payouts.models import ReportedStatus, Statement
from payouts.policy.states import StatusResult

# What one status is called on a page, and what is said after a count of one, and of several.
WORDS = {
    StatusResult.AGREES: ("Agrees", "agrees", "agree"),
    StatusResult.DIFFERS: ("Differs", "differs", "differ"),
    StatusResult.UNAPPROVED: ("Awaits approval", "awaits approval", "await approval"),
    StatusResult.CHECKING: ("Being checked", "is being checked", "are being checked"),
    StatusResult.DOUBTED: ("Left to people", "is left to people", "are left to people"),
    StatusResult.UNKNOWN: ("No such payout yet", "matches no payout yet", "match no payout yet"),
    StatusResult.EARLIER: ("Older than the send", "is older than the send", "are older than the send"),
    StatusResult.SILENT: ("Says nothing", "says nothing", "say nothing"),
    StatusResult.NEW: ("Not judged yet", "is not judged yet", "are not judged yet"),
}
TITLES = {result: title for result, (title, _, _) in WORDS.items()}


def result_counts(statements: Sequence[Statement]) -> dict[int, Counter[str]]:
    """By the id of each report that counts. Those that agree are most, so they are what is left."""
    counts = {each.pk: Counter[str]() for each in statements if each.is_report and each.counts}
    others = ReportedStatus.objects.filter(statement__in=counts).exclude(result=StatusResult.AGREES)
    for report, result, count in others.values_list("statement", "result").annotate(Count("row")):
        counts[report][result] = count
    for report in (each for each in statements if each.pk in counts):
        counts[report.pk][StatusResult.AGREES] = report.summary["lines"] - counts[report.pk].total()
    return counts


def counted_statuses(payout_id: UUID | str) -> QuerySet[ReportedStatus]:
    """Oldest first."""
    found = ReportedStatus.objects.filter(payout_id=payout_id, statement__counts=True)
    return found.select_related("statement").order_by("latest", "statement", "row")
