"""Compares account numbers, which statements write with or without a country code, as an IBAN, or masked."""

import polars as pl

LEAST_DIGITS = 3
COMPARED_DIGITS = 7  # of a whole number: few enough to leave out a prefix, and a bank's check digits

_MASKS = r"[*•#…]|[xX]{3}|\.{3}"


def ending(account: pl.Expr) -> pl.Expr:
    """The last digits that can be seen, or null if they are too few to go by."""
    digits = _digits(account.str.replace(f"^.*(?:{_MASKS})", "")).str.tail(COMPARED_DIGITS)
    return pl.when(digits.str.len_chars() >= LEAST_DIGITS).then(digits)


def agree(theirs: pl.Expr, ours: pl.Expr) -> pl.Expr:
    """Null where either is not known."""
    is_either_in_the_other = _holds(ours, theirs) | _holds(theirs, ours)
    return (
        pl.when(theirs.str.contains(_MASKS))
        .then(_digits(ours).str.ends_with(ending(theirs)))
        .otherwise(is_either_in_the_other)
    )


def _holds(whole: pl.Expr, other: pl.Expr) -> pl.Expr:
    return _digits(whole).str.contains(ending(other), literal=True)


def _digits(account: pl.Expr) -> pl.Expr:
    return account.str.replace_all("[^0-9]", "")
