"""Carries out actions, one or many. Offering and previewing try them the same way, and write nothing."""

import logging
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import msgspec
from django.contrib.auth.models import User
from django.db import transaction

from payouts import store
from payouts.approvals import two_people
from payouts.audit import log as audit
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.jobs.queues import wake_dispatchers
from payouts.models import ApiKey, Approval, ApprovalKind, Attachment, AuditEntry, BulkAction, Decision, PayoutCase
from payouts.models.review import OPEN_DECISION_STATES
from payouts.policy import decide
from payouts.policy.change import Change
from payouts.policy.context import PolicyContext
from payouts.policy.facts import Approve, Fact, NotAllowedError, Propose, Reject, Release
from payouts.policy.snapshot import OpenDecision, Payout, Recipient
from payouts.policy.states import DecisionKind, State
from payouts.review.actions import ACTIONS, already_waits
from payouts.review.forms import ActionInput, PartnerChoiceForm
from payouts.review.holds import Hold
from payouts.store import db
from payouts.store.duplicates import likely_duplicates
from payouts.store.registry import load_registry

log = logging.getLogger(__name__)

BUG = "It hit a bug in Payout Desk. The log has the details."
UNCHECKED = "Its partner cannot be checked, so the evidence is all that there is."
LOOKS_ALIKE = "Another recent payout has the same account and amount. Make sure that this is not the same payment."

# In the order in which observations lock payouts, so that the two cannot deadlock.
_LOCK = "SELECT FROM payouts_payout WHERE id = ANY($1::uuid[]) ORDER BY reference FOR NO KEY UPDATE"


class ActionRequest(NamedTuple):
    payout_id: str
    action: str
    given: ActionInput


class ActionResult(NamedTuple):
    refusal: str = ""
    warning: str = ""
    decision_id: str | None = None


def perform(requests: Sequence[ActionRequest], user: User, bulk: BulkAction | None = None) -> list[ActionResult]:
    """In one transaction, with a result for each. No two requests may be on the same payout."""
    ids = [request.payout_id for request in requests]
    with transaction.atomic():
        db.execute(_LOCK, [ids])
        plan = _Plan(ids, user, load_registry().context, in_bulk=bulk is not None, bulk=bulk)
        results = [plan.add(request) for request in requests]
        plan.write()
    return results


def preview(requests: Sequence[ActionRequest], user: User) -> list[ActionResult]:
    plan = _Plan([request.payout_id for request in requests], user, load_registry().context, in_bulk=True)
    results = [plan.try_out(request) for request in requests]
    sends = any(ACTIONS[request.action].sends for request in requests)
    alike = likely_duplicates([each.payout for each in plan.changes if sends])
    return [
        ActionResult(warning=f"{result.warning} {LOOKS_ALIKE}".strip()) if request.payout_id in alike else result
        for request, result in zip(requests, results, strict=True)
    ]


def offered(payout: Payout, user: User, context: PolicyContext) -> dict[str, list[str]]:
    """The actions that are safe now, each with the partners that it may name."""
    plan, decision = _Plan([payout.id], user, context, in_bulk=False), payout.control.decision
    offers = {}
    for name, action in ACTIONS.items():
        if user.has_perm(f"payouts.{action.permission}") and payout.state in action.offered_in:
            given = ActionInput(seen=payout.version_token, decision=decision.id if decision else "")
            partners = [
                partner
                for partner in (context.settings if action.form is PartnerChoiceForm else [""])
                if not plan.try_out(
                    ActionRequest(payout.id, name, msgspec.structs.replace(given, partner=partner))
                ).refusal
            ]
            if partners:
                offers[name] = partners
    return offers


