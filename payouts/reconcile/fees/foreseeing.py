"""The fees that a statement would be found to overcharge, before it is imported."""

import polars as pl

from partners.models import Partner
from payouts.policy.states import LineKind
from payouts.reconcile.fees import charges, pricing
from payouts.reconcile.matching.frames import fetch
from payouts.reconcile.matching.transfers import KEYS_AT_ONCE

_PAYOUTS = """
    SELECT id, coalesce((course ->> 'recalled')::int, 0),
        recipient ->> 'country', recipient ->> 'method', lower(recipient ->> 'provider')
    FROM payouts_payout WHERE id = ANY(%(ids)s::uuid[])
"""
_SCOPES = pl.Schema({"payout_id": pl.String(), "recalled": pl.Int32()} | dict.fromkeys(charges.SCOPE, pl.Categorical()))


def overcharged_payouts(partner: Partner, lines: pl.DataFrame) -> int:
    """By these matched lines alone. What other statements have of the same transfers is added at the import."""
    if not (tariffs := list(partner.tariffs.all())):
        return 0
    named = lines.filter(
        pl.col("payout_id").is_not_null(), ~pl.col("kind").is_in([LineKind.PENDING, LineKind.NO_STATUS])
    )
    named = named.select(
        *(name for name in charges.CHARGED_LINES if name not in ("sent_amount", "is_recalled", *charges.SCOPE)),
        sent_amount=pl.when(pl.col("sent_currency") == pl.col("currency")).then("sent_amount"),
    )
    count = 0
    for ids in named["payout_id"].unique().to_frame().iter_slices(KEYS_AT_ONCE):
        found = named.join(fetch(_PAYOUTS, {"ids": ids["payout_id"].to_list()}, _SCOPES), on="payout_id")
        found = found.with_columns(is_recalled=pl.col("recalled") == pl.col("transfer_number"))
        charged = charges.with_charges(found.select(charges.CHARGED_LINES.names()).cast(charges.CHARGED_LINES))
        transfers = charges.by_transfer(charged)
        priced = pricing.with_allowances(
            charges.with_records(transfers, charges.our_records(partner, transfers)), tariffs
        )
        count += priced.filter(pl.col("difference") > 0)["payout_id"].n_unique()
    return count
