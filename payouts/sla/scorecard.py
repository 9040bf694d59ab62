"""The scorecard: all partners, worst first."""

from collections.abc import Mapping
from fractions import Fraction

from django.urls import reverse

from partners.errors import ErrorCode, FaultOwner
from payouts.base.networks import network_name
from payouts.sla import charts, measures, tables
from payouts.sla.drilldown import FAULTS, drilldown_url
from payouts.sla.forms import SlaForm
from payouts.sla.numbers import SlaNumbers
from payouts.sla.reading import CorridorFilter, Counts, Scope
from payouts.ui import panels
from payouts.ui.panels import Cell, Panel

# Each column's heading, with its definition.
SCORECARD_COLUMNS = {
    "Partner": "",
    "Attempts": "Finished sends, ours or watched. Checks are not counted.",
    "Fault-free": "Attempts that met no outage, timeout or temporary fault, outside agreed maintenance.",
    "Change": "The change in that share since the previous period, in percentage points.",
    "Target": "The share that should be fault-free.",
    "Faults": "The attempts that were not fault-free, against the most that would still meet the target.",
    "Main cause": "The most common of the partner's faults, and the network if one had most of them.",
    "Paid in time": "Transfers paid within the partner's agreed time.",
    "Went unsure": "Transfers where, for a time, we did not know if they were paid.",
    "Minutes down": "While we had stopped sending because it was down, or many attempts in a row failed.",
}

# A network is named as the cause if it has this share of the errors, and their rate there is so many times the rest's.
MOST, TIMES_WORSE = Fraction(2, 3), 2


def scorecard(form: SlaForm, query: str) -> list[Panel]:
    partners, reader = form.partners, form.reader
    pairs = zip(
        SlaNumbers.of([form.scope(partner) for partner in partners], reader),
        SlaNumbers.of([form.previous_scope(partner) for partner in partners], reader),
        strict=True,
    )
    ranked = sorted(pairs, key=lambda pair: _worst_first(*pair))
    by_network = reader.breakdowns([now.agreed_scope for now, _ in ranked], measures.ATTEMPTS, by=("provider",))
    rows = [
        _scorecard_row(now, before, main_cause(now.agreed_scope, attempts), query)
        for (now, before), attempts in zip(ranked, by_network, strict=True)
    ]
    note = "Worst first, by the share of attempts that were free of the partner's faults."
    table = Panel("scorecard", "Scorecard", note, list(SCORECARD_COLUMNS), rows, empty="No partners yet.")
    now, before = [pair[0] for pair in ranked], [pair[1] for pair in ranked]
    return [table, charts.faults_by_partner(now, before), charts.heat_map(now, before)]


def main_cause(scope: Scope, by_network: Mapping[CorridorFilter, Counts]) -> Cell:
    """The most common of the partner's faults. Where it had none, the commonest other error, and whose that is."""
    attempts = sum(by_network.values(), Counts())
    if not (met := [code for code in ErrorCode if attempts[code]]):
        return panels.text("No errors" if attempts else "", look="muted")
    code = max(met, key=lambda each: (each.fault is FaultOwner.PARTNER, attempts[each]))
    corridor, there = max(sorted(by_network.items()), key=lambda each: each[1][code])
    is_most = there[code] >= MOST * attempts[code]
    # The busiest network has most of everything, so it must also fare worse than the others.
    is_worse = there[code] * (attempts - there).total() > TIMES_WORSE * (attempts[code] - there[code]) * there.total()
    if is_most and is_worse:
        scope, note = scope.on_network(corridor.provider), f"{there[code]:,} on {network_name(corridor.provider)}"
    else:
        note = f"{attempts[code]:,} of {attempts.total():,}"
    if code.fault is not FaultOwner.PARTNER:
        note += f". {FAULTS[code.fault]}"
    cell = panels.code_cell(code)
    return cell._replace(value=f"{cell.text}: {note}", link=drilldown_url(scope, code), note=note, look="wraps")


def _worst_first(numbers: SlaNumbers, before: SlaNumbers) -> tuple[Fraction, bool]:
    """One that was too far down to be tried is the worst, and one that had no traffic comes last."""
    attained = numbers.fault_free.attained
    if attained is None:
        # A breaker stops the whole partner, which may never have carried the corridor or network that is shown.
        carries_it = not any(numbers.scope.corridor) or before.attempts
        return Fraction(0 if numbers.down and carries_it else 2), False
    return attained, numbers.paid_in_time.is_met is not False


def _paid_in_time(numbers: SlaNumbers) -> Cell:
    cell, minutes = tables.paid_in_time(numbers), numbers.scope.partner.sla_paid_within_minutes
    if not minutes:
        return cell
    aim = f"{tables.target_words(numbers.paid_in_time)} in {minutes:,} min"
    return cell._replace(note=f"Below {aim}" if cell.note else f"Target {aim}")


def _scorecard_row(now: SlaNumbers, before: SlaNumbers, cause: Cell, query: str) -> list[Cell]:
    partner = now.scope.partner
    return [
        panels.text(str(partner), f"{reverse('partner_sla', args=[partner.slug])}?{query}".rstrip("?"), "clip name"),
        tables.attempts(now),
        tables.fault_free(now),
        _change(now.fault_free.attained, before.fault_free.attained),
        tables.target(now.fault_free),
        tables.against_allowed(now.fault_free),
        cause,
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
