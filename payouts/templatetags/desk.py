from datetime import datetime
from decimal import Decimal
from typing import Any

from django import template
from django.db.models import Q
from django.utils.html import format_html
from django.utils.safestring import SafeString

from partners.errors import ErrorCode
from partners.models import Partner
from payouts import clock
from payouts.models import Alert, Breaker, Decision, FloatHold, Payout
from payouts.models.fields import label
from payouts.policy.states import DecisionState, State
from payouts.review.filters import IN_QUESTION
from payouts.sla.chart import COLOURS

register = template.Library()
register.filter("label", label)

UNMASKED_CHARACTERS = 3
_UNITS = [("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)]


@register.simple_tag
def money(amount: Decimal, currency: str) -> SafeString:
    return format_html('<span class="money">{} <span>{}</span></span>', f"{amount:,f}", currency)


@register.simple_tag
def state_badge(state: str) -> SafeString:
    return format_html('<span class="badge {}">{}</span>', state, label(state))


@register.simple_tag
def code_chip(code: str | None) -> str:
    if not code:
        return ""
    known = ErrorCode(code)
    chip = '<span class="chip" title="{}"><i style="background:{}"></i>{}</span>'
    return format_html(chip, known.meaning, COLOURS[known], label(known))


@register.simple_tag(takes_context=True)
def account(context: template.Context, number: str) -> str:
    if context["request"].user.has_perm("payouts.view_account"):
        return number
    return f"•••{number[-UNMASKED_CHARACTERS:]}" if len(number) > 2 * UNMASKED_CHARACTERS else "•••"


@register.filter
def relative(moment: datetime) -> SafeString:
    seconds = (moment - clock.now()).total_seconds()
    span = next((f"{int(abs(seconds) // size)} {unit}" for unit, size in _UNITS if abs(seconds) >= size), None)
    words = "now" if span is None else f"in {span}" if seconds > 0 else f"{span} ago"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), f"{moment:%F %T} UTC", words)


@register.simple_tag
def attention() -> dict[str, Any]:
    """What every page shows: how much waits for a person, and which partners are not being sent to."""
    return {
        "unsure": Payout.objects.filter(IN_QUESTION).count(),
        "dead_letters": Payout.objects.filter(state=State.DEAD_LETTER).count(),
        "approvals": Decision.objects.filter(state=DecisionState.PROPOSED).count(),
        "alerts": Alert.objects.filter(cleared_at=None).count(),
        "stopped": Partner.objects.filter(Q(paused=True) | Q(gate__breaker=Breaker.OPEN)),
        "dry": FloatHold.objects.exclude(balance=None).select_related("partner"),
    }
