"""What each payout of an export is to our records: new, known, news, or in conflict with them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import polars as pl
from django.template.defaultfilters import pluralize

from partners.codes import money_words
from payouts.base.accounts import AccountMatch, compare_accounts
from payouts.base.plurals import count_of
from payouts.history.exported import ExportedPayout
from payouts.imports.loaders import BadRow, Tally
from payouts.intake.observations import known_transfers
from payouts.intake.results import payouts_by_reference
from payouts.policy import history, history_news, history_overlap
from payouts.policy.facts import LoadHistory
from payouts.policy.history_rows import payments_in
from payouts.policy.snapshot import Payout
from payouts.store import db

MAX_BAD_ROWS = 100_000  # a file with more is the wrong file, and memory must not follow it
MAX_ROWS_OF_A_PAYOUT = 100  # with more, the reference is a batch's or a customer's, and all would seem paid twice
MAX_OVERRULED_NAMED = 20

# Each is looked up by key, whatever stale statistics say of tables that are filling.
_HELD = """
    SELECT r.reference FROM json_to_recordset($1) AS r(reference text, transfer text)
    WHERE EXISTS (SELECT FROM payouts_payout WHERE reference = r.reference OFFSET 0)
        OR EXISTS (SELECT FROM payouts_transfer WHERE reference = r.transfer OFFSET 0)
