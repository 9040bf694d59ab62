"""What reading history and reading a ledger share. It takes three passes, each of a few chunks at a time.

1. The cells are read. What only the whole file can tell, such as the order of its dates, is left open.
2. That is settled, and each row moves to the chunk for the hour at which its reference first appears.
3. The rows of each reference are judged together.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

import polars as pl
from django.conf import settings
from msgspec.structs import replace

from partners.codes import RECORDED_EXPONENTS, in_decimals
from payouts.base.progress import StageReporter
from payouts.base.threads import map_on_threads
from payouts.imports.layouts import COLUMNS, ImportLayout, usual_meaning
from payouts.imports.spill import BadRows, Spill
from payouts.models import Import, ImportKind
from payouts.tables.amounts import one_amount, settle_mark, with_settled_amounts
from payouts.tables.cells import Hint, Hints, NonDataRow
from payouts.tables.chunks import MAX_IDENTIFIER_CHARACTERS, Chunk, read_chunks
from payouts.tables.dates import DateStyle, read_date, settle_order, with_days_and_times, zone_of
from payouts.tables.errors import MAX_SHOWN_CHARACTERS, NeedsMappingError, TableError
from payouts.tables.grids import MAX_ROWS
from payouts.tables.headers import Table
from payouts.tables.mappings import DecimalMark, word_in
from payouts.tables.non_data_rows import read_titles

READ_AT, CHECKED_AT = 10, 15  # per cent of an import
ROWS_IN_A_CHUNK = 20_000
MAX_ROWS_OF_A_REFERENCE = 1000  # so that a chunk stays small

_EPOCH = r"^1[0-9]{9}(?:[0-9]{3}){0,3}$"  # in seconds, or thousandths, millionths or billionths of one
_NEVER = "^(?:0000-00-00|0001-01-01|1970-01-01|NaT$|0$)"  # no time, as MySQL, Go, .NET and pandas write it


class LenientChunk(Chunk):
    """It notes each bad cell and reads on, so that one reading names them all."""

    def __init__(self, bad_rows: BadRows, raw: pl.DataFrame, table: Table, mapping: ImportLayout) -> None:
        super().__init__(raw, table, mapping)
        self._bad_rows, self.refused = bad_rows, pl.Series("row", [], pl.Int32)

    def refuse(self, field: str, where: pl.Series, cause: str, error: type[TableError] = TableError) -> None:
        if where.any():
            heading, text = self.mapping.columns[field], pl.col("text").str.strip_chars()
            cells = pl.DataFrame({"row": self.raw["row"], "text": self.column(heading)}).filter(where)
            shown = pl.when(text != "").then(pl.format("“{}”", text.str.head(MAX_SHOWN_CHARACTERS)))
            message = f", column “{heading}”: " + shown.otherwise(pl.lit("an empty cell")) + f" {cause}"
            self._add(cells, message, needs_mapping=error is NeedsMappingError)

    def refuse_stray_cells(self, rows: pl.Series) -> None:
        self._add(rows.to_frame(), pl.lit(" has more cells than the header. A value may need quotes around it."))

    def respell_times(self, field: str) -> None:
        """Those that a database writes in a way of its own. Call it before `dates`."""
        text, cell = self.frame[field], pl.col(field)
        if text.str.contains(f"{_EPOCH}|{_NEVER}").any():
            micros = cell.str.pad_end(16, "0").str.head(16).cast(pl.Int64, strict=False)
            spelt = pl.when(cell.str.contains(_EPOCH)).then(micros.cast(pl.Datetime("us")).cast(pl.String) + "Z")
            self.frame = self.frame.with_columns(spelt.when(~cell.str.contains(_NEVER)).then(cell).alias(field))

    def identifiers(self, field: str) -> pl.Series:
        """Exactly as written, since each is a key."""
        text = self.frame[field]
        self.refuse(field, text.str.len_bytes() > MAX_IDENTIFIER_CHARACTERS, "is too long for a reference.")
        self.refuse(field, text.str.contains(r"[\x00-\x1f\x7f]"), "has a line break or a tab in it.")
        return self.references(field)

    def texts(self, field: str, characters: int = MAX_IDENTIFIER_CHARACTERS) -> pl.Series:
        """On one line, and cut short."""
        return self.frame[field].str.replace_all(r"[\x00-\x1f\x7f]+", " ").str.head(characters)

    def _add(self, rows: pl.DataFrame, message: pl.Expr, *, needs_mapping: bool = False) -> None:
        """A row's first fault may be the cause of the rest."""
        rows = rows.filter(~pl.col("row").is_in(self.refused.implode()))
        self._bad_rows.add(rows, message, needs_mapping=needs_mapping)
        self.refused = pl.concat([self.refused, rows["row"]])


