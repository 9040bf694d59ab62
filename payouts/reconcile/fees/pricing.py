"""Sets what was charged for each transfer beside what its tariff allows. It reads no database."""

from collections.abc import Sequence

import polars as pl

from partners.models import Tariff, tariff_for
from partners.prices import Price
from payouts.models import FeeCause, FeeStatus
from payouts.reconcile.fees.charges import NOTHING, SCOPE
from payouts.reconcile.matching.transfers import TRANSFER
from payouts.tables.amounts import AMOUNT

SAMPLES_A_DAY = 40

_FITTED_BY = ["currency", *SCOPE, "day"]
_CHARGED, _ALLOWED, _IS_PAID = pl.col("charged"), pl.col("allowed"), pl.col("is_paid")
_IS_SIMPLE = _IS_PAID & (pl.col("payments") <= 1) & (pl.col("returns") + pl.col("failed") == 0) & ~pl.col("is_mixed")


def allowed_fees(price: Price, amounts: pl.Series) -> pl.Series:
    """Each distinct amount is priced once."""
    distinct = amounts.unique()
    fees = pl.Series([None if fee is None else f"{fee:f}" for fee in price.allowed_fees(distinct)], dtype=pl.String)
    priced = pl.DataFrame({"amount": distinct, "fee": fees.cast(AMOUNT)})
    return amounts.to_frame("amount").join(priced, on="amount", how="left", maintain_order="left")["fee"]


def with_allowances(transfers: pl.DataFrame, tariffs: Sequence[Tariff]) -> pl.DataFrame:
    """Adds `tariff`, by name, `status`, `allowed`, `cause`, and `difference`, which is negative for an undercharge."""
    keys = transfers.select(_FITTED_BY).unique()
    found = (tariff_for(tariffs, currency, scope, day) for currency, *scope, day in keys.rows())
    keys = keys.with_columns(tariff=pl.Series([each and str(each) for each in found], dtype=pl.Categorical))
    # Where the partner debited more, that is a finding already, and the fee follows its figure.
    amount = pl.max_horizontal("our_amount", pl.when(~pl.col("is_mixed")).then("paid"))
    transfers = transfers.join(keys, on=_FITTED_BY, how="left").with_columns(
        amount=amount, is_listed=_fees_are_listed()
    )
    parts, by_name = transfers.partition_by("tariff", as_dict=True), {str(each): each for each in tariffs}
    unpriced = parts.pop((None,), transfers.clear()).with_columns(
        allowed=pl.lit(None, AMOUNT), cause=pl.lit(None, pl.String), difference=NOTHING
    )
    priced = pl.concat([unpriced, *(_priced(part, by_name[name]) for (name,), part in parts.items())])
    status = (
        pl.when(pl.col("tariff").is_null())
        .then(pl.lit(FeeStatus.NO_TARIFF.value))
        .when(_ALLOWED.is_null())
        .then(pl.lit(FeeStatus.BEYOND_BANDS.value))
        .otherwise(pl.lit(FeeStatus.CHECKED.value))
    )
    return priced.with_columns(status=status.cast(pl.Categorical))


def fee_sums(own_lines: pl.DataFrame, priced: pl.DataFrame) -> pl.DataFrame:
    """A `FeeSum` for each day, currency, scope and status."""
    keys = ["day", "currency", *SCOPE, "status"]
    status = (
        pl.when(pl.col("our_amount").is_null())
        .then(pl.lit(FeeStatus.NO_PAYOUT.value))
        .when(pl.col("currency") != pl.col("our_currency"))
        .then(pl.lit(FeeStatus.OTHER_CURRENCY.value))
        .otherwise(pl.col("status").cast(pl.String))
    )
    fees = (
        own_lines.lazy()
        .filter(pl.col("charge") != 0)
        .join(priced.lazy().select(*TRANSFER, "status", paid_on="day"), on=TRANSFER, how="left")
        .with_columns(day=pl.coalesce("paid_on", "day"), status=status)
    )
    count = pl.col("payout_id").drop_nulls().n_unique() + pl.col("payout_id").null_count()
    sums = fees.group_by(keys).agg(count=count, amount=pl.sum("charge"))
    is_sampled = _IS_SIMPLE & (pl.col("status") == FeeStatus.NO_TARIFF.value) & (_CHARGED > 0)
    amount = pl.col("amount")
    samples = (
        priced.lazy()
        .filter(is_sampled)
        .with_columns(pl.col("status").cast(pl.String))
        .sort("charged")
        .group_by(*keys, amount)
        .agg(_CHARGED.get(pl.len() // 2), pl.len())
        .sort(amount.cast(pl.String).hash())  # so that the same amounts are taken on each day
        .group_by(keys)
        .agg(samples=pl.concat_str(amount, _CHARGED, "len", separator=" ").head(SAMPLES_A_DAY))
    )
    scope = pl.concat_str(SCOPE, separator=" ").str.replace_all("[ _]+", " ").str.strip_chars()
    return (
        sums.join(samples, on=keys, how="left")
        .with_columns(pl.col("samples").fill_null([]), scope=scope)
        .drop(SCOPE)
        .collect()
    )


def _fees_are_listed() -> pl.Expr:
    """Whether a payment with no fee had none: its statement shows other payments' fees."""
    shows_its_fee = (pl.col("charges") > 0) & (pl.col("statement_id") == pl.col("paid_in"))
    return (pl.col("charges") > 0) | shows_its_fee.any().over("paid_in", "currency")


def _priced(transfers: pl.DataFrame, tariff: Tariff) -> pl.DataFrame:
    price, failures_are_free = tariff.price, not tariff.charged_on_failure
    # A transfer that the partner debited twice is still one payout, and has one fee.
    tries = pl.max_horizontal(_IS_PAID.cast(pl.UInt32) + pl.max_horizontal("returns", "failed"), 1)
    # The partner paid a recalled one as we asked, so it has earned its fee though the money is back.
    is_earned = _IS_PAID | pl.col("is_recalled")
    times = is_earned.cast(pl.UInt32) if failures_are_free else tries
    fee = pl.lit(allowed_fees(price, transfers["amount"]))
    has_several_fees = pl.col("charges") > 1
    cause = (
        pl.when(~is_earned & failures_are_free)
        .then(pl.lit(FeeCause.FAILURE.value))
        .when(has_several_fees, pl.col("payments") > 1)
        .then(pl.lit(FeeCause.SECOND_PAYMENT.value))
        .when(has_several_fees, pl.col("failed") > 0, failures_are_free)
        .then(pl.lit(FeeCause.FAILURE.value))
        .otherwise(pl.lit(FeeCause.RATE.value))
    )
    is_as_ordered = pl.col("paid").is_null() | (pl.col("paid") == pl.col("our_amount"))
    is_under = (
        (_CHARGED >= 0) & (price.rounding < _ALLOWED - _CHARGED) & _IS_SIMPLE & is_as_ordered & pl.col("is_listed")
    )
    difference = pl.when((_CHARGED > _ALLOWED) | is_under).then(_CHARGED - _ALLOWED).otherwise(NOTHING)
    allowed = pl.when(times == 0).then(NOTHING).otherwise(fee * times)
    return transfers.with_columns(allowed=allowed.cast(AMOUNT), cause=cause).with_columns(
        difference=difference.cast(AMOUNT)
    )
