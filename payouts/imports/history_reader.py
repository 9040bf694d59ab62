"""Reads an export of past payouts, with a row for each transfer."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

import msgspec
import polars as pl
import pycountry

from partners.errors import ErrorCode
from partners.models import Partner
from payouts.base import clock
from payouts.imports.frames import HISTORY_ROWS
from payouts.imports.layouts import LEFT_OUT, NO_ERROR, ImportLayout
from payouts.imports.reader import ImportReader, LenientChunk
from payouts.models import Import, ImportKind
from payouts.tables.amounts import open_mark
from payouts.tables.cells import plain_words
from payouts.tables.chunks import clean_cells
from payouts.tables.errors import MAX_SHOWN_CHARACTERS, NeedsMappingError, printable
from payouts.tables.headers import Table
from payouts.tables.mappings import word_in
from payouts.tables.non_data_rows import drop_non_data_rows

CLOCKS_MAY_DIFFER = timedelta(minutes=5)
MAX_OBJECT_BYTES = 4096  # as through the API
MAX_ERROR_CHARACTERS = 500

_IN_OBJECT = re.compile(r"(?i)(sender|metadata)(?:[\W_]+(.+))?")
_BARE_KEYS = {"sender": "name", "metadata": "note"}  # for a column of that name whose cell is not JSON


def partner_words() -> dict[str, str]:
    """The slug that each word stands for: a partner's slug, or a name that only one has."""
    partners = list(Partner.objects.values_list("slug", "name"))
    names = [word_in(name) for _, name in partners]
    by_name = {word: slug for (slug, _), word in zip(partners, names, strict=True) if names.count(word) == 1}
    words = [word_in(slug) for slug, _ in partners]
    return by_name | {word: slug for (slug, _), word in zip(partners, words, strict=True) if words.count(word) == 1}


