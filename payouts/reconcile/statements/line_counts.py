"""A statement's lines, sorted so that each is counted once and the counts add up to the file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from django.db.models import Sum

from payouts.models import LineSum, Statement
from payouts.policy.states import UNBOOKED, LineKind, LineStatus
from payouts.reconcile.reports.results import WORDS, result_counts


class LineCount(NamedTuple):
    title: str
    one: str  # after the number, in a list
    several: str
    status: str = ""  # of the stored lines, which their list is filtered by
    lines: int = 0

    def __str__(self) -> str:
        return f"{self.lines:,} {self.one if self.lines == 1 else self.several}"

    @property
    def disagrees(self) -> bool:
        return self.status in (LineStatus.DIFFERS, LineStatus.UNKNOWN)


_SORTS = {
    "matched": LineCount("Agree with our records", "agrees", "agree", LineStatus.MATCHED),
    "differs": LineCount("Differ from our records", "differs", "differ", LineStatus.DIFFERS),
    "unknown": LineCount("Match no payout of ours", "matches no payout", "match no payout", LineStatus.UNKNOWN),
    "waiting": LineCount("Wait for a check or a later statement", "waits", "wait", LineStatus.WAITING),
    "new": LineCount("Are yet to be judged", "is not judged yet", "are not judged yet", LineStatus.NEW),
    "fee": LineCount("Are fees", "is a fee", "are fees", LineStatus.RECORDED),
    "top_up": LineCount("Are top-ups", "is a top-up", "are top-ups", LineStatus.RECORDED),
    "batch": LineCount("Are batches without details", "is a batch", "are batches", LineStatus.RECORDED),
    "unbooked": LineCount("Moved no money", "moved no money", "moved no money", LineStatus.RECORDED),
    "other": LineCount("Are other movements", "is another movement", "are other movements", LineStatus.RECORDED),
    "recorded": LineCount("Are fees, top-ups or other lines with no payout", "is no payout", "are no payouts"),
    "itemised": LineCount("Are itemised on another statement", "is itemised", "are itemised", LineStatus.ITEMISED),
    "repeated": LineCount("Were already on another statement", "is a repeat", "are repeats"),
}


def line_counts(statements: Sequence[Statement]) -> dict[int, list[LineCount]]:
    """By the statement's id. One that does not count has none."""
    counts = {each.pk: Counter(repeated=each.summary.get("repeated", 0) if each.counts else 0) for each in statements}
    sums = LineSum.objects.filter(statement__in=[each.pk for each in statements if each.counts])
    for statement, status, kind, count in sums.values_list("statement", "status", "kind").annotate(Sum("count")):
        counts[statement][_recorded_as(kind) if status == LineStatus.RECORDED else status] += count
    of_reports = {
        report: [LineCount(*WORDS[result], result, own[result]) for result in WORDS if own[result]]
        for report, own in result_counts(statements).items()
    }
    return {statement: _in_order(own) for statement, own in counts.items()} | of_reports


def foreseen_counts(statement: Statement) -> list[LineCount]:
    """Of one that has only been previewed."""
    foreseen = statement.summary["foreseen"]
    rest = statement.summary["lines"] - sum(foreseen.values())
    return _in_order(foreseen | {"matched": foreseen["agreeing"], "new": rest})


def _recorded_as(kind: str) -> str:
    if kind in (LineKind.FEE, LineKind.TOP_UP, LineKind.BATCH):
        return kind
    return "unbooked" if kind in UNBOOKED else "other"


def _in_order(counts: Mapping[str, int]) -> list[LineCount]:
    return [sort._replace(lines=counts[name]) for name, sort in _SORTS.items() if counts.get(name)]
