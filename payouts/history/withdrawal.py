"""Withdrawing a load of history: the payouts that it added go, and the others lose what it had said of them."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from payouts import models, store
from payouts.base import clock
from payouts.base.progress import StageReporter
from payouts.history import statement_lines
from payouts.models import Discrepancy, HistoryLoad, HistoryMark, Import, Payout, StatementLine
from payouts.models.uploads import UploadState
from payouts.policy import decide
from payouts.policy.facts import WithdrawHistory
from payouts.policy.states import HistoryMarkKind
from payouts.reconcile.locks import partner_locked
from payouts.sla.rollup import count_a_batch
from payouts.store import db
from payouts.store.registry import load_registry

PAYOUTS_AT_ONCE = 1000
MAX_STAYED_NAMED = 20

_BY_INDEX = "SET LOCAL enable_seqscan = off"  # whatever stale statistics say of tables that have just filled
_LOCK = "SELECT FROM payouts_payout WHERE id = ANY($1::uuid[]) ORDER BY reference FOR NO KEY UPDATE"
# They are checks that told nothing, or the load could not be withdrawn.
_DELETE_CALLS = """
    DELETE FROM payouts_call AS c USING payouts_transfer AS t
    WHERE c.payout_id = ANY($1::uuid[]) AND (t.payout_id, t.number) = (c.payout_id, c.transfer_number)
        AND t.loaded_by = $2
"""
# Every table that may still name such a payout.
_OWN_ROWS = (
    *(models.Event, models.SearchTerm, models.Transfer, models.AlertPayout, models.BulkRow, models.MatchSuggestion),
    *(models.HistoryMark, models.FeeLine),
)
_DELETE_FROM = "{0}_gone AS (DELETE FROM {0} WHERE payout_id = ANY($1::uuid[]))"
_DELETE = f"""
    WITH {", ".join(_DELETE_FROM.format(each._meta.db_table) for each in _OWN_ROWS)},
    uncounted AS (INSERT INTO payouts_uncounted (payout_id) SELECT unnest($1::uuid[])),
    alerts AS (UPDATE payouts_alert SET payout_id = NULL WHERE payout_id = ANY($1::uuid[]))
    DELETE FROM payouts_payout WHERE id = ANY($1::uuid[])
