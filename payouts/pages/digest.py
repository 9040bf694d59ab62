"""The daily digest. It joins the channel's queue, where a constraint allows one for each of the channel's days."""

from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.urls import reverse

from payouts.base import clock
from payouts.base.calendar import DAY
from payouts.base.periods import moment_in_words
from payouts.models import Alert, AlertDelivery, AlertNews, Channel
from payouts.pages.summary import COMMITTED_WITHIN, AlertList, Summary, summarise

MOST_LINES = 15  # under each heading, since chat services cut a long message short


def queue_digests() -> None:
    """Each begins where the channel's last one ended, so a day on which nothing ran is in the next."""
    now = clock.now()
    for channel in Channel.objects.filter(enabled=True, digest_hour__isnull=False):
        assert channel.digest_hour is not None
        zone = ZoneInfo(channel.digest_zone)
        day = latest_day(now, channel.digest_hour, zone)
        last = channel.deliveries.exclude(day=None).order_by("day").last()
        if last and last.day and last.day >= day:
            continue
        until = now - COMMITTED_WITHIN
        since = (last and last.covers_until) or until - DAY
        summary = summarise(since, until, most=MOST_LINES, kinds=channel.kinds, partners=channel.partners)
        text = "\n".join(_lines(summary, zone))
        digest = AlertDelivery(
            channel=channel, news=AlertNews.DIGEST, day=day, covers_until=until, text=text, due_at=now
        )
        AlertDelivery.objects.bulk_create([digest], ignore_conflicts=True)


def latest_day(now: datetime, hour: int, zone: ZoneInfo) -> date:
    """The last on which the zone's clocks have reached that hour, or have jumped over it."""
    local = now.astimezone(zone)
    return local.date() - timedelta(days=local.hour < hour)


def _lines(summary: Summary, zone: ZoneInfo) -> Iterator[str]:
    yield f"From {moment_in_words(summary.since, zone)} to {moment_in_words(summary.until, zone, with_zone=True)}."
    backlogs = [f"{backlog.name}: {backlog.size:,}" for backlog in summary.backlogs if backlog.size]
    yield from _section("Still waiting", [*summary.stopped, *backlogs])
    yield from _alerts("Open alerts", summary.open_alerts, _who_has)
    yield from _alerts("Alerts that opened", summary.opened, lambda alert: moment_in_words(alert.opened_at, zone))
    yield from _alerts("Alerts that cleared", summary.cleared, lambda alert: f"by {alert.cleared_by or 'itself'}")
    deeds = [f"{deed.what}, by {deed.actor}{f' ({deed.times:,} times)' * (deed.times > 1)}" for deed in summary.deeds]
    yield from _section("Decisions", deeds[-MOST_LINES:], len(deeds) - MOST_LINES)
    yield f"\nSee more: {settings.PUBLIC_URL}{reverse('handover')}?period=24h"


def _who_has(alert: Alert) -> str:
    answer = f"acknowledged by {alert.acknowledged_by}" if alert.acknowledged_at else "not acknowledged"
    return f"{answer}, owned by {alert.owner}" if alert.owner else answer


def _alerts(heading: str, alerts: AlertList, about: Callable[[Alert], str]) -> Iterator[str]:
    return _section(heading, [f"{alert} ({alert.urgency}), {about(alert)}" for alert in alerts.shown], alerts.more)


def _section(heading: str, lines: list[str], more: int = 0) -> Iterator[str]:
    yield f"\n{heading}:" if lines else f"\n{heading}: none."
    yield from (f"- {line}" for line in lines)
    if more > 0:
        yield f"- And {more:,} more."
