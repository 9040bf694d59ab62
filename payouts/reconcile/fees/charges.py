"""What statements charged for each transfer, whichever rows, days and files its fees are on."""

from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple
from uuid import UUID

import polars as pl

from partners.models import Partner
from payouts.policy.statements import RETURN_FACTOR
from payouts.policy.states import PAYMENTS, RETURNS, LineKind, TransferOutcome
from payouts.reconcile.matching.frames import fetch
from payouts.reconcile.matching.transfers import KEYS_AT_ONCE, TRANSFER
from payouts.store import db
from payouts.tables.amounts import AMOUNT

LINES_AT_ONCE = 100_000
NOTHING = pl.lit(0, AMOUNT)
SCOPE = ["country", "method", "provider"]

_NO_ID, _LAST_ID = str(UUID(int=0)), str(UUID(int=2**128 - 1))
_IN_THE_PART = "payout_id > %(after)s::uuid AND payout_id <= %(last)s::uuid"
# The transfers that it has a line of, or had when it was last checked.
OF_THE_PART = f"""(
    SELECT payout_id, transfer_number FROM payouts_line WHERE statement_id = %(statement)s AND {_IN_THE_PART}
    UNION ALL
    SELECT payout_id, transfer_number FROM payouts_feeline WHERE statement_id = %(statement)s AND {_IN_THE_PART})"""
_ENDS = """
    SELECT payout_id::text FROM (
        SELECT payout_id, row_number() OVER (ORDER BY payout_id) AS place
        FROM payouts_line WHERE statement_id = $1 AND payout_id IS NOT NULL) AS numbered
    WHERE place % $2 = 0 ORDER BY place
"""
_LINES = """
    SELECT l.payout_id, l.transfer_number, l.statement_id, l.row, l.day, l.kind, l.amount, l.fee, l.currency,
        CASE WHEN l.sent_currency = l.currency THEN l.sent_amount END, p.amount, p.currency,
        coalesce(p.course -> 'recalled' = to_jsonb(l.transfer_number), false),
        p.recipient ->> 'country', p.recipient ->> 'method', lower(p.recipient ->> 'provider')
    FROM payouts_line AS l
        LEFT JOIN payouts_payout AS p ON p.id = l.payout_id AND p.id > %(after)s::uuid AND p.id <= %(last)s::uuid
    WHERE l.status <> 'itemised' AND l.kind NOT IN ('pending', 'no_status') AND {}
"""
_IS_OWN = "l.statement_id = %(statement)s AND %(statement)s = ANY(%(counting)s::bigint[])"
_UNNAMED_LINES = _LINES.format(f"{_IS_OWN} AND payout_id IS NULL AND (l.kind = 'fee' OR l.fee <> 0)")
_OWN_LINES = _LINES.format(f"{_IS_OWN} AND {_IN_THE_PART}")
_OTHER_LINES = _LINES.format(
    f"""l.statement_id <> %(statement)s AND l.statement_id = ANY(%(counting)s::bigint[]) AND {_IN_THE_PART}
        AND (l.payout_id, l.transfer_number) IN {OF_THE_PART}"""
)
_LINES_OF_PAYOUTS = _LINES.format("l.statement_id = ANY(%(counting)s::bigint[]) AND l.payout_id = ANY(%(ids)s::uuid[])")
CHARGED_LINES = pl.Schema(
    {"payout_id": pl.String(), "transfer_number": pl.Int32(), "statement_id": pl.Int64(), "row": pl.Int32()}
    | {"day": pl.Date(), "kind": pl.String(), "amount": AMOUNT, "fee": AMOUNT, "currency": pl.Categorical()}
    | {"sent_amount": AMOUNT, "our_amount": AMOUNT, "our_currency": pl.Categorical(), "is_recalled": pl.Boolean()}
    | dict.fromkeys(SCOPE, pl.Categorical())
)
_RECORDS = """
    SELECT payout_id, number, (opened_at AT TIME ZONE %(zone)s)::date, coalesce(milestones ->> 'outcome', 'open')
    FROM payouts_transfer WHERE payout_id = ANY(%(ids)s::uuid[])
"""
RECORDS = pl.Schema(
    {"payout_id": pl.String(), "transfer_number": pl.Int32(), "sent_on": pl.Date(), "outcome": pl.String()}
)

