"""Reads a payout file, and judges each row as the API would. It stores nothing."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.template.defaultfilters import pluralize

from partners.codes import EXPONENTS, Corridor, in_decimals, money_words
from payouts.base import clock
from payouts.batches import labels
from payouts.batches.columns import PAYEE_ID, columns_for, payroll_columns
from payouts.batches.copies import identical_file
from payouts.batches.entries import ALIKE, ROWS_AT_ONCE, BatchContents, BatchEntry, compare_with_records
from payouts.batches.given import NOTHING_GIVEN, Given, label_key
from payouts.batches.labels import Payee
from payouts.batches.networks import as_routes_spell, networks_in_words
from payouts.batches.orders import OrderReader, as_mobile
from payouts.intake.limits import ceilings
from payouts.intake.orders import account_refusal, candidate_from, refusal_of
from payouts.intake.results import Refused
from payouts.models.batches import MAX_ROWS, BatchRowStatus
from payouts.policy.context import PolicyContext, corridor_of
from payouts.policy.snapshot import Payout
from payouts.store.registry import load_registry
from payouts.tables.cells import NonDataRow, text_of
from payouts.tables.errors import TableError, printable
from payouts.tables.mappings import TableMapping
from payouts.tables.non_data_rows import as_non_data_row, title_row
from payouts.tables.rows import TableRow, read_rows
from payouts.tables.totals import Summand, compare_totals

MAX_SHOWN_CHARACTERS = 200
MAX_SHOWN_DIGITS = 20
MAX_NAMED = 10

HIDDEN = "The row is hidden in the spreadsheet. Unhide it to pay it, or else delete it."

_FIGURE = re.compile(r"-?[0-9]+(\.[0-9]+)?")
# By whether the reference is made from a label, and whether the rows are the same.
_REPEATS = {
    (False, True): "reference: Row {} is the same, and is paid once.",
    (False, False): "reference: Row {} has it too, with other content.",
    (True, True): "Row {} is the same, and is paid once. If both are owed, put the sum in one row.",
    (True, False): (
        "Row {} has the same ID or account, and a label pays a person once. Put what is owed in one row. "
        "Two people who share an account each need their own ID."
    ),
}
_PLAINER = {
    "Field required.": "Is empty.",
    "Input should be 'mobile_money' or 'bank'.": "Write “mobile money” or “bank”.",
}


def read_payout_file(
    data: bytes,
    decimal_mark: str = "",
    *,
    mapping: TableMapping[str] | None = None,
    given: Given = NOTHING_GIVEN,
    needs_routes: bool = True,
    first_rows: int | None = None,
) -> BatchContents:
    """Raises `TableError` if it is no payout file. A bad row is an entry, with its cause."""
    context, now = load_registry().context, clock.now()
    rows = rows_in(data, mapping, given, first_rows)
    header, mapping = rows[0].header, mapping or TableMapping("", {})
    if decimal_mark and mapping.decimal_mark not in (None, decimal_mark):
        raise TableError("The decimal mark that was chosen is not the one in the file's mapping.")
    reader = OrderReader(rows, decimal_mark or mapping.decimal_mark or "", mapping.meanings, given)
    entries, summands, passed_over = list[BatchEntry](), list[Summand](), list[NonDataRow]()
    payees = list[Payee]()
    for row in rows:
        order, problems = reader.read(row)
        payee_id = order.pop(PAYEE_ID.name, "")
        if other := _as_non_data_row(row, order, payee_id, reader):
            passed_over.append(other)
        else:
            _respell_provider(order, context, tidies=bool(given))
            if reader.label:
                order["reference"] = reader.label  # until every row is known
            entries.append(_entry(row.number, order, problems, now))
            summands.append(_summand(row, order, problems))
            _note_amount(entries[-1], summands[-1])
            if reader.label:
                entries[-1].payee_id = printable(payee_id[:MAX_SHOWN_CHARACTERS])
                payees.append(_payee(entries[-1], order))
            if row.is_hidden:
                entries[-1].refuse(HIDDEN)
    if not entries:
        raise TableError("No row has a recipient.")

    remarks = [*header.remarks, reader.amounts.remark, _unread_columns(rows[0], reader)]
    compared_with = _make_references(reader.label, entries, payees, context) if reader.label else []
    if compared_with:
        remarks.append(
            f"The label {reader.label} was used before, by payout file{pluralize(compared_with)} "
            f"{_listed(list(map(str, compared_with)))}. It pays nobody a second time."
        )
    elif given.label_key and not reader.label:
        if refusal := labels.own_references_refusal(given.label_key):
            raise TableError(refusal)
        remarks.append("The file has references of its own, so none is made from the label.")
    if passed_over:
        numbers = [str(each.number) for each in passed_over]
        remarks.append(f"Rows with no recipient, taken for totals or notes: {_listed(numbers)}.")
    if len(rows) != first_rows:  # or it is a preview of only some of them
        titles = [title_row(number, cells) for number, cells in enumerate(header.titles, 1)]
        remarks.append(compare_totals([*titles, *passed_over], summands))
    _compare_with_each_other([each for each in entries if each.cause != HIDDEN])
    if reader.label:
        _warn_of_shared_details(entries, payees)
    checks_routes = needs_routes or bool(context.routes)
    routing = _route(entries, context, checks_routes)
    if not checks_routes:
        remarks.append("No partner has a route yet, so routes were not checked.")
    for start in range(0, len(entries), ROWS_AT_ONCE):
        compare_with_records(entries[start : start + ROWS_AT_ONCE], routing)
    remarks.append(_share_held_payouts(entries))
    return BatchContents(entries, [each for each in remarks if each], reader.label, compared_with)


def rows_in(data: bytes, mapping: TableMapping[str] | None, given: Given, first_rows: int | None) -> list[TableRow]:
    context, optional = load_registry().context, [*given.values, *(["reference"] if given.label else [])]
    columns = payroll_columns(context, optional) if given or mapping else columns_for(context)
    return read_rows(data, columns, mapping, max_rows=MAX_ROWS, first_rows=first_rows)


def _payee(entry: BatchEntry, order: dict[str, Any]) -> Payee:
    """A bad row's number is as it was typed."""
    country, is_mobile = order["recipient"].get("country", ""), order["recipient"].get("method") == "mobile_money"
    number = as_mobile(entry.account, country) if is_mobile and not entry.payout else ""
    return Payee.of(number or entry.account, entry.payee_id, entry.name)