"""


class Bearing(Enum):
    NEW = auto()
    UPDATED = auto()
    KNOWN = auto()
    IN_CONFLICT = auto()


class JudgedPayout(NamedTuple):
    exported: ExportedPayout
    bearing: Bearing
    stored: Payout | None = None
    is_to_write: bool = False  # false too where a try that was cut short has written it
    rows: Sequence[BadRow] = ()  # in conflict, or else overruled
    is_paid_twice: bool = False  # by the rows of a new one


def without_plainly_new(chunk: pl.DataFrame) -> pl.DataFrame:
    """A payout that has one row, and of which we hold nothing, is new. So a dry run need not look at most."""
    held = db.execute(_HELD, [chunk.select("reference", "transfer").write_json()])
    is_held = pl.col("reference").is_in([reference for (reference,) in held])
    return chunk.filter(is_held | pl.col("reference").is_duplicated())


def judge(batch: Sequence[ExportedPayout], load: int) -> list[JudgedPayout]:
    stored = payouts_by_reference([each.first.reference for each in batch])
    owners = known_transfers([row.transfer for each in batch for row in each.rows])
    return [_judge(each, stored.get(each.first.reference), owners, load) for each in batch]


def _judge(
    exported: ExportedPayout, stored: Payout | None, owners: Mapping[tuple[str, str], tuple[str, str]], load: int
) -> JudgedPayout:
    if conflict := _conflict(exported, stored, owners):
        return JudgedPayout(exported, Bearing.IN_CONFLICT, rows=[conflict])
    if stored is None and len(exported.rows) == 1:
        return JudgedPayout(exported, Bearing.NEW, None, True)
    fact = exported.as_fact(load)
    if stored is None:
        denials = [BadRow(*each) for each in history_news.denials_in(fact)]
        payments = sum(payments_in(each.rows) for each in fact.transfers)
        return JudgedPayout(exported, Bearing.NEW, None, True, denials, is_paid_twice=payments > 1)
    if stored.control.is_history and (renamed := history_news.renamed_transfer(stored, fact)):
        return JudgedPayout(exported, Bearing.IN_CONFLICT, rows=[BadRow(*renamed)])
    if stored.control.is_history or history_news.only_repeats(stored, fact):
        news, overruled = history_news.news_in(stored, fact)
    elif risk := history_overlap.risk_of_paying_twice(stored, fact):
        return JudgedPayout(exported, Bearing.IN_CONFLICT, rows=[BadRow(*risk)])
    else:
        news, overruled = [], history_overlap.disagreements(stored, fact)
    return JudgedPayout(
        exported, _bearing(stored, fact, has_news=bool(news)), stored, bool(news), [BadRow(*each) for each in overruled]
    )


def _bearing(stored: Payout, fact: LoadHistory, *, has_news: bool) -> Bearing:
    if stored.loaded_by == fact.load:
        return Bearing.NEW
    return Bearing.UPDATED if has_news or fact.load in history.loads_of(stored) else Bearing.KNOWN


def _conflict(
    exported: ExportedPayout, stored: Payout | None, owners: Mapping[tuple[str, str], tuple[str, str]]
) -> BadRow | None:
    first = exported.first
    if (count := len(exported.rows)) > MAX_ROWS_OF_A_PAYOUT:
        cause = f"“{first.reference}” has {count:,} rows, and a payout may have {MAX_ROWS_OF_A_PAYOUT}."
        return BadRow(first.row, f"{cause} Is that column the reference of one payout?")
    if stored and (stored.amount, stored.currency) != (first.amount, first.currency):
        ours, theirs = money_words(stored.amount, stored.currency), money_words(first.amount, first.currency)
        return BadRow(first.row, f"We have “{first.reference}” for {ours}, and this row says {theirs}.")
    for row in exported.rows:
        if (known := owners.get((row.partner, row.transfer))) is None:
            continue
        owner, account = known
        if stored is None or owner != stored.id:
            return BadRow(row.row, f"We have the transfer “{row.transfer}” under another payout's reference.")
        if _is_another_account(account, exported, row.partner, row.transfer):
            return BadRow(row.row, f"We have the transfer “{row.transfer}” as sent to another account.")
    return None


def _is_another_account(ours: str, exported: ExportedPayout, *transfer: str) -> bool:
    given = [row.account for row in exported.rows if row.account and (row.partner, row.transfer) == transfer]
    return bool(ours and given) and all(compare_accounts(each, ours) is AccountMatch.DIFFERENT for each in given)


class LoadTally:
    """Adds up a file's payouts as they are judged."""

    def __init__(self) -> None:
        self._bearings = Counter[Bearing]()
        self._bad_rows: list[BadRow] = []
        self._overruled: list[BadRow] = []
        self._overruled_count = 0
        self._paid_twice = 0

    def add(self, judged: Iterable[JudgedPayout]) -> None:
        for each in judged:
            self._bearings[each.bearing] += 1
            self._paid_twice += each.is_paid_twice
            if each.bearing is Bearing.IN_CONFLICT:
                self._bad_rows += each.rows[: max(MAX_BAD_ROWS - len(self._bad_rows), 0)]
            elif each.rows:
                self._overruled_count += len(each.rows)
                self._overruled = sorted([*self._overruled, *each.rows])[:MAX_OVERRULED_NAMED]

    def add_new(self, count: int) -> None:
        self._bearings[Bearing.NEW] += count

    def total(self) -> Tally:
        new, updated, known = (self._bearings[each] for each in (Bearing.NEW, Bearing.UPDATED, Bearing.KNOWN))
        sentences = [f"{new:,} payout{pluralize(new, ' is,s are')} new."]
        if twice := self._paid_twice:
            sentences.append(
                f"{twice:,} of them {pluralize(twice, 'was,were')} paid more than once, by the file's rows. "
                "Check that each row has its own transfer's status, and not the payout's."
            )
        if updated:
            sentences.append(f"The file has later news of {count_of(updated, 'payout')} that we already had.")
        if known:
            sentences.append(f"It has nothing new of {count_of(known, 'payout')} that we already had.")
        sentences += [f"Row {row} changes nothing. {cause}" for row, cause in self._overruled]
        if more := self._overruled_count - len(self._overruled):
            sentences.append(f"{more:,} more such row{pluralize(more, ' changes,s change')} nothing.")
        counts = {"payouts": self._bearings.total(), "new": new}
        counts |= {name: n for name, n in (("updated", updated), ("overruled", self._overruled_count)) if n}
        return Tally(counts, sentences, sorted(self._bad_rows))
