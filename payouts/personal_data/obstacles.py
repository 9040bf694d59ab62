"""What must be kept, and why."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q
from django.urls import reverse

from payouts import models
from payouts.base.accounts import split_account
from payouts.personal_data.people import DataSubject
from payouts.personal_data.places import LINE_HAS_NO_REFERENCE, LINE_IS_IN_QUESTION, ROW_IS_WAITING
from payouts.personal_data.redaction import MIN_TELLING_CHARACTERS
from payouts.store import db
from payouts.store.accounts import payouts_on_legal_hold

ON_LEGAL_HOLD = "It is under a legal hold."

_OPEN_FINDINGS = "SELECT id FROM payouts_discrepancy WHERE payout_id = p.id AND closed_at IS NULL"
# For a payout `p`. The first that holds is given.
_REASONS = {
    "It is not finished. Its partner may yet need the name and the number.": (
        "p.state NOT IN ('paid', 'failed', 'cancelled', 'returned')"
    ),
    "A claim or a recall about it is open.": f"""
        EXISTS (SELECT FROM payouts_claimitem WHERE ended_at IS NULL AND finding_id IN ({_OPEN_FINDINGS}))
        OR p.id IN (SELECT replacement_id FROM payouts_recall JOIN payouts_discrepancy AS d ON d.id = finding_id
            WHERE d.closed_at IS NULL)
        OR p.id IN (SELECT f.payout_id FROM payouts_claimitem AS i JOIN payouts_feeline AS f USING (finding_id)
            JOIN payouts_discrepancy AS d ON d.id = i.finding_id WHERE i.ended_at IS NULL AND d.closed_at IS NULL)""",
    "A discrepancy about it is open.": f"""
        EXISTS ({_OPEN_FINDINGS})
        OR p.id IN (SELECT match_payout_id FROM payouts_discrepancy WHERE closed_at IS NULL)""",
    "A decision about it is open.": "p.course ? 'decision'",
    "We are still checking it with its partner.": """
        p.check_at IS NOT NULL OR p.overdue OR (p.partner, p.id) IN (
            SELECT t.partner, t.payout_id FROM payouts_storedcallback AS c
            JOIN payouts_transfer AS t ON (t.reference, t.partner) = (c.transfer_reference, c.partner_id))""",
    "A webhook about it has yet to be delivered.": (
        "EXISTS (SELECT FROM payouts_webhook WHERE payout_id = p.id AND state IN ('waiting', 'retrying'))"
    ),
    "Recovery after a restore has not ended.": (
        "EXISTS (SELECT FROM payouts_installation WHERE recovery_began_at IS NOT NULL AND recovery_ended_at IS NULL)"
    ),
}
_FIRST_REASON = f"""
    SELECT id, CASE {" ".join(f"WHEN {condition} THEN {at}" for at, condition in enumerate(_REASONS.values()))} END
    FROM payouts_payout AS p WHERE id = ANY($1::uuid[])
