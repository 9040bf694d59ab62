"""Reads a ledger's export as an accountant means it.

A row has a direction: +1 for a credit or a positive amount, and -1 for a debit or a negative one. Which of them takes
the customer's money depends on whose account the export is of, so that is settled once for the whole file.
"""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

import polars as pl
from msgspec.structs import replace

from payouts.base import clock
from payouts.imports.frames import LEDGER_ROWS
from payouts.imports.layouts import DESCRIBES, DESCRIBES_A_FEE, LEFT_OUT, ChargeSide, EntryMeaning, ImportLayout
from payouts.imports.reader import ImportReader, LenientChunk
from payouts.models import Import, ImportKind, LedgerEntry
from payouts.tables.amounts import open_mark
from payouts.tables.errors import NeedsMappingError
from payouts.tables.headers import Table
from payouts.tables.non_data_rows import drop_non_data_rows

MAX_DESCRIPTION_CHARACTERS = 500
MAX_POSTDATED = timedelta(days=31)
LEAST_TO_DOUBT = 3  # so many entries that would all be reversals are likelier another way of writing signs

_SIDES = {"debit": -1, "credit": 1}
_TYPES = {
    "charge": (EntryMeaning.CHARGE, EntryMeaning.CHARGE_REVERSAL),
    "refund": (EntryMeaning.REFUND, EntryMeaning.REFUND_REVERSAL),
}
_UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_WHICH_SIDE = (
    "The file does not show which entries are charges. In a customer's account they are the debits, and in an account "
    "of payouts owed they are the credits. Say which in a mapping."
)
_BOTH_LEGS = (
    "Every reference has as much in debits as in credits, as in a journal with both sides of each entry. "
    "In a mapping, choose the column of accounts, and leave out all but the customers'."
)


def reference_pattern(examples: Sequence[str]) -> str:
    """Finds references of the same shape: PAY-0012 finds PAY-7 and PAY-9F3A, and not INV-0012."""
    return rf"(?i)\b(?:{'|'.join(map(_shape, examples))})\b"


def _shape(example: str) -> str:
    if re.fullmatch(_UUID, example, re.IGNORECASE):
        return _UUID
    shape = ""
    for letters, rest, other in re.findall(r"(?=[A-Za-z0-9])([A-Za-z]*)([A-Za-z0-9]*)|(.)", example):
        if other or not rest:
            shape += letters or rf"\x{{{ord(other):x}}}"
        elif shape:
            shape += "[a-z0-9]+"
        elif letters and rest.isdigit():
            shape += f"{letters}[0-9]+"
        else:  # with nothing before it, only its length tells it from other figures
            shape += f"{letters}[{'0-9' if rest.isdigit() else 'a-z0-9'}]{{{len(rest)}}}"
    return shape