class ImportReader:
    """Call `read`. Then, if there are no `bad_rows`, `chunks` gives the frames that a loader takes."""

    kind: ClassVar[ImportKind]
    schema: ClassVar[pl.Schema]
    dates: ClassVar[Sequence[str]]  # the fields that hold one. The first dates the row.
    totalled_by: ClassVar[str]

    def __init__(self, upload: Import, table: Table, layout: ImportLayout) -> None:
        self.upload, self.table, self.titles = upload, table, read_titles(table.titles)
        self.layout = replace(layout, currency=self.titles.currency or layout.currency)
        self.zone = ZoneInfo(settings.TIME_ZONE)
        self.bad_rows = BadRows()
        self.remarks: list[str] = []
        self.row_count = 0  # that a loader is given
        self.period: tuple[date, ...] = ()  # that the titles state
        self._columns = {column.name: column for column in COLUMNS[self.kind]}
        self._cells, self._ready = Spill(), Spill()
        self._sums: dict[int, pl.DataFrame] = {}  # of each chunk
        # Threads add to these.
        self.days: list[date] = []  # the first and last of each chunk
        self._hours: list[pl.DataFrame] = []
        self._open_amounts: list[pl.DataFrame] = []
        self._left_out: list[tuple[str, int, int]] = []

    # What a kind declares. Several threads call `read_cells`, `judge` and `finished` at once.

    def read_cells(self, chunk: LenientChunk) -> pl.DataFrame:
        """With `row`, `reference`, `currency`, `amount` and `amount open`, for each row that it keeps in the chunk."""
        raise NotImplementedError

    def judge(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Given every row of some references, with `<field>` and `<field> day` for each date, in the file's order."""
        raise NotImplementedError

    def conclude(self) -> None:
        """Once every row has been judged."""

    def finished(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Judged rows, with whatever depends on the conclusions."""
        return rows

    # What a caller uses.

    def read(self, progress: StageReporter, *, is_whole: bool = True) -> None:
        """Raises `UnreadableFileError` for a fault of the whole file."""
        keys, hints, others = read_chunks(self.table, self.layout, self._read, partial(LenientChunk, self.bad_rows))
        self._remark_on_rows(hints)
        if keys.is_empty():
            if self.bad_rows:
                return
            raise NeedsMappingError(" ".join(["No row under its headings is about a payout.", *self.remarks]))
        progress.begin("Checking the rows", until=CHECKED_AT)
        style = self._settle_dates(hints)
        mark = settle_mark(pl.concat(self._open_amounts), self.layout, hints)
        grouped, homes = Spill(), _home_chunks(keys, pl.concat(self._hours)["hour"].unique(), style)
        del keys
        total, size, start = Decimal(0), Decimal(0), 0
        for rows in map_on_threads(partial(self._settled, style=style, mark=mark), self._cells):
            grouped.scatter(rows, homes.slice(start, len(rows)))
            start += len(rows)
            total, size = total + rows["amount"].sum(), size + rows["amount"].abs().sum()  # type: ignore[operator]
        self._cells = Spill()
        for number, rows in enumerate(map_on_threads(self.judge, grouped)):
            self._ready.add(number, rows)
            self.row_count += len(rows)
            progress.reach(number / len(grouped))
        if is_whole and not self._left_out and not self.bad_rows:
            self._check_totals(others, mark, {abs(total), size})
        self.conclude()

    def chunks(self, progress: StageReporter) -> Iterator[pl.DataFrame]:
        for number, rows in enumerate(map_on_threads(self._for_a_loader, self._ready)):
            progress.reach(number / len(self._ready))
            if number not in self._sums:
                self._sums[number] = rows.group_by("currency", kind=self.totalled_by).agg(pl.len(), pl.sum("amount"))
            yield rows

    def totals(self) -> list[tuple[str, int, str, str]]:
        """The rows that `chunks` gave of each status or type, as that, their count, their sum and their currency."""
        rows = pl.concat(self._sums.values()).group_by("kind", "currency").sum().sort("currency", "kind").rows()
        return [(kind, count, f"{in_decimals(amount, code):f}", code) for kind, code, count, amount in rows]

    # What a kind uses.

    def meanings(self, chunk: LenientChunk, field: str, usual: Mapping[str, str] | None = None) -> pl.Series:
        """Of the word in each cell: by the mapping, or else as usual. It is null for one that neither explains."""
        column, said, cells = self._columns[field], self.layout.meanings.get(field, {}), chunk.frame[field]
        find = partial(usual_meaning, column) if usual is None else usual.get

        def meant() -> pl.DataFrame:
            words = {cell: word_in(cell) for cell in cells.drop_nulls().unique()}
            found = {cell: str(each) for cell, word in words.items() if (each := said.get(word) or find(word))}
            return cells.replace_strict(found, default=None, return_dtype=pl.String).to_frame()

        return chunk.parsed("meanings", field, meant).to_series()

    def known_meanings(self, chunk: LenientChunk, field: str, examples: str) -> pl.Series:
        """A word that is not known is asked about."""
        meant = self.meanings(chunk, field)
        cause = f"is not a {field} that we know. Use {examples}, or say what it means in a mapping."
        chunk.refuse(field, meant.is_null() & chunk.frame[field].is_not_null(), cause, NeedsMappingError)
        return meant

    def leave_out(self, chunk: LenientChunk, where: pl.Series, why: str) -> None:
        """`why` follows "3 rows were left out"."""
        if (where := where.fill_null(False)).any():
            self._left_out.append((why, int(where.sum()), chunk.frame["row"].filter(where)[0]))
            chunk.keep(~where)

    def _read(self, chunk: LenientChunk) -> pl.DataFrame:
        """Keeps the good rows, and returns a number for each one's reference and for its hour."""
        for field in self.dates:
            if field in chunk.frame:
                chunk.respell_times(field)
        rows = self.read_cells(chunk)
        fields = [field for field in self.dates if field in chunk.frame]
        rows = rows.hstack([each.alias(f"{field} {each.name}") for field in fields for each in chunk.dates(field)])
        rows = rows.filter(~pl.col("row").is_in(chunk.refused.implode()))
        if not rows.is_empty():
            self._cells.add(rows["row"][0], rows)
            self._open_amounts.append(rows.select("currency", "amount", "amount open").drop_nulls().unique().head(100))
            for field in fields:
                hours = rows.group_by(hour=f"{field} hour").agg(pl.min("row")).drop_nulls()
                self._hours.append(pl.DataFrame(hours.to_dict(as_series=False), hours.schema))
        hour = pl.coalesce(f"{field} hour" for field in fields)
        return rows.select("row", key=pl.col("reference").hash(), hour=hour.hash())

    def _for_a_loader(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = self.finished(rows)
        return rows.select(
            pl.col(name).cast(dtype) if name in rows else pl.lit(None, dtype).alias(name)
            for name, dtype in self.schema.items()
        )

    def _settle_dates(self, hints: Hints) -> DateStyle:
        field, hours = self.dates[0], pl.concat(self._hours)
        zone = zone_of(field, self.layout, self.titles.zone or self.zone)
        style = settle_order(hours, field, self.layout, hints, zone, self.titles.period)
        self.zone = ZoneInfo(self.layout.zone) if self.layout.zone else self.zone
        self.remarks += filter(None, [style.remark])
        written = filter(None, map(read_date, hours["hour"].unique()))
        if not self.layout.zone and any(each.time and not each.zone for each in written):
            self.remarks.append(f"Times that name no zone were read as {zone.key}.")
        with suppress(KeyError):  # the titles write their dates in another order
            self.period = tuple(each.days[style.order] for each in self.titles.period)
        return style

    def _settled(self, rows: pl.DataFrame, style: DateStyle, mark: DecimalMark | None) -> pl.DataFrame:
        for field in (field for field in self.dates if f"{field} hour" in rows):
            parts = rows.select(hour=f"{field} hour", past=f"{field} past")
            found = with_days_and_times(parts, style, self.zone).rename({"at": field, "day": f"{field} day"})
            rows = rows.drop(f"{field} hour", f"{field} past").hstack(found)
        rows = with_settled_amounts(rows, "amount", self.layout, mark)
        amount, currency = pl.col("amount"), pl.col("currency").cast(pl.String)
        written = amount.cast(pl.String).str.strip_chars_end("0")
        message = pl.format(": {} has more decimals than {} has.", written, currency)
        is_too_fine = pl.lit(False)
        for code in rows["currency"].unique().drop_nulls():
            is_too_fine |= (pl.col("currency") == code) & (amount != amount.round(RECORDED_EXPONENTS[code]))
        self.bad_rows.add(rows.filter(is_too_fine), message)
        return rows

    def note_days(self, days: pl.Series) -> None:
        self.days += [each for each in (days.min(), days.max()) if isinstance(each, date)]

    def _remark_on_rows(self, hints: Hints) -> None:
        counts, first = Counter[str](), dict[str, int]()
        for why, count, row in sorted(self._left_out, key=lambda each: each[2]):
            counts[why] += count
            first.setdefault(why, row)
        for why, count in counts.items():
            which = f"Row {first[why]} was" if count == 1 else f"{count:,} rows, such as row {first[why]}, were"
            self.remarks.append(f"{which} left out: {why}.")
        if cell := hints.get(Hint.ROUNDED_ACCOUNT):
            self.remarks.append(f"{cell} has been rounded by a spreadsheet. Such accounts were left out.")

    def _check_totals(self, others: Sequence[NonDataRow], mark: DecimalMark | None, sums: set[Any]) -> None:
        """A row with nothing but an amount may be all that is left of a payout's, unless it is the total."""
        totals = [each for each in others if each.total]
        for each in totals if "amount" in self.layout.columns and not self.layout.in_minor_units else ():
            if (stated := one_amount(str(each.total), mark)) is None or abs(stated) in sums:
                continue
            if not each.is_labelled:
                self.bad_rows.add(pl.DataFrame({"row": [each.number]}), pl.lit(" has only an amount."))
            elif len(totals) == 1:
                self.remarks.append(
                    f"The total in row {each.number} is {each.total}, and the rows add up to another. Some may be lost."
                )


def _home_chunks(keys: pl.DataFrame, hours: pl.Series, style: DateStyle) -> pl.Series:
    """The number of each row's chunk. Chunks go by time, since the tables that they are stored in do."""
    starts = [written.start(style.order, style.zone) for hour in hours if (written := read_date(hour))]
    hour = pl.col("hour").replace_strict(hours.hash(), pl.Series(starts).rank("dense"), return_dtype=pl.Int64)
    # A reference's place is that of its earliest row: by the hour, and then by the row's number.
    places = keys.select("key", place=hour * MAX_ROWS + pl.col("row") - 1)
    place = places.select(pl.min("place").over("key")).to_series()
    in_order = place.sort()
    if len(crowded := in_order.filter(in_order == in_order.shift(MAX_ROWS_OF_A_REFERENCE))):
        raise NeedsMappingError(
            f"More than {MAX_ROWS_OF_A_REFERENCE:,} rows have the same reference as row {crowded[0] % MAX_ROWS + 1}. "
            "In a mapping, choose the column that has each payout's own reference."
        )
    return in_order.gather_every(ROWS_IN_A_CHUNK).search_sorted(place, side="right")
