"""Tells the data rows of a table from the titles, totals, balances and notes, and reads what those say.

A row that is merely incomplete is data, so that it is refused and not lost.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl

from partners.codes import RECORDED_EXPONENTS
from payouts.tables.amount_grammar import possible_amounts
from payouts.tables.cells import Cell, NonDataRow, text_of
from payouts.tables.chunks import Chunk
from payouts.tables.dates import WrittenDate, read_date
from payouts.tables.mappings import heading_key

MAX_CELLS_IN_A_NOTE = 3
MAX_TITLE_CHARACTERS = 300

_WHAT = "paid|in|out|amounts?|debits?|credits?|fees?|withdrawn|payouts?|for|page|general|(?-i:[A-Z]{3})|[-0-9/.]+"
_SUM = "totals?|totaal|sum|summe|gesamt(?:summe|betrag)?"
_TOTAL_LABEL = rf"(?:(?:grand|page|sub|batch|control|file)[- ]?)?(?:{_SUM})"
_TOTAL = rf"(?i)^{_TOTAL_LABEL}(?: (?:{_WHAT}))*(?: \(.*\))? ?:?$"
_STARTS_AS_TOTAL = re.compile(rf"(?i){_TOTAL_LABEL}\b")
_TOTAL_IN_TITLE = re.compile(rf"(?i){_TOTAL_LABEL}\b(?: (?:amount|value|to pay))?(?: \(?[A-Z]{{3}}\)?)?\s*[:=]?")
_MAY_BE_BOOKED = "(?i)^(?:batch|control|file)"  # with a date, "Batch total" may be a bank's one debit for many payouts
_OPENING = r"(?:opening|starting|beginning) balance|(?:balance )?(?:brought forward|b/f)"
_CLOSING = r"(?:closing|ending) balance|(?:balance )?(?:carried forward|c/f)"
_BALANCE = rf"(?i)^(?:{_OPENING}|{_CLOSING})(?: \(.*\))? ?:?$"
_ANY_LABEL = f"(?:{_BALANCE})|(?:{_TOTAL})|:$"
_COUNT = re.compile(r"(?i)(row |record )?count|rows|records|(no\.?|number) of .*")
_PRINTED = re.compile(r"(?i)(report |date )?(generated|printed|exported|downloaded)( on| at)?|created (on|at)")
_DATE = re.compile(
    r"(?i)(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{1,2}(?:st|nd|rd|th)?[- ][^\W\d]{3,9}[- ,]+\d{2,4}"
    r"|[a-z]{3,9} \d{1,2},? \d{4})"
    r"(?:[T ]\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M\b)?(?: ?(?:Z|UTC|GMT)\b)?(?:[-+]\d\d:\d\d)?)?"
)
_BETWEEN = re.compile(r"(?i)[\s:,]*(?:-|\u2013|to|to date|end date|until|through|and|bis|au)[\s:,]*")
_ZONE = re.compile(r"(?i:time ?zone|times (?:are )?in)\W+(UTC\b(?! ?[-+])|[A-Z][a-z]+/[A-Za-z_/]+)")


class Titles(NamedTuple):
    period: tuple[WrittenDate, ...]  # its first and last day or time, or nothing
    opening: str
    closing: str
    currency: str
    zone: ZoneInfo | None


def drop_non_data_rows(
    chunk: Chunk,
    *,
    date: str,
    amounts: Sequence[str],
    reference: str,
    figures: Sequence[str] = (),
    texts: Sequence[str] = (),
) -> None:
    """For a table whose data rows have a date and one of the `amounts`. The other fields need not be mapped.

    A row of totals may fill the `figures` too, such as a fee or a currency. The `texts` may say "Opening balance".
    """
    frame, fields = chunk.frame, list(chunk.mapping.columns)
    has_date, has_amount = chunk.dates(date)["hour"].is_not_null(), chunk.has_amount(amounts)
    is_labelled = has_date & False
    for field in (each for each in (reference, *texts) if each in frame):  # in a text, Total may be a company
        is_labelled |= frame[field].str.contains(f"(?:{_BALANCE})|(?:{_TOTAL})" if field == reference else _BALANCE)
    is_labelled = is_labelled.fill_null(False)
    if is_labelled.any() and reference in frame:
        is_labelled &= ~(
            frame[reference].str.contains(_MAY_BE_BOOKED) & frame[reference].str.contains(_TOTAL)
        ).fill_null(False)
    is_data = has_date & has_amount & ~is_labelled
    if is_data.all():
        chunk.keep(is_data)
        return

    places = [name for name in chunk.raw.columns if name.isdigit()]
    filled = frame.select(pl.sum_horizontal(pl.col(fields).is_not_null())).to_series()
    odd = chunk.raw.select(*places, has_date=has_date, has_amount=has_amount, is_labelled=is_labelled, filled=filled)
    odd = odd.with_row_index().filter(~is_data & (filled > 0))
    # A file may have many failed rows with no amount, and these need no closer look.
    has_label = pl.any_horizontal(pl.col(places).str.strip_chars().str.contains(_ANY_LABEL)).fill_null(False)
    is_full = (pl.col("filled") > MAX_CELLS_IN_A_NOTE) & (pl.col("has_date") | pl.col("has_amount")) & ~has_label
    kept, found = odd.filter(is_full)["index"].to_list(), chunk.non_data_rows
    alike = odd.filter(~is_full).drop("filled").group_by(pl.exclude("index"), maintain_order=True).agg("index")
    known = [*chunk.table.titles, chunk.table.header]
    for *values, dated, has_money, labelled, indexes in alike.iter_rows():
        cells, mapped = [text_of(value or "") for value in values], frame.row(indexes[0], named=True)
        amount = next((mapped[field] for field in amounts if mapped[field]), "")
        is_bare = has_money and not any(mapped[field] for field in fields if field not in (*amounts, *figures))
        if (labelled or not dated) and any(re.search(_TOTAL, cell) for cell in cells):
            found += [NonDataRow(frame["row"][index], cells, amount) for index in indexes]
        elif _is_note(cells, known, has_date=dated, has_amount=has_money):
            found.append(NonDataRow(mapped["row"], cells))
        elif is_bare and len(indexes) == 1:
            found.append(NonDataRow(mapped["row"], cells, amount, is_labelled=False))
        else:
            kept += indexes
            if mapped[date] and not dated:  # the file will be refused for it
                break
    chunk.keep(is_data.scatter(sorted(kept), True) if kept else is_data)


def as_non_data_row(
    number: int, cells: Sequence[Cell], *, reference: str, details: Collection[object], amount: Cell, currency: str
) -> NonDataRow | None:
    """For one row of a table with no dates, whose data rows have several `details`, such as a name and an account."""
    if len(details) > 1:
        return None
    label = reference or "".join(map(str, details))
    is_labelled = bool(_STARTS_AS_TOTAL.match(label))
    if not is_labelled and (details or (label and amount != "")):
        return None
    if amount == "":
        return title_row(number, cells)
    return NonDataRow(number, list(map(text_of, cells)), amount, currency, is_labelled)


def title_row(number: int, cells: Sequence[Cell]) -> NonDataRow:
    """With the total that it states, as in "Total: 1,250.00", in one cell or two."""
    filled, row = [cell for cell in cells if text_of(cell)], NonDataRow(number, list(map(text_of, cells)))
    for place, cell in enumerate(filled):
        if found := _TOTAL_IN_TITLE.match(text := text_of(cell)):
            figure = text[found.end() :].strip() or [*filled, ""][place + 1]
            if possible_amounts(figure) and not re.search("[A-Za-z]{4}", text_of(figure)):
                return row._replace(total=figure)
    return row


def read_titles(rows: Iterable[Sequence[str]]) -> Titles:
    """What the rows say in two different ways is taken as not said."""
    said: dict[str, set[str]] = {name: set() for name in ("from", "to", "opening", "closing", "currency", "zone")}
    for cells in {tuple(cell[:MAX_TITLE_CHARACTERS] for cell in row if cell) for row in rows}:
        line = " ".join(cells)[:MAX_TITLE_CHARACTERS]
        dates = list(_DATE.finditer(line))
        if len(dates) == 2 and _BETWEEN.fullmatch(line[dates[0].end() : dates[1].start()]):
            said["from"].add(dates[0][0])
            said["to"].add(dates[1][0])
        elif len(dates) == 1:
            for name, label in (("from", "from|start"), ("to", "to|end")):
                if re.fullmatch(rf"(?i)(period |date )?({label})( date)?\W*", line[: dates[0].start()]):
                    said[name].add(dates[0][0])
        for name, label in (("opening", _OPENING), ("closing", _CLOSING), ("currency", "currency")):
            said[name].update(_values_of(label, cells))
        said["zone"].update(_ZONE.findall(line))
    one = {name: values.pop() if len(values) == 1 else "" for name, values in said.items()}
    since, until, zone = read_date(one["from"]), read_date(one["to"]), None
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):  # none is named, or none that exists
        zone = ZoneInfo(one["zone"])
    currency = one["currency"].upper() if one["currency"].upper() in RECORDED_EXPONENTS else ""
    return Titles((since, until) if since and until else (), one["opening"], one["closing"], currency, zone)


def _is_note(cells: Sequence[str], known: Iterable[Sequence[str]], *, has_date: bool, has_amount: bool) -> bool:
    """For a row that lacks a date or an amount. `known` are the header and the titles, which a file may repeat."""
    filled = [cell for cell in cells if any(map(str.isalnum, cell))]
    if not filled or any(re.search(_BALANCE, cell) for cell in filled):
        return True
    if any(list(map(heading_key, filled)) == [key for cell in row if (key := heading_key(cell))] for row in known):
        return True
    first = filled[0]
    if first.endswith(":") or (not has_date and _COUNT.fullmatch(first)):
        return True
    if len(filled) == 1:  # unless it could be all that is left of a data row
        return bool(read_date(first)) or not any(map(str.isdigit, first)) or (" " in first and not has_amount)
    if _PRINTED.fullmatch(first) and read_date(filled[1]):
        return not has_amount and len(filled) <= MAX_CELLS_IN_A_NOTE
    is_prose = len(first.split()) > 2 or not any(map(str.isdigit, "".join(filled)))
    return is_prose and not has_date and not has_amount and len(filled) <= MAX_CELLS_IN_A_NOTE


def _values_of(label: str, cells: Sequence[str]) -> Iterable[str]:
    """What follows the label: in its own cell, or in the next that is not a currency or a date."""
    for place, cell in enumerate(cells):
        if found := re.fullmatch(rf"(?i)(?:{label})(?: \(.*\))? ?(?::(.*))?", cell):
            values = [each for each in ((found[1] or "").strip(), *cells[place + 1 :]) if each]
            if label != "currency":
                values = [
                    each for each in values if each.upper() not in RECORDED_EXPONENTS and not _DATE.fullmatch(each)
                ]
            yield from values[:1]