class LedgerReader(ImportReader):
    kind = ImportKind.LEDGER
    schema = LEDGER_ROWS
    dates = ("date",)
    totalled_by = "type"

    def __init__(self, upload: Import, table: Table, layout: ImportLayout) -> None:
        super().__init__(upload, table, layout)
        self._amounts: list[str] = [field for field in _SIDES if field in layout.columns] or ["amount"]
        self._latest = (clock.now() + MAX_POSTDATED).date()
        self._signs: set[tuple[int | None, int]] = set()  # each side, with each sign that an amount has on it
        self._evidence: list[dict[str, int]] = []  # of each chunk
        self._charges = 0  # their direction, or 0 where only the type says

    def read_cells(self, chunk: LenientChunk) -> pl.DataFrame:
        amounts = self._amounts
        drop_non_data_rows(
            chunk, date="date", amounts=amounts, reference="reference", figures=["currency"], texts=["description"]
        )
        self._leave_out_others(chunk)
        frame = chunk.frame
        chunk.check_dates("date")
        types = pl.repeat(None, len(frame), dtype=pl.String, eager=True)
        if "type" in frame:
            types = self.known_meanings(chunk, "type", "charge or refund")
            if amounts == ["amount"] and "side" not in frame and not self.layout.charges_are:
                chunk.refuse("type", frame["type"].is_null(), "gives no type. Use charge or refund.")
        read: dict[str, pl.Series | pl.Expr] = {
            "row": frame["row"],
            "reference": self._references(chunk),
            **self._money(chunk, types),
            "currency": chunk.currencies("currency", amounts),
            "meaning": types,
            "id": chunk.identifiers("id") if "id" in frame else pl.lit(None, pl.String),
            "description": (
                chunk.texts("description", MAX_DESCRIPTION_CHARACTERS)
                if "description" in frame
                else pl.lit(None, pl.String)
            ),
        }
        rows = frame.select(**read).with_columns(sign=pl.when(pl.col("amount") < 0).then(-1).otherwise(1).cast(pl.Int8))
        kept = rows.select("side", "sign").filter(~rows["row"].is_in(chunk.refused.implode()))
        self._signs.update(kept.unique().rows())
        return rows

    def judge(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.rename({"date": "at", "date day": "day"})
        self.bad_rows.add(rows.filter(pl.col("day") > self._latest), pl.lit(": its date is far in the future."))
        self.note_days(rows["day"])
        meaning, text = pl.col("meaning"), pl.col("description")
        rows = self._with_directions(rows).with_columns(
            type=pl.coalesce(pl.when(meaning.is_in(words)).then(pl.lit(name)) for name, words in _TYPES.items())
        )
        described = [
            (pl.col("type") == name) & text.str.contains(DESCRIBES[words[1]]) for name, words in _TYPES.items()
        ]
        untyped = pl.when(pl.col("type").is_null()).then(text)
        rows = rows.with_columns(
            is_reversal=pl.any_horizontal(meaning.str.ends_with("reversal"), *described).fill_null(False),
            says_refund=untyped.str.contains(r"(?i)\brefund").fill_null(False),
            says_reversal=untyped.str.contains(r"(?i)\b(revers(al|ed|e|ing)|void(ed)?|storno)\b").fill_null(False),
        )
        self._evidence.append(_evidence(rows))
        return rows.drop("meaning", "side")

    def conclude(self) -> None:
        seen = sum(map(Counter, self._evidence), Counter[str]())
        if self.layout.charges_are:
            self._charges = _SIDES.get(self.layout.charges_are, 0)
        else:
            self._charges = self._infer_charges(seen)
            side = next((ChargeSide(name) for name in _SIDES if _SIDES[name] == self._charges), None)
            self.layout = replace(self.layout, charges_are=side)
        if seen["untyped"] and not self._charges:
            for rows in self._ready:
                cause = (
                    ": it does not say whether it undoes a charge or a refund. Say what its type means in a mapping."
                )
                self.bad_rows.add(rows.filter(pl.col("type").is_null()), pl.lit(cause), needs_mapping=True)
        if self._charges and seen["balanced"] == seen["references"] >= LEAST_TO_DOUBT:
            self.remarks.append(_BOTH_LEGS)

    def finished(self, rows: pl.DataFrame) -> pl.DataFrame:
        size, named = pl.col("amount").abs(), pl.col("type")
        takes = pl.col("direction") * self._charges > 0
        # A refund's own words may tell of the payout's reversal.
        undoes = (
            pl.col("is_reversal") | pl.col("is_storno") | pl.col("says_reversal") & (takes | ~pl.col("says_refund"))
        )
        by_side = pl.when(takes != undoes).then(pl.lit("charge")).otherwise(pl.lit("refund"))
        is_backward = takes != (named == "charge") if self._charges else pl.col("sign") < 0
        is_negative = pl.when(named.is_null()).then(undoes).otherwise(pl.col("is_reversal") | is_backward)
        return rows.with_columns(type=named.fill_null(by_side), amount=pl.when(is_negative).then(-size).otherwise(size))

    def _leave_out_others(self, chunk: LenientChunk) -> None:
        """The rows that are about no payout, whatever else is wrong with them."""
        for field, name in (("book", "account"), ("type", "type"), ("status", "status")):
            if field in chunk.frame:
                self.leave_out(
                    chunk, self.meanings(chunk, field) == LEFT_OUT, f"the {name} is not that of a charge or refund"
                )
        if "description" in chunk.frame:
            is_fee = chunk.frame["description"].str.contains(DESCRIBES_A_FEE)
            if "type" in chunk.frame:
                named = [each for words in _TYPES.values() for each in words]
                is_fee &= ~self.meanings(chunk, "type").is_in(named).fill_null(False)
            self.leave_out(chunk, is_fee, "the description is that of a fee")
        cells = chunk.frame["reference"]
        if examples := self.layout.reference_examples:
            has_none = ~cells.str.contains(reference_pattern(examples)).fill_null(False)
        else:
            has_none = cells.is_null()
            if "type" in chunk.frame and not self.layout.is_saved:
                is_named = self.meanings(chunk, "type").is_in(list(_TYPES)).fill_null(False)
                chunk.refuse(
                    "reference", has_none & is_named, "gives no reference. Give the payout's, or remove the row."
                )
                chunk.keep(~(has_none & is_named))
                has_none = chunk.frame["reference"].is_null()
        self.leave_out(chunk, has_none, "there is no payout's reference")
        for field in self._amounts:
            chunk.check_amounts(field)
        is_zero = pl.all_horizontal(chunk.amounts(field)["value"].fill_null(0) == 0 for field in self._amounts)
        self.leave_out(chunk, pl.select(is_zero).to_series() & chunk.has_amount(self._amounts), "the amount is zero")
        if "status" in chunk.frame:
            self.known_meanings(chunk, "status", "posted")
        if "book" in chunk.frame:
            cause = "is an account that the mapping does not know. Say there whether to read it."
            chunk.refuse("book", self.meanings(chunk, "book").is_null(), cause, NeedsMappingError)

    def _references(self, chunk: LenientChunk) -> pl.Series:
        cells = chunk.frame["reference"]
        if not self.layout.reference_examples:
            return chunk.identifiers("reference")
        found = cells.str.extract_all(reference_pattern(self.layout.reference_examples))
        if (found.list.len() > 1).any():
            chunk.refuse("reference", found.list.n_unique() > 1, "names several payouts. Give each a row of its own.")
        return found.list.first()

    def _money(self, chunk: LenientChunk, types: pl.Series) -> dict[str, pl.Series | pl.Expr]:
        """The amount as it is written, and the side that its column, its DR or CR or a word puts it on."""
        first = self._amounts[0]
        chunk.refuse(first, ~chunk.has_amount(self._amounts), "gives no amount.")
        if first != "amount":
            values = {field: chunk.amounts(field)["value"] for field in self._amounts}
            used = {field: pl.when(value != 0) for field, value in values.items()}
            if len(values) > 1:
                chunk.refuse(
                    first, (values["debit"] != 0) & (values["credit"] != 0), "is on a row that has a credit too."
                )
            return {
                "amount": pl.coalesce(used[field].then(values[field]) for field in used),
                "amount open": pl.coalesce(used[field].then(open_mark(chunk.amounts(field))) for field in used),
                "side": pl.coalesce(used[field].then(_SIDES[field]) for field in used).cast(pl.Int8),
            }
        found, words = chunk.amounts("amount"), types
        if "side" in chunk.frame:
            words = self.known_meanings(chunk, "side", "DR or CR")
            chunk.refuse("side", chunk.frame["side"].is_null(), "gives no side. Use DR or CR.")
        is_debit = chunk.frame["amount"].str.contains("(?i)[^a-z]DR$")
        marked = pl.when(is_debit).then(-1).when(found["is_credit"]).then(1)
        return {
            "amount": pl.when(is_debit).then(found["value"].abs()).otherwise(found["value"]),
            "amount open": open_mark(found),
            "side": marked.fill_null(words.replace_strict(_SIDES, default=None, return_dtype=pl.Int8)).cast(pl.Int8),
        }

    def _with_directions(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A minus on a side reverses, unless the export writes one on all of that side. Some mark only DR, or CR."""
        marked = {side for side, _ in self._signs if side}
        unmarked = -marked.pop() if len(marked) == 1 else None
        always_minus = [side for side in _SIDES.values() if (side, 1) not in self._signs and side != unmarked]
        side = pl.col("side").fill_null(unmarked) if unmarked else pl.col("side")
        is_storno = ((pl.col("sign") < 0) & ~side.is_in(always_minus)).fill_null(False)
        direction = pl.when(is_storno).then(-side).otherwise(side).fill_null(pl.col("sign"))
        return rows.with_columns(direction=direction, is_storno=is_storno)

    def _infer_charges(self, seen: Counter[str]) -> int:
        """Only where the file leaves no real doubt."""
        has_sides = any(side for side, _ in self._signs)
        if seen["balanced"] == seen["references"] >= LEAST_TO_DOUBT and seen["untyped"] > seen["typed"]:
            raise NeedsMappingError(_BOTH_LEGS)
        if seen["typed"] and not has_sides:
            return self._infer_from_signs(seen)
        for direction in _SIDES.values():
            if seen["typed"]:
                charges = seen[f"charge {direction}"] - seen[f"charge {-direction}"]
                refunds = seen[f"refund {-direction}"] - seen[f"refund {direction}"]
                is_shown = min(charges, refunds) >= 0 and charges + refunds > 0  # more are made than are reversed
            else:  # there are more charges than refunds, and a refund follows its charge
                is_more = seen[f"rows {direction}"] > seen[f"rows {-direction}"]
                is_shown = is_more and seen[f"follows {direction}"] > 0 and not seen[f"precedes {direction}"]
            if is_shown:
                names = ("Negative amounts", "Positive amounts") if not has_sides else ("Debits", "Credits")
                self.remarks.append(f"{names[direction > 0]} were read as charges, as the file's own entries show.")
                return direction
        raise NeedsMappingError(_WHICH_SIDE)

    def _infer_from_signs(self, seen: Counter[str]) -> int:
        """A minus reverses, unless it is on most entries of one type, and some of those have nothing to reverse."""
        for name, direction in (("charge", -1), ("refund", 1)):
            if (count := seen[f"{name} -1"]) > seen[f"{name} 1"]:
                if seen[f"{name} is only negative"]:
                    self.remarks.append(f"This file writes a {name} with a minus, so only a plus reverses one.")
                    return direction
                if count >= LEAST_TO_DOUBT or not self._have_originals(name):
                    raise NeedsMappingError(
                        f"Most {name}s have a minus. It may reverse them, or be how this file writes a {name}. "
                        "Say which entries are charges in a mapping."
                    )
        return 0

    def _have_originals(self, name: str) -> bool:
        """Whether the few with a minus have something to undo, in this file or in the ledger."""
        rows = pl.concat(each.filter(type=name, is_reversal=False) for each in self._ready)
        unmatched = set(rows.filter(sign=-1)["reference"]) - set(rows.filter(sign=1)["reference"])
        stored = LedgerEntry.objects.filter(reference__in=unmatched, type=name, amount__gt=0)
        return unmatched <= set(stored.values_list("reference", flat=True))


def _evidence(rows: pl.DataFrame) -> dict[str, int]:
    """Counts of the rows and the references that bear on which direction a charge has."""
    direction, named = pl.col("direction"), pl.col("type")
    is_plain = ~pl.col("is_reversal")
    flags = {f"{name} {each}": (named == name) & is_plain & (direction == each) for name in _TYPES for each in (-1, 1)}
    flags |= {f"rows {each}": direction == each for each in (-1, 1)}
    firsts = {f"{name} {each}": pl.when(direction == each).then(name) for name in ("day", "row") for each in (-1, 1)}
    rows = rows.with_columns(**flags, **firsts)
    counts = rows.select(pl.col(list(flags)).sum(), typed=named.count(), untyped=named.null_count()).row(0, named=True)
    references = rows.group_by("reference").agg(
        pl.col(list(flags)).any(),
        pl.col(list(firsts)).min(),
        net=(pl.col("amount").abs() * direction).sum(),
    )
    found = {"balanced": pl.col("net") == 0}
    for name, other in (("charge", "refund"), ("refund", "charge")):
        found[f"{name} is only negative"] = pl.col(f"{name} -1") & ~pl.col(f"{name} 1") & pl.col(f"{other} 1")
    for each in (-1, 1):
        day, other_day, row, other_row = (pl.col(f"{name} {way}") for name in ("day", "row") for way in (each, -each))
        found[f"follows {each}"] = (other_day > day) | (other_day == day) & (other_row > row)
        found[f"precedes {each}"] = other_day < day
    sums = references.select(**{name: each.sum() for name, each in found.items()}, references=pl.len())
    return counts | sums.row(0, named=True)