class HistoryReader(ImportReader):
    kind = ImportKind.HISTORY
    schema = HISTORY_ROWS
    dates = ("sent_at", "finished_at", "created_at")
    totalled_by = "status"

    def __init__(self, upload: Import, table: Table, layout: ImportLayout) -> None:
        super().__init__(upload, table, layout)
        if "partner" not in layout.columns and not upload.partner_id:
            raise NeedsMappingError(
                "No column says which partner each payout went through. "
                "Choose the partner for the whole file: in a mapping, or with --partner."
            )
        self._partner_words, self._slugs = partner_words(), list(Partner.objects.values_list("slug", flat=True))
        self._latest = clock.now() + CLOCKS_MAY_DIFFER
        self._transfers: list[pl.DataFrame] = []
        self._unknown_errors: list[tuple[int, str]] = []

    def read_cells(self, chunk: LenientChunk) -> pl.DataFrame:
        drop_non_data_rows(chunk, date="sent_at", amounts=["amount"], reference="reference", figures=["currency"])
        for field in (
            field for field in ("status", "partner") if LEFT_OUT in self.layout.meanings.get(field, {}).values()
        ):
            if field in chunk.frame:
                self.leave_out(chunk, self.meanings(chunk, field) == LEFT_OUT, f"the mapping says so of the {field}")
        frame = chunk.frame
        for field in ("reference", "amount", "status"):
            chunk.refuse(field, frame[field].is_null(), f"gives no {field}.")
        chunk.check_amounts("amount")
        amounts = chunk.amounts("amount")
        chunk.refuse("amount", amounts["value"] <= 0, "is not above zero.")
        for field in (field for field in self.dates if field in frame):
            is_needed = frame["created_at"].is_null() if "created_at" in frame else True
            chunk.check_dates(field, is_needed if field == "sent_at" else False)
        read: dict[str, pl.Series | pl.Expr] = {
            "row": frame["row"],
            **{field: chunk.identifiers(field) for field in ("reference", "transfer", "receipt") if field in frame},
            "amount": amounts["value"],
            "amount open": open_mark(amounts),
            "currency": chunk.currencies("currency", ["amount"]),
            "partner": self._partners(chunk),
            "status": self.known_meanings(chunk, "status", "paid, failed, returned, pending or unknown"),
            **self._errors(chunk),
            **self._recipients(chunk),
            **self._objects(chunk),
        }
        return frame.select(**read)

    def judge(self, rows: pl.DataFrame) -> pl.DataFrame:
        transfer = pl.coalesce("transfer", "reference") if "transfer" in rows else pl.col("reference")
        rows = self._with_times(rows.with_columns(transfer=transfer))
        if rows["reference"].n_unique() < len(rows):
            rows = self._in_payouts(rows)
        rows = rows.sort(pl.col("sent_at", "row").min().over("reference"), "sent_at", "row")
        if "transfer" in self.layout.columns:
            key = pl.concat_str("partner", "transfer", separator=" ").hash()
            self._transfers.append(rows.select("row", transfer=key, payout=pl.col("reference").hash()))
        return rows

    def conclude(self) -> None:
        if self._transfers and (transfers := pl.concat(self._transfers))["transfer"].n_unique() < len(transfers):
            firsts = pl.col("row", "payout").first().over("transfer").name.prefix("first ")
            shared = transfers.sort("row").with_columns(firsts).filter(pl.col("payout") != pl.col("first payout"))
            self.bad_rows.add(shared, pl.format(": row {} has the same transfer, for another payout.", "first row"))
        self._transfers.clear()
        if self._unknown_errors:
            row, text = min(self._unknown_errors)
            self.remarks.append(
                f"Some errors, such as “{printable(text[:MAX_SHOWN_CHARACTERS])}” in row {row}, are in words that we "
                "do not know. They count as “unrecognised”, unless a mapping gives them a code."
            )

    def _partners(self, chunk: LenientChunk) -> pl.Series | pl.Expr:
        usual = self.upload.partner_id
        if "partner" not in chunk.frame:
            return pl.repeat(usual, len(chunk.frame), eager=True)
        cells, meant = chunk.frame["partner"], self.meanings(chunk, "partner", self._partner_words)
        meant = cells.zip_with(cells.is_in(self._slugs).fill_null(False) & meant.is_null(), meant)
        cause = "is not one of our partners. Add the partner, or say which it is in a mapping."
        chunk.refuse(
            "partner", cells.is_not_null() & ~meant.is_in(self._slugs).fill_null(False), cause, NeedsMappingError
        )
        if not usual:
            chunk.refuse("partner", cells.is_null(), "names no partner.")
        return meant.fill_null(usual) if usual else meant

    def _errors(self, chunk: LenientChunk) -> dict[str, Any]:
        """By the error's code if we know that, else by its message, else by a status such as "timeout"."""
        fields = [field for field in ("error", "error_text") if field in chunk.frame]
        timed_out = chunk.frame["status"].str.contains(r"(?i)^timed?[\W_]?out$")
        by_status = pl.when(timed_out).then(pl.lit(ErrorCode.TIMEOUT.value))
        if not fields:
            return {"error": by_status}
        texts = [chunk.texts(field, MAX_ERROR_CHARACTERS) for field in fields]
        found = pl.select(
            row=chunk.frame["row"],
            code=pl.coalesce(self.meanings(chunk, field) for field in fields),
            text=pl.concat_str(texts, separator=": ", ignore_nulls=True).replace("", None),
        )
        code, text = pl.col("code"), pl.col("text")
        unknown = found.filter(code.is_null(), text.is_not_null(), by_status.is_null())
        self._unknown_errors += unknown.select("row", "text").head(1).rows()
        otherwise = pl.coalesce(by_status, pl.when(text.is_not_null()).then(pl.lit(ErrorCode.UNRECOGNISED.value)))
        is_error = code.ne_missing(NO_ERROR)
        return found.select(
            error=pl.when(is_error).then(code.fill_null(otherwise)), error_text=pl.when(is_error).then(text)
        ).to_dict()

    def _recipients(self, chunk: LenientChunk) -> dict[str, pl.Series]:
        read = {field: chunk.texts(field) for field in ("name", "provider") if field in chunk.frame}
        if "account" in chunk.frame:
            is_whole = chunk.accounts("account").is_not_null()
            read["account"] = chunk.texts("account").zip_with(
                is_whole & chunk.frame["account"].str.contains(r"^\+|[^0-9.,Ee+]"), chunk.accounts("account")
            )
        if "method" in chunk.frame:
            read["method"] = self.known_meanings(chunk, "method", "mobile money or bank").replace("other", None)
        if "country" in chunk.frame:
            cells = chunk.written("country")  # NA is Namibia
            codes = {cell: code for cell in cells.drop_nulls().unique() if (code := _country(cell))}
            read["country"] = cells.replace_strict(codes, default=None, return_dtype=pl.String)
            is_unknown = chunk.frame["country"].is_not_null() & read["country"].is_null()
            chunk.refuse("country", is_unknown, "is not a country. Give its two-letter code, such as ZM.")
        return read

    def _objects(self, chunk: LenientChunk) -> dict[str, pl.Series]:
        """`sender` and `metadata`, from columns such as `metadata.order` or one that holds JSON."""
        members: dict[str, list[pl.Series]] = {}
        for heading, owner, key in self._object_columns():
            cells = clean_cells(chunk.column(heading))
            members.setdefault(owner, []).append(_member(key, cells) if key else _members(_BARE_KEYS[owner], cells))
        read = {}
        for owner, parts in members.items():
            joined = pl.concat_str(parts, separator=",", ignore_nulls=True)
            read[owner] = pl.select(pl.when(joined != "").then("{" + joined + "}")).to_series()
            too_long = chunk.frame.filter(read[owner].str.len_bytes() > MAX_OBJECT_BYTES)
            self.bad_rows.add(too_long, pl.lit(f": its {owner} is longer than {MAX_OBJECT_BYTES:,} bytes."))
        return read

    def _object_columns(self) -> Iterator[tuple[str, str, str]]:
        for heading in self.table.headings:
            if heading not in self.layout.columns.values() and (found := _IN_OBJECT.fullmatch(heading)):
                owner, key = found[1].lower(), found[2] or ""
                yield heading, owner, key if heading == f"{owner}.{key}" else plain_words(key).replace(" ", "_")

    def _with_times(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A day with no time is its start."""

        def moment(field: str) -> pl.Expr:
            day = pl.col(f"{field} day").cast(pl.Datetime("us"))
            start = day.dt.replace_time_zone(self.zone.key, ambiguous="earliest", non_existent="null")
            return pl.coalesce(field, start.dt.convert_time_zone("UTC"), day.dt.replace_time_zone("UTC"))

        starts = [field for field in ("sent_at", "created_at") if field in rows]
        days = rows.select(pl.coalesce(f"{field} day" for field in starts)).to_series()
        self.note_days(days)
        sent, finished = pl.col("sent_at"), pl.col("finished_at")
        if "finished_at" in rows:
            rows = rows.with_columns(is_timed=(finished > pl.coalesce(starts)).fill_null(False))
        rows = rows.with_columns(sent_at=pl.coalesce(map(moment, starts)))
        is_future = sent > self._latest
        if "finished_at" in rows:
            is_early = pl.coalesce(finished < sent - CLOCKS_MAY_DIFFER, pl.col("finished_at day") < days)
            self.bad_rows.add(rows.filter(is_early), pl.lit(": it finished before it was sent."))
            finished = moment("finished_at")
            rows = rows.with_columns(finished_at=pl.when(finished < sent).then(sent).otherwise(finished))
            is_future |= pl.col("finished_at") > self._latest
        cause = (
            ": its time is in the future. If the time zone or the order of dates is the cause, give it in a mapping."
        )
        self.bad_rows.add(rows.filter(is_future), pl.lit(cause))
        return rows.select(name for name in HISTORY_ROWS if name in rows)

    def _in_payouts(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.unique([name for name in rows.columns if name != "row"], keep="first", maintain_order=True)
        rows = rows.with_columns(pl.col("row", "amount", "currency").first().over("reference").name.prefix("first "))
        differs = (pl.col("amount") != pl.col("first amount")) | (pl.col("currency") != pl.col("first currency"))
        message = pl.format(": row {} has the same reference, with another amount or currency.", "first row")
        self.bad_rows.add(rows.filter(differs), message)
        return rows.drop("first row", "first amount", "first currency")


def _country(text: str) -> str | None:
    with suppress(LookupError):
        return str(pycountry.countries.lookup({"UK": "GB"}.get(text.upper(), text)).alpha_2)
    return None


def _member(key: str, cells: pl.Series) -> pl.Series:
    """Each cell as `"key":"cell"`."""
    member = cells.to_frame(key).to_struct().struct.json_encode().str.strip_prefix("{").str.strip_suffix("}")
    return member.set(cells.is_null(), None) if cells.has_nulls() else member


def _members(key: str, cells: pl.Series) -> pl.Series:
    """The members of a cell that is a JSON object which PostgreSQL would take. Any other is one member."""

    def inside(cell: str | None) -> str | None:
        with suppress(msgspec.DecodeError, RecursionError):
            if cell and cell.startswith("{") and "\\u0000" not in cell:
                return msgspec.json.encode(msgspec.json.decode(cell)).decode()[1:-1]
        return None

    parsed = pl.Series(list(map(inside, cells)), dtype=pl.String)
    return parsed.fill_null(_member(key, cells)).replace("", None)
