"""Finds the table in one of the company's files and how to read it, or says what other kind of file it is."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from django.utils.module_loading import import_string
from django.utils.text import get_text_list
from msgspec.structs import replace

from payouts.base.progress import StageReporter
from payouts.imports.history_reader import HistoryReader
from payouts.imports.layouts import COLUMNS, LEDGER_COLUMNS, SECOND_CHOICES, ImportLayout, usual_meaning
from payouts.imports.ledger_reader import LedgerReader
from payouts.imports.periods import StatedPeriod
from payouts.imports.reader import READ_AT, ImportReader
from payouts.models import Import, ImportKind, SavedMapping
from payouts.tables import headers
from payouts.tables.amount_grammar import SIDE, currency_in_heading
from payouts.tables.errors import NeedsMappingError, TableError
from payouts.tables.grids import Grid, Pieces, grids_in
from payouts.tables.headers import MAX_HEADINGS_NAMED, Table
from payouts.tables.mappings import Column, heading_key, word_in

READERS: dict[str, type[ImportReader]] = {ImportKind.HISTORY: HistoryReader, ImportKind.LEDGER: LedgerReader}

# It is named by its path, because statements are in a layer above this one.
_STATEMENT_FORMAT = "payouts.reconcile.formats.reading.recognised_format"
_WANTED = {ImportKind.HISTORY: "history", ImportKind.LEDGER: "a ledger"}
_PLAIN = {
    ImportKind.HISTORY: "reference, amount, currency, partner, status and sent_at",
    ImportKind.LEDGER: "reference, amount, currency, date and type",
}
_AS_A_STATEMENT = "Upload it under Statements, or with the command reconcile."
_ONLY_IN_STATEMENTS = {"fee", "fees", "balance", "runningbalance"}
_STATEMENT_DATES = {"date", "transactiondate", "datetime", "timestamp"}
_ONLY_IN_HISTORY = {"transfer", "finished_at", "created_at"}
_OF_A_BANK = re.compile(
    r"(?i)\b(value.?date|che(que|ck).?(no|number)|bank.?(ref|statement)|statement.?(no|number)|iban|swift|sort code)"
)
_IN_MINOR_UNITS = re.compile("(?i)cents|minor|subunits|kobo")
_TYPE = next(column for column in LEDGER_COLUMNS if column.name == "type")


def read_import(upload: Import, pieces: Pieces, size: int, progress: StageReporter) -> ImportReader:
    """Sets the upload's mapping, days and remarks without saving them. Raises `UnreadableFileError`."""

    def reported() -> Iterator[bytes]:
        done = 0
        for piece in pieces():
            progress.reach(done / max(size, 1))
            done += len(piece)
            yield piece

    progress.begin("Opening", until=0)
    kind, own = ImportKind(upload.kind), upload.mapping
    saved = [ImportLayout.from_settings(own)] if own else saved_layouts(kind)
    table, layout = _open(kind, reported, saved)
    upload.mapping = layout.settings()  # so that it is imported as it was previewed
    progress.begin("Reading", until=READ_AT)
    reader = READERS[kind](upload, table, layout)
    reader.read(progress)
    upload.first_day, upload.last_day = min(reader.days, default=None), max(reader.days, default=None)
    upload.remarks = reader.remarks
    if kind is ImportKind.LEDGER:
        _settle_period(upload, reader.period)
    return reader


def saved_layouts(kind: str) -> list[ImportLayout]:
    """The newest first."""
    saved = SavedMapping.objects.filter(kind=kind).order_by("-saved_at").values_list("settings", flat=True)
    return list(map(ImportLayout.from_settings, saved))


def find_layout(
    kind: ImportKind, grids: Sequence[Grid], saved: Sequence[ImportLayout]
) -> tuple[Table, ImportLayout | None]:
    """With the first saved layout that fits it, or else its own headings. Otherwise it is the likeliest table."""
    tables = headers.possible_tables(grids)
    likely = [table for table in tables if table.has_likely_header()]
    tests = [
        *(lambda table, each=each: _fitted(kind, each, table) for each in saved),
        lambda table: _plain(kind, table),
    ]
    if fits := headers.first_fits(likely, tests):
        return headers.only_fit(fits, _WANTED[kind])
    return headers.likeliest_table(tables, COLUMNS[kind]), None


def recognised_columns(kind: ImportKind, table: Table) -> dict[str, list[str]]:
    """The headings that fit each field best. A field's own name is the best of all."""
    found: dict[str, list[str]] = {}
    for column in COLUMNS[kind]:
        if column.name != "book" and (
            same := [each for each in table.headings if word_in(each) == word_in(column.name)]
        ):
            found[column.name] = same
    for columns in (COLUMNS[kind], *([Column(*each)] for each in SECOND_CHOICES[kind])):
        taken = {heading for each in found.values() for heading in each}
        for field, places in headers.places_in(table.header[: len(table.headings)], columns).items():
            if free := [table.headings[place] for place in places if table.headings[place] not in taken]:
                found.setdefault(field, free)
    for same in found.values():  # a repeated heading was given a number
        same += [each for each in table.headings if each == f"{same[0]} (2)" and each not in same]
    if "sent_at" not in found and "created_at" in found:
        found["sent_at"] = found.pop("created_at")
    if "debit" in found and "credit" in found:
        found.pop("amount", None)
    return {column.name: found[column.name] for column in COLUMNS[kind] if column.name in found}


def is_in_minor_units(heading: str) -> bool:
    return bool(_IN_MINOR_UNITS.search(heading))