"""

_STATEMENTS = """
    SELECT statement_id FROM payouts_line WHERE payout_id = ANY($1::uuid[])
    UNION SELECT statement_id FROM payouts_status WHERE payout_id = ANY($1::uuid[])"""
_REFERENCES = "SELECT reference FROM payouts_payout WHERE id = ANY($1::uuid[])"
_BATCHES = f"SELECT batch_id FROM payouts_batchrow WHERE payout_id IN ({_REFERENCES})"
_IMPORTS = f"""
    SELECT source FROM payouts_ledgerentry WHERE reference IN ({_REFERENCES}) AND description IS NOT NULL
    UNION SELECT (each ->> 0)::int FROM payouts_transfer, jsonb_array_elements(evidence -> 'history') AS each
    WHERE payout_id = ANY($1::uuid[])"""
_CLAIMS = """
    SELECT claim_id FROM payouts_claimitem WHERE finding_id IN (
        SELECT id FROM payouts_discrepancy WHERE payout_id = ANY($1::uuid[])
        UNION SELECT finding_id FROM payouts_feeline WHERE payout_id = ANY($1::uuid[]))"""
_SIGN_OFFS = """
    SELECT o.id FROM payouts_line AS l JOIN payouts_statement AS s ON s.id = l.statement_id
    JOIN payouts_signoff AS o ON (o.partner, o.currency, o.month) = (s.partner, l.currency, l.month)
    WHERE l.payout_id = ANY($1::uuid[])"""
_ATTACHMENTS = "SELECT attachment_id FROM payouts_decision WHERE payout_id = ANY($1::uuid[])"
_FILES = "SELECT file FROM payouts_filepart, unnest($1::bytea[]) AS wanted WHERE position(wanted IN content) > 0"

_OTHER_PAYOUTS = """
    SELECT id FROM payouts_payout WHERE concat_ws(' | ', narration, purpose, sender, metadata) ~* $1
    UNION SELECT payout_id FROM payouts_event WHERE note <> '' AND note ~* $1
    UNION SELECT payout_id FROM payouts_line WHERE is_other_account AND account ~* $1
    UNION SELECT payout_id FROM payouts_decision WHERE new_recipient ->> 'account' ~* $1
    UNION SELECT payout_id FROM payouts_recall WHERE right_account ~* $1"""
_LOOSE_LINES = f"""
    SELECT statement_id, "row", {LINE_IS_IN_QUESTION} FROM payouts_line AS r
    WHERE status <> 'matched' AND payout_id IS NULL AND concat_ws(' | ', account, text) ~* $1
        AND ({LINE_IS_IN_QUESTION} OR {LINE_HAS_NO_REFERENCE}) ORDER BY 1, 2"""
_WAITING_ROWS = (
    f"SELECT batch_id, number FROM payouts_batchrow AS r WHERE {ROW_IS_WAITING} AND account ~* $1 ORDER BY 1, 2"
)
_CALLBACKS = "SELECT DISTINCT partner_id FROM payouts_storedcallback WHERE encode(body, 'escape') ~* $1"


class KeptItem(NamedTuple):
    what: str
    why: str
    url: str = ""


def reasons_to_keep(payout_ids: Sequence[UUID]) -> dict[UUID, str]:
    """By payout, for those that cannot be erased now."""
    reasons = list(_REASONS)
    kept = {id_: reasons[at] for id_, at in db.execute(_FIRST_REASON, [list(payout_ids)]) if at is not None}
    return kept | dict.fromkeys(payouts_on_legal_hold().intersection(payout_ids), ON_LEGAL_HOLD)


def kept_payouts(person: DataSubject, reasons: dict[UUID, str]) -> Iterator[KeptItem]:
    for payout in models.Payout.objects.filter(id__in=person.payout_ids).only("reference").order_by("id"):
        if why := reasons.get(payout.id):
            yield _kept_payout(person, payout, why)
        elif person.redactor(payout.reference) != payout.reference:
            why = "Its reference has the name or the number in it, and is what keeps it from being paid twice."
            yield _kept_payout(person, payout, why)


def kept_elsewhere(person: DataSubject) -> list[KeptItem]:
    """It reads whole tables and every stored file, so call it outside any transaction that writes."""
    found = [*_kept_files(person), *(_kept_mentions(person) if person.number_pattern else ())]
    if person.shares_number:
        why = "Someone else has the same number, so we cannot tell whose they are."
        found.append(KeptItem("Lines and notes that have this number and belong to no payout", why))
    return [each._replace(what=person.redactor(each.what)) for each in found]


def _kept_payout(person: DataSubject, payout: models.Payout, why: str) -> KeptItem:
    return KeptItem(f"Payout {person.redactor(payout.reference)}", why, payout.get_absolute_url())


def _kept_files(person: DataSubject) -> Iterator[KeptItem]:
    """A spreadsheet is compressed, so it is found only through the records that were read from it."""

    def related(sql: str) -> list[Any]:
        return [id_ for (id_,) in db.execute(sql, [person.payout_ids])]

    forms = {(parts.national or parts.whole) for parts in map(split_account, person.spellings)}
    numbers = {each.encode() for form in forms for each in (form, form.upper()) if len(form) >= MIN_TELLING_CHARACTERS}
    files = [file for (file,) in db.execute(_FILES, [list(numbers)])]
    ours = "It is your original file, which has other people's payouts too."
    for model, sql, why in (
        (models.Statement, _STATEMENTS, "It is the partner's original file, which is the evidence for your books."),
        (models.Batch, _BATCHES, ours),
        (models.Import, _IMPORTS, ours),
    ):
        for upload in model.objects.filter(Q(pk__in=related(sql)) | Q(file__in=files)).order_by("pk"):
            yield KeptItem(f"{upload} ({upload.name})", why, upload.get_absolute_url())
    for claim in models.Claim.objects.filter(pk__in=related(_CLAIMS), sent_at__isnull=False).order_by("pk"):
        yield KeptItem(str(claim), "Its letter and its sheet stay as they were sent.", claim.get_absolute_url())
    for month in models.SignOff.objects.filter(pk__in=related(_SIGN_OFFS)).order_by("pk"):
        yield KeptItem(f"Month end {month}", "Its exports stay as they were signed off.")
    for file in models.Attachment.objects.filter(pk__in=[*related(_ATTACHMENTS), *files], purged=False).order_by("pk"):
        yield KeptItem(f"Attachment {file}", "It is the evidence for a decision.", file.get_absolute_url())


def _kept_mentions(person: DataSubject) -> Iterator[KeptItem]:
    pattern = [person.number_pattern]
    others = {id_ for (id_,) in db.execute(_OTHER_PAYOUTS, pattern)}.difference(person.payout_ids)
    for payout in models.Payout.objects.filter(id__in=others).only("reference").order_by("id"):
        yield _kept_payout(person, payout, "It is another person's payout, and its records mention this number.")
    for statement_id, row, is_in_question in db.execute(_LOOSE_LINES, pattern):
        why = "It has no reference. Without its words, a later statement would count it twice."
        why = "A discrepancy about it is open." if is_in_question else why
        yield KeptItem(f"Row {row} of statement {statement_id}", why, reverse("statement", args=[statement_id]))
    for batch_id, row in db.execute(_WAITING_ROWS, pattern):
        why = "The file has yet to be submitted or discarded."
        yield KeptItem(f"Row {row} of payout file {batch_id}", why, reverse("batch", args=[batch_id]))
    for (partner,) in db.execute(_CALLBACKS, pattern):
        yield KeptItem(f"A callback from {partner}", "It has yet to be applied, or to be purged.")
