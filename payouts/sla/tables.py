"""The panels that list numbers, each beside its definition. They have a column for each period, or each partner."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from urllib.parse import urlencode

from partners.errors import ErrorCode, FaultOwner
from partners.models import Partner
from payouts.base.calendar import Calendar
from payouts.base.networks import network_name
from payouts.base.periods import interval_in_words
from payouts.base.plurals import count_of
from payouts.dispatch.throttle import BAD_SENDS_TO_OPEN
from payouts.models.fields import label
from payouts.policy.states import TransferOutcome
from payouts.sla import measures
from payouts.sla.drilldown import FAULTS, drilldown_url
from payouts.sla.measures import Measure
from payouts.sla.numbers import PERCENTILES, Attainment, SlaNumbers, faults, percentile
from payouts.ui import panels
from payouts.ui.panels import Cell, Panel, count, definition, percent, rate, text
from payouts.ui.plots import COLOURS

Columns = Sequence[tuple[str, SlaNumbers]]
_Line = tuple[str, Callable[[SlaNumbers], Cell], str]

NO_TARGET = Cell("No target", look="number muted")


def _attained_cell(attainment: Attainment, address: str) -> Cell:
    cell = percent(attainment.attained, address if attainment.missed else "", down=True)
    if attainment.is_met is False:
        return cell._replace(note="Below target", look="number missed")
    return cell


def attempts(numbers: SlaNumbers) -> Cell:
    return count(numbers.attempts.total(), drilldown_url(numbers.scope, "attempts"))


def fault_free(numbers: SlaNumbers) -> Cell:
    return _attained_cell(numbers.fault_free, drilldown_url(numbers.agreed_scope, FaultOwner.PARTNER))


def paid_in_time(numbers: SlaNumbers) -> Cell:
    if numbers.paid_in_time.target is None:
        return NO_TARGET
    return _attained_cell(numbers.paid_in_time, drilldown_url(numbers.due_scope, "late"))


def target(attainment: Attainment) -> Cell:
    if attainment.target is None:
        return NO_TARGET
    return percent(attainment.target)._replace(text=target_words(attainment))


def target_words(attainment: Attainment) -> str:
    return f"{attainment.target_percent:.10g}%"


def against_allowed(attainment: Attainment) -> Cell:
    """For example "38 faults; the target allows 4"."""
    if not attainment.judged:
        return panels.NO_DATA
    words = f"{count_of(attainment.missed, 'fault')}"
    allows = "" if attainment.allowed is None else f"; the target allows {attainment.allowed:,}"
    return Cell(words + allows, attainment.missed, look="wraps missed" if attainment.is_met is False else "wraps")


def allowed(attainment: Attainment) -> Cell:
    if attainment.target is None:
        return NO_TARGET
    return panels.NO_DATA if attainment.allowed is None else count(attainment.allowed)


def went_unsure(numbers: SlaNumbers) -> Cell:
    return rate(numbers.tally(measures.UNSURE_MS).total(), numbers.transfers(), drilldown_url(numbers.scope, "unsure"))


def code_rate(numbers: SlaNumbers, code: ErrorCode) -> Cell:
    return _of_attempts(numbers, numbers.attempts[code], code)


def _fault_rate(numbers: SlaNumbers, fault: FaultOwner) -> Cell:
    return _of_attempts(numbers, faults(numbers.attempts, fault), fault)


def _of_attempts(numbers: SlaNumbers, part: int, what: ErrorCode | FaultOwner) -> Cell:
    return rate_with_counts(part, numbers.attempts.total(), drilldown_url(numbers.scope, what) if part else "")


def rate_with_counts(part: int, whole: int, address: str) -> Cell:
    return rate(part, whole, address)._replace(note=f"{part:,} of {whole:,}" if part else "")


def time_taken(numbers: SlaNumbers, measure: Measure, rank: int) -> Cell:
    return panels.duration(percentile(numbers.tally(measure), rank))


def codes_met(all_numbers: Sequence[SlaNumbers]) -> list[ErrorCode]:
    """The partner's faults first."""
    return [code for code in COLOURS if any(numbers.attempts[code] for numbers in all_numbers)]


def _panel(name: str, title: str, note: str, columns: Columns, sections: dict[str, list[_Line]]) -> Panel:
    rows: list[list[Cell]] = []
    for section, lines in sections.items():
        rows.append([text(section)])
        rows += [[text(what), *(cell(each) for _, each in columns), definition(means)] for what, cell, means in lines]
    return Panel(name, title, note, ["Number", *(heading for heading, _ in columns), "Definition"], rows)


