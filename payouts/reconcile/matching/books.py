"""Our side: the transfers that lines may be about."""

from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

import polars as pl

from payouts.reconcile.formats.contents import AMOUNT, MOMENT
from payouts.reconcile.matching.frames import fetch

SCAN_FROM = 5_000  # keys. Fewer are found sooner one by one.
SCANNED_PER_KEY = 3  # so that a short statement of a long period does not fetch it all
KEYS_AT_ONCE = 100_000

TRANSFER = ["payout_id", "transfer_number"]
OURS = pl.Schema(
    {
        "payout_id": pl.String(),
        "transfer_number": pl.Int32(),
        "our_amount": AMOUNT,
        "our_currency": pl.String(),
        "their_account": pl.String(),
        "outcome": pl.String(),
        "watched": pl.Boolean(),
        "seen": pl.Boolean(),  # a statement has had it
    }
)
_KEYED = pl.Schema({"key": pl.String(), **OURS})

_HAS_LINE = """EXISTS (
    SELECT FROM payouts_line AS l
    WHERE (l.payout_id, l.transfer_number) = (t.payout_id, t.number) AND l.kind <> 'fee')"""
_SEEN = f"(t.evidence ? 'stated' OR {_HAS_LINE})"
# The SLA's own table is narrow and in order of time, which the books are not.
_IN_PERIOD = """
    SELECT {key}, t.payout_id, t.number, c.amount, c.currency, t.account, c.outcome, t.watched, {seen}
    FROM payouts_countedtransfer AS c JOIN payouts_transfer AS t USING (payout_id, number)
    WHERE c.partner = %(partner)s AND c.at >= %(since)s AND c.at < %(until)s
"""
_BY_KEY = f"""
    SELECT {{key}}, t.payout_id, t.number, p.amount, p.currency, t.account,
        coalesce(t.milestones ->> 'outcome', 'open'), t.watched, {_SEEN}
    FROM payouts_transfer AS t JOIN payouts_payout AS p ON p.id = t.payout_id
    WHERE {{key}} = ANY(%(keys)s::text[]) AND {{key}} <> '' AND t.partner {{compared}} %(partner)s
"""
_ON_LINES = """
    SELECT DISTINCT k.partner_reference, t.payout_id, t.number, p.amount, p.currency, t.account,
        coalesce(t.milestones ->> 'outcome', 'open'), t.watched, true
    FROM payouts_statement AS s JOIN payouts_line AS k ON k.statement_id = s.id
        JOIN payouts_transfer AS t ON (t.payout_id, t.number) = (k.payout_id, k.transfer_number)
        JOIN payouts_payout AS p ON p.id = t.payout_id
    WHERE s.partner = %(partner)s AND s.counts AND s.last_day >= %(since)s::date - 60
        AND k.partner_reference = ANY(%(keys)s::text[])
"""


class Books(NamedTuple):
    """One partner's transfers or, with `elsewhere`, everyone else's. Most that are asked for began in the period."""

    partner: str
    since: datetime
    until: datetime
    elsewhere: bool = False

    def by(self, column: str, keys: pl.Series) -> pl.DataFrame:
        """Those whose `column` is one of the keys, and perhaps others. The frame has that as `key`."""
        key, found = f"t.{column}", [pl.DataFrame(schema=_KEYED)]
        if len(keys) >= SCAN_FROM and not self.elsewhere:
            sql = f"{_IN_PERIOD} AND {{key}} <> '' LIMIT {SCANNED_PER_KEY * len(keys)}"
            found.append(fetch(sql.format(key=key, seen=_SEEN), self._asdict(), _KEYED))
            keys = keys.filter(~keys.is_in(found[-1]["key"].implode()))
        sql = _BY_KEY.format(key=key, compared="<>" if self.elsewhere else "=")
        for part in keys.unique().to_frame().iter_slices(KEYS_AT_ONCE):
            found.append(fetch(sql, {"partner": self.partner, "keys": part.to_series().to_list()}, _KEYED))
        return pl.concat(found)

    def by_earlier_lines(self, partner_references: pl.Series) -> pl.DataFrame:
        """The partner's API and its statements need not use the same reference."""
        if self.elsewhere or partner_references.is_empty():
            return pl.DataFrame(schema=_KEYED)
        return fetch(_ON_LINES, {**self._asdict(), "keys": partner_references.unique().to_list()}, _KEYED)

    def of_amounts(self, amounts: list[Decimal]) -> pl.DataFrame:
        """All that began in the period, with that time as `began_at`."""
        sql = f"{_IN_PERIOD.format(key='c.at', seen=_HAS_LINE)} AND c.amount = ANY(%(amounts)s::numeric[])"
        return fetch(sql, {**self._asdict(), "amounts": amounts}, pl.Schema({"began_at": MOMENT, **OURS}))
