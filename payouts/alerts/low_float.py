"""Alerts before a wallet runs dry, and when its balance cannot be read."""

from collections.abc import Mapping
from datetime import timedelta

from partners.codes import money_words
from partners.profiles import Profile
from payouts.alerts.incidents import QUIET_FOR, Condition, is_relapse, keep_open
from payouts.base import clock
from payouts.base.periods import rough_duration
from payouts.dispatch.floats.positions import STALE_AFTER, Position, positions
from payouts.dispatch.floats.wallets import ask_soon
from payouts.models import Alert, Balance
from payouts.policy.change import alert_key
from payouts.policy.states import AlertKind

MARGIN = 1.5  # to clear, the money must last this many times the warning
CONFIRM_WITHIN = timedelta(minutes=2)  # then the alert opens without a new balance
ASK_WHILE_LOW = timedelta(minutes=1)


def check_floats(profiles: Mapping[str, Profile]) -> None:
    judges = {AlertKind.LOW_FLOAT: _is_low, AlertKind.UNREAD_BALANCE: _is_unread}
    opened = {alert.key: alert for alert in Alert.objects.filter(kind__in=judges, cleared_at=None)}
    conditions = []
    for position in positions(profiles):
        if not (position.balance and position.can_be_read):
            continue
        slug, about = position.key.partner, f"{position.key.currency}{position.key.country}"
        for kind, judge in judges.items():
            alert = opened.get(alert_key(kind, slug, about))
            if judge(position, position.balance, alert):
                level = int(kind is AlertKind.LOW_FLOAT and bool(position.shortfall))  # worse than soon to be short
                if alert and alert.level >= level:
                    conditions.append(Condition(kind, slug, alert.message, about, level=alert.level))
                else:
                    conditions.append(Condition(kind, slug, _message(kind, position), about, level=level))
    keep_open(judges, conditions)


def _is_low(position: Position, balance: Balance, alert: Alert | None) -> bool:
    """The alert changes only on a balance that was asked for after things first looked different."""
    if alert:
        looks_low = position.is_held or not position.is_known or position.is_low(MARGIN)
    else:
        looks_low = position.is_low() and not position.is_held  # that has an alert of its own
    now, stored = clock.now(), Balance.objects.filter(id=balance.id)
    if alert and balance.amount_at and balance.amount_at == balance.asked_at:
        ask_soon([position.key], balance.amount_at + ASK_WHILE_LOW)
    if looks_low != bool(alert):
        if balance.turned_at is None:
            stored.update(turned_at=now)
            ask_soon([position.key])
            return bool(alert)
        calm_until = balance.turned_at + (QUIET_FOR if alert and is_relapse(alert) else timedelta())
        is_confirmed = balance.amount_at is not None and balance.amount_at >= calm_until
        if not (is_confirmed or (looks_low and now > balance.turned_at + CONFIRM_WITHIN)):
            return bool(alert)
    if balance.turned_at:
        stored.update(turned_at=None)
    return looks_low


def _is_unread(position: Position, balance: Balance, alert: Alert | None) -> bool:
    """A wallet that nobody uses calls nobody. Nor does a restart, before the partner has been asked again."""
    now = clock.now()
    if position.is_known or not position.warning:
        return False
    is_failing = balance.answer_at != balance.amount_at or now - balance.due_at > STALE_AFTER
    is_in_use = bool(position.owed or position.hourly)
    return bool(alert) or (is_in_use and is_failing and now - balance.created_at > STALE_AFTER)


def _message(kind: AlertKind, position: Position) -> str:
    key = position.key
    if kind is AlertKind.UNREAD_BALANCE:
        return (
            f"The balance of {key} has not been read for {rough_duration(STALE_AFTER)} or more, and may be running out."
        )
    if position.shortfall or position.lasts is None:
        short, owed = (money_words(amount, key.currency) for amount in (position.shortfall, position.owed))
        return f"The balance of {key} is {short} short of the {owed} that is queued."
    rate = money_words(position.hourly, key.currency)
    return f"At {rate} an hour, the balance of {key} will be gone in {rough_duration(position.lasts)}."