def _budget_lines(name: str, of: Callable[[SlaNumbers], Attainment], misses: str) -> list[_Line]:
    return [
        (f"{name}: target", lambda each: target(of(each)), "As agreed with the partner."),
        (f"{misses}: allowed", lambda each: allowed(of(each)), "The most that still meet the target."),
    ]


def targets_panel(columns: Columns) -> Panel:
    sections: dict[str, list[_Line]] = {
        "Free of the partner's faults": [
            (
                "Fault-free",
                fault_free,
                "Attempts that met no outage, timeout or temporary fault, outside agreed maintenance.",
            ),
            (
                "Faults",
                lambda each: _misses(each.fault_free, drilldown_url(each.agreed_scope, FaultOwner.PARTNER)),
                "The attempts that did. Only these count against the target.",
            ),
            (
                "In maintenance",
                _excused,
                "Faults within agreed maintenance. They are in the rates, and not in the above.",
            ),
            *_budget_lines("Fault-free", lambda each: each.fault_free, "Faults"),
        ]
    }
    partners = {numbers.scope.partner: None for _, numbers in columns}
    if limits := [_time_allowed(each, len(partners) > 1) for each in partners if each.sla_paid_within_minutes]:
        sections["Paid in time"] = [
            (
                "Paid in time",
                paid_in_time,
                f"Transfers that we heard were paid within {' and '.join(limits)} of their first send. Left out: "
                "those begun in maintenance, those that still have time, and those unpaid for a cause that is not "
                "the partner's.",
            ),
            (
                "Late or unpaid",
                lambda each: _misses(each.paid_in_time, drilldown_url(each.due_scope, "late")),
                "The rest: paid late, still open, or failed by the partner's fault.",
            ),
            *_budget_lines("Paid in time", lambda each: each.paid_in_time, "Late or unpaid"),
        ]
    return _panel("targets", "Targets", "The shares are rounded down.", columns, sections)


def _excused(numbers: SlaNumbers) -> Cell:
    if not numbers.attempts:
        return panels.NO_DATA
    excused = faults(numbers.attempts, FaultOwner.PARTNER) - numbers.fault_free.missed
    left_out = numbers.attempts.total() - numbers.fault_free.judged
    return count(excused)._replace(note=f"of {left_out:,}" if left_out else "")


def _time_allowed(partner: Partner, is_named: bool) -> str:
    return f"{partner.sla_paid_within_minutes:,} min{f' ({partner})' if is_named else ''}"


def _misses(attainment: Attainment, address: str) -> Cell:
    if not attainment.judged:
        return panels.NO_DATA
    return count(attainment.missed, address)._replace(note=f"of {attainment.judged:,}")


def _percentiles(name: str, measure: Measure, means: str) -> Iterator[_Line]:
    for rank in PERCENTILES:
        share = f"{'Half' if rank == 50 else f'{rank}%'} took no longer."

        def cell(numbers: SlaNumbers, rank: int = rank) -> Cell:
            return time_taken(numbers, measure, rank)

        yield f"{name}, p{rank}", cell, f"{means} {share}" if rank == PERCENTILES[0] else share


def _fault_line(fault: FaultOwner) -> _Line:
    codes = ", ".join(label(code)[0].lower() + label(code)[1:] for code in ErrorCode if code.fault is fault)
    return FAULTS[fault], lambda each: _fault_rate(each, fault), f"The share of attempts with: {codes}."


def _returned(numbers: SlaNumbers) -> Cell:
    returned, paid = numbers.transfers(TransferOutcome.RETURNED), numbers.transfers(TransferOutcome.PAID)
    return rate_with_counts(numbers.taken_back, returned + paid, drilldown_url(numbers.scope, "taken_back"))


def numbers_panel(columns: Columns) -> Panel:
    sections: dict[str, list[_Line]] = {
        "Attempts": [
            (
                "Attempts",
                attempts,
                "Finished sends, ours or watched. An accepted send that later fails takes that failure's code, in the "
                "period of the send. One that timed out stays a timeout even if it paid.",
            ),
            *map(_fault_line, FAULTS),
            *_percentiles("Reply time", measures.REPLY_MS, "From a send's start to its reply, or its timeout."),
            (
                "Minutes down",
                lambda each: panels.minutes(each.down),
                f"While we had stopped sending because it was down, or {BAD_SENDS_TO_OPEN} or more attempts in a row "
                "met an outage or a timeout. Agreed maintenance is left out. With nothing sent, the "
                "rates miss this time.",
            ),
        ],
        "Transfers": [
            ("Transfers", _transfers, "Tries of a payout under one reference, in the period of their first send."),
            *_percentiles(
                "Time to final state",
                measures.FINAL_MS,
                "From the first send until we heard that it was paid or not. Open transfers are left out.",
            ),
            ("Still open", lambda each: _transfers(each, TransferOutcome.OPEN), "Neither paid nor closed yet."),
            ("Went unsure", went_unsure, "The share of transfers that were unsure for a time."),
            *_percentiles("Time unsure", measures.UNSURE_MS, "Of those that are unsure no longer."),
            (
                "Still unsure",
                lambda each: count(each.tally(measures.UNSURE_MS)[""], drilldown_url(each.scope, "still_unsure")),
                "As of now.",
            ),
            ("Returned", _returned, "The share of paid transfers that the partner took back unasked."),
        ],
        "Checks": [
            ("Checks", lambda each: count(each.checks.total()), "Of these transfers. They are not attempts."),
            (
                "Checks with an error",
                lambda each: rate(
                    each.checks.total() - each.checks[""],
                    each.checks.total(),
                    drilldown_url(each.scope, "failed_checks"),
                ),
                "The check went wrong, or told of a failure.",
            ),
        ],
    }
    return _panel(
        "numbers", "Numbers", "A percentile is of all the period's times, and is rounded up.", columns, sections
    )


