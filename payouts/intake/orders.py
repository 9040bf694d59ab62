"""Takes payouts that we are to send. A reference is taken once, for ever."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from http import HTTPStatus

import msgspec

from partners.codes import Corridor
from payouts import store
from payouts.base import clock
from payouts.intake.accounts import account_problem, is_spreadsheet_decimal, phone_number
from payouts.intake.limits import has_limits, store_within_limits
from payouts.intake.results import (
    Accepted,
    Refused,
    Result,
    conflict,
    invalid,
    new_payout,
    payouts_by_reference,
    validate,
)
from payouts.intake.schemas import PayoutIn
from payouts.jobs.queues import wake_dispatchers
from payouts.policy import decide
from payouts.policy.context import PolicyContext
from payouts.policy.facts import HoldForApproval, Reevaluate
from payouts.policy.snapshot import Payout
from payouts.store.registry import load_registry

_canonical = msgspec.json.Encoder(order="sorted").encode


def order_payouts(items: Sequence[object], key_id: int | None = None) -> list[Result]:
    """A result for each item, in order. One bad item stops no other."""
    now = clock.now()
    return place([candidate_from(item, now) for item in items], now, key_id=key_id)


def candidate_from(item: object, now: datetime) -> Payout | Refused:
    given = validate(PayoutIn, item)
    if isinstance(given, Refused):
        return given
    payout = new_payout(given, now)
    payout.fingerprint = _fingerprint(payout)
    return payout


def place(
    candidates: Sequence[Payout | Refused],
    now: datetime,
    *,
    key_id: int | None = None,
    hold: HoldForApproval | None = None,
) -> list[Result]:
    """With `hold`, all of them are held, whatever the limits."""
    context = load_registry().context
    refusals: dict[str, Refused] = {}
    wanted: dict[str, Payout] = {}
    for payout in candidates:
        if isinstance(payout, Refused):
            continue
        if refusal := refusal_of(payout, context):
            refusals[payout.id] = refusal
        else:
            wanted.setdefault(payout.reference, payout)

    def store_new(holds: Mapping[str, HoldForApproval]) -> list[Payout]:
        default = hold or Reevaluate()
        for each in wanted.values():
            each.counted_for_key = None if each.id in holds else key_id
        changes = [decide(each, [holds.get(each.id, default)], context, now) for each in wanted.values()]
        written = store.write(changes)
        return [change.payout for change in changes if change.payout.id in written]

    is_limited = not hold and has_limits()
    stored = store_within_limits(list(wanted.values()), key_id, store_new) if is_limited else store_new({})
    known = {payout.reference: payout for payout in stored}
    if others := [each.reference for each in candidates if isinstance(each, Payout) and each.reference not in known]:
        known |= payouts_by_reference(others)
    if stored and not hold:
        wake_dispatchers()
    return [each if isinstance(each, Refused) else _result(each, known, refusals) for each in candidates]


def _result(candidate: Payout, known: dict[str, Payout], refusals: dict[str, Refused]) -> Result:
    """A repeat gets its payout back, even if it could not be ordered today."""
    stored = known.get(candidate.reference)
    if stored is None:
        return refusals[candidate.id]
    if stored.id == candidate.id:
        return Accepted(HTTPStatus.CREATED, stored)
    return clash(candidate, stored.watched, stored.fingerprint) or Accepted(HTTPStatus.OK, stored)


def clash(candidate: Payout, is_watched: bool, fingerprint: str) -> Refused | None:
    """With the stored payout that has its reference."""
    if is_watched:
        return conflict("reference", "Belongs to a watched payout, which we never send.")
    if fingerprint != candidate.fingerprint:
        return conflict("reference", "Already taken by a payout with other content.")
    return None


def account_refusal(payout: Payout) -> Refused | None:
    recipient = payout.recipient
    problem = account_problem(recipient.account, recipient.country, recipient.method)
    return invalid("recipient.account", problem) if problem else None


def refusal_of(payout: Payout, context: PolicyContext) -> Refused | None:
    if refusal := account_refusal(payout):
        return refusal
    if payout.pinned_partner and payout.pinned_partner not in context.settings:
        return invalid("partner", "No partner has this slug.")
    # In recovery it may be one that was paid in time, so it is taken and looked for.
    if payout.expires_at and payout.expires_at <= payout.created_at and not context.is_recovering:
        return invalid("expires_at", "Is in the past.")
    if context.route_options(payout):
        return None
    recipient = payout.recipient
    corridor = f"{payout.currency} by {recipient.method} in {recipient.country}"
    routes = context.routes.get(Corridor(recipient.country, payout.currency, recipient.method), ())
    if not routes:
        return invalid("recipient", f"No partner has a route for {corridor}.")
    if not any(payout.pinned_partner in ("", route.partner) for route in routes):
        return invalid("partner", f"Has no route for {corridor}.")
    if best := next(iter(context.routes_for(payout)), None):
        problems = {name: f"{problem} for {corridor}." for name, problem in best.unmet(payout).items()}
        return Refused(HTTPStatus.UNPROCESSABLE_ENTITY, problems)
    if not recipient.provider:
        return invalid("recipient.provider", f"Is needed for {corridor}.")
    return invalid("recipient.provider", f"No route for {corridor} takes the provider {recipient.provider!r}.")


def _fingerprint(payout: Payout) -> str:
    recipient = msgspec.structs.replace(payout.recipient, provider=payout.recipient.provider.casefold())
    if recipient.method == "mobile_money" and is_spreadsheet_decimal(recipient.account):
        # Earlier versions took such an order, and its repeat must still match.
        number = phone_number(recipient.account, recipient.country, of_any_length=True)
        recipient = msgspec.structs.replace(recipient, account=number)
    content = [
        payout.amount,
        payout.currency,
        recipient,
        payout.pinned_partner,
        payout.narration,
        payout.purpose,
        payout.sender,
        payout.metadata,
        payout.expires_at,
    ]
    return hashlib.sha256(_canonical(content)).hexdigest()[:32]