_KIND, _AMOUNT, _FEE, _CHARGE = pl.col("kind"), pl.col("amount"), pl.col("fee"), pl.col("charge")
_IS_PAYMENT, _IS_RETURN, _IS_FAILED = _KIND.is_in(PAYMENTS), _KIND.is_in(RETURNS), _KIND.eq(LineKind.FAILED.value)
_IS_OUR_CURRENCY = pl.col("currency") == pl.col("our_currency")


class StatementPart(NamedTuple):
    """A statement's payouts within a range of ids. A large one is checked a part at a time, to bound the memory."""

    statement: int
    counting: list[int]  # the partner's statements that count
    after: str
    last: str


def parts_of(statement_id: int, counting: list[int]) -> list[StatementPart]:
    ends = [end for (end,) in db.execute(_ENDS, [statement_id, LINES_AT_ONCE])]
    return [StatementPart(statement_id, counting, *each) for each in pairwise([_NO_ID, *ends, _LAST_ID])]


def charged_lines(part: StatementPart) -> pl.DataFrame:
    """Its lines, and its transfers' on other statements. The first part has the fees that name no payout too."""
    queries = [_OWN_LINES, _OTHER_LINES, *([_UNNAMED_LINES] if part.after == _NO_ID else [])]
    return with_charges(pl.concat(fetch(sql, part._asdict(), CHARGED_LINES) for sql in queries))


def with_charges(lines: pl.DataFrame) -> pl.DataFrame:
    """Adds `charge`, which is negative for a fee that is given back, and takes any fee out of `amount`."""
    inside = pl.when(_IS_PAYMENT, pl.col("sent_amount") == pl.col("our_amount")).then(-_AMOUNT - pl.col("sent_amount"))
    charge = (
        pl.when(_KIND.eq(LineKind.FEE.value))
        .then(pl.when(-_AMOUNT == _FEE).then(_FEE).otherwise(_FEE - _AMOUNT))  # a row may state its fee twice
        # What was kept back from a return is owed as a short return.
        .when(_IS_RETURN, _FEE > 0, pl.col("our_amount") == _AMOUNT + _FEE)
        .then(NOTHING)
        .otherwise(_FEE + inside.fill_null(NOTHING))
    )
    lines = lines.with_columns(
        pl.col(SCOPE).fill_null(""),
        charge=charge.cast(AMOUNT),
        amount=(_AMOUNT + inside.fill_null(NOTHING)).cast(AMOUNT),
    ).drop("fee", "sent_amount")
    return _without_repeated_fees(_with_fees_inside_returns(lines))


def _with_fees_inside_returns(lines: pl.DataFrame) -> pl.DataFrame:
    """What comes back beyond what went out is the fee, as far as there was one."""
    is_larger = _IS_RETURN & _IS_OUR_CURRENCY & (pl.col("our_amount") < _AMOUNT)
    if not lines.select(is_larger.any()).item():
        return lines
    went_out = pl.max_horizontal("our_amount", pl.when(_IS_PAYMENT).then(-_AMOUNT).max().over(TRANSFER))
    fees = _CHARGE.clip(lower_bound=NOTHING).sum().over(TRANSFER).cast(AMOUNT)
    inside = pl.when(is_larger).then((_AMOUNT - went_out).cast(AMOUNT).clip(NOTHING, fees)).otherwise(NOTHING)
    return lines.with_columns(charge=(_CHARGE - inside).cast(AMOUNT), amount=(_AMOUNT - inside).cast(AMOUNT))