class _Plan:
    """What some requests would write. Each is tried on the payout as it is stored."""

    def __init__(
        self,
        payout_ids: list[str],
        user: User,
        context: PolicyContext,
        *,
        in_bulk: bool,
        bulk: BulkAction | None = None,
    ) -> None:
        self.user, self.context, self.in_bulk, self.bulk = user, context, in_bulk, bulk
        self.rows = {row[0]: row for row in store.select("WHERE id = ANY($1::uuid[])", [payout_ids])}
        stored = PayoutCase.objects.filter(payout_id__in=payout_ids).select_related("assignee")
        self.stored_cases = {str(case.payout_id): case for case in stored}
        self.approver = two_people.Approver(user)
        self.is_alone = not (
            (bulk and bulk.approval and bulk.approval.takes_two) or two_people.takes_two(ApprovalKind.DECISION, user)
        )
        self.changes: list[Change] = []
        self.decisions: list[Decision] = []
        self.approved: list[str] = []
        self.approvals: list[Approval] = []
        self.cases: list[PayoutCase] = []
        self.entries: list[AuditEntry] = []

    def add(self, request: ActionRequest) -> ActionResult:
        try:
            return self._add(request, store.snapshot_of(self.rows[request.payout_id]))
        except NotAllowedError as error:
            return ActionResult(str(error))
        except Exception as error:
            if db.is_outage(error):
                raise
            log.exception("%s raised", request.action, extra={"payout": request.payout_id})
            return ActionResult(BUG)

    def try_out(self, request: ActionRequest) -> ActionResult:
        """As if the best evidence were given, since it has yet to be asked for."""
        best = msgspec.structs.replace(request.given, written_word=True, replaces_ticket=True)
        return self.add(request._replace(given=best))

    def write(self) -> None:
        Approval.objects.bulk_create(each.approval for each in self.decisions)
        Decision.objects.bulk_create(self.decisions)
        self.approver.approve(*self.approvals)
        if len(store.write(self.changes)) < len(self.changes):
            raise RuntimeError("A locked payout has changed.")
        Decision.objects.filter(id__in=self.approved).update(approved_by=self.user)
        editable = ["assignee", "ticket", "chase_on", "asked_in", "asked_of"]
        PayoutCase.objects.bulk_create(
            self.cases, update_conflicts=True, update_fields=editable, unique_fields=["payout"]
        )
        # Or an old ticket would set the payout aside when it next fails.
        dealt_with = [
            each.payout.id
            for each in self.changes
            if each.before.state is State.DEAD_LETTER and each.payout.control != each.before.control
        ]
        PayoutCase.objects.filter(payout_id__in=dealt_with).update(asked_in=None)
        AuditEntry.objects.bulk_create(self.entries)
        if self.changes:
            wake_dispatchers()

    def _add(self, request: ActionRequest, payout: Payout) -> ActionResult:
        action, given = ACTIONS[request.action], request.given
        if action.of_one_partner and given.partner not in ("", payout.partner):
            raise NotAllowedError("It has moved to another partner.")
        if action.edit:
            case = copy(self.stored_cases.get(payout.id) or PayoutCase(payout_id=payout.id))
            has_ticket = request.action == "wait" and case.waits_on(payout.state, payout.partner)
            warning = already_waits(case) if has_ticket and not self.bulk else ""
            audited_as, detail = action.edit(case, payout, given, self.user)
            self.cases.append(case)
            self.entries.append(audit.entry(self.user, audited_as, payout.reference, detail, payout.id))
            return ActionResult(warning=warning)
        if action.decision:
            return self._propose(payout, action.decision, given)
        assert action.fact
        fact = action.fact(self.user.username, msgspec.structs.replace(given, reason=self._noted(given.reason)))
        approval = self._awaited(payout, fact)
        if approval and isinstance(fact, Reject):
            is_own, is_agreed = approval.asked_by_id == self.user.pk, fact.decision_id in self._agreed_in_bulk
            fact, approval = msgspec.structs.replace(fact, is_own=is_own, is_agreed=is_agreed), None
        if approval and (refusal := self.approver.refusal(approval)):
            raise NotAllowedError(refusal)
        about_hold = self._about_hold(payout, given) if isinstance(fact, Release) and self.in_bulk else ""
        self._decide(payout, fact)
        if approval:
            self.approvals.append(approval)
        if isinstance(fact, Approve):
            self.approved.append(fact.decision_id)
        return ActionResult(warning=about_hold)

    def _about_hold(self, payout: Payout, given: ActionInput) -> str:
        """For the preview. The approver must have read there whatever is now wrong with its key."""
        hold = Hold.of(payout, self._keys)
        if self.bulk and hold.warning not in given.seen_warning:
            raise NotAllowedError(f"{hold.warning} The preview did not say so.")
        return "" if self.bulk else str(hold)

    def _propose(self, payout: Payout, kind: DecisionKind, given: ActionInput) -> ActionResult:
        now = clock.now()
        decision = OpenDecision(
            id=new_id(now),
            kind=kind,
            proposed_by=self.user.username,
            reason=given.reason,
            written_word=given.written_word,
            partner_reference=given.partner_reference,
            recipient=given.recipient,
            code=given.code,
        )
        note = self._noted(given.reason) if self.bulk else describe_input(given, payout.recipient)
        self._decide(
            payout, Propose(decision, self.is_alone, given.transfer, self.in_bulk, reason=note, seen=given.seen)
        )
        self.decisions.append(
            Decision(
                id=decision.id,
                payout_id=payout.id,
                kind=kind,
                reason=given.reason,
                evidence=given.evidence,
                attachment_id=given.attachment,
                written_word=given.written_word,
                partner_reference=given.partner_reference,
                old_recipient=msgspec.to_builtins(payout.recipient) if given.recipient else None,
                new_recipient=msgspec.to_builtins(given.recipient),
                bulk=self.bulk,
                proposed_by=self.user,
                proposed_at=now,
                approval=two_people.unsaved_approval(ApprovalKind.DECISION, self.user, takes_two=not self.is_alone),
            )
        )
        can_check = self.context.can_check(payout.transfers)
        return ActionResult(warning="" if can_check or self.bulk else UNCHECKED, decision_id=decision.id)

    def _decide(self, payout: Payout, fact: Fact) -> None:
        self.changes.append(decide(payout, [fact], self.context, clock.now()))

    def _noted(self, reason: str) -> str:
        return f"{reason} ({self.bulk})".strip() if self.bulk else reason

    def _awaited(self, payout: Payout, fact: Fact) -> Approval | None:
        """What the fact answers. Where that is no longer open, the policy says so."""
        if isinstance(fact, Release) and payout.control.hold:
            return self._of_held_payouts.get(payout.id)
        decision = payout.control.decision
        if isinstance(fact, Approve | Reject) and decision and decision.id == fact.decision_id:
            return self._of_decisions.get(decision.id)
        return None

    @cached_property
    def _of_decisions(self) -> dict[str, Approval]:
        found = Decision.objects.filter(payout_id__in=list(self.rows), state__in=OPEN_DECISION_STATES)
        return {str(each.id): each.approval for each in found.select_related("approval")}

    @cached_property
    def _agreed_in_bulk(self) -> set[str]:
        found = Decision.objects.filter(id__in=list(self._of_decisions), bulk__approved_by__isnull=False)
        return set(map(str, found.values_list("id", flat=True)))

    @cached_property
    def _keys(self) -> dict[int, ApiKey]:
        return ApiKey.objects.in_bulk()

    @cached_property
    def _of_held_payouts(self) -> dict[str, Approval]:
        found = Approval.objects.filter(payout_id__in=list(self.rows), approved_by=None)
        return {str(each.payout_id): each for each in found}


def describe_input(given: ActionInput, recipient: Recipient | None = None) -> str:
    """All that was given for a decision, for the audit log."""
    lines = [
        given.reason,
        given.evidence and f"Evidence: {given.evidence}",
        given.written_word and "This is the partner's written word.",
        given.partner_reference and f"Reference: {given.partner_reference}",
        given.recipient and recipient and f"From {_details(recipient)} to {_details(given.recipient)}",
        _attachment_line(given.attachment),
    ]
    return "\n".join(line for line in lines if isinstance(line, str) and line)


def _details(recipient: Recipient) -> str:
    details = [f"{name}={value}" for name, value in recipient.details.items()]
    return " ".join(filter(None, [recipient.name, recipient.account, recipient.provider, *details]))


def _attachment_line(attachment_id: str | None) -> str:
    """For the audit log, which thus pins the file's content."""
    if attachment_id is None:
        return ""
    attachment = Attachment.objects.get(id=attachment_id)
    return f"File: {attachment.name} (SHA-256 {attachment.sha256})"
