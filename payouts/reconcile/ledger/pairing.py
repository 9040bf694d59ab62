"""Which entries count, where several files and requests may hold the same ones.

Entries that are alike in `CONTENT` count as often as the most that is shown of them: by their different ids, by their
different times, or by one source that has them all. So the order in which they arrive makes no difference.
"""

import polars as pl

from payouts.models.ledger import FROM_THE_API
from payouts.tables.amounts import AMOUNT
from payouts.tables.dates import TIMESTAMP

CONTENT = ["reference", "type", "amount", "currency", "day"]
KEY = ["reference", "source", "row"]
ENTRIES = pl.Schema(
    {
        "reference": pl.String(),
        "source": pl.Int32(),
        "row": pl.Int32(),
        "type": pl.String(),
        "amount": AMOUNT,
        "currency": pl.String(),
        "day": pl.Date(),
        "at": TIMESTAMP,
        "own_id": pl.String(),
        "counts": pl.Boolean(),
    }
)

_ID = pl.col("own_id")


def without_own_repeats(entries: pl.DataFrame) -> pl.DataFrame:
    """One source that has an id twice, with the same content, has one entry."""
    if entries["own_id"].n_unique() == len(entries):
        return entries
    return entries.filter(_ID.is_null() | pl.struct("own_id", *CONTENT).is_first_distinct())


def conflicts(entries: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """Those whose id is stored only with other content, which is in the columns that end in `_stored`."""
    unlike = entries.join(stored, on=["own_id", *CONTENT], how="anti")
    return unlike.join(stored.unique("own_id"), on="own_id", suffix="_stored")


def with_counts(entries: pl.DataFrame) -> pl.DataFrame:
    """Given all that there are of their references, with `counts` null for those that are not stored yet.

    Those that counted already still do, as far as they can. Any more are taken from the new ones.
    """
    counts, time = pl.col("counts"), pl.when(_ID.is_null()).then(pl.col("at").dt.truncate("1s"))
    by_age = entries.sort("counts", descending=True, nulls_last=True, maintain_order=True)
    marked = by_age.with_row_index("like").with_columns(pl.min("like").over(CONTENT), time=time)
    marked = marked.with_columns(
        in_source=pl.len().over("like", "source"),
        has_new_id=_ID.is_not_null() & pl.struct("like", "own_id").is_first_distinct(),
        has_new_time=pl.col("time").is_not_null() & pl.struct("like", "time").is_first_distinct(),
    )
    shown = (each.over("like") for each in (pl.max("in_source"), pl.sum("has_new_id"), pl.sum("has_new_time")))
    ranked = marked.sort(counts.ne_missing(True), counts.is_not_null(), ~pl.col("has_new_id"), maintain_order=True)
    place = pl.int_range(pl.len()).over("like")
    return ranked.with_columns(counts=place < pl.max_horizontal(shown)).select(entries.columns)


def paired(entries: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """One source's entries, none of them stored yet, with whether each counts."""
    is_alike = pl.col("reference").is_in(stored["reference"].implode())
    if (alike := entries.filter(is_alike)).is_empty():
        return entries.with_columns(counts=True)
    both = with_counts(pl.concat([stored, alike], how="diagonal"))
    judged = both.join(stored, on=KEY, how="anti").select(*entries.columns, "counts")
    return pl.concat([entries.filter(~is_alike).with_columns(counts=True), judged])


def without_retries(entries: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """Of a request's entries, those that tell more than earlier requests have."""
    earlier = stored.filter(pl.col("source") < FROM_THE_API)
    news = paired(entries, with_counts(earlier)).filter("counts")
    new_ids = entries.drop_nulls("own_id").join(earlier, on="own_id", how="anti")
    return entries.join(pl.concat([news.select(CONTENT), new_ids.select(CONTENT)]), on=CONTENT, how="semi")