"""


def obstacle_to_withdrawing(upload: Import) -> str:
    if (record := HistoryLoad.objects.filter(upload=upload).first()) is None:
        return ""
    later = HistoryLoad.objects.filter(rests_on__contains=[upload.pk]).exclude(upload__state=UploadState.WITHDRAWN)
    if last := later.select_related("upload").order_by("upload").last():
        return f"{last.upload} ({last.upload.name}) has some of the same payouts. Withdraw that one first."
    if signed := _sign_offs(upload, record).order_by("month").first():
        return f"{signed.month:%B %Y} has since been signed off for {signed.partner} in {signed.currency}."
    for sentence, rows, payout in _reliances(upload):
        is_ours = Q(**{f"{payout}__loaded_by": upload.pk}) | Q(**{f"{payout}__in": _changed(upload)})
        if reference := rows.filter(is_ours).values_list(f"{payout}__reference", flat=True)[:1]:
            return sentence.format(f"“{reference[0]}”")
    return ""


def withdraw(upload: Import, progress: StageReporter) -> None:
    if (record := HistoryLoad.objects.filter(upload=upload).first()) is None:
        return
    partners = sorted(record.currencies)
    progress.begin("Removing its payouts", until=90)
    with ExitStack() as locks:
        for partner in partners:  # or a statement could be matched to a payout as it goes
            locks.enter_context(partner_locked(partner, wait_seconds=float("inf")))
        added = Payout.objects.filter(watched=True, loaded_by=upload.pk)
        done, total = 0, added.count() + _changed(upload).count()
        for payouts, remove in ((Payout.objects.filter(id__in=_changed(upload)), _take_back), (added, _delete)):
            for ids in _in_batches(payouts):
                with transaction.atomic():
                    db.execute(_BY_INDEX)
                    remove(upload, partners, _lock_free_ones(upload, ids))
                count_a_batch()
                done += len(ids)
                progress.reach(done / total)
    _note_what_stayed(upload)


def _note_what_stayed(upload: Import) -> None:
    """For its page. It is saved as the withdrawal ends."""
    added = Payout.objects.filter(watched=True, loaded_by=upload.pk).values_list("reference", "id")
    stayed = added.union(Payout.objects.filter(id__in=_changed(upload)).values_list("reference", "id"))
    named = [(reference, str(id_)) for reference, id_ in stayed.order_by("reference")[:MAX_STAYED_NAMED]]
    if named:
        upload.summary["stayed"] = {"count": stayed.count(), "named": named}


def _changed(upload: Import) -> QuerySet[HistoryMark, Any]:
    return HistoryMark.objects.filter(load=upload.pk, kind=HistoryMarkKind.CHANGED).values("payout_id")


def _sign_offs(upload: Import, record: HistoryLoad) -> QuerySet[models.SignOff]:
    theirs = Q(pk=None)
    for partner, currencies in record.currencies.items():
        theirs |= Q(partner=partner, currency__in=currencies)
    since = {"month__gte": upload.first_day.replace(day=1)} if upload.first_day else {}
    return models.SignOff.objects.filter(theirs, signed_at__gte=upload.uploaded_at, **since)


def _reliances(upload: Import) -> list[tuple[str, QuerySet[Any], str]]:
    """Each kind of thing that may rest on one payout: a sentence, its rows, and their way to the payout."""
    answered = HistoryMark.objects.filter(load=upload.pk, kind=HistoryMarkKind.ANSWERED)
    since = upload.uploaded_at
    acts = models.AuditEntry.objects.filter(at__gte=since, payout__isnull=False).exclude(actor="")
    proposed = Discrepancy.objects.filter(closed_at=None, outcome__gt="")
    by_hand = models.DiscrepancyNote.objects.filter(
        action="matched", discrepancy__statement=OuterRef("statement"), discrepancy__line_number=OuterRef("number")
    )
    matched = StatementLine.objects.filter(Exists(by_hand.filter(at__gte=since)))
    claimed = models.ClaimItem.objects.all()
    posted = models.Posting.objects.filter(posted_at__gte=since)
    return [
        ("The partner, or your sender, has told us of {} since. That evidence would be lost.", answered, "payout"),
        ("Money has been recovered or written off for {}.", posted, "finding__payout"),
        ("Money has been recovered or written off for the fee on {}.", posted, "finding__fee_lines__payout"),
        ("{} is in a claim.", claimed, "finding__payout"),
        ("The fee on {} is in a claim.", claimed, "finding__fee_lines__payout"),
        ("Someone has matched a statement's line to {}.", matched, "payout"),
        ("Someone has proposed to match a statement's line to {}.", proposed, "match_payout"),
        ("Someone has named {} as the replacement of a recalled payout.", models.Recall.objects.all(), "replacement"),
        (
            "The personal data of {} has been erased, and loading the file again would bring it back.",
            acts.filter(action="personal_data.payout_erased"),
            "payout",
        ),
        ("Someone has worked on {}, or on a discrepancy of it.", acts, "payout"),
    ]


def _in_batches(payouts: QuerySet[Payout]) -> Iterator[list[UUID]]:
    ids, after = payouts.order_by("id").values_list("id", flat=True), UUID(int=0)
    while batch := list(ids.filter(id__gt=after)[:PAYOUTS_AT_ONCE]):
        yield batch
        after = batch[-1]


def _lock_free_ones(upload: Import, ids: list[UUID]) -> list[UUID]:
    """Something may have come to rest on a payout since the withdrawal was asked for. That one stays as it is."""
    db.execute(_LOCK, [ids])
    kept = set[UUID]()
    for _, rows, payout in _reliances(upload):
        between = {f"{payout}__gte": ids[0], f"{payout}__lte": ids[-1]}
        kept.update(rows.filter(**between).values_list(payout, flat=True))
    return [each for each in ids if each not in kept]


def _delete(upload: Import, partners: list[str], ids: list[UUID]) -> None:
    for partner in partners:
        statement_lines.release(partner, StatementLine.objects.filter(payout__in=ids))
    statement_lines.release_statuses(models.ReportedStatus.objects.filter(payout__in=ids))
    findings = Discrepancy.objects.filter(payout__in=ids)
    # The ledger's are about a reference, and people may have worked on one before its payout came.
    has_notes = Exists(models.DiscrepancyNote.objects.filter(discrepancy=OuterRef("pk")))
    is_older = Q(opened_at__lt=upload.uploaded_at)
    findings.filter(is_older | has_notes, ledger_reference__gt="").update(payout=None, partner=None)
    findings.delete()
    db.execute(_DELETE_CALLS, [ids, upload.pk])
    db.execute(_DELETE, [ids])


def _take_back(upload: Import, partners: list[str], ids: list[UUID]) -> None:
    added = models.Transfer.objects.filter(
        payout=OuterRef("payout"), number=OuterRef("transfer_number"), loaded_by=upload.pk
    )
    for partner in partners:
        statement_lines.release(partner, StatementLine.objects.filter(Exists(added), payout__in=ids))
        statement_lines.apply_again(partner, ids)
    statement_lines.release_statuses(models.ReportedStatus.objects.filter(Exists(added), payout__in=ids))
    for model in (Discrepancy, models.MatchSuggestion, models.FeeLine):
        model.objects.filter(Exists(added), payout__in=ids).delete()
    db.execute(_DELETE_CALLS, [ids, upload.pk])
    context, now = load_registry().context, clock.now()
    payouts = store.load("WHERE id = ANY($1::uuid[])", ids)
    store.write([decide(each, [WithdrawHistory(upload.pk)], context, now) for each in payouts])
    HistoryMark.objects.filter(load=upload.pk, payout__in=ids).delete()
