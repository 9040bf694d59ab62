"""Finds each line's transfer, by our reference in any of its forms, or by the partner's."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import polars as pl

from payouts.policy.statements import LEAST_LINKING_CHARACTERS
from payouts.policy.states import LineKind
from payouts.reconcile.matching.classify import OF_TRANSFERS
from payouts.reconcile.matching.transfers import KEYED, OURS, TRANSFER, TransferFinder

_UUID = "([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})"
_AS_WE_WRITE = _UUID.replace("?", "")
_SHORT = "[a-z2-7]{16}"
_NAMING = ["kind", "reference", "other_reference", "text", "partner_reference", "linked_reference"]
_FOLLOW_A_PAYMENT = [LineKind.RETURN, LineKind.REFUND, LineKind.CREDIT]
_FEE_WORD = "(?:fees?|chg|charges?|tax|vat|levy)"
_FEE_AFFIX = f"(?i)^{_FEE_WORD}[-_:/ ]+|[-_:/ ]+{_FEE_WORD}$"

_OnLines = Callable[[str, pl.Series], pl.DataFrame]  # the transfers of the file's lines that have such keys in a column


class _MatchRule(NamedTuple):
    keys: pl.Expr  # for each line, one key or a list of them
    sources: Sequence[Callable[[pl.Series], pl.DataFrame]]  # each is asked for the keys that are left
    is_certain: bool = True  # that the key stands for the transfer alone, and not for an order that it is part of


def with_transfers(
    lines: pl.DataFrame, finder: TransferFinder, *, links_old_fees: bool = False, by_whole_references: bool = False
) -> pl.DataFrame:
    """Adds the columns of `OURS`, and `is_certain`. A rule that finds two transfers for a line finds none.

    With `links_old_fees`, a fee's payment is looked for on other statements too, which means reading their lines.
    With `by_whole_references`, one that only holds ours names no transfer, since ours with "-2" may be a resend.
    """
    found = [pl.DataFrame(schema={"line": pl.UInt32(), "is_certain": pl.Boolean(), **OURS})]
    places = pl.repeat(None, len(lines), dtype=pl.UInt32, eager=True)  # of each line's transfer, in `found`
    left = numbered = lines.select(_NAMING).with_row_index("line")

    def on_lines(column: str, keys: pl.Series) -> pl.DataFrame:
        named = numbered.select("line", key=column).filter(pl.col("key").is_in(keys.implode()))
        return named.join(pl.concat(found), on="line").select(*KEYED)

    has_fees = (lines["kind"] == LineKind.FEE.value).any()
    rules = _match_rules(finder, on_lines, by_whole_references)
    for rule in chain(rules, _fee_rules(finder, on_lines, links_old_fees) if has_fees else ()):
        if left.is_empty():
            break
        keys = left.select("line", key=rule.keys)
        keys = (keys.explode("key") if keys["key"].dtype == pl.List else keys).drop_nulls()
        for source in rule.sources:
            if not keys.is_empty() and not (hits := _find(keys, source(keys["key"]), rule)).is_empty():
                start = sum(map(len, found))
                places.scatter(hits["line"], pl.int_range(start, start + len(hits), dtype=pl.UInt32, eager=True))
                found.append(hits)
                is_left = pl.lit(places.is_null()).gather(pl.col("line"))
                keys, left = keys.filter(is_left), left.filter(is_left)
    return lines.hstack(pl.concat(found).select(pl.exclude("line").gather(places)))


def _find(keys: pl.DataFrame, transfers: pl.DataFrame, rule: _MatchRule) -> pl.DataFrame:
    if transfers.is_empty():
        return transfers
    hits = keys.join(transfers, on="key")
    if hits["line"].n_unique() < len(hits):
        hits = hits.unique(["line", *TRANSFER]).unique("line", keep="none")
    return hits.select("line", (pl.lit(rule.is_certain) | ~pl.col("watched")).alias("is_certain"), *OURS)


def _match_rules(finder: TransferFinder, on_lines: _OnLines, by_whole_references: bool) -> Iterator[_MatchRule]:
    """The likeliest first, since each rule works only on the lines that are left."""
    ours, short, theirs = (
        [partial(finder.scan, column), partial(finder.look_up, column)]
        for column in ("reference", "short_reference", "partner_reference")
    )
    for column in map(pl.col, ("reference", "other_reference")):
        is_as_we_write = column.str.contains(f"^{_AS_WE_WRITE}$")
        yield _MatchRule(pl.when(is_as_we_write).then(column), ours)
        yield _MatchRule(
            pl.when(~is_as_we_write & column.str.contains(f"(?i)^{_UUID}$")).then(_hyphenated(column)), ours
        )
        yield _MatchRule(pl.when(column.str.contains(f"(?i)^{_SHORT}$")).then(column.str.to_uppercase()), short)
        yield _MatchRule(pl.when(~is_as_we_write).then(column), ours, is_certain=False)

    searched = pl.col("reference", "other_reference")
    if by_whole_references:
        searched = pl.when(searched.str.contains(f"(?i)^{_UUID}$")).then(searched).name.keep()
    text = pl.concat_str(searched, "text", separator=" ", ignore_nulls=True).str.to_lowercase()
    uuids, each = text.str.extract_all(rf"\b{_UUID}\b"), _hyphenated(pl.element())
    yield _MatchRule(uuids.list.eval(each), ours)
    yield _MatchRule(text.str.extract_all(rf"\b{_SHORT}\b").list.eval(pl.element().str.to_uppercase()), short)
    yield _MatchRule(pl.col("linked_reference"), theirs)
    is_a_count = pl.col("partner_reference").str.len_chars() < LEAST_LINKING_CHARACTERS
    yield _MatchRule(pl.when(~(is_a_count & (pl.col("kind") == LineKind.CREDIT))).then("partner_reference"), theirs)
    # A watched sender writes its UUIDs as it likes.
    bare = each.str.replace_all("-", "", literal=True)
    for spelling in (each.str.to_uppercase(), bare, bare.str.to_uppercase()):
        yield _MatchRule(uuids.list.eval(spelling), ours)

    # camt's field for our reference is one character too short for a UUID.
    reference = pl.col("reference").str.to_lowercase()
    cut_short = pl.when(reference.str.contains(f"^{_AS_WE_WRITE.replace('12', '11')}$")).then(reference)
    yield _MatchRule(pl.concat_list(cut_short + digit for digit in "0123456789abcdef").list.drop_nulls(), ours)
    # A spreadsheet may have changed its case, or made a number of it.
    is_own = pl.col("kind").is_in(OF_TRANSFERS) & ~reference.str.contains(f"^{_UUID}$")
    yield _MatchRule(
        pl.when(is_own).then(reference.str.strip_chars_start("0")), [finder.by_loose_reference], is_certain=False
    )

    link = pl.coalesce("linked_reference", "partner_reference")
    may_link = pl.col("kind").is_in(_FOLLOW_A_PAYMENT) & (link.str.len_chars() >= LEAST_LINKING_CHARACTERS)
    yield _MatchRule(pl.when(may_link).then(link), [partial(on_lines, "partner_reference"), finder.by_earlier_lines])


def _fee_rules(finder: TransferFinder, on_lines: _OnLines, links_old_fees: bool) -> Iterator[_MatchRule]:
    """A fee's row may name its payment as the payment's row does, perhaps with "FEE-", or only in its description."""
    is_fee = pl.col("kind") == LineKind.FEE.value
    columns = ("reference", "partner_reference")
    of_lines: list[Callable[[pl.Series], pl.DataFrame]] = [partial(on_lines, column) for column in columns]
    of_lines += [finder.by_earlier_lines] if links_old_fees else []
    of_records = [partial(finder.look_up, column) for column in columns]
    for column in (*columns, "linked_reference"):
        key = pl.when(is_fee).then(column).str.replace_all(_FEE_AFFIX, "")
        may_link = pl.lit(column == "reference") | (key.str.len_chars() >= LEAST_LINKING_CHARACTERS)
        yield _MatchRule(pl.when(may_link).then(key), of_lines, is_certain=False)
        yield _MatchRule(pl.when(may_link, key != pl.col(column)).then(key), of_records, is_certain=False)
    # A word of digits alone may be a date or an amount.
    word = pl.element()
    is_a_name = (
        word.str.contains("[0-9]") & word.str.contains("[A-Za-z]") & (word.str.len_chars() >= LEAST_LINKING_CHARACTERS)
    )
    words = pl.when(is_fee).then("text").str.extract_all(r"\w(?:[-\w]*\w)?").list.eval(word.filter(is_a_name))
    yield _MatchRule(words, [*of_lines, *of_records], is_certain=False)


def _hyphenated(uuid: pl.Expr) -> pl.Expr:
    bare = uuid.str.to_lowercase().str.replace_all("-", "", literal=True)
    groups = [bare.str.slice(start, length) for start, length in ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))]
    return pl.concat_str(groups, separator="-")
