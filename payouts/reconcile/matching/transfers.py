"""Our side: the transfers that lines may be about."""

from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

import polars as pl
from django.db import transaction

from payouts.reconcile.matching.frames import fetch
from payouts.store import db
from payouts.tables.amounts import AMOUNT
from payouts.tables.dates import TIMESTAMP

SCAN_FROM = 5_000  # keys. Fewer are found sooner one by one.
SCANNED_PER_KEY = 3  # so that a short statement of a long period does not fetch it all
KEYS_AT_ONCE = 100_000
STRAGGLERS = 100  # one in so many of a statement's payouts may be much older than the rest

TRANSFER = ["payout_id", "transfer_number"]
OURS = pl.Schema(
    {
        "payout_id": pl.String(),
        "transfer_number": pl.Int32(),
        "our_amount": AMOUNT,
        "our_currency": pl.Categorical(),
        "their_account": pl.String(),
        "outcome": pl.Categorical(),
        "watched": pl.Boolean(),
        "sent_second": pl.Int64(),  # since 1970, which is quicker to read than a time
    }
)
KEYED = pl.Schema({"key": pl.String(), **OURS})

# The SLA's own table is narrow and in order of time, which the transfers are not.
_IN_PERIOD = """
    SELECT {key}, t.payout_id, t.number, c.amount, c.currency, {account}, c.outcome, t.watched,
        floor(date_part('epoch', c.at))::bigint
    FROM payouts_countedtransfer AS c JOIN payouts_transfer AS t USING (payout_id, number)
    WHERE c.partner = %(partner)s AND c.at >= %(since)s AND c.at < %(until)s AND {condition}
"""
_OURS = """t.payout_id, t.number, p.amount, p.currency, t.account, coalesce(t.milestones ->> 'outcome', 'open'),
    t.watched, floor(date_part('epoch', (t.milestones ->> 'began_at')::timestamptz))::bigint"""
_BY_KEY = f"""
    SELECT {{key}}, {_OURS} FROM payouts_transfer AS t JOIN payouts_payout AS p ON p.id = t.payout_id
    WHERE {{key}} = ANY(%(keys)s::text[]) AND {{key}} <> '' AND t.partner {{compared}} %(partner)s
"""
_ON_LINES = f"""
    SELECT DISTINCT l.partner_reference, {_OURS}
    FROM payouts_statement AS s JOIN payouts_line AS l ON l.statement_id = s.id
        JOIN payouts_transfer AS t ON (t.payout_id, t.number) = (l.payout_id, l.transfer_number)
        JOIN payouts_payout AS p ON p.id = t.payout_id
    WHERE s.partner = %(partner)s AND s.counts AND s.last_day >= %(since)s::date - 60
        AND l.partner_reference = ANY(%(keys)s::text[])
"""
_WITH_LINES = """
    SELECT payout_id, transfer_number FROM payouts_line
    WHERE (payout_id = ANY(%(listed)s::uuid[]) OR payout_id BETWEEN %(first)s::uuid AND %(last)s::uuid)
        AND kind <> 'fee' AND statement_id = ANY(ARRAY(SELECT id FROM payouts_statement WHERE partner = %(partner)s))
        AND statement_id <> %(without)s
"""
_UNPROVEN = """
    SELECT payout_id, transfer_number FROM payouts_discrepancy
    WHERE partner = %(partner)s AND closed_at IS NULL AND kind = 'missing_at_partner' AND occurrence = 2
    UNION ALL
    SELECT t.payout_id, t.number FROM payouts_payout AS p JOIN payouts_transfer AS t ON t.payout_id = p.id
    WHERE p.state = 'unsure' AND p.reason = 'disputed' AND t.partner = %(partner)s
"""
_TRANSFERS = pl.Schema({name: OURS[name] for name in TRANSFER})


class TransferFinder(NamedTuple):
    """One partner's transfers or, with `elsewhere`, everyone else's. Most that are asked for began in the period."""

    partner: str
    since: datetime
    until: datetime
    elsewhere: bool = False
    with_accounts: bool = True

    def scan(self, column: str, keys: pl.Series) -> pl.DataFrame:
        """Those of the period, with `column` as `key`, if there are so many keys that this pays."""
        if len(keys) < SCAN_FROM or self.elsewhere:
            return pl.DataFrame(schema=KEYED)
        sql = self._in_period(f"t.{column}", f"t.{column} <> ''")
        with transaction.atomic():
            db.execute("SET LOCAL parallel_tuple_cost = 0")  # or one core does it all, since the result is large
            return fetch(f"{sql} LIMIT {SCANNED_PER_KEY * len(keys)}", self._asdict(), KEYED)

    def look_up(self, column: str, keys: pl.Series) -> pl.DataFrame:
        """Those whose `column` is one of the keys, with that as `key`."""
        sql = _BY_KEY.format(key=f"t.{column}", compared="<>" if self.elsewhere else "=")
        parts = (part.to_series().to_list() for part in keys.unique().to_frame().iter_slices(KEYS_AT_ONCE))
        return pl.concat(fetch(sql, {"partner": self.partner, "keys": part}, KEYED) for part in parts)

    def by_loose_reference(self, keys: pl.Series) -> pl.DataFrame:
        """The watched ones of the period, by their reference in lower case and without leading zeros."""
        if self.elsewhere:
            return pl.DataFrame(schema=KEYED)
        key = "ltrim(lower(t.reference), '0')"
        sql = self._in_period(key, f"t.watched AND {key} = ANY(%(keys)s::text[])")
        return fetch(sql, {**self._asdict(), "keys": keys.unique().to_list()}, KEYED)

    def by_earlier_lines(self, partner_references: pl.Series) -> pl.DataFrame:
        """The partner's API and its statements need not use the same reference."""
        if self.elsewhere:
            return pl.DataFrame(schema=KEYED)
        return fetch(_ON_LINES, {**self._asdict(), "keys": partner_references.unique().to_list()}, KEYED)

    def of_amounts(self, amounts: list[Decimal]) -> pl.DataFrame:
        """All that began in the period, with that time as `began_at`."""
        sql = self._in_period("c.at", "c.amount = ANY(%(amounts)s::numeric[])")
        return fetch(sql, {**self._asdict(), "amounts": amounts}, pl.Schema({"began_at": TIMESTAMP, **OURS}))

    def _in_period(self, key: str, condition: str) -> str:
        return _IN_PERIOD.format(key=key, account="t.account" if self.with_accounts else "NULL", condition=condition)


def with_lines(partner: str, payout_ids: pl.Series, without: int = 0) -> pl.DataFrame:
    """The transfers of these payouts, and perhaps of others, that a statement besides `without` has a line of."""
    ids = payout_ids.drop_nulls()
    # Ids are in order of time, and one range of them is read much sooner than each is looked up.
    listed = ids if len(ids) < KEYS_AT_ONCE else ids.bottom_k(len(ids) // STRAGGLERS + 1)
    given = {"partner": partner, "listed": listed.to_list(), "first": listed.max(), "last": ids.max()}
    return fetch(_WITH_LINES, given | {"without": without}, _TRANSFERS)


def unproven(partner: str) -> pl.DataFrame:
    """The transfers that a withdrawn statement has left disputed, or that 0.1.0 left paid with this discrepancy."""
    return fetch(_UNPROVEN, {"partner": partner}, _TRANSFERS)