def _open(kind: ImportKind, pieces: Pieces, saved: Sequence[ImportLayout]) -> tuple[Table, ImportLayout]:
    start = next(iter(pieces()), b"")

    def refuse_statement(grids: Sequence[Grid]) -> None:
        if name := import_string(_STATEMENT_FORMAT)(start, grids):
            raise TableError(f"This is a partner's statement ({name}), and not {_WANTED[kind]}. {_AS_A_STATEMENT}")

    refuse_statement([])
    grids = grids_in(pieces)
    table, layout = find_layout(kind, grids, saved)
    if not (layout and layout.is_saved):
        refuse_statement(grids)
        _refuse_other_kinds(kind, table)
    if not layout:
        named = ", ".join(f"“{heading}”" for heading in table.headings[:MAX_HEADINGS_NAMED])
        raise NeedsMappingError(
            f"{_obstacle(kind, recognised_columns(kind, table))} The headings in row {table.header_row} are {named}. "
            f"The plain layout has {_PLAIN[kind]}. Any other needs a mapping."
        )
    return table, layout


def _fitted(kind: ImportKind, layout: ImportLayout, table: Table) -> ImportLayout | None:
    """Not if the file has a new column that we would read."""
    if not (fitted := layout.fitted(table.headings)):
        return None
    seen = set(map(heading_key, layout.headings))
    usual: Iterable[str] = (heading for each in recognised_columns(kind, table).values() for heading in each)
    return fitted if all(heading_key(heading) in seen for heading in usual) else None


def _plain(kind: ImportKind, table: Table) -> ImportLayout | None:
    found = recognised_columns(kind, table)
    if _obstacle(kind, found):
        return None
    layout = ImportLayout("Plain", {field: each[0] for field, each in found.items()}, tuple(table.headings))
    if "debit" in found and "amount" not in found:
        return replace(layout, currency=currency_in_heading(found["debit"][0]) or "")
    return layout


def _obstacle(kind: ImportKind, found: dict[str, list[str]]) -> str:
    """Why its headings alone do not say how to read it."""
    needed = [column.name for column in COLUMNS[kind] if column.required]
    if not ("debit" in found and "credit" in found):
        needed.append("amount")
    if missing := [field for field in dict.fromkeys(needed) if field not in found]:
        return f"No column was recognised as {get_text_list([f'“{field}”' for field in missing])}."
    for field, each in found.items():
        if len(each) > 1:
            return f"Both “{each[0]}” and “{each[1]}” could be the {field.replace('_', ' ')}."
        if field in ("amount", "debit", "credit") and is_in_minor_units(each[0]):
            return f"“{each[0]}” may be in minor units."
    if "amount" in found and ("debit" in found or "credit" in found):
        return "It has an amount, and only one of debit and credit."
    return ""


def _refuse_other_kinds(kind: ImportKind, table: Table) -> None:
    """Where a table only looks like another kind, a mapping can say that it is not."""
    history, ledger = (recognised_columns(each, table) for each in (ImportKind.HISTORY, ImportKind.LEDGER))
    words, amounts = (
        [cell for each in ledger.get(field, []) for cell in table.first_cells(each)] for field in ("type", "amount")
    )
    types = {usual_meaning(_TYPE, word_in(cell)) for cell in words}
    has_sides = "side" in ledger or {"debit", "credit"} <= ledger.keys() or bool(types & {"debit", "credit"})
    has_sides |= any(re.search(SIDE, cell) for cell in amounts)
    is_ledger = has_sides or any(str(each).startswith(("charge", "refund")) for each in types)
    has_only_a_date = heading_key(history.get("sent_at", [""])[0]) == "date" and "partner" not in history
    may_be_booked = heading_key(history.get("sent_at", [""])[0]) in _STATEMENT_DATES and "partner" not in history
    keys, wanted = set(map(heading_key, table.headings)), _WANTED[kind]
    if {"amount", "account"} <= history.keys() and "status" not in history and not table.has_dates():
        raise TableError(f"This is a payout file, and not {wanted}: it has recipients, but no dates.")
    if kind is ImportKind.HISTORY:
        if is_ledger and "status" not in history:
            raise TableError("This is a ledger, and not history: it has charges or debits, and no status.")
        is_history = "status" in history and bool(history.keys() & _ONLY_IN_HISTORY) and not keys & _ONLY_IN_STATEMENTS
        is_statement = may_be_booked and not is_history
    else:
        if not is_ledger and {"status", "sent_at"} <= history.keys() and not has_only_a_date:
            raise TableError("This is history, and not a ledger: it has statuses, and no charges or refunds.")
        said = " ".join(cell for row in (*table.titles, table.headings) for cell in row)
        says_paid = (
            "fee" in keys
            or ("refund" not in types and bool(_OF_A_BANK.search(said)))
            or "payout" in map(word_in, words)
        )
        is_statement = "date" in ledger and "charge" not in types and (says_paid or not is_ledger)
    if is_statement and (amounts or has_sides) and "reference" in history:
        raise NeedsMappingError(
            f"This looks like a partner's statement, and not {wanted}. {_AS_A_STATEMENT} "
            f"If it is {wanted}, give it the columns {_PLAIN[kind]}, or a mapping."
        )


def _settle_period(upload: Import, titled: tuple[date, ...]) -> None:
    """What its uploader says comes before what its titles say."""
    if objection := StatedPeriod.of(upload).objection(upload):
        raise TableError(objection)
    first, last = upload.first_day, upload.last_day
    if not upload.covers_from and titled and first and last and titled[0] <= first and last <= titled[1]:
        upload.covers_from, upload.covers_to = titled
