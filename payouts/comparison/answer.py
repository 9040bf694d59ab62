"""Says who should get a corridor, and why."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction

from django.utils.text import get_text_list

from partners.codes import minor_unit
from payouts.base.networks import NO_NETWORK, network_name
from payouts.base.periods import duration_in_words
from payouts.comparison.estimates import CONFIDENCE_PERCENT
from payouts.comparison.pairs import Carrier, Lead, PartnerPair
from payouts.ui import panels
from payouts.ui.panels import Cell


def answer(pair: PartnerPair, *, is_final: bool = True) -> str:
    """One sentence. It is not final where a third partner may be better than both."""
    both, better, cheaper = f"{pair.first} and {pair.second}", pair.better, pair.cheaper
    if not pair.weights:
        return f"{both} share no network on this corridor, so they cannot be compared like for like."
    if pair.lead() is Lead.TOO_FEW:
        cost = f", but {cheaper} is cheaper" if cheaper else ""
        return f"There are too few payouts to tell whether {pair.first} or {pair.second} is more reliable{cost}."
    if better is None:
        cost = "and cost the same" if pair.costs() else "but their costs cannot be compared yet"
        return f"{both} are equally reliable, {cost}."
    other, is_whole = pair.other(better), not pair.left_out and not better.scope.corridor.provider
    if is_final:
        result = f"{better} should get this corridor{'' if is_whole else f' {_on(pair.weights)}'}"
    else:
        result = f"{better} is a better choice than {other} {_on(pair.weights)}"
    if pair.lead() is Lead.EQUAL:
        why = f"the two are equally reliable, and {better} is cheaper"
    else:
        cost = "" if cheaper is None else ", and cheaper" if cheaper is better else ", although it costs more"
        why = f"it is more reliable{f' than {other}' if is_final else ''}{cost}"
    stopped = f"; but we could not send to it for {duration_in_words(better.stopped)}"
    return f"{result}: {why}{stopped if pair.was_stopped_longer(better) else ''}."


def reasons(pair: PartnerPair) -> Iterator[str]:
    """What the answer rests on, and what it leaves out."""
    if pair.weights:
        first, second = (f"{panels.percent(pair.estimate(each).value, down=True).text} at {each}" for each in pair.both)
        alike = ", weighted alike," if len(pair.weights) > 1 else ""
        yield f"The share of payouts that met no fault {_on(pair.weights)}{alike} was {first}, and {second}."
        yield _how_sure(pair)
        for network in pair.weights:
            if (leader := pair.more_reliable(network)) and leader is not pair.more_reliable():
                yield f"But {leader} is more reliable {_on([network])}."
        yield _cost(pair)
    for carrier in pair.both:
        if alone := [each for each in pair.left_out if each not in pair.other(carrier).reliability]:
            yield f"{pair.other(carrier)} had no payouts {_on(alone)}, so those of {carrier} there are not compared."
        if carrier.stopped:
            yield (
                f"We stopped sending to {carrier} for {duration_in_words(carrier.stopped)}, because it was down. "
                "Payouts that waited or went to another partner in that time are not counted as faults."
            )
    if thin := [each for each in pair.left_out if all(each in carrier.reliability for carrier in pair.both)]:
        yield f"One of the two had too few payouts {_on(thin)}, so those are not compared."


def lead_in_words(pair: PartnerPair, network: str = "") -> str:
    if leader := pair.more_reliable(network):
        return f"{leader} is more reliable"
    return "Equally reliable" if pair.lead(network) is Lead.EQUAL else "Too few payouts to tell"


def networks_in_words(networks: Iterable[str]) -> str:
    return str(get_text_list([network_name(each) for each in networks], "and"))


def cost_cell(cost: Decimal, currency: str) -> Cell:
    """A small mean has two more decimals than its currency, or a real difference might not show."""
    unit = minor_unit(currency)
    return panels.amount(cost.quantize(unit / 100 if abs(cost) < 100 * unit else unit), currency)


def _on(networks: Iterable[str]) -> str:
    names = list(networks)
    return "where no network is given" if names == [NO_NETWORK] else f"on {networks_in_words(names)}"


def _how_sure(pair: PartnerPair) -> str:
    sure, difference = f"We are {CONFIDENCE_PERCENT}% sure that", pair.difference()
    if leader := pair.more_reliable():
        least, most = sorted(map(abs, (difference.low, difference.high)))
        return f"{sure} in 1,000 payouts, {_payouts(least)} to {_payouts(most)} fewer meet a fault at {leader}."
    if pair.lead() is Lead.EQUAL:
        most = max(-difference.low, difference.high)
        return f"{sure} in 1,000 payouts, the numbers that meet a fault differ by {_payouts(most)} at most."
    return (
        f"That may be chance: in 1,000 payouts, {pair.first} could have anything from {_payouts(difference.high)} "
        f"fewer faults to {_payouts(-difference.low)} more. A longer period may tell."
    )


def _payouts(share: Fraction) -> str:
    count = float(1000 * max(share, Fraction()))
    return f"{count:,.0f}" if count >= 1 else f"{count:.1f}"


def _cost(pair: PartnerPair) -> str:
    if costs := pair.costs():
        first, second = (
            f"{cost_cell(cost.total, each.scope.corridor.currency).text} at {each} (from {_sources(pair, each)})"
            for each, cost in costs.items()
        )
        return f"On the same amounts, a successful payout costs {first}, and {second}."
    if unpriced := [str(each) for each in pair.both if not pair.weights.keys() <= each.pricing.keys()]:
        return (
            f"We do not know the cost at {' or '.join(unpriced)}. That takes a paid payout on each network, and "
            f"either a tariff or statements of this period with fees in {pair.first.scope.corridor.currency}."
        )
    return "The costs cannot be compared, because they are known for different amounts. Add a tariff that covers all."


def _sources(pair: PartnerPair, carrier: Carrier) -> str:
    return " and ".join(sorted({carrier.pricing[network].source for network in pair.weights}))