def _without_repeated_fees(lines: pl.DataFrame) -> pl.DataFrame:
    """A failed row may only repeat the fee that was booked for that same try."""
    if not lines.select((_IS_FAILED & (_CHARGE != 0)).any()).item():
        return lines
    is_repeated = ((~_IS_FAILED & (_CHARGE > 0)).any() & (_IS_PAYMENT.sum() == _IS_RETURN.sum())).over(TRANSFER)
    is_unnamed = pl.col("payout_id").is_null()
    return lines.with_columns(charge=pl.when(_IS_FAILED, is_repeated | is_unnamed).then(NOTHING).otherwise(_CHARGE))


def by_transfer(lines: pl.DataFrame) -> pl.DataFrame:
    """`day` and `is_paid` are null where statements have only its fees."""
    is_movement, is_charge = _IS_PAYMENT | _IS_RETURN, _CHARGE > 0
    ours = pl.when(_IS_OUR_CURRENCY).then(_CHARGE).otherwise(NOTHING)
    named = (
        lines.lazy()
        .drop_nulls("our_amount")
        .sort(is_charge, "day", "statement_id", "row")  # so that the last is its last fee
        .with_columns(
            charged=ours,
            refunds=(-ours).clip(lower_bound=NOTHING),
            kept=pl.when(is_movement).then(-_AMOUNT),
            paid=pl.when(_IS_PAYMENT).then(-_AMOUNT),
            day=pl.when(is_movement | _IS_FAILED).then("day"),
            paid_in=pl.when(_IS_PAYMENT).then("statement_id"),
            charges=is_charge,
            payments=_IS_PAYMENT,
            returns=_IS_RETURN,
            failed=_IS_FAILED,
            is_mixed=~_IS_OUR_CURRENCY,
        )
    )
    transfers = named.group_by(TRANSFER).agg(
        pl.col("our_amount", "our_currency", "is_recalled", *SCOPE, "statement_id", "row").last(),
        pl.col("charged", "refunds", "kept", "charges", "payments", "returns", "failed").sum(),
        pl.col("day", "paid_in").min(),
        pl.col("paid", "is_mixed").max(),
    )
    is_paid = (pl.col("kept") * RETURN_FACTOR > pl.col("paid")).fill_null(False)
    return (
        transfers.rename({"our_currency": "currency"})
        .with_columns(
            pl.col("charged", "refunds").cast(AMOUNT), is_paid=pl.when(pl.col("day").is_not_null()).then(is_paid)
        )
        .collect()
    )


def fees_of_payouts(ids: list[str], counting: list[int]) -> dict[tuple[str, int], Decimal]:
    """By payout and transfer, for each that these statements show wholly in the payout's own currency."""
    parameters = {"ids": ids, "counting": counting, "after": _NO_ID, "last": _LAST_ID}
    transfers = by_transfer(with_charges(fetch(_LINES_OF_PAYOUTS, parameters, CHARGED_LINES)))
    charged = transfers.filter(~pl.col("is_mixed")).select(*TRANSFER, "charged")
    return {(payout_id, number): fee for payout_id, number, fee in charged.rows()}


def our_records(partner: Partner, transfers: pl.DataFrame) -> pl.DataFrame:
    """Of those that statements have only the fees of."""
    ids, zone = transfers.filter(pl.col("day").is_null()).select("payout_id"), partner.statement_zone.key
    parts = (
        fetch(_RECORDS, {"zone": zone, "ids": part["payout_id"].to_list()}, RECORDS)
        for part in ids.iter_slices(KEYS_AT_ONCE)
    )
    return pl.concat([pl.DataFrame(schema=RECORDS), *parts]).unique(TRANSFER)


def with_records(transfers: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    """One that is still open may yet be paid, so its fee is allowed."""
    is_paid = pl.col("outcome").is_in([TransferOutcome.PAID, TransferOutcome.OPEN])
    return transfers.join(records, on=TRANSFER, how="left").with_columns(
        day=pl.coalesce("day", "sent_on"), is_paid=pl.coalesce("is_paid", is_paid)
    )
