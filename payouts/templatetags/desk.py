"""Our templates' tags and filters. What every row of a list repeats is a tag, which is quicker than a component."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache
from html import escape
from typing import Any

from django import template
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from lucide.templatetags.lucide import lucide

from partners.codes import country_name, currency_name, in_decimals
from partners.errors import ErrorCode
from partners.models import Partner
from payouts.approvals.two_people import who_can_approve
from payouts.base import clock
from payouts.base.networks import network_name
from payouts.base.periods import age_in_words, day_in_words, duration_in_words, moment_in_words, month_in_words
from payouts.base.totals import Total
from payouts.batches.sums import to_pay
from payouts.dispatch.sending_status import SendingStatus, sending_statuses
from payouts.models import Approval, Payout
from payouts.models.fields import label, spelled_out
from payouts.owed.wording import kind_in_words
from payouts.pages.admin_menu import admin_menu_for
from payouts.pages.menu import menu_for
from payouts.pages.navigation import load_navigation
from payouts.policy.states import Reason
from payouts.reconcile.discrepancies.debts import OwedBy
from payouts.ui.access import shown_account, shown_detail, shown_text
from payouts.ui.panels import Cell, Panel
from payouts.ui.plots import COLOURS
from payouts.ui.steps import SetupStep

register = template.Library()
register.filter("label", label)
register.filter("spelled_out", spelled_out)
register.filter("network", network_name)
register.filter("country", country_name)
register.filter("currency_name", currency_name)
register.filter("to_pay", to_pay)
register.simple_tag(load_navigation, name="navigation")
register.simple_tag(menu_for)
register.simple_tag(admin_menu_for)


@register.simple_tag
@cache
def icon(name: str) -> SafeString:
    """By its name at lucide.dev. A screen reader passes over it, so words go beside it."""
    return SafeString(lucide(name, size=16, aria_hidden="true", **{"class": "icon"}))


@register.filter
def with_article(noun: str) -> str:
    """Such as "an API key" or "a user"."""
    return f"{'an' if noun[0] in 'aeioAEIO' else 'a'} {noun}"


@register.filter
def cause(reason: str) -> str:
    return Reason(reason).in_words


@register.filter
def tariff_name(stored: str) -> str:
    """Such as "ZMW from 1 Jan 2027". The stored name is what a finding knows its tariff by, so it cannot change."""
    scope, _, since = stored.rpartition(" ")
    return f"{scope} {day_in_words(date.fromisoformat(since))}"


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
def partner_link(partner: Partner | str | None, name: object = "") -> str:
    """Takes a partner, or a slug and a name."""
    if not partner:
        return ""
    return format_html('<a href="{}">{}</a>', _partner_address(getattr(partner, "slug", partner)), name or partner)


@cache
def _partner_address(slug: str) -> str:
    return reverse("partner", args=[slug])


@register.simple_tag
def sending_status_of(partner: Partner) -> SendingStatus:
    return sending_statuses(partner.slug)[partner.slug]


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


@register.filter(expects_localtime=True)
def day(value: date | None) -> str:
    return day_in_words(value) if value else ""


@register.filter(expects_localtime=True)
def month(value: date | None) -> str:
    return month_in_words(value) if value else ""


@register.filter(expects_localtime=True)
def moment(at: datetime | None, extras: str = "") -> str:
    """`extras` may name "seconds", and "zone" for a page that leaves the screen."""
    return moment_in_words(at, at.tzinfo, seconds="seconds" in extras, with_zone="zone" in extras) if at else ""


@register.filter
def span(duration: timedelta | None) -> str:
    return "" if duration is None else duration_in_words(duration)


@register.filter
def age(at: datetime) -> SafeString:
    """The span since a moment, in its largest unit."""
    exact, words = moment_in_words(at, seconds=True, with_zone=True), age_in_words(clock.now() - at)
    return format_html('<time datetime="{}" title="{}">{}</time>', timezone.localtime(at).isoformat(), exact, words)


@register.filter
def starts_with(text: str, start: str) -> bool:
    return text.startswith(start)


@register.simple_tag
def first_to_do(steps: list[SetupStep]) -> SetupStep | None:
    return next((step for step in steps if not step.is_done), None)


@register.simple_tag
def waits_for(approval: Approval) -> SafeString:
    return format_html('<span class="muted">{}</span>', who_can_approve(approval))


@register.simple_tag
def approval_of(payout: Payout) -> Approval | None:
    """Of a held one, where a key's maker cannot give it."""
    return Approval.objects.filter(payout=payout.id, takes_two=True).select_related("asked_by").first()


@register.simple_tag
def panel_rows(panel: Panel, without_links: bool) -> SafeString:
    """A page has thousands of cells, which a template would take ten times as long over."""
    lines = [
        f"<tr>{''.join(_cell(cell, without_links) for cell in row)}</tr>"
        if len(row) > 1
        else f'<tr class="section"><th colspan="{len(panel.headings)}">{escape(row[0].text)}</th></tr>'
        for row in panel.rows
    ]
    return SafeString("\n".join(lines))


def _cell(cell: Cell, without_links: bool) -> str:
    content = code_chip(cell.code) or escape(cell.text)
    if cell.link and not without_links:
        content = f'<a href="{escape(cell.link)}">{content}</a>'
    note = f" <small>{escape(cell.note)}</small>" if cell.note else ""
    return f'<td class="{cell.look}">{content}{note}</td>'


@register.filter
def claimed_as(kind: str) -> str:
    """A finding's kind, as Money owed and a claim's letter call it."""
    return kind_in_words(kind, OwedBy.PARTNER)
