from datetime import timedelta

from django import template
from django.utils.timesince import timesince

from payouts.base import clock

WORTH_TELLING = timedelta(minutes=1)

register = template.Library()


@register.simple_tag
def clock_step() -> str:
    """Such as "20 minutes ahead of". Empty while the database's clock and ours agree."""
    now, behind = clock.now(), clock.state().behind
    if abs(behind) < WORTH_TELLING:
        return ""
    rounded = abs(behind) + WORTH_TELLING / 2
    return f"{timesince(now, now + rounded)} {'ahead of' if behind > timedelta() else 'behind'}"
