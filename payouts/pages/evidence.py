"""All that is stored of one payout, as a ZIP file for an auditor."""

import io
import zipfile

import msgspec
from django.utils.text import get_valid_filename

from payouts import models, store
from payouts.base import clock
from payouts.reconcile.discrepancies import queries
from payouts.review.timeline import Line, timeline
from payouts.tables.writing import csv_pieces

HISTORY_HEADINGS = ["Time (UTC)", "What", "Who", "Transfer", "Verdict", "Error code", "Rule", "HTTP status", "Detail"]
_DECISION_FIELDS = (
    *("id", "kind", "state", "outcome", "reason", "evidence", "written_word", "partner_reference"),
    *("old_recipient", "new_recipient", "bulk", "proposed_at", "proposed_by__username", "approved_by__username"),
    *("attachment", "attachment__name", "attachment__sha256"),
)


def evidence_zip(payout: models.Payout, exported_by: str) -> bytes:
    snapshot = store.get(str(payout.id))
    statement_lines = queries.counted_lines().filter(payout=payout).order_by(*queries.IN_ORDER)
    statements = models.Statement.objects.filter(id__in=statement_lines.values("statement")).order_by("id")
    record = {
        "exported_at": clock.now(),
        "exported_by": exported_by,
        "payout": snapshot.public(),
        "transfers": snapshot.transfers,
        "calls": list(payout.calls.order_by("began_at", "id").values()),
        "events": list(payout.events.order_by("sequence").values("sequence", "type", "at", "actor", "note", "payload")),
        "decisions": [
            {name.replace("__username", "").replace("__", "_"): value for name, value in decision.items()}
            for decision in payout.decisions.order_by("id").values(*_DECISION_FIELDS)
        ],
        "discrepancies": list(payout.discrepancies.order_by("id").values()),
        "statement_lines": list(statement_lines.values()),
        "statements": list(
            statements.values("id", "partner", "name", "sha256", "format", "uploaded_at", "uploaded_by")
        ),
        "audit_log": list(payout.audit_entries.order_by("id").values("id", "at", "actor", "action", "detail")),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("history.csv", "".join(csv_pieces(HISTORY_HEADINGS, map(_row, timeline(payout, whole=True)))))
        archive.writestr("record.json", msgspec.json.format(msgspec.json.encode(record)))
        for attachment in models.Attachment.objects.filter(id__in=payout.decisions.values("attachment")):
            archive.writestr(
                f"files/{get_valid_filename(f'{attachment.id}-{attachment.name}')}", bytes(attachment.content)
            )
    return content.getvalue()


def _row(line: Line) -> list[object]:
    if call := line.call:
        what = call.kind if call.authenticated else "unauthenticated callback"
        reading = [call.verdict, call.code, call.rule, call.status, call.shown_body or call.message]
        return [line.at, what, call.partner_id, call.transfer_number, *reading]
    if entry := line.entry:
        what, who, detail = entry.action, entry.actor, entry.detail
    elif event := line.event:
        what, who, detail = f"event {event.type}", event.actor, event.note
    else:
        assert line.discrepancy
        what, who, detail = f"discrepancy {line.discrepancy.kind}", "", line.discrepancy.detail
    return [line.at, what, who, *[""] * 5, detail]
