"""`compare_accounts` for whole columns, as far as telling `AccountMatch.DIFFERENT`. A test holds the two equal."""

import polars as pl

from payouts.base.accounts import ENDING_DIGITS, MASK_PATTERN, MIN_ENDING_DIGITS


def ending(account: pl.Expr) -> pl.Expr:
    """The last digits that can be seen, or null if they are too few to go by."""
    digits = _digits(account.str.replace(f"^.*(?:{MASK_PATTERN})", "")).str.tail(ENDING_DIGITS)
    return pl.when(digits.str.len_chars() >= MIN_ENDING_DIGITS).then(digits)


def agree(theirs: pl.Expr, ours: pl.Expr) -> pl.Expr:
    """Null where either is not known."""
    is_either_in_the_other = _holds(ours, theirs) | _holds(theirs, ours)
    return (
        pl.when(theirs.str.contains(MASK_PATTERN))
        .then(_digits(ours).str.ends_with(ending(theirs)))
        .otherwise(is_either_in_the_other)
    )


def _holds(whole: pl.Expr, other: pl.Expr) -> pl.Expr:
    return _digits(whole).str.contains(ending(other), literal=True)


def _digits(account: pl.Expr) -> pl.Expr:
    return account.str.replace_all("[^0-9]", "")
