"""One person asks, and another approves. Every use goes through `ask` and `Approver`."""

from collections.abc import Iterable, Sequence

from django.contrib.auth.models import User
from django.db import transaction

from payouts.approvals import people
from payouts.approvals.people import APPROVAL_RULES, ApprovalRule
from payouts.audit import log as audit
from payouts.base import clock
from payouts.base.periods import moment_in_words
from payouts.models import Approval, ApprovalKind, Installation
from payouts.policy.facts import NotAllowedError

MAX_NAMED = 4
AUDIT_SUBJECT = "Two-person approval"


def is_on() -> bool:
    return Installation.objects.values_list("two_people", flat=True).get()


def takes_two(kind: ApprovalKind, asker: User | None) -> bool:
    """If it were asked now."""
    if not is_on():
        return False
    if asker is None:
        return people.head_count() > 1
    return not APPROVAL_RULES[kind].spares_the_only_person or people.has_second_person(asker)


def ask(kind: ApprovalKind, asker: User | None) -> Approval:
    """Unless the result `takes_two`, the caller may go ahead."""
    approval = unsaved_approval(kind, asker, takes_two=takes_two(kind, asker))
    approval.save()
    return approval


def unsaved_approval(
    kind: ApprovalKind, asker: User | None, *, takes_two: bool, payout_id: str | None = None
) -> Approval:
    """For a caller that asks for many at once."""
    return Approval(kind=kind, asked_by=asker, asked_at=clock.now(), takes_two=takes_two, payout_id=payout_id)


def lacks_an_asker(approval: Approval) -> bool:
    """Any one person may be the one who ran the command, so it takes two on the desk."""
    is_unnamed = approval.kind == ApprovalKind.PAYOUT_FILE and approval.asked_by_id is None
    return is_unnamed and (approval.takes_two or takes_two(ApprovalKind.PAYOUT_FILE, None))


def become_asker(approval: Approval, user: User) -> None:
    """The user becomes the asker of what nobody had asked for by name."""
    approvers = set(people.others_who_may(APPROVAL_RULES[ApprovalKind(approval.kind)].approvers, None))
    if approvers == {user} and not approval.asked_by_id:
        raise NotAllowedError("You are the only approver. Have an operator put their name to it, and then approve it.")
    if not Approval.objects.filter(pk=approval.pk, asked_by=None, approved_by=None).update(asked_by=user):
        raise NotAllowedError("Someone has already put their name to it.")


def who_can_approve(approval: Approval) -> str:
    """In words. Where nobody can, it says how to go on."""
    rule, asker = APPROVAL_RULES[ApprovalKind(approval.kind)], approval.asked_by
    approvers, stand_ins = ({*people.others_who_may(each, None)} - {asker} for each in (rule.approvers, rule.stand_ins))
    found = approvers or stand_ins
    if found:
        *names, last = sorted(person.username for person in found)
        if len(names) >= MAX_NAMED:
            return f"It waits for a second person: {rule.who}."
        return f"It waits for a second person: {' or '.join(filter(None, [', '.join(names), last]))}."
    if approval.kind == ApprovalKind.HELD_PAYOUT:  # it cannot be withdrawn, and asked for again
        return f"It waits for a second person: {rule.who}. There is no other yet. Give a colleague that role."
    if rule.spares_the_only_person and asker and (last_gone := people.recent_departures(asker).last()):
        until = moment_in_words(last_gone.at + people.STILL_COUNTS_FOR)
        return (
            f"It waits for a second person, and there is none. {last_gone.name} lost access lately, and counts as "
            f"one until {until}. Give them access again, ask again after that, or add someone by running "
            "“payoutdesk createsuperuser” on the server."
        )
    return (
        f"It waits for a second person: {rule.who}. There is none yet. Add one or, if you work alone, withdraw this, "
        "switch approval off under Approvals, and ask again."
    )


