from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from django import template
from django.db.models import Q
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from partners.codes import in_decimals
from partners.errors import ErrorCode
from partners.models import Partner
from payouts.approvals import proposals
from payouts.base import clock
from payouts.base.periods import age_in_words
from payouts.base.totals import Total
from payouts.batches.sums import to_pay
from payouts.jobs.heartbeats import stopped_work
from payouts.models import Alert, BreakerState, FloatHold, Installation, Payout
from payouts.models.fields import label
from payouts.policy.states import Severity
from payouts.reconcile.discrepancies import queries as discrepancies
from payouts.review import awaiting_approval
from payouts.review.queues import DEAD_LETTERS, UNSURE
from payouts.ui.access import shown_account, shown_detail, shown_text
from payouts.ui.plots import COLOURS

MOST_COUNTED = 5000  # for the menu, which every page waits for

register = template.Library()
register.filter("label", label)
register.filter("to_pay", to_pay)


@register.filter
def at_key(mapping: Mapping[Any, Any], key: object) -> Any:
    return mapping.get(key, "")


@register.simple_tag
def money(amount: Decimal, currency: str) -> SafeString:
    return format_html('<span class="money">{} <span>{}</span></span>', f"{in_decimals(amount, currency):,f}", currency)


@register.simple_tag
def amounts(total: Total) -> SafeString:
    each = format_html_join(" ", "{}", ([money(amount, currency)] for currency, amount in total.amounts.items()))
    return format_html('<span class="amounts">{}</span>', each)


@register.simple_tag
def state_badge(state: str, words: str = "") -> SafeString:
    return format_html('<span class="badge {}">{}</span>', state, words or label(state))


@register.simple_tag
def code_chip(code: str | None) -> str:
    if not code:
        return ""
    known = ErrorCode(code)
    chip = '<span class="chip" title="{}"><i style="background:{}"></i>{}</span>'
    return format_html(chip, known.meaning, COLOURS[known], label(known))


@register.simple_tag(takes_context=True)
def account(context: template.Context, number: str) -> str:
    return shown_account(context["request"], number)


@register.simple_tag(takes_context=True)
def free_text(context: template.Context, text: str | None) -> str:
    return shown_text(context["request"], text or "")


@register.simple_tag(takes_context=True)
def detail(context: template.Context, text: str) -> str:
    return shown_detail(context["request"], text)


@register.filter
def age(moment: datetime) -> SafeString:
    words = age_in_words(clock.now() - moment)
    local = timezone.localtime(moment)
    return format_html('<time datetime="{}" title="{}">{}</time>', local.isoformat(), f"{local:%F %T %Z}", words)


@register.filter
def starts_with(text: str, start: str) -> bool:
    return text.startswith(start)


@register.simple_tag
def attention() -> dict[str, Any]:
    """What every page shows: how much waits for a person, and what is not being sent."""
    installation = Installation.objects.select_related("waiver__asked_by").get()
    decisions = (
        awaiting_approval.single_decisions().count()
        + awaiting_approval.bulk_actions().count()
        + proposals.waiting().count()
    )
    decisions += awaiting_approval.batches().count() + awaiting_approval.held_payouts().count()
    severities = list(Alert.objects.filter(cleared_at=None).values_list("severity", flat=True))
    return {
        "installation": installation,
        "unsure": _roughly(UNSURE.condition),
        "dead_letters": _roughly(DEAD_LETTERS.condition),
        "discrepancies": discrepancies.open_count(),
        "approvals": decisions + discrepancies.proposed().count() + bool(installation.waiver),
        "alerts": len(severities),
        "pages": severities.count(Severity.PAGE),
        "stopped_work": stopped_work(),
        "stopped": Partner.objects.filter(Q(paused=True) | Q(throttle__breaker=BreakerState.OPEN)),
        "dry": FloatHold.objects.select_related("partner"),
    }


def _roughly(condition: Q) -> int | str:
    count = Payout.objects.filter(condition).values("id")[: MOST_COUNTED + 1].count()
    return count if count <= MOST_COUNTED else f"{MOST_COUNTED:,}+"
