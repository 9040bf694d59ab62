"""Finds each line's transfer, by our reference in any of its forms, or by the partner's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import polars as pl

from payouts.policy.states import LineKind
from payouts.reconcile.matching.books import OURS, TRANSFER, Books

LEAST_LINKING_CHARACTERS = 6  # a shorter reference of a bank's may be a mere count

_UUID = "([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})"
_SHORT = "[a-z2-7]{16}"
_FOLLOW_A_PAYMENT = [LineKind.RETURN, LineKind.REFUND, LineKind.CREDIT]


class _Way(NamedTuple):
    keys: pl.Expr  # for each line, one key or a list of them
    look_up: Callable[[pl.Series], pl.DataFrame]
    is_certain: bool = True  # that the key stands for the transfer alone, and not for an order that it is part of


def with_transfers(lines: pl.DataFrame, books: Books) -> pl.DataFrame:
    """Adds the columns of `OURS`, and `is_certain`. A line that names two transfers in one way is not found by it."""
    found = [pl.DataFrame(schema={"line": pl.UInt32(), "is_certain": pl.Boolean(), **OURS})]
    left = lines = lines.with_row_index("line")

    def in_this_file(keys: pl.Series) -> pl.DataFrame:
        named = lines.select("line", key="partner_reference").filter(pl.col("key").is_in(keys.implode()))
        here = named.join(pl.concat(found), on="line").select("key", *OURS)
        return pl.concat([here, books.by_earlier_lines(keys.filter(~keys.is_in(here["key"].implode())))])

    for way in _ways(books, in_this_file):
        if left.is_empty():
            break
        if not (hits := _find(left, way)).is_empty():
            found.append(hits)
            left = left.filter(~pl.col("line").is_in(hits["line"].implode()))
    return lines.join(pl.concat(found), on="line", how="left", maintain_order="left").drop("line")


def _find(lines: pl.DataFrame, way: _Way) -> pl.DataFrame:
    keys = lines.select("line", key=way.keys)
    keys = (keys.explode("key") if keys["key"].dtype == pl.List else keys).drop_nulls()
    if keys.is_empty():
        return keys
    hits = keys.join(way.look_up(keys["key"]), on="key")
    if hits["line"].n_unique() < len(hits):
        hits = hits.unique(["line", *TRANSFER]).unique("line", keep="none")
    return hits.select("line", (pl.lit(way.is_certain) | ~pl.col("watched")).alias("is_certain"), *OURS)


def _ways(books: Books, on_lines: Callable[[pl.Series], pl.DataFrame]) -> Iterator[_Way]:
    """The likeliest first, since each way works only on the lines that are left."""
    ours, short = partial(books.by, "reference"), partial(books.by, "short_reference")
    for column in map(pl.col, ("reference", "other_reference")):
        lower = column.str.to_lowercase()
        yield _Way(pl.when(lower.str.contains(f"^{_UUID}$")).then(_hyphenated(lower)), ours)
        yield _Way(pl.when(lower.str.contains(f"^{_SHORT}$")).then(column.str.to_uppercase()), short)
        yield _Way(column, ours, is_certain=False)

    text = pl.concat_str("reference", "other_reference", "text", separator=" ", ignore_nulls=True).str.to_lowercase()
    uuids, each = text.str.extract_all(rf"\b{_UUID}\b"), _hyphenated(pl.element())
    yield _Way(uuids.list.eval(each), ours)
    yield _Way(text.str.extract_all(rf"\b{_SHORT}\b").list.eval(pl.element().str.to_uppercase()), short)
    yield _Way(pl.col("linked_reference"), partial(books.by, "partner_reference"))
    yield _Way(pl.col("partner_reference"), partial(books.by, "partner_reference"))
    # A watched sender writes its UUIDs as it likes.
    bare = each.str.replace_all("-", "", literal=True)
    for spelling in (each.str.to_uppercase(), bare, bare.str.to_uppercase()):
        yield _Way(uuids.list.eval(spelling), ours)

    link = pl.coalesce("linked_reference", "partner_reference")
    may_link = pl.col("kind").is_in(_FOLLOW_A_PAYMENT) & (link.str.len_chars() >= LEAST_LINKING_CHARACTERS)
    yield _Way(pl.when(may_link).then(link), on_lines)


def _hyphenated(uuid: pl.Expr) -> pl.Expr:
    bare = uuid.str.replace_all("-", "", literal=True)
    groups = [bare.str.slice(start, length) for start, length in ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))]
    return pl.concat_str(groups, separator="-")
