"""The scorecard: all partners, worst first."""

from fractions import Fraction

from django.urls import reverse

from payouts.sla import charts, tables
from payouts.sla.forms import SlaForm
from payouts.sla.numbers import SlaNumbers
from payouts.ui import panels
from payouts.ui.panels import Cell, Panel

# Each column's heading, with its definition.
SCORECARD_COLUMNS = {
    "Partner": "",
    "Attempts": "Finished sends, ours or watched. Checks are not counted.",
    "Fault-free": "Attempts that met no outage, timeout or transient error, outside agreed maintenance.",
    "Change": "In that share since the previous period, in percentage points.",
    "Target": "The share that should be fault-free.",
    "Budget left": "Of the faults that the target allows. Below 0%, it is overspent.",
    "Burn rate": "The faults over the budget. At 1, the target is just met.",
    "Paid in time": "Transfers paid within the partner's agreed time.",
    "Went unsure": "Transfers whose money, for a time, may or may not have moved.",
    "Minutes down": "While its breaker was open, or attempts failed in a run.",
}


def scorecard(form: SlaForm, query: str) -> list[Panel]:
    partners, reader = form.partners, form.reader
    pairs = zip(
        SlaNumbers.of([form.scope(partner) for partner in partners], reader),
        SlaNumbers.of([form.previous_scope(partner) for partner in partners], reader),
        strict=True,
    )
    ranked = sorted(pairs, key=lambda pair: _worst_first(pair[0]))
    rows = [_scorecard_row(now, before, query) for now, before in ranked]
    note = "Worst first, by the share of attempts that were free of the partner's faults."
    table = Panel("scorecard", "Scorecard", note, list(SCORECARD_COLUMNS), rows, empty="No partners yet.")
    now, before = [pair[0] for pair in ranked], [pair[1] for pair in ranked]
    return [table, charts.faults_by_partner(now, before), charts.heat_map(now, before)]


def _worst_first(numbers: SlaNumbers) -> tuple[Fraction, bool]:
    """One that was too far down to be tried is the worst, and one that had no traffic comes last."""
    attained = numbers.fault_free.attained
    if attained is None:
        return Fraction(0 if numbers.down else 2), False
    return attained, numbers.paid_in_time.is_met is not False


def _paid_in_time(numbers: SlaNumbers) -> Cell:
    cell, minutes = tables.paid_in_time(numbers), numbers.scope.partner.sla_paid_within_minutes
    if not minutes:
        return cell
    aim = f"{tables.target_words(numbers.paid_in_time)} in {minutes:,} min"
    return cell._replace(note=f"Below {aim}" if cell.note else f"Target {aim}")


def _scorecard_row(now: SlaNumbers, before: SlaNumbers, query: str) -> list[Cell]:
    partner = now.scope.partner
    return [
        panels.text(str(partner), f"{reverse('partner_sla', args=[partner.slug])}?{query}".rstrip("?"), "clip name"),
        tables.attempts(now),
        tables.fault_free(now),
        _change(now.fault_free.attained, before.fault_free.attained),
        tables.target(now.fault_free),
        tables.budget_left(now.fault_free),
        tables.burn_rate(now.fault_free),
        _paid_in_time(now),
        tables.went_unsure(now),
        panels.minutes(now.down),
    ]


def _change(now: Fraction | None, before: Fraction | None) -> Cell:
    if now is None or before is None:
        return panels.NO_DATA
    points = panels.percent(abs(now - before)).text.removesuffix("%")
    words = "No change" if now == before else f"{'▲' if now > before else '▼'} {points}"
    was = f"from {panels.percent(before, down=True).text}"
    return Cell(words, panels.percent(now - before).value, note=was)
