"""Which transfers a line with no known reference may be, by its account, amount and time."""

from collections.abc import Iterator
from datetime import timedelta
from zoneinfo import ZoneInfo

import polars as pl

from payouts.policy.states import PAYMENTS, TransferOutcome
from payouts.reconcile.matching import classify
from payouts.reconcile.matching.frames import LINE, STORED
from payouts.reconcile.matching.transfers import TRANSFER, TransferFinder, with_lines

MAX_FOR_A_LINE = 5
LINES_AT_ONCE = 20_000
CLOSE = timedelta(minutes=15)  # clocks differ, and a transfer this close in time rules out the others
RETURNS_WITHIN = timedelta(days=30)
COMPARED = (*LINE, "account", "at", "day", "kind", "amount", "currency", "sent_amount", "sent_currency")
SUGGESTED = pl.Schema({**{name: STORED[name] for name in (*LINE, *TRANSFER)}, "is_only": pl.Boolean()})


def suggestions(lines: pl.DataFrame, partner: str, zone: ZoneInfo, lag: timedelta) -> pl.DataFrame:
    """Gives `SUGGESTED`. `lines` are stored ones, with the columns `COMPARED`."""
    is_payment, midnight = pl.col("kind").is_in(PAYMENTS), pl.col("day").cast(pl.Datetime("us"))
    # Noon, since midnight does not exist on some days in some zones.
    noon = (midnight + timedelta(hours=12)).dt.replace_time_zone(zone.key).dt.convert_time_zone("UTC")
    as_booked = lines.with_columns(sent_amount=pl.col("amount").abs(), sent_currency="currency")
    lines = (
        as_booked.vstack(lines.drop_nulls(["sent_amount", "sent_currency"]))
        .select(
            *LINE,
            *("account", "at", "kind"),
            our_amount="sent_amount",
            our_currency="sent_currency",
            ending=classify.account_ending(pl.col("account")),
            since=pl.coalesce("at", noon - timedelta(hours=12))
            - pl.when(is_payment).then(max(lag, CLOSE)).otherwise(RETURNS_WITHIN),
            until=pl.coalesce("at", noon + timedelta(hours=12)) + CLOSE,
        )
        .drop_nulls("ending")
    )
    if lines.is_empty():
        return pl.DataFrame(schema=SUGGESTED)

    finder = TransferFinder(partner, *lines.select(pl.col("since").min(), pl.col("until").max()).row(0))
    transfers = finder.of_amounts(lines["our_amount"].unique().to_list())
    seen = with_lines(partner, transfers["payout_id"]).unique().with_columns(seen=True)
    transfers = transfers.join(seen, on=TRANSFER, how="left").cast({"our_currency": pl.String})
    gap = (pl.coalesce("at", "until") - pl.col("began_at")).abs()
    is_close = pl.col("at").is_not_null() & (gap <= CLOSE) & is_payment
    is_possible = (
        pl.when(is_payment).then(pl.col("seen").is_null()).otherwise(pl.col("outcome") != TransferOutcome.UNPAID)
    )
    candidates = pl.concat(
        each.filter(pl.col("began_at").is_between("since", "until"), is_possible)
        .filter(is_close | ~is_close.any().over(LINE))
        .select(*LINE, *TRANSFER, "kind", "outcome", gap=gap)
        for each in _alike(lines, transfers)
    )
    is_only = (pl.len().over(LINE) == 1) & (pl.len().over([*TRANSFER, is_payment]) == 1)
    is_only &= pl.col("outcome") != TransferOutcome.UNPAID  # so that nobody accepts it among many, unread
    ranked = candidates.with_columns(is_only=is_only).sort(*LINE, "gap")
    return ranked.filter(pl.int_range(pl.len()).over(LINE) < MAX_FOR_A_LINE).select(*SUGGESTED)


def _alike(lines: pl.DataFrame, transfers: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """In amount, and in as many digits of the account as the line shows. A few at a time, since a mask fits many."""
    ending = classify.account_ending(pl.col("their_account"))
    for (digits,), some in lines.group_by(pl.col("ending").str.len_chars().alias("digits")):
        keyed = transfers.with_columns(ending=ending.str.tail(digits))
        for part in some.iter_slices(LINES_AT_ONCE):
            yield part.join(keyed, on=["our_amount", "our_currency", "ending"])
