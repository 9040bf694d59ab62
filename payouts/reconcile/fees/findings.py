"""Keeps the lines of fee findings in step with what statements and tariffs say.

A finding is frozen once it is in a claim, or has a posting or an outcome. It then takes no more lines, and keeps those
that it has, even while they do not hold. So a statement that is withdrawn and imported again is not claimed again.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal

import polars as pl
from django.db import transaction
from django.db.models import F, Q

from partners.models import Partner, Tariff
from payouts.base import clock
from payouts.models import Discrepancy, DiscrepancyOutcome, FeeCause, FeeFinding, FeeLine
from payouts.policy.states import DiscrepancyKind
from payouts.reconcile.fees import restating
from payouts.reconcile.fees.amounts import FROZEN, FrozenMeanwhileError
from payouts.reconcile.fees.charges import NOTHING, OF_THE_PART, StatementPart
from payouts.reconcile.fees.wrong_rates import WrongRate, commonest_rate
from payouts.reconcile.matching.frames import copy_into, fetch
from payouts.reconcile.matching.transfers import TRANSFER
from payouts.store import db
from payouts.tables.amounts import AMOUNT

LINES_AT_ONCE = 20_000  # in one transaction
MAX_NEW_RATES = 5  # of one tariff on one statement. The lines of any more share a finding.
NOT_CLAIMED = "A fee that is too low is claimed from nobody."

_KEY = ["finding_id", *TRANSFER]
_FIELDS = pl.Schema(
    {"finding_id": pl.Int64(), "payout_id": pl.String(), "transfer_number": pl.Int32(), "day": pl.Date()}
    | {"statement_id": pl.Int64(), "row": pl.Int32()}
    | dict.fromkeys(("amount", "charged", "allowed", "earlier", "excess", "refunded"), AMOUNT)
)
_STORED = f"""
    SELECT id, {", ".join(_FIELDS)} FROM payouts_feeline WHERE (payout_id, transfer_number) IN {OF_THE_PART}
"""


def store_differences(
    partner: Partner, part: StatementPart, priced: pl.DataFrame, tariffs: Sequence[Tariff]
) -> set[int]:
    """`priced` has all of the part's transfers. Returns the findings that have or had lines of them."""
    stored = fetch(_STORED, part._asdict(), pl.Schema({"id": pl.Int64(), **_FIELDS}))
    frozen_ids = set(
        partner.discrepancy_set.filter(FROZEN, kind=DiscrepancyKind.FEE_OVERCHARGED).values_list("id", flat=True)
    )
    frozen = _still_holding(stored.filter(pl.col("finding_id").is_in(list(frozen_ids))), priced)
    counted = frozen.group_by(TRANSFER).agg(earlier=pl.sum("most"))
    difference, earlier = pl.col("difference"), pl.col("earlier")
    others = (
        priced.filter(difference != 0)
        .join(counted, on=TRANSFER, how="left")
        .with_columns(earlier=pl.when(difference > 0).then(earlier).fill_null(NOTHING), is_over=difference > 0)
        .with_columns(excess=difference.abs() - earlier, refunded=NOTHING)
        .filter(pl.col("excess") > 0)
    )
    by_name, parts = {str(each): each for each in tariffs}, [frozen]
    for (name, cause, is_over), lines in others.sort("tariff", "cause").group_by(
        "tariff", "cause", "is_over", maintain_order=True
    ):
        kind = DiscrepancyKind.FEE_OVERCHARGED if is_over else DiscrepancyKind.FEE_UNDERCHARGED
        parts += _with_findings(lines, by_name[name], kind, FeeCause(cause), frozen_ids)
    wanted = pl.concat(each.select(_FIELDS.names()).cast(_FIELDS) for each in parts)
    _write(stored, wanted, frozen_ids)
    return {*stored["finding_id"].unique(), *wanted["finding_id"].unique()}


def _still_holding(lines: pl.DataFrame, priced: pl.DataFrame) -> pl.DataFrame:
    """Frozen lines. Each has as much of its transfer's overcharge as it had at most, after the earlier ones."""
    now = priced.select(*TRANSFER, "difference", "refunds", now_charged="charged", now_in="statement_id", now_row="row")
    most, over = pl.col("most"), pl.col("difference").clip(lower_bound=NOTHING).fill_null(NOTHING)
    fall = pl.col("charged").max().over(TRANSFER) - pl.col("now_charged")
    given_back = fall.clip(NOTHING, pl.col("refunds")).fill_null(NOTHING)
    before = most.cum_sum().over(TRANSFER) - most
    excess = (over + given_back - before).clip(NOTHING, most)
    return (
        lines.join(now, on=TRANSFER, how="left")
        .sort("earlier", "finding_id")
        .with_columns(most=pl.col("charged") - pl.col("allowed") - pl.col("earlier"))
        .with_columns(
            excess=excess,
            refunded=excess - (over - before).clip(NOTHING, most),
            statement_id=pl.coalesce("now_in", "statement_id"),
            row=pl.coalesce("now_row", "row"),
        )
    )