def codes_panel(now: SlaNumbers, before: SlaNumbers) -> Panel:
    def cells(numbers: SlaNumbers, code: ErrorCode) -> list[Cell]:
        return [
            count(numbers.attempts[code], drilldown_url(numbers.scope, code)),
            code_rate(numbers, code)._replace(note=""),
        ]

    rows = [
        [
            panels.code_cell(code),
            *cells(now, code),
            *cells(before, code),
            text(code.fault.capitalize()),
            definition(code.meaning),
        ]
        for code in codes_met([now, before])
    ]
    headings = ["Code", "Attempts", "Rate", "Previous attempts", "Previous rate", "Fault of", "Meaning"]
    note = "Each code's share of all attempts, maintenance included."
    return Panel("codes", "Error codes", note, headings, rows, empty="No errors." if now.attempts else Panel.empty)


def networks_panel(numbers: SlaNumbers, query: Mapping[str, str]) -> Panel:
    """Each name leads to the same page for that network alone. `query` is the page's own."""

    def row(each: SlaNumbers) -> list[Cell]:
        network, missed = each.scope.corridor.provider, each.fault_free.missed
        return [
            text(network_name(network), f"?{urlencode({**query, 'provider': network})}", "clip name"),
            attempts(each),
            fault_free(each),
            count(missed, drilldown_url(each.agreed_scope, FaultOwner.PARTNER)),
            rate(missed, numbers.fault_free.missed or 1),
            paid_in_time(each),
            time_taken(each, measures.FINAL_MS, 95),
            went_unsure(each),
        ]

    networks = sorted(numbers.by_network(), key=lambda each: (-each.fault_free.missed, -each.attempts.total()))
    headings = ["Network", "Attempts", "Fault-free", "Faults", "Share of all faults", "Paid in time"]
    headings += ["Time to final state, p95", "Went unsure"]
    note = "The network with the most faults is first. If one has nearly all of them, the cause may be that network."
    return Panel("networks", "By network", note, headings, [row(each) for each in networks])


def volume_panel(columns: Columns) -> Panel:
    rows = [
        [
            *([text(heading)] if len(columns) > 1 else []),
            text(currency),
            _transfers(each, None, currency),
            *(
                cell
                for outcome in (TransferOutcome.PAID, TransferOutcome.RETURNED, TransferOutcome.OPEN)
                for cell in (
                    _transfers(each, outcome, currency),
                    panels.amount(each.value(outcome, currency), currency),
                )
            ),
        ]
        for heading, each in columns
        for currency in each.currencies
    ]
    headings = ["Currency", "Transfers", "Paid", "Value paid", "Returned", "Value returned", "Open", "Value open"]
    note = "Transfers begun in the period, as they stand now. A returned one no longer counts as paid."
    return Panel("volume", "Volume and value", note, [*(["Partner"] if len(columns) > 1 else []), *headings], rows)


def _transfers(numbers: SlaNumbers, outcome: TransferOutcome | None = None, currency: str = "") -> Cell:
    scope = numbers.scope.in_currency(currency) if currency else numbers.scope
    return count(numbers.transfers(outcome, currency), drilldown_url(scope, outcome or "transfers"))


def downtime_panel(numbers: SlaNumbers, calendar: Calendar) -> Panel:
    times = [(each, "Down") for each in numbers.outages]
    times += [(each, "Agreed maintenance") for each in numbers.agreed_scope.left_out or ()]
    rows = [
        [text(interval_in_words(interval, calendar)), text(what), panels.minutes(interval.until - interval.since)]
        for interval, what in sorted(times)
    ]
    note = "Time within agreed maintenance is not counted as down."
    return Panel("downtime", "Outages and maintenance", note, ["When", "What", "Minutes"], rows, empty="None.")
