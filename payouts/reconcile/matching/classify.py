"""Gives each line its kind and its status. What does not plainly agree with us is left for the policy."""

import polars as pl

from payouts.base.accounts import ENDING_DIGITS, MASK_PATTERN, MIN_ENDING_DIGITS
from payouts.policy.statements import RETURN_FACTOR
from payouts.policy.states import PAYMENTS, RETURNS, LineKind, LineStatus, TransferOutcome
from payouts.reconcile.matching import transfers
from payouts.reconcile.matching.transfers import TRANSFER

OF_TRANSFERS = (*PAYMENTS, *RETURNS, LineKind.FAILED, LineKind.PENDING)

_KIND, _AMOUNT = pl.col("kind"), pl.col("amount")
_IS_FOUND = pl.col("payout_id").is_not_null()
_IS_OUR_AMOUNT = ((_AMOUNT.abs() == pl.col("our_amount")) & (pl.col("currency") == pl.col("our_currency"))) | (
    (pl.col("sent_amount") == pl.col("our_amount")) & (pl.col("sent_currency") == pl.col("our_currency"))
).fill_null(False)


def with_kinds(lines: pl.DataFrame) -> pl.DataFrame:
    """Our reference says more than a bank's code does. A much smaller sum under it may be a tax."""
    share = _AMOUNT.abs().cast(pl.Float64) / pl.col("our_amount").cast(pl.Float64)
    is_near = share.is_between(1 / RETURN_FACTOR, RETURN_FACTOR) & (pl.col("currency") == pl.col("our_currency"))
    is_ours = pl.col("is_certain") & (
        (_KIND.is_in([LineKind.OTHER, LineKind.SWEEP, LineKind.TOP_UP]) & (is_near | _IS_OUR_AMOUNT))
        | ((_KIND == LineKind.BATCH) & _IS_OUR_AMOUNT)
    )
    kind = (
        # A reversal, or a direct debit, does not plainly say that the payout was paid.
        pl.when(is_ours & (_AMOUNT < 0) & (_KIND == LineKind.OTHER))
        .then(pl.lit(LineKind.RESERVED))
        .when(is_ours & (_AMOUNT < 0))
        .then(pl.lit(LineKind.PAYMENT))
        .when(is_ours | (_IS_FOUND & (_KIND == LineKind.CREDIT)))
        .then(pl.lit(LineKind.RETURN))
        .when(_KIND == LineKind.CREDIT)
        .then(pl.lit(LineKind.TOP_UP))
        .otherwise(_KIND)
    )
    # Money in under a watched sender's own reference may as well be its customer paying for the payout.
    is_doubtful = (_KIND == LineKind.CREDIT) & ~pl.col("is_certain")
    is_kept = kind.is_in([*OF_TRANSFERS, LineKind.FEE]) & ~is_doubtful.fill_null(False)
    lines = lines.with_columns(pl.when(is_kept).then(pl.col(TRANSFER)).name.keep(), kind=kind.cast(pl.String))
    return lines.with_columns(is_other_account=_other_accounts(lines))


def with_statuses(lines: pl.DataFrame, partner: str, *, without: int = 0) -> pl.DataFrame:
    """`without` is a statement whose lines these replace."""
    seen = pl.concat([transfers.with_lines(partner, lines["payout_id"], without), transfers.unproven(partner)])
    is_evidence = _IS_FOUND & _KIND.is_in(OF_TRANSFERS)
    status = (
        pl.when(is_evidence)
        .then(
            pl.when(_plainly_agrees(lines, is_evidence, seen["payout_id"]))
            .then(pl.lit(LineStatus.MATCHED))
            .otherwise(pl.lit(LineStatus.NEW))
        )
        .when(_KIND.is_in([*PAYMENTS, *RETURNS]))
        .then(pl.lit(LineStatus.UNKNOWN))
        .otherwise(pl.lit(LineStatus.RECORDED))
    )
    return lines.with_columns(status=status.cast(pl.String))


def account_ending(account: pl.Expr) -> pl.Expr:
    """The last digits that can be seen, or null if they are too few to go by."""
    digits = _digits(account.str.replace(f"^.*(?:{MASK_PATTERN})", "")).str.tail(ENDING_DIGITS)
    return pl.when(digits.str.len_chars() >= MIN_ENDING_DIGITS).then(digits)


def accounts_agree(theirs: pl.Expr, ours: pl.Expr) -> pl.Expr:
    """The opposite of `endings_differ`, for whole columns. A test holds the two equal.

    Null where either is not known.
    """
    is_either_in_the_other = _holds(ours, theirs) | _holds(theirs, ours)
    return (
        pl.when(theirs.str.contains(MASK_PATTERN))
        .then(_digits(ours).str.ends_with(account_ending(theirs)))
        .otherwise(is_either_in_the_other)
    )


def _other_accounts(lines: pl.DataFrame) -> pl.Series:
    theirs, ours = pl.col("account"), pl.col("their_account")
    unlike = (
        lines.select(theirs, ours, _KIND).with_row_index().filter(_KIND.is_in(PAYMENTS) & ~ours.str.ends_with(theirs))
    )
    return _marking(lines, unlike.filter(~accounts_agree(theirs, ours)))


def _plainly_agrees(lines: pl.DataFrame, is_evidence: pl.Expr, seen: pl.Series) -> pl.Series:
    """A paid transfer's one payment, or an unpaid one's failure or refunded debit, where no statement had it before."""
    fits = _IS_OUR_AMOUNT & ~pl.col("is_other_account") & ~pl.col("payout_id").is_in(seen.implode())
    evidence = (
        lines.select(*TRANSFER, "kind", "outcome", "amount", "currency", "day", fits=fits, is_evidence=is_evidence)
        .with_row_index()
        .filter("is_evidence")
    )
    evidence = evidence.with_columns(is_alone=pl.col("payout_id").is_unique())
    is_alone = pl.col("is_alone")
    is_paid, is_unpaid = pl.col("outcome") == TransferOutcome.PAID, pl.col("outcome") == TransferOutcome.UNPAID
    alone = evidence.filter(
        is_alone & pl.col("fits") & ((is_paid & _KIND.is_in(PAYMENTS)) | (is_unpaid & (_KIND == LineKind.FAILED)))
    )

    def count(kinds: tuple[LineKind, ...]) -> pl.Expr:
        return (_KIND.is_in(kinds) & pl.col("fits")).sum().over(TRANSFER)

    is_refunded = is_unpaid & (count(PAYMENTS) == 1) & (count(RETURNS) == 1) & (pl.len().over(TRANSFER) == 2)
    # As the policy pairs them: all that was debited came back, in the same currency, and not before it went out.
    is_whole = (_AMOUNT.abs().min() == _AMOUNT.abs().max()) & (pl.col("currency").first() == pl.col("currency").last())
    is_in_order = pl.when(_KIND.is_in(PAYMENTS)).then("day").max() == pl.col("day").min()
    refunded = evidence.filter(~is_alone).filter(is_refunded & (is_whole & is_in_order).over(TRANSFER))
    return _marking(lines, alone.vstack(refunded))


def _marking(lines: pl.DataFrame, some: pl.DataFrame) -> pl.Series:
    return pl.repeat(False, len(lines), eager=True).scatter(some["index"], True)


def _holds(whole: pl.Expr, other: pl.Expr) -> pl.Expr:
    return _digits(whole).str.contains(account_ending(other), literal=True)


def _digits(account: pl.Expr) -> pl.Expr:
    return account.str.replace_all("[^0-9]", "")
