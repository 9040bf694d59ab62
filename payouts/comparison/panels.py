"""The comparison's tables: like for like, the cost, every network, and one network in detail."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from partners.errors import FaultOwner
from payouts.base.networks import network_name
from payouts.comparison.answer import cost_cell, lead_in_words, networks_in_words
from payouts.comparison.estimates import CONFIDENCE_PERCENT
from payouts.comparison.forms import ComparisonForm
from payouts.comparison.pairs import Carrier, PartnerPair
from payouts.comparison.prices import costs_alike
from payouts.comparison.reliability import Reliability
from payouts.sla import charts, tables
from payouts.sla.drilldown import drilldown_url
from payouts.sla.numbers import SlaNumbers, share
from payouts.ui.panels import NO_DATA, Cell, Panel, count, percent, text


def summary_panels(pair: PartnerPair) -> list[Panel]:
    return [_like_for_like(pair), _costs(pair), _networks(pair)] if pair.weights else [_networks(pair)]


def detail_panels(form: ComparisonForm, pair: PartnerPair, network: str) -> list[Panel]:
    """Of one network, so that these are like for like too."""
    partners, reader = [each.scope.partner for each in pair.both], form.reader
    whole = SlaNumbers.of([form.scope(each).on_network(network) for each in partners], reader)
    first, second = (
        SlaNumbers.of([step.on_network(network) for step in form.step_scopes(each)], reader) for each in partners
    )
    columns = [(str(numbers.scope.partner), numbers) for numbers in whole]
    panels = [
        charts.OverTime(form.shown_period, first).faults_side_by_side(second),
        charts.codes_side_by_side(whole),
        tables.targets_panel(columns),
        tables.numbers_panel(columns),
        tables.volume_panel(columns),
    ]
    return [replace(each, title=f"{each.title}: {network_name(network)}") for each in panels]


def _compared(pair: PartnerPair) -> Sequence[tuple[str, Cell]]:
    """Each compared network with its name, after all of them together where there are several."""
    each = [(network, text(network_name(network), look="clip name")) for network in pair.weights]
    together = Cell("Together", f"{networks_in_words(pair.weights)} together", look="name")
    return [("", together), *each] if len(each) > 1 else each


def _like_for_like(pair: PartnerPair) -> Panel:
    def row(network: str, name: Cell) -> list[Cell]:
        difference = pair.difference(network)
        return [
            name,
            percent(pair.weights.get(network, Fraction(1)), places=0),
            *(percent(pair.estimate(each, network).value, down=True) for each in pair.both),
            *map(_points, (difference.value, difference.low, difference.high)),
            text(lead_in_words(pair, network), look="wraps"),
        ]

    note = (
        "The share of payouts that met no outage, timeout or temporary fault, outside agreed maintenance. A payout "
        "counts once, however often it was tried. The difference is the first partner's share less the second's. We "
        f"are {CONFIDENCE_PERCENT}% sure that the true one is between the lowest and the highest."
    )
    headings = ["Network", "Weight", *map(str, pair.both), "Difference", "Lowest", "Highest", "Result"]
    return Panel("like-for-like", "Like for like", note, headings, [row(*each) for each in _compared(pair)])


def _points(difference: Fraction) -> Cell:
    return percent(difference)._replace(text=f"{float(100 * difference):+.2f} points")


def _costs(pair: PartnerPair) -> Panel:
    def row(network: str, name: Cell, carrier: Carrier) -> list[Cell]:
        cost, pricing = pair.costs(network).get(carrier), carrier.pricing.get(network)
        is_alone = network not in pair.other(carrier).pricing
        if pricing and is_alone and (own := costs_alike([pricing], carrier.amounts[network])):
            (cost,) = own
        amounts = [cost_cell(each, carrier.scope.corridor.currency) for each in cost] if cost else [NO_DATA] * 2
        source = f"From {pricing.source}. {pricing.detail}" if pricing else "Not known." if network else ""
        return [name, text(str(carrier), look="clip"), *amounts, text(source, look="wraps muted")]

    note = "Both are priced on the same amounts. The fees on payouts that failed are shared among those that were paid."
    rows = [row(*each, carrier) for each in _compared(pair) for carrier in pair.both]
    headings = ["Network", "Partner", "Cost", "Of which on failures", "Source"]
    return Panel("cost", "Cost of a successful payout", note, headings, rows)


def _networks(pair: PartnerPair) -> Panel:
    rows: list[list[Cell]] = []
    for section, networks in {"Compared": list(pair.weights), "Not compared": pair.left_out}.items():
        rows += [[text(section)]] if networks else []
        rows += [
            _counts(each, network, each.reliability[network])
            for network in networks
            for each in pair.both
            if network in each.reliability
        ]
    if len(pair.weights) + len(pair.left_out) > 1:
        rows.append([text("Each partner's own mix of networks, which is not like for like")])
        rows += [_counts(each, "", Reliability.total(each.reliability.values())) for each in pair.both]
    note = "Outside agreed maintenance. The scorecard counts attempts, so there each retry counts again."
    headings = ["Network", "Partner", "Payouts", "Met a fault", "Met no fault", "Attempts", "Fault-free attempts"]
    return Panel("networks", "Every network", note, headings, rows)


def _counts(carrier: Carrier, network: str, found: Reliability) -> list[Cell]:
    scope = carrier.scope.on_network(network)
    return [
        text(network_name(network) or "All networks", look="clip name"),
        text(str(carrier), look="clip"),
        count(found.payouts, drilldown_url(scope, "attempts")),
        count(found.with_faults, drilldown_url(scope, FaultOwner.PARTNER)),
        percent(found.estimate.value, down=True),
        count(found.attempts),
        percent(share(found.attempts - found.faults, found.attempts), down=True),
    ]
