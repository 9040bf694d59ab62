"""What a channel is told. It names no recipient, account or reference, since a channel has a wider audience."""

from datetime import datetime
from zoneinfo import ZoneInfo

from django.conf import settings

from payouts.alerts import incidents
from payouts.alerts.services import Message, Tone
from payouts.base.periods import day_in_words, moment_in_words
from payouts.models import Alert, AlertDelivery, AlertNews, Installation, SlaSumsState
from payouts.policy.states import Severity
from payouts.ui.masking import mask_accounts

_TITLES: dict[str, str] = {
    AlertNews.OPENED: "{alert} ({urgency})",
    AlertNews.REMINDER: "Reminder: {alert} ({urgency})",
    AlertNews.ACKNOWLEDGED: "Acknowledged: {alert}",
    AlertNews.AGAIN: "Needs someone again: {alert} ({urgency})",
    AlertNews.CLEARED: "Cleared: {alert}",
}
_CALM_TONES: dict[str, Tone] = {AlertNews.ACKNOWLEDGED: "info", AlertNews.CLEARED: "success"}


def message_of(delivery: AlertDelivery) -> Message:
    news = delivery.news
    if (alert := delivery.alert) is None:
        assert delivery.day
        return Message("", news, "info", f"Payout Desk digest for {day_in_words(delivery.day)}", delivery.text)
    incident = f"payoutdesk-{Installation.objects.get().identity.hex[:8]}-{alert.id}"
    tone = _CALM_TONES.get(news, "failure" if alert.severity == Severity.PAGE else "warning")
    title = _TITLES[news].format(alert=alert, urgency=alert.urgency)
    lines = [delivery.text, *_lines_of(alert, is_over=news == AlertNews.CLEARED)]
    return Message(incident, news, tone, title, "\n".join(filter(None, lines)))


def local_time(moment: datetime) -> str:
    return moment_in_words(moment, ZoneInfo(SlaSumsState.objects.get().zone), with_zone=True)


def _lines_of(alert: Alert, *, is_over: bool) -> list[str]:
    count = incidents.payout_count(alert)
    (masked,) = mask_accounts([alert.message])
    return [
        f"When it opened: {masked}" if is_over else masked,
        f"{count:,} payouts{' were affected' if is_over else ' are affected so far'}." if count > 1 else "",
        f"Opened {local_time(alert.opened_at)}.",
        f"Owner: {alert.owner}." if alert.owner else "",
        f"Cleared {local_time(alert.cleared_at)}, by {alert.cleared_by or 'itself'}." if alert.cleared_at else "",
        f"See it: {settings.PUBLIC_URL}{alert.get_absolute_url()}",
        f"Playbook: {settings.PUBLIC_URL}{incidents.playbook_of(alert)}",
    ]
