"""Everything that happened to a payout, in order."""

from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from partners.readings import CallKind, Verdict
from payouts.base.ids import made_at
from payouts.models import AuditEntry, Call, Discrepancy, Event, Import, Payout
from payouts.models.fields import label
from payouts.policy import parking
from payouts.policy.facts import Reply
from payouts.policy.replies import reply_as_call
from payouts.policy.snapshot import HistoryRow
from payouts.policy.states import CLOSED_EVENT, DiscrepancyKind

MAX_ALIKE_SHOWN = 3  # a longer run of checks with one answer shows its first and its last
_CALLS: dict[str, str] = {
    CallKind.SEND: "Attempt to send",
    CallKind.CHECK: "Status check",
    CallKind.CALLBACK: "Message from the partner",
}
_ANSWERS: dict[str, str] = {
    Verdict.UNKNOWN: "no clear answer",
    Verdict.NEVER_SENT: "it did not reach the partner",
    Verdict.ASKED: "the partner will answer later",
}


class LoadedRow(NamedTuple):
    """A row of history, and where it came from."""

    row: HistoryRow
    transfer_number: int
    upload: Import

    @property
    def status(self) -> str:
        return "pending" if self.row.status is Verdict.ACCEPTED else self.row.status.value

    @property
    def place(self) -> str:
        return f"{self.upload.name}, row {self.row.row}"


class TimelineEntry(NamedTuple):
    at: datetime
    call: Call | None = None
    entry: AuditEntry | None = None
    event: Event | None = None
    discrepancy: Discrepancy | None = None
    loaded: LoadedRow | None = None
    alike_before: int = 0  # checks like this one that are not shown
    is_kept: bool = False  # the call has yet to be applied

    @property
    def is_of_statement(self) -> bool:
        return bool(self.event and self.event.type.startswith(("statement.", "report.")))

    @property
    def call_title(self) -> str:
        return _CALLS[self.call.kind] if self.call else ""

    @property
    def call_answer(self) -> str:
        return _ANSWERS.get(self.call.verdict) or label(self.call.verdict).lower() if self.call else ""


def timeline(payout: Payout, *, whole: bool = False) -> list[TimelineEntry]:
    """A call is placed at its end, and it and a person's act come just before whatever they led to."""
    calls = payout.calls.filter(rereads=None).order_by("began_at", "id")
    hidden_before: dict[Any, int] = {}
    if not whole:
        for (kind, *_), alike in groupby(
            calls.values_list("kind", "transfer_number", "partner", "verdict", "code", "status", "id"), _answer
        ):
            ids = [call[-1] for call in alike]
            if kind == CallKind.CHECK and len(ids) > MAX_ALIKE_SHOWN:
                hidden_before |= {ids[0]: 0, ids[-1]: len(ids) - 2}
            else:
                hidden_before |= dict.fromkeys(ids, 0)
        calls = calls.filter(id__in=hidden_before)
    # Its row of history says the same as the event of a payout that arrived finished.
    events = payout.events.exclude(type=CLOSED_EVENT, payload__isnull=True).defer("payload").order_by("sequence")
    kept = parking.kept(payout.control.get("kept_replies", {}))
    discrepancies = payout.discrepancies.exclude(kind=DiscrepancyKind.RECALL).order_by("id")  # an entry tells of that
    entries = [
        *(TimelineEntry(each.row.finished_at or each.row.sent_at, loaded=each) for each in _loaded_rows(payout)),
        *(TimelineEntry(call.ended_at, call=call, alike_before=hidden_before.get(call.id, 0)) for call in calls),
        *(TimelineEntry(made_at(call.id), call=call) for call in payout.calls.exclude(rereads=None)),
        *(TimelineEntry(each.ended_at, call=_as_call(each), is_kept=True) for each in kept),
        *(TimelineEntry(entry.at, entry=entry) for entry in payout.audit_entries.order_by("id")),
        *(TimelineEntry(event.at, event=event) for event in events),
        *(TimelineEntry(each.opened_at, discrepancy=each) for each in discrepancies),
    ]
    return sorted(entries, key=lambda entry: entry.at)


def _loaded_rows(payout: Payout) -> list[LoadedRow]:
    if not payout.watched:
        return []
    stored = payout.transfers.filter(evidence__has_key="history").order_by("number")
    rows = [
        (row, number)
        for number, history in stored.values_list("number", "evidence__history")
        for row in msgspec.convert(history, list[HistoryRow])
    ]
    uploads = Import.objects.only("name").in_bulk({row.load for row, _ in rows})
    return [LoadedRow(row, number, uploads[row.load]) for row, number in rows]


def _as_call(reply: Reply) -> Call:
    """Unsaved, and on no transfer yet."""
    columns = msgspec.structs.asdict(reply_as_call(reply, "", 0, reply.partner, None))
    del columns["payout_id"], columns["transfer_number"]
    return Call(partner_id=columns.pop("partner"), purged=False, **columns)


def _answer(call: tuple[Any, ...]) -> tuple[Any, ...]:
    return call[:-1]
