"""What people see of a float that has run dry, and the one step that they take after topping it up."""

from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet

from partners.errors import ErrorCode
from partners.models import Partner
from partners.profiles import profile_of
from payouts import store
from payouts.audit import log as audit
from payouts.base import clock
from payouts.base.ids import first_id
from payouts.base.totals import Total, total
from payouts.dispatch.floats import WalletKey, payouts_of
from payouts.dispatch.floats.holds import note_top_up
from payouts.jobs.queues import wake_dispatchers
from payouts.models import FloatHold, Payout
from payouts.policy import snapshot
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import State
from payouts.policy.transfer_status import last_active_at
from payouts.review.bulk import ROWS_AT_ONCE
from payouts.review.execute import ActionRequest, perform
from payouts.review.forms import ActionInput
from payouts.review.queues import sums
from payouts.store.duplicates import LikelyDuplicate, likely_duplicates

MAX_RETRIED = 5000  # in one request
RETRIED_WITHIN = timedelta(days=7)


class DryFloat(NamedTuple):
    """A wallet that is held, or whose refused payouts have yet to be dealt with."""

    partner: Partner
    key: WalletKey
    hold: FloatHold | None
    waiting: Total
    refused: Total

    @property
    def owed(self) -> Decimal:
        return sum((each.amounts.get(self.key.currency, Decimal()) for each in (self.waiting, self.refused)), Decimal())

    @property
    def shortfall(self) -> Decimal:
        """Zero where no balance tells."""
        balance = self.hold.balance if self.hold else None
        return Decimal() if balance is None else max(self.owed - balance, Decimal())


class TopUp(NamedTuple):
    was_held: bool
    retried: int
    left: Mapping[str, str]  # by reference, why it is still a dead letter


def dry_floats() -> list[DryFloat]:
    holds = FloatHold.objects.order_by("-id")
    found: list[tuple[str, str, str, FloatHold | None]] = [(*WalletKey.of(each), each) for each in holds]
    corridors = _refused(Payout.objects.all()).values_list("partner", "currency", "recipient__country").distinct()
    if not (found := [(slug, currency, country, None) for slug, currency, country in corridors] + found):
        return []
    partners = Partner.objects.in_bulk({slug for slug, *_ in found}, field_name="slug")
    profiles = {slug: profile_of(partner) for slug, partner in partners.items()}
    wallets = {WalletKey.paying(profiles[slug], currency, country): hold for slug, currency, country, hold in found}
    return [
        DryFloat(
            *(partners[key.partner], key, wallets[key]),
            waiting=total(sums(payouts_of(key).filter(send_at__isnull=False))),
            refused=total(sums(_refused(payouts_of(key)))),
        )
        for key in sorted(wallets)
    ]


def report_top_up(key: WalletKey, user: User) -> TopUp:
    """The refused payouts join the queue first, so that the balance is shared out with them in their old places."""
    refused = _refused(payouts_of(key)).order_by("id").values_list("id", flat=True)
    ids = [str(each) for each in refused[:MAX_RETRIED]] if user.has_perm("payouts.operate") else []
    left: dict[str, str] = {}
    for start in range(0, len(ids), ROWS_AT_ONCE):
        left |= _retry(ids[start : start + ROWS_AT_ONCE], user)
    with transaction.atomic():
        was_held = note_top_up(key, clock.now())
        if not (was_held or ids):
            raise NotAllowedError("The top-up has already been seen, and sending has resumed.")
        audit.record(user, "sending.topped_up", key.partner, str(key))
        wake_dispatchers()
    return TopUp(was_held, len(ids) - len(left), left)


def _refused(payouts: QuerySet[Payout]) -> QuerySet[Payout]:
    return payouts.filter(state=State.DEAD_LETTER, error_code=ErrorCode.INSUFFICIENT_FUNDS, reason=None, watched=False)


def _retry(ids: list[str], user: User) -> dict[str, str]:
    payouts = store.load("WHERE id = ANY($1::uuid[])", ids)
    alike = likely_duplicates(payouts)
    left = {each.reference: doubt for each in payouts if (doubt := _doubt(each, alike.get(each.id)))}
    chosen = [each for each in payouts if each.reference not in left]
    steps = [
        ActionRequest(each.id, "retry", ActionInput(reason="The float was topped up.", seen=each.version_token))
        for each in chosen
    ]
    results = zip(chosen, perform(steps, user), strict=True)
    return left | {each.reference: result.refusal for each, result in results if result.refusal}


def _doubt(payout: snapshot.Payout, alike: LikelyDuplicate | None) -> str:
    """Nobody has looked at each payout, so one that may have been paid another way is left for a person."""
    if payout.control.halted:
        return "Sending it was stopped for another reason too. Read its history first."
    if alike and alike.id > first_id(min(each.opened_at for each in payout.transfers)):
        return "The same amount has since been ordered again for the same account."
    if clock.now() > max(map(last_active_at, payout.transfers)) + RETRIED_WITHIN:
        return f"After {RETRIED_WITHIN.days} days, first see that the recipient was not paid another way."
    return ""
