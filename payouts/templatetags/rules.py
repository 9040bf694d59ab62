"""The tags that show a partner's rules."""

from typing import Any

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from partners.models import Partner
from partners.rules import Rule, RuleTable
from payouts.models import Proposal
from payouts.models.fields import label
from payouts.partner_admin import rule_edits
from payouts.partner_admin.rule_edits import proposed_edit
from payouts.partner_admin.rule_previews import preview_rule_edit
from payouts.policy.facts import NotAllowedError
from payouts.templatetags.desk import code_chip, state_badge

register = template.Library()


@register.simple_tag
def conditions(rule: Rule, table: RuleTable | None = None) -> SafeString:
    each = rule_edits.conditions_of(rule, table) or [rule_edits.RuleCondition("Any reply", "", "")]
    return format_html_join(" ", '<span class="condition">{} <span class="muted">{}</span> <b>{}</b></span>', each)


@register.simple_tag
def meaning(verdict: str, code: str | None = None) -> SafeString:
    return format_html("{} {}", state_badge(rule_edits.tone_of(verdict), label(verdict)), code_chip(code))


@register.simple_tag
def rule_meaning(rule: Rule) -> SafeString:
    extras = format_html_join(" ", '<span class="tag">{}</span>', zip(rule_edits.extras_of(rule)))
    return format_html("{} {}", meaning(rule.verdict, rule.code), extras)


@register.inclusion_tag("partner_admin/rules/preview.html")
def proposed_preview(proposal: Proposal) -> dict[str, Any]:
    """As things stand now, and not as they stood when it was proposed."""
    partner = Partner.objects.filter(slug=proposal.partner).first()
    try:
        return (
            {"preview": preview_rule_edit(partner, proposed_edit(proposal))}
            if partner
            else {"problems": ["The partner is gone."]}
        )
    except NotAllowedError as error:
        return {"problems": [str(error)]}
