from html import escape

from django import template
from django.utils.safestring import SafeString

from payouts.base.periods import duration_in_words
from payouts.templatetags.desk import code_chip
from payouts.ui.panels import Cell, Panel

register = template.Library()
register.filter(duration_in_words)


@register.simple_tag
def rows(panel: Panel, without_links: bool) -> SafeString:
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
