"""Decides which statements' fees are to be checked, by comparing what each was checked against with what holds now.

So nothing has to report a change. The modules that hold polars are imported only when there is work.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from hashlib import sha256
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Count, Q, Sum

from partners.models import Partner, Tariff
from payouts.base.calendar import FIRST_DAY, LAST_DAY
from payouts.models import (
    FeeFinding,
    FeeSum,
    Import,
    ImportKind,
    LineSum,
    Recall,
    Statement,
    StatementLine,
    UploadState,
)
from payouts.policy.states import RETURNS, LineKind, LineStatus, TransferOutcome
from payouts.reconcile.fees.amounts import FrozenMeanwhileError
from payouts.reconcile.fees.credits import update_credits
from payouts.reconcile.fees.rate_changes import store_rate_changes

NEAR = timedelta(days=62)  # a fee is seldom booked further than this from its payment

_GONE = "gone"  # the basis of a withdrawn statement
_UNSETTLED = "?"  # after a basis: a transfer that it has only the fee of was still open
# What changes when a line is matched, unmatched or replaced.
_LINE_COUNTS = {
    "lines": Sum("count"),
    "unknown": Sum("count", filter=Q(status=LineStatus.UNKNOWN), default=0),
    "itemised": Sum("count", filter=Q(status=LineStatus.ITEMISED), default=0),
    "top_ups": Sum("count", filter=Q(kind=LineKind.TOP_UP), default=0),
    # These keep their status when they gain or lose a transfer, but that too adds a row to the sums.
    "changes": Count("pk", filter=Q(kind__in=[LineKind.FEE, LineKind.FAILED])),
}


def check_priced_fees(partner: Partner) -> None:
    """As `check_fees`, but it leaves a partner with no tariff to the job, so that its imports cost no more."""
    if _is_priced(partner):
        check_fees(partner)


def check_fees(partner: Partner, *, retry_since: date | None = None) -> None:
    """The caller holds the partner's lock.

    From `retry_since`, it also looks again at the fees of transfers that were still open.
    """
    while True:
        with suppress(FrozenMeanwhileError):
            has_checked = _check_what_is_due(partner, retry_since)
            break
    if has_checked:
        store_rate_changes(partner)
    update_credits(partner, fees_changed=has_checked or retry_since is not None)


def _check_what_is_due(partner: Partner, retry_since: date | None) -> bool:
    tariffs = list(partner.tariffs.all())
    is_gone = Q(state__in=[UploadState.WITHDRAWING, UploadState.WITHDRAWN])
    # Those that count come first, so that a file that is read again keeps its findings.
    known = partner.statements.filter(Q(counts=True) | is_gone).exclude(last_day=None).order_by("-counts", "pk")
    statements = list(known.only("partner", "counts", "first_day", "last_day", "fee_basis"))
    bases = _bases(partner, statements, tariffs)

    def is_due(statement: Statement) -> bool:
        is_retried = retry_since and (statement.last_day or LAST_DAY) >= retry_since
        was = statement.fee_basis if is_retried else statement.fee_basis.removesuffix(_UNSETTLED)
        return was != bases[statement.pk]

    if not (due := list(filter(is_due, statements))):
        return False
    if not _is_priced(partner):
        with_fees = LineSum.objects.filter(Q(kind=LineKind.FEE) | ~Q(fee=0), statement__in=due)
        charging = set(with_fees.values_list("statement", flat=True))
        for statement in (each for each in due if each.pk not in charging):
            _store_sums(statement, [], bases[statement.pk])
    if due := list(filter(is_due, due)):
        _check(partner, due, [each.pk for each in statements if each.counts], tariffs, bases)
    return True


def _is_priced(partner: Partner) -> bool:
    return partner.tariffs.exists() or FeeFinding.objects.filter(finding__partner=partner).exists()


def _bases(partner: Partner, statements: Sequence[Statement], tariffs: Sequence[Tariff]) -> dict[int, str]:
    sums = LineSum.objects.filter(statement__partner=partner).values_list("statement").annotate(**_LINE_COUNTS)
    counts = {id_: rest for id_, *rest in sums}
    terms = [(each.since, f"{each} {each.price} {each.charged_on_failure}") for each in tariffs]
    histories = Import.objects.filter(kind=ImportKind.HISTORY, counts=True).order_by("pk")
    files = [*(each for each in statements if not each.counts), *histories.only("first_day", "last_day")]

    recalled = _recalled_by_statement(partner)

    def basis(statement: Statement) -> str:
        first, last = (statement.first_day or FIRST_DAY) - NEAR, (statement.last_day or LAST_DAY) + NEAR
        # A refund or a return may be on a statement of any later day.
        others = [str(each) for each in files if (each.last_day or first) >= first]
        begun = [words for since, words in terms if since <= last]
        return sha256(repr((counts.get(statement.pk), begun, others, recalled[statement.pk])).encode()).hexdigest()[:20]

    return {each.pk: basis(each) if each.counts else _GONE for each in statements}


def _recalled_by_statement(partner: Partner) -> defaultdict[int, list[UUID]]:
    """The recalled payouts that each shows a return of."""
    recalls = Recall.objects.filter(finding__partner=partner, payout__control__has_key="recalled")
    returns = StatementLine.objects.filter(payout__in=list(recalls.values_list("payout", flat=True)), kind__in=RETURNS)
    found = defaultdict[int, list[UUID]](list)
    for statement_id, payout_id in returns.order_by("payout").values_list("statement", "payout"):
        found[statement_id].append(payout_id)
    return found


def _check(
    partner: Partner, statements: Sequence[Statement], counting: list[int], tariffs: list[Tariff], bases: dict[int, str]
) -> None:
    from payouts.reconcile.fees import charges, findings, pricing, restating

    known = FeeFinding.objects.filter(finding__partner=partner)
    amounts = dict(known.values_list("pk", "finding__amount"))
    # Withdrawing history deletes its payouts' lines, and a check that is cut short may leave a finding with none.
    since = min(each.first_day or FIRST_DAY for each in statements) - NEAR
    touched, waiting = set(known.filter(last_day__gte=since).values_list("pk", flat=True)), []
    for statement in statements:
        sums, its_findings, has_open = [], set[int](), False
        for part in charges.parts_of(statement.pk, counting):
            lines = charges.charged_lines(part)
            transfers = charges.by_transfer(lines)
            records = charges.our_records(partner, transfers)
            priced = pricing.with_allowances(charges.with_records(transfers, records), tariffs)
            sums += pricing.fee_sums(lines.filter(statement_id=statement.pk), priced).to_dicts()
            its_findings |= findings.store_differences(partner, part, priced, tariffs)
            has_open |= TransferOutcome.OPEN in records["outcome"]
        basis = bases[statement.pk] + (_UNSETTLED if has_open else "")
        # It is due until its findings are restated, in case this is cut short.
        _store_sums(statement, sums, "" if its_findings else basis)
        waiting += [Statement(pk=statement.pk, fee_basis=basis)] if its_findings else []
        touched |= its_findings
    restating.restate_findings(touched, tariffs, amounts)
    Statement.objects.bulk_update(waiting, ["fee_basis"])


@transaction.atomic
def _store_sums(statement: Statement, sums: list[dict[str, Any]], basis: str) -> None:
    statement.fee_sums.all().delete()
    FeeSum.objects.bulk_create(FeeSum(statement=statement, **each) for each in sums)
    statement.fee_basis = basis
    statement.save(update_fields=["fee_basis"])