def _with_findings(
    lines: pl.DataFrame, tariff: Tariff, kind: DiscrepancyKind, cause: FeeCause, frozen_ids: set[int]
) -> Iterator[pl.DataFrame]:
    """One finding for each wrong rate, and one for the lines that no rate explains."""
    price = tariff.price
    alike = FeeFinding.objects.filter(
        finding__partner=tariff.partner_id, finding__kind=kind, tariff=str(tariff), cause=cause
    )
    growing = list(alike.exclude(Q(pk__in=frozen_ids) | Q(finding__outcome=DiscrepancyOutcome.CLEARED)).order_by("pk"))
    rest = next((each for each in growing if each.percent is None), None)

    def take(fees: FeeFinding, rate: WrongRate) -> pl.DataFrame:
        nonlocal lines
        is_its = rate.explains(lines, price)
        taken, lines = lines.filter(is_its), lines.filter(~is_its)
        return taken.with_columns(finding_id=fees.pk)

    for fees in growing:
        if fees.percent is not None and fees.fixed is not None and not price.is_banded:
            yield take(fees, WrongRate(fees.percent, fees.fixed))
    for _ in range(MAX_NEW_RATES if cause is FeeCause.RATE else 0):
        if not (rate := commonest_rate(lines, price)):
            break
        # Its first lines may have been too few to show the rate.
        if rest and (first := restating.few_lines(rest)) is not None and rate.explains(first, price).all():
            fees, rest = rest, None
        else:
            fees = _open(tariff, kind, cause, lines["day"][0])
        fees.percent, fees.fixed = rate
        fees.save()
        yield take(fees, rate)
    if not lines.is_empty():
        yield lines.with_columns(finding_id=(rest or _open(tariff, kind, cause, lines["day"][0])).pk)


@transaction.atomic
def _open(tariff: Tariff, kind: DiscrepancyKind, cause: FeeCause, day: date) -> FeeFinding:
    finding = Discrepancy(partner_id=tariff.partner_id, kind=kind, amount=Decimal(), currency=tariff.currency, day=day)
    finding.detail, finding.opened_at = "Its fees are being checked.", clock.now()
    if kind is DiscrepancyKind.FEE_UNDERCHARGED:  # so that it is nobody's work
        finding.outcome, finding.reason, finding.closed_at = DiscrepancyOutcome.EXPLAINED, NOT_CLAIMED, clock.now()
    finding.save()
    return FeeFinding.objects.create(
        finding=finding, tariff=str(tariff), terms=str(tariff.price), cause=cause, first_day=day, last_day=day
    )


def _write(stored: pl.DataFrame, wanted: pl.DataFrame, frozen_ids: set[int]) -> None:
    """A line that changes is replaced within one transaction, in which its finding's amount moves with it."""
    gone = stored.join(wanted, on=_FIELDS.names(), how="anti").select(*_KEY, "id", was="excess")
    new = wanted.join(stored, on=_FIELDS.names(), how="anti")
    changes = new.join(gone, on=_KEY, how="full", coalesce=True).sort("day", "payout_id")
    for (finding_id,), own in changes.group_by("finding_id"):
        for part in own.iter_slices(LINES_AT_ONCE):
            with transaction.atomic():
                finding = Discrepancy.objects.filter(pk=finding_id)
                more = part.select(pl.sum("excess") - pl.sum("was")).item()
                finding.update(amount=F("amount") + more)  # which locks it
                if finding.filter(FROZEN).exists() != (finding_id in frozen_ids):
                    raise FrozenMeanwhileError
                db.execute(
                    "DELETE FROM payouts_feeline WHERE id = ANY($1::bigint[])", [part["id"].drop_nulls().to_list()]
                )
                copy_into(FeeLine._meta.db_table, part.drop_nulls("day").select(_FIELDS.names()))
    if len(changes) > LINES_AT_ONCE:
        db.analyze("payouts_feeline")