def _make_references(label: str, entries: list[BatchEntry], payees: list[Payee], context: PolicyContext) -> list[int]:
    """Returns the files that had the label already."""
    files = list(labels.files_labelled(label_key(label)).values_list("pk", flat=True))
    bad = {place for place, entry in enumerate(entries) if not entry.payout}
    references = labels.references_for(label, payees, labels.ordered_in(files), context.installation, bad)
    for entry, reference in zip(entries, references, strict=True):
        entry.reference, entry.has_label = reference, True
        if entry.payout:
            entry.payout.reference = reference
    return files


def _warn_of_shared_details(entries: list[BatchEntry], payees: list[Payee]) -> None:
    """Two people may share a phone, or a name. With no ids, one name may also be one person with two accounts."""
    seen: dict[tuple[str, str], tuple[BatchEntry, Payee]] = {}
    for entry, payee in zip(entries, payees, strict=True):
        for field in ("account", "name") if entry.payout else ():
            first, theirs = seen.setdefault((field, getattr(payee, field)), (entry, payee))
            if first is not entry and not entry.warning and (field == "account" or not (payee.id and theirs.id)):
                entry.warning = f"Row {first.number} has the same {field}. Make sure that they are two people."


def _share_held_payouts(entries: list[BatchEntry]) -> str:
    """With the files that brought them, unless this is one of those again. Returns a remark."""
    new = [each for each in entries if each.status == BatchRowStatus.NEW]
    if not (shared := [each for each in new if each.earlier]):
        return ""
    if len(shared) == len(new) and (twin := identical_file({each.reference for each in new})):
        for entry in shared:
            entry.leave_out_as_known()
        return f"{twin} has the very same payouts, and is waiting for approval. Approve that file."
    numbers = [str(number) for number in sorted({each.earlier.batch or 0 for each in shared if each.earlier})]
    return (
        f"Payout file{pluralize(numbers)} {_listed(numbers)} brought {len(shared):,} of these payouts earlier. "
        "They count in this file's total too, and each is paid only once."
    )


def _as_non_data_row(row: TableRow, order: dict[str, Any], payee_id: str, reader: OrderReader) -> NonDataRow | None:
    return as_non_data_row(
        row.number,
        row.values,
        reference=order.get("reference", payee_id),
        details=reader.own_details(order),
        amount=next((row.values[at] for at in reader.places["amount"] if text_of(row.values[at])), ""),
        currency=order.get("currency", "").upper(),
    )


def _summand(row: TableRow, order: dict[str, Any], problems: dict[str, str]) -> Summand:
    text = order.get("amount", "0")
    amount = Decimal(text) if "amount" not in problems and _FIGURE.fullmatch(text) else None
    return Summand(row.number, amount, order.get("currency", "").upper(), row.is_hidden)


