"""What a finding's page says of its money, and putting its postings right."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest

from payouts.models import Discrepancy, DiscrepancyOutcome, Posting, PostingKind
from payouts.policy.facts import NotAllowedError
from payouts.reconcile.discrepancies import postings
from payouts.reconcile.discrepancies.debts import with_debts
from payouts.reconcile.discrepancies.forms import LateRecoveryForm
from payouts.reconcile.discrepancies.queries import written_off_in_vain
from payouts.ui.access import acts_on, needs, user_of
from payouts.ui.forms import given_reason
from payouts.ui.lists import ids_in


def money_context(finding: Discrepancy) -> dict[str, Any]:
    history = postings.histories([finding.id])[finding.id]
    recovered = history.total(PostingKind.RECOVERED)
    was_given_up = finding.outcome in (DiscrepancyOutcome.WRITTEN_OFF, DiscrepancyOutcome.RECOVERED, "")
    is_late = history.in_force(PostingKind.WRITTEN_OFF) and recovered < finding.owed_amount
    itself = Discrepancy.objects.filter(id=finding.id)
    return {
        "owed_by": with_debts(itself).values_list("owed_by", flat=True).get(),
        "postings": [(each, history.left_of(each.pk)) for each in history.all],
        "unposted": finding.owed_amount - finding.posted,
        "is_in_vain": finding.posted and written_off_in_vain(itself).exists(),
        "late_form": LateRecoveryForm(discrepancy=finding, recovered=recovered) if was_given_up and is_late else None,
    }


@needs("reconcile")
@acts_on(Discrepancy)
def reverse_posting(request: HttpRequest, target: Discrepancy) -> str | None:
    posting = target.postings.filter(reverses=None, pk__in=ids_in(Posting, request.POST.getlist("seen"))).first()
    if posting is None:
        raise NotAllowedError("Nothing was done. Choose the posting to reverse.")
    left = postings.histories([target.id])[target.id].left_of(posting.pk)
    what = "a recovery" if posting.kind == PostingKind.RECOVERED else "a write-off"
    reversal = postings.reversal(posting, left, posting.day)
    return _propose(request, reversal, f"Reverse {what}", given_reason(request.POST))


@needs("reconcile")
@acts_on(Discrepancy)
def recover_late(request: HttpRequest, target: Discrepancy) -> str | None:
    recovered = postings.histories([target.id])[target.id].total(PostingKind.RECOVERED)
    form = LateRecoveryForm(request.POST, discrepancy=target, recovered=recovered)
    if not form.is_valid():
        problems = (f"{form.fields[name].label}: {' '.join(map(str, why))}" for name, why in form.errors.items())
        raise NotAllowedError(f"Nothing was done. {' '.join(problems)}")
    if request.POST.get("seen") != str(target.postings.count()):
        raise NotAllowedError("Nothing was done. Money has been posted since this page was shown. Look at it again.")
    given = form.cleaned_data
    posting = Posting(finding=target, kind=PostingKind.RECOVERED, amount=given["amount"], day=given["day"])
    return _propose(request, posting, "Record money that came back after a write-off", given["reason"])


def _propose(request: HttpRequest, posting: Posting, title: str, reason: str) -> str | None:
    subject = f"Discrepancy {posting.finding_id}"
    proposal = postings.propose([posting], title=title, subject=subject, reason=reason, user=user_of(request))
    messages.success(request, "Proposed. A second person must approve it." if proposal.is_waiting else "Recorded.")
    return proposal.get_absolute_url() if proposal.is_waiting else None