class Approver:
    """Someone who would approve. It remembers what it looks up, so make one for each request or transaction."""

    def __init__(self, user: User) -> None:
        self.user = user
        self._would_take_two: dict[tuple[str, int | None], bool] = {}

    def has_the_role(self, approval: Approval) -> bool:
        rule = APPROVAL_RULES[ApprovalKind(approval.kind)]
        if self._may(rule.approvers) or (self._may(rule.unaided) and not self._takes_two(approval)):
            return True
        return self._may(rule.stand_ins) and not people.others_who_may(rule.approvers, approval.asked_by)

    def refusal(self, approval: Approval) -> str:
        """Empty if they may approve it."""
        rule = APPROVAL_RULES[ApprovalKind(approval.kind)]
        if approval.approved_by_id:
            return "It is already approved."
        if not self.has_the_role(approval):
            return f"Only {rule.who} can approve this."
        return self._why_not_second(approval, rule) if self._takes_two(approval) else ""

    def approve(self, *approvals: Approval) -> None:
        """Call it in the transaction that carries them out."""
        for approval in approvals:
            if refusal := self.refusal(approval):
                raise NotAllowedError(refusal)
        of_two = [each for each in approvals if self._takes_two(each)]
        self._sign(of_two, takes_two=True)
        self._sign([each for each in approvals if not self._takes_two(each)], takes_two=False)

    def _why_not_second(self, approval: Approval, rule: ApprovalRule) -> str:
        if lacks_an_asker(approval):
            return "Nobody has put their name to this file yet. One person does that, and another approves it."
        if approval.asked_by_id == self.user.pk:
            return f"Nobody approves their own {rule.noun}."
        return ""

    def _takes_two(self, approval: Approval) -> bool:
        """Switching approval off frees nothing that waits. Switching it on holds whatever is not approved yet."""
        key = approval.kind, approval.asked_by_id
        if not approval.takes_two and key not in self._would_take_two:
            self._would_take_two[key] = takes_two(ApprovalKind(approval.kind), approval.asked_by)
        return approval.takes_two or self._would_take_two[key]

    def _sign(self, approvals: Sequence[Approval], *, takes_two: bool) -> None:
        waiting = Approval.objects.filter(pk__in=[each.pk for each in approvals], approved_by=None)
        if waiting.update(approved_by=self.user, takes_two=takes_two) < len(approvals):
            raise NotAllowedError("It is already approved.")

    def _may(self, permissions: Iterable[str]) -> bool:
        return any(self.user.has_perm(f"payouts.{permission}") for permission in permissions)


# The switch that lets an installation with one operator do without a second person's approval.


@transaction.atomic
def ask_to_switch_off(*, reason: str, user: User) -> None:
    installation = Installation.objects.select_for_update().get()
    if not installation.two_people or installation.waiver:
        raise NotAllowedError("It is already off, or about to be.")
    approval = ask(ApprovalKind.SWITCHING_OFF, user)
    if approval.takes_two:
        _set_switch(two_people=True, waiver=approval, reason=reason)
        audit.record(user, "two_people.asked_to_switch_off", AUDIT_SUBJECT, reason)
    else:
        _set_switch(two_people=False)
        audit.record(user, "two_people.switched_off", AUDIT_SUBJECT, f"{reason}\nThere was no second person.")


@transaction.atomic
def agree_to_switch_off(*, user: User) -> None:
    installation = Installation.objects.select_for_update().get()
    if (waiver := installation.waiver) is None:
        raise NotAllowedError("Nobody is asking to switch it off.")
    Approver(user).approve(waiver)
    _set_switch(two_people=False)
    audit.record(
        user, "two_people.switched_off", AUDIT_SUBJECT, f"{installation.waiver_reason}\nAsked by {waiver.asked_by}."
    )


@transaction.atomic
def keep_on(*, user: User) -> None:
    """The safe way takes one person."""
    installation = Installation.objects.select_for_update().get()
    if installation.two_people and not installation.waiver:
        raise NotAllowedError("It is already on.")
    _set_switch(two_people=True)
    audit.record(user, f"two_people.{'kept' if installation.two_people else 'switched'}_on", AUDIT_SUBJECT)


def _set_switch(*, two_people: bool, waiver: Approval | None = None, reason: str = "") -> None:
    Installation.objects.update(two_people=two_people, waiver=waiver, waiver_reason=reason)
