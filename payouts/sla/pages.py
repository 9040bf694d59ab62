"""The panels of one partner's SLA page and report."""

from collections.abc import Iterator
from typing import Any

from partners.errors import FaultOwner
from partners.models import Partner, SlaTarget
from payouts.base.networks import network_name
from payouts.base.periods import moment_in_words
from payouts.base.plurals import count_of
from payouts.models.fields import label
from payouts.sla import measures, tables
from payouts.sla.charts import OverTime
from payouts.sla.credit_levels import Attained
from payouts.sla.drilldown import Drilldown
from payouts.sla.forms import SlaForm
from payouts.sla.numbers import SlaNumbers
from payouts.store import db
from payouts.ui import panels
from payouts.ui.panels import Cell, Panel

FAULTS_FILE = "faults"
FAULTS_SHOWN = 15
MAX_FAULTS_LISTED = 200_000

_FAULTS = """
    SELECT a.at, t.reference, t.partner_reference, a.code, c.status, a.reply_ms,
        coalesce(t.milestones ->> 'outcome', 'open'), a.provider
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
            tables.networks_panel(now, form.query(form.fields)),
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
        left_out = now.attempts.total() - now.fault_free.judged
        excused = f", without {left_out:,} in maintenance" if left_out else ""
        yield "Fault-free", tables.fault_free(now), f"Of {count_of(now.fault_free.judged, 'attempt')}{excused}{aim}"
        if has_target:
            faults = tables.against_allowed(now.fault_free)
            allows = (
                "There were no attempts" if faults.value is None else f"The target allows {now.fault_free.allowed:,}"
            )
            yield "The partner's faults", faults._replace(text=f"{now.fault_free.missed:,}"), allows
        else:
            yield "Went unsure", tables.went_unsure(now), f"Of {count_of(now.transfers(), 'transfer')}"
        if partner.sla_paid_within_minutes:
            name, aim = f"Paid within {partner.sla_paid_within_minutes:,} min", tables.target_words(now.paid_in_time)
            yield (
                name,
                tables.paid_in_time(now),
                f"Of {count_of(now.paid_in_time.judged, 'transfer')}; the target is {aim}",
            )
        else:
            yield "Time to final state", tables.time_taken(now, measures.FINAL_MS, 95), "95% took no longer"
        yield "Minutes down", panels.minutes(now.down), "Outside agreed maintenance"

    def attained(self) -> Attained:
        found = {SlaTarget.FAULT_FREE: self._now.fault_free, SlaTarget.PAID_IN_TIME: self._now.paid_in_time}
        return {target: (each.judged, each.missed) for target, each in found.items()}

    @property
    def fault_headings(self) -> list[str]:
        headings = ["Sent (UTC)", "Reference sent", "Partner's reference", "Code", "HTTP status", "Reply (ms)"]
        return [*headings, "Outcome", "Network", f"Sent in the report's zone ({self._form.reader.calendar.zone})"]

    def faults(self, limit: int = MAX_FAULTS_LISTED) -> list[tuple[Any, ...]]:
        """Each attempt that counts against the target, under the reference that the partner can look up."""
        drilldown = Drilldown(self._now.agreed_scope, FaultOwner.PARTNER.value, self._form.reader.calendar)
        keys = list(drilldown.rows.order_by("at", "id").values_list("payout_id", "id")[:limit])
        found, zone = db.execute(_FAULTS, [[key[0] for key in keys], [key[1] for key in keys]]), drilldown.calendar.zone
        return [(at, *rest, network_name(network), f"{at.astimezone(zone):%F %T}") for at, *rest, network in found]

    def _first_faults(self) -> Panel:
        zone, missed = self._form.reader.calendar.zone, self._now.fault_free.missed
        rows = [
            [
                panels.text(moment_in_words(at, zone, seconds=True)),
                panels.text(reference, look="clip long"),
                panels.text(network, look="clip"),
                panels.code_cell(code),
                panels.text(label(outcome)),
            ]
            for at, reference, _, code, _, _, outcome, network, _ in self.faults(FAULTS_SHOWN)
        ]
        listed = min(missed, MAX_FAULTS_LISTED)
        note = f"The first {len(rows)} of {missed:,}. The CSV lists {listed:,}." if missed > len(rows) else ""
        headings = ["Sent", "Reference sent", "Network", "Code", "Outcome"]
        return Panel(FAULTS_FILE, "The partner's faults, one by one", note, headings, rows, empty="None.")
