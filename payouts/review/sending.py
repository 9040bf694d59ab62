"""Stopping and resuming sends. Checks go on meanwhile."""

from decimal import Decimal
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q

from partners.errors import ErrorCode
from partners.models import Partner
from payouts import clock
from payouts.audit import log as audit
from payouts.dispatch.wallets import WalletKey
from payouts.models import FloatHold, Installation, Payout
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import State
from payouts.review.queues import Total, sums, total
from payouts.wakeups import wake_dispatchers


@transaction.atomic
def set_paused(*, partner: Partner | None, paused: bool, reason: str, user: User) -> None:
    """With no partner, all sending. A partner that was paused by itself stays so when all sending resumes."""
    audit.act_as(user.username)
    switch = (Partner.objects.filter(pk=partner.pk) if partner else Installation.objects).exclude(paused=paused)
    changed = {"changed_at": clock.now()} if partner else {}
    if not switch.update(paused=paused, paused_reason=reason if paused else "", **changed):
        raise NotAllowedError(f"{partner or 'All sending'} {'is already' if paused else 'is not'} paused.")
    audit.record(
        user, f"sending.{'paused' if paused else 'resumed'}", partner.slug if partner else "All partners", reason
    )
    wake_dispatchers()


class DryFloat(NamedTuple):
    hold: FloatHold
    waiting: Total
    refused: Total  # the dead letters that met the empty wallet

    @property
    def shortfall(self) -> Decimal:
        needed = sum(each.amounts.get(self.hold.currency, Decimal()) for each in (self.waiting, self.refused))
        return max(needed - (self.hold.balance or Decimal()), Decimal())


def dry_floats() -> list[DryFloat]:
    floats = []
    for hold in FloatHold.objects.exclude(balance=None).select_related("partner").order_by("id"):
        wallet = Payout.objects.filter(partner=hold.partner, currency=hold.currency, watched=False)
        wallet = wallet.filter(recipient__country=hold.country) if hold.country else wallet
        refused = Q(state=State.DEAD_LETTER, error_code=ErrorCode.INSUFFICIENT_FUNDS)
        floats.append(
            DryFloat(hold, *(total(sums(wallet.filter(each))) for each in (Q(send_at__isnull=False), refused)))
        )
    return floats


@transaction.atomic
def report_top_up(*, hold_id: int, user: User) -> None:
    """The balance is asked for at once. The person's word lifts the hold only where the partner will not say."""
    hold = FloatHold.objects.select_for_update().filter(id=hold_id).first()
    if hold is None:
        raise NotAllowedError("The top-up has already been seen, and sending has resumed.")
    hold.topped_up, hold.check_at, hold.is_asked = True, clock.now(), False
    hold.save()
    audit.record(user, "sending.topped_up", hold.partner_id, str(WalletKey.of(hold)))
    wake_dispatchers()