def _note_amount(entry: BatchEntry, summand: Summand) -> None:
    """A bad row's too, so that the file can be agreed to its total."""
    amount, currency = summand.amount, summand.currency
    if entry.payout:
        entry.amount, entry.currency = entry.payout.amount, entry.payout.currency
    elif amount is not None and currency in EXPONENTS and len(amount.as_tuple().digits) <= MAX_SHOWN_DIGITS:
        entry.amount, entry.currency = in_decimals(amount, currency), currency


def _respell_provider(order: dict[str, Any], context: PolicyContext, *, tidies: bool) -> None:
    recipient = order["recipient"]
    corridor = Corridor(recipient.get("country", ""), order.get("currency", "").upper(), recipient.get("method", ""))
    if written := recipient.get("provider"):
        recipient["provider"] = as_routes_spell(written, corridor, context, tidies=tidies)


def _entry(number: int, order: dict[str, Any], problems: dict[str, str], now: datetime) -> BatchEntry:
    candidate = candidate_from(order, now)
    if not (problems or isinstance(candidate, Refused)):
        return BatchEntry(number, candidate.reference, candidate.recipient.name, candidate.recipient.account, candidate)
    as_given = (order.get("reference", ""), *(order["recipient"].get(name, "") for name in ("name", "account")))
    reference, name, account = (printable(text[:MAX_SHOWN_CHARACTERS]) for text in as_given)
    entry = BatchEntry(number, reference, name, account)
    entry.refuse(_by_column((candidate.problems if isinstance(candidate, Refused) else {}), problems))
    return entry


def _by_column(*found: dict[str, str]) -> str:
    """The API names a field as `recipient.account`, and a file as `account`."""
    problems = {
        re.sub(r"^recipient(\.(?!details)|$)", "", field): text for each in found for field, text in each.items()
    }
    said = (f"{column}: {_PLAINER.get(text, text)}".removeprefix(": ") for column, text in problems.items())
    return printable(" ".join(said))


def _compare_with_each_other(entries: list[BatchEntry]) -> None:
    """Which of two rows with one reference was meant is not for us to say, unless they are the same."""
    by_reference: dict[str, list[BatchEntry]] = {}
    for entry in entries:
        by_reference.setdefault(entry.reference, []).append(entry)
    for first, *others in (each for reference, each in by_reference.items() if reference and len(each) > 1):
        is_agreed = len({each.payout and each.payout.fingerprint for each in (first, *others)}) == 1
        for entry in others if is_agreed else (first, *others):
            other = others[0] if entry is first else first
            entry.refuse(entry.cause or _REPEATS[entry.has_label, is_agreed].format(other.number))

    payments: dict[tuple[str, Decimal, str], BatchEntry] = {}
    for entry in entries:
        if payout := entry.payout:
            first = payments.setdefault((entry.account, payout.amount, payout.currency), entry)
            entry.warning = "" if first is entry else f"Row {first.number} {ALIKE}"


def _route(entries: list[BatchEntry], context: PolicyContext, checks_routes: bool) -> dict[str, Refused]:
    """Gives each payout its partner. Returns why the others could not be ordered today, by payout."""
    refusals, most = {}, ceilings()
    for entry in entries:
        if not (payout := entry.payout):
            continue
        if refusal := refusal_of(payout, context) if checks_routes else account_refusal(payout):
            refusals[payout.id] = refusal._replace(problems={"": _with_networks(refusal, payout, context)})
            continue
        payout.partner = context.first_choice(payout)
        if payout.amount > (ceiling := most.get(payout.currency, payout.amount)):
            entry.warning = (
                f"{entry.warning} It is over the ceiling of {money_words(ceiling, payout.currency)}.".strip()
            )
    return refusals


def _with_networks(refusal: Refused, payout: Payout, context: PolicyContext) -> str:
    """Why it cannot be ordered, with the networks that would do."""
    routes = [
        each for each in context.routes.get(corridor_of(payout), ()) if payout.pinned_partner in ("", each.partner)
    ]
    valid = networks_in_words(routes) if "recipient.provider" in refusal.problems else ""
    return _by_column(refusal.problems) + (f" Give {valid}." if valid else "")


def _unread_columns(row: TableRow, reader: OrderReader) -> str:
    read = {place for places in reader.places.values() for place in places}
    unread = [
        f"“{printable(each[:40])}”" for place, each in enumerate(row.header.headings) if each and place not in read
    ]
    return f"Columns that were not read: {_listed(unread)}." if unread else ""


def _listed(items: list[str]) -> str:
    return ", ".join(items[:MAX_NAMED]) + (f" and {len(items) - MAX_NAMED:,} more" if len(items) > MAX_NAMED else "")
