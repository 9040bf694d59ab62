"""The panels of each SLA page: the scorecard of all partners, one partner's page and report, and two side by side."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from django import forms
from django.http import QueryDict
from django.urls import reverse
from django.utils.dateformat import format as format_date

from partners.errors import FaultOwner
from partners.models import Partner, SlaTarget
from payouts.models.fields import label
from payouts.sla import charts, measures, tables
from payouts.sla.charts import OverTime
from payouts.sla.credit_levels import Attained
from payouts.sla.drilldown import Drilldown
from payouts.sla.forms import SlaForm
from payouts.sla.numbers import SlaNumbers
from payouts.sla.reading import CorridorFilter, SumsReader
from payouts.store import db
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

FAULTS_FILE = "faults"
FAULTS_SHOWN = 15
MAX_FAULTS_LISTED = 200_000
FAULT_HEADINGS = ["Sent (UTC)", "Reference sent", "Partner's reference", "Code", "HTTP status", "Reply (ms)", "Outcome"]

_FAULTS = """
    SELECT a.at, t.reference, t.partner_reference, a.code, c.status, a.reply_ms,
        coalesce(t.milestones ->> 'outcome', 'open')
    FROM unnest($1::uuid[], $2::uuid[]) WITH ORDINALITY AS r(payout_id, id, place)
    JOIN payouts_countedattempt AS a USING (payout_id, id) LEFT JOIN payouts_call AS c USING (payout_id, id)
    JOIN payouts_transfer AS t
        ON t.payout_id = a.payout_id AND t.number = coalesce(a.transfer_number, c.transfer_number)
    ORDER BY place
"""


class PartnerPage:
    def __init__(self, form: SlaForm, partner: Partner) -> None:
        self._form, self._partner = form, partner
        self._now, self._before = SlaNumbers.of([form.scope(partner), form.previous_scope(partner)], form.reader)

    def panels(self) -> list[Panel]:
        form, now = self._form, self._now
        over_time = OverTime(form.shown_period, SlaNumbers.of(form.step_scopes(self._partner), form.reader))
        columns = [("This period", now), ("Previous", self._before)]
        return [
            over_time.errors(now),
            tables.codes_panel(now, self._before),
            over_time.burn_down(now),
            over_time.reply_times(),
            over_time.final_times(),
            tables.targets_panel(columns),
            tables.numbers_panel(columns),
            tables.volume_panel(columns[:1]),
            tables.downtime_panel(now, form.reader.calendar),
            self._first_faults(),
        ]

    def headlines(self) -> Iterator[tuple[str, Cell, str]]:
        """Each with its name, and a line that says what it is."""
        now, partner = self._now, self._partner
        has_target = now.fault_free.target is not None
        aim = f"; the target is {tables.target_words(now.fault_free)}" if has_target else ""
        yield "Fault-free", tables.fault_free(now), f"Of {now.fault_free.judged:,} attempts{aim}"
        if has_target:
            allowed = f"{now.fault_free.missed:,} faults, and {float(now.fault_free.budget or 0):,.1f} allowed"
            yield "Error budget left", tables.budget_left(now.fault_free), allowed
        else:
            yield "Went unsure", tables.went_unsure(now), f"Of {now.transfers():,} transfers"
        if partner.sla_paid_within_minutes:
            name, aim = f"Paid within {partner.sla_paid_within_minutes:,} min", tables.target_words(now.paid_in_time)
            yield name, tables.paid_in_time(now), f"Of {now.paid_in_time.judged:,} transfers; the target is {aim}"
        else:
            yield "Time to final state", tables.time_taken(now, measures.FINAL_MS, 95), "95% took no longer"
        yield "Minutes down", panels.minutes(now.down), "Outside agreed maintenance"

    def attained(self) -> Attained:
        found = {SlaTarget.FAULT_FREE: self._now.fault_free, SlaTarget.PAID_IN_TIME: self._now.paid_in_time}
        return {target: (each.judged, each.missed) for target, each in found.items()}

    def faults(self, limit: int = MAX_FAULTS_LISTED) -> list[tuple[Any, ...]]:
        """Each attempt that spent the budget, under the reference that the partner can look up."""
        drilldown = Drilldown(self._now.agreed_scope, FaultOwner.PARTNER.value, self._form.reader.calendar)
        keys = list(drilldown.rows.order_by("at", "id").values_list("payout_id", "id")[:limit])
        return db.execute(_FAULTS, [[key[0] for key in keys], [key[1] for key in keys]])

    def _first_faults(self) -> Panel:
        zone, missed = self._form.reader.calendar.zone, self._now.fault_free.missed
        rows = [
            [
                panels.text(format_date(at.astimezone(zone), "j M Y, H:i:s")),
                panels.text(reference, look="clip long"),
                panels.code_cell(code),
                panels.text(label(outcome)),
            ]
            for at, reference, _, code, _, _, outcome in self.faults(FAULTS_SHOWN)
        ]
        listed = min(missed, MAX_FAULTS_LISTED)
        note = f"The first {len(rows)} of {missed:,}. The CSV lists {listed:,}." if missed > len(rows) else ""
        headings = ["Sent", "Reference sent", "Code", "Outcome"]
        return Panel(FAULTS_FILE, "The faults that spent the budget", note, headings, rows, empty="None.")


class ComparisonForm(SlaForm):
    first = forms.ChoiceField(label="Partner", required=False)
    second = forms.ChoiceField(label="Beside", required=False)
    field_order = ["first", "second"]

    def __init__(self, query: QueryDict, reader: SumsReader, partners: list[Partner]) -> None:
        super().__init__(query, reader, partners)
        by_slug = {partner.slug: partner for partner in partners}
        slugs = [self.cleaned_data.get(name, "") for name in ("first", "second")]
        self.pair = [by_slug[slug] for slug in slugs] if all(slugs) and self.is_valid() else []

    def full_clean(self) -> None:
        choices = [("", "Choose"), *((partner.slug, str(partner)) for partner in self.partners)]
        for field in self.fields.values():
            if isinstance(field, forms.ChoiceField):
                field.choices = choices
        super().full_clean()
        if self.cleaned_data.get("first") and self.cleaned_data["first"] == self.cleaned_data.get("second"):
            self.add_error("second", "Choose another partner than the first.")

    def shared_corridors(self) -> list[tuple[CorridorFilter, list[str]]]:
        """The busiest first, each with its two busiest partners of those that may be meant."""
        chosen = [slug for name in ("first", "second") if (slug := self.cleaned_data.get(name))]
        shared = []
        for corridor, counts in sorted(self.traffic.items(), key=lambda pair: (-sum(pair[1].values()), pair[0])):
            slugs = [*chosen, *sorted(counts.keys() - chosen, key=lambda slug: (-counts[slug], slug))][:2]
            fits = all(wanted in ("", part) for wanted, part in zip(self.corridor, corridor, strict=True))
            if (fits or len(chosen) == 2) and len(slugs) == 2 and counts.keys() >= set(slugs):
                shared.append((corridor, slugs))
        return shared

    def panels(self) -> list[Panel]:
        if not self.pair:
            return []
        pair = SlaNumbers.of([self.scope(partner) for partner in self.pair], self.reader)
        first, second = (SlaNumbers.of(self.step_scopes(partner), self.reader) for partner in self.pair)
        columns = [(str(numbers.scope.partner), numbers) for numbers in pair]
        return [
            charts.OverTime(self.shown_period, first).faults_side_by_side(second),
            charts.codes_side_by_side(pair),
            tables.targets_panel(columns),
            tables.numbers_panel(columns),
            tables.volume_panel(columns),
        ]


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
