"""Whether a report's rejections may fail payouts. Callers then refund or resend, so one person is not enough."""

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Sum

from partners.codes import money_words
from payouts.approvals import proposals, two_people
from payouts.approvals.proposals import FieldChange
from payouts.jobs.scheduler import Job
from payouts.models import (
    ApprovalKind,
    Payout,
    Proposal,
    ProposalKind,
    RejectedFile,
    ReportedStatus,
    Statement,
    UploadState,
)
from payouts.models.review import CALLED_OFF, NOT_CONFIRMED
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import StatusResult

_UNCONFIRMED = (*NOT_CONFIRMED, *CALLED_OFF)


def takes_two(report: Statement) -> bool:
    """Two people approved its source. But one can save a mapping, so that counts once a report of it was approved."""
    if not two_people.takes_two(ApprovalKind.CONTROL, None):
        return False
    if not report.is_fetched or report.replaces_id or report.is_vouched_for:
        return True
    read_alike = report.partner.statements.filter(is_trusted=True, mapping=report.mapping).exclude(pk=report.pk)
    return report.mapping is not None and not read_alike.exists()


def unapproved(report: Statement) -> QuerySet[ReportedStatus]:
    return report.statuses.filter(result=StatusResult.UNAPPROVED)


def awaiting_approval() -> QuerySet[Statement]:
    waiting = ReportedStatus.objects.filter(result=StatusResult.UNAPPROVED)
    return Statement.objects.filter(Exists(waiting.filter(statement=OuterRef("pk"))), counts=True, is_trusted=False)


def unanswered_files() -> QuerySet[RejectedFile]:
    is_open = Q(bulk=None) | Q(bulk__state__in=_UNCONFIRMED)
    return RejectedFile.objects.filter(is_open, dismissed_by="", statement__counts=True)


def waits_in_words(report: Statement) -> list[str]:
    """What in it needs people."""
    said = [
        f"It rejects the whole of {each}. Say which payouts that held."
        for each in unanswered_files().filter(statement=report)
    ]
    if unapproved(report).exists():
        said.append("Its rejections fail no payout until one person has vouched for it and another has approved.")
    return said


def waiting_proposal(report: Statement) -> Proposal | None:
    return proposals.waiting().filter(kind=ProposalKind.REPORT, subject=str(report)).first()


def propose(report: Statement, *, reason: str, user: User) -> Proposal:
    payouts = Payout.objects.filter(id__in=unapproved(report).values("payout"))
    sums = list(payouts.values_list("currency").annotate(Count("id"), Sum("amount")).order_by("currency"))
    if not (report.counts and sums) or report.is_trusted:
        raise NotAllowedError("No rejection in this report waits for approval.")
    changes = [
        FieldChange(f"{count:,} payout{'s' * (count > 1)} of {money_words(value, currency)}", "Open", "Rejected")
        for currency, count, value in sums
    ]
    if report.mapping:
        from payouts.reconcile.formats.table.layouts import StatementLayout

        mapping = StatementLayout.from_settings(report.mapping).description()
        changes.append(FieldChange("Its mapping, with which fetched reports then need no approval", "", mapping))
    return proposals.propose(
        kind=ProposalKind.REPORT,
        subject=str(report),
        title=f"Apply the rejections in {report.name}, of {report.partner}",
        changes=changes,
        payload={"report": report.pk},
        reason=reason,
        user=user,
        apply=apply_proposal,
    )


@transaction.atomic
def apply_proposal(proposal: Proposal) -> None:
    """A job then takes it through the last step of an import again."""
    report = Statement.objects.select_for_update().get(pk=proposal.payload["report"])
    if not report.counts:
        raise NotAllowedError("The report has been withdrawn.")
    report.is_trusted, report.state, report.preview = True, UploadState.IMPORTING, None
    report.is_preview_due = False
    report.save(update_fields=["is_trusted", "state", "preview", "is_preview_due"])
    unapproved(report).update(result=StatusResult.NEW)
    Job.PROCESS_STATEMENTS.request()
