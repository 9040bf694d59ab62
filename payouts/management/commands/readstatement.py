import io
import json
from decimal import Decimal
from functools import reduce
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from partners.codes import RECORDED_EXPONENTS, in_decimals
from payouts.base.file_limits import MAX_STATEMENT_BYTES
from payouts.reconcile.formats.archives import unpack
from payouts.reconcile.formats.contents import IsReportError, StatementContents, Turnover
from payouts.reconcile.formats.reading import read_statement
from payouts.reconcile.formats.reports.contents import ReportContents
from payouts.reconcile.formats.reports.reading import read_report
from payouts.tables.amounts import AMOUNT
from payouts.tables.dates import TIMESTAMP
from payouts.tables.errors import NeedsMappingError, UnreadableFileError, printable

LINES_AT_ONCE = 50_000
LINES_SHOWN = 20


class Command(BaseCommand):
    help = "Reads a statement or a status report, stores nothing, and prints what it holds."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--json", action="store_true", dest="as_json", help="print every line, as JSON")
        parser.add_argument("--zone", default=settings.TIME_ZONE, help="the partner's, such as Africa/Lusaka")

    def handle(self, *args: Any, file: Path, as_json: bool, zone: str, **options: Any) -> None:
        try:
            partners_zone = ZoneInfo(zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise CommandError(f"--zone: {zone} is not a time zone, such as Africa/Lusaka.") from None
        name, statements, reports = file.name, [], []
        try:
            with file.open("rb") as opened:
                unpacked = unpack(file.name, io.BytesIO(opened.read(MAX_STATEMENT_BYTES + 1)))
            for member in unpacked.members:
                name = printable(member.name)
                data = b"".join(member.pieces)
                try:
                    statements.append((name, read_statement(data, partners_zone)))
                except IsReportError:
                    reports.append((name, read_report(data, partners_zone)))
        except OSError as error:
            raise CommandError(f"Cannot read {file}: {error.strerror}.") from None
        except NeedsMappingError as error:
            raise CommandError(f"{name}: {error} To map it, upload it under Reconciliation.") from None
        except UnreadableFileError as error:
            raise CommandError(f"{name}: {error}") from None
        if as_json and statements:
            self._print_json(reduce(_joined, (contents for _, contents in statements)))
            for name, _ in reports:
                self.stderr.write(f"{name} is a status report, and was left out.", str)
            return
        if as_json:
            self.stdout.write(_reports_as_json([report for _, report in reports]))
            return
        for name, report in reports:
            self.stdout.write("\n".join(map(printable, ["", name] * unpacked.is_archive + _report_in_words(report))))
        for name, contents in statements:
            if unpacked.is_archive:
                self.stdout.write(f"\n{name}")
            self._print_summary(contents)

    def _print_json(self, contents: StatementContents) -> None:
        about = {
            "format": contents.format,
            "entries": contents.entries,
            "totals": {
                currency: {"debit": _figure(total.debit, currency), "credit": _figure(total.credit, currency)}
                for currency, total in contents.totals.items()
            },
            "sections": [
                {
                    "account": each.account,
                    "currency": each.currency,
                    "since": each.since and each.since.isoformat(),
                    "until": each.until and each.until.isoformat(),
                    "opening": _figure(each.opening, each.currency),
                    "closing": _figure(each.closing, each.currency),
                }
                for each in contents.sections
            ],
            "remarks": contents.remarks,
        }
        self.stdout.write(json.dumps(about)[:-1] + ', "lines": [', ending="")
        for number, lines in enumerate(contents.lines.iter_slices(LINES_AT_ONCE)):
            self.stdout.write(("," if number else "") + _as_text(lines).write_json()[1:-1], ending="")
        self.stdout.write("]}")

    def _print_summary(self, contents: StatementContents) -> None:
        said = [f"{contents.format}. Booked entries: {contents.entries:,}"]
        for currency, total in contents.totals.items():
            said.append(f"{currency}: {_figure(total.debit, currency)} out, {_figure(total.credit, currency)} in")
        for each in contents.sections:
            name = f"{each.account} {each.currency}".strip()
            if each.since and each.until:
                said.append(f"{name} covers {each.since.isoformat(' ')} to {each.until.isoformat(' ')}")
            for end, balance in (("opens", each.opening), ("closes", each.closing)):
                said += [] if balance is None else [f"{name} {end} at {_figure(balance, each.currency)}"]
        said += [*contents.remarks, ""]
        for line in _as_text(contents.lines.head(LINES_SHOWN)).iter_rows(named=True):
            reference = line["reference"] or line["partner_reference"] or ""
            said.append("{row:>7}  {day}  {kind:<8} {amount:>16} {currency}  ".format_map(line) + reference)
        if (rest := len(contents.lines) - LINES_SHOWN) > 0:
            said.append(f"and {rest:,} more, which --json prints")
        self.stdout.write("\n".join(map(printable, said)))


def _reports_as_json(reports: list[ReportContents]) -> str:
    statuses = pl.concat(each.statuses for each in reports)
    about = {
        "format": ", ".join(dict.fromkeys(each.format for each in reports)),
        "rejected_files": [file._asdict() for each in reports for file in each.rejections],
        "remarks": [remark for each in reports for remark in each.remarks],
    }
    return f'{json.dumps(about, default=str)[:-1]}, "statuses": {_as_text(statuses).write_json()}}}'


def _report_in_words(report: ReportContents) -> list[str]:
    said = [f"{report.format}. Statuses: {len(report.statuses):,}", *report.remarks]
    said += [f"It rejects the whole of “{each.name}”: {each.words}" for each in report.rejections]
    for each in report.statuses.head(LINES_SHOWN).fill_null("").iter_rows(named=True):
        reference = each["reference"] or each["other_reference"] or each["partner_reference"]
        said.append("{row:>7}  {verdict:<9}{code:<20}".format_map(each) + reference)
    if (rest := len(report.statuses) - LINES_SHOWN) > 0:
        said.append(f"and {rest:,} more, which --json prints")
    return said


def _joined(first: StatementContents, second: StatementContents) -> StatementContents:
    """Two statements of an archive, as if they were one."""
    totals = dict(first.totals)
    for currency, more in second.totals.items():
        debit, credit = totals.get(currency, (0, 0))
        totals[currency] = Turnover(debit + more.debit, credit + more.credit)
    return first._replace(
        format=", ".join(dict.fromkeys([*first.format.split(", "), second.format])),
        lines=pl.concat([first.lines, second.lines.with_columns(pl.col("section") + len(first.sections))]),
        sections=first.sections + second.sections,
        entries=first.entries + second.entries,
        totals=totals,
        remarks=first.remarks + second.remarks,
    )


def _figure(amount: Decimal | None, currency: str) -> str | None:
    return None if amount is None else f"{in_decimals(amount, currency):f}"


def _as_text(lines: pl.DataFrame) -> pl.DataFrame:
    def figures(name: str) -> pl.Expr:
        currency = pl.col("sent_currency" if name == "sent_amount" else "currency")
        decimals = currency.replace_strict(RECORDED_EXPONENTS, default=2, return_dtype=pl.Int32)
        text = pl.col(name).cast(pl.String)
        length = text.str.len_bytes().cast(pl.Int32) - AMOUNT.scale + decimals
        without_zeros = text.str.strip_chars_end("0").str.len_bytes()
        return text.str.head(pl.max_horizontal(length, without_zeros)).str.strip_suffix(".")

    amounts = [figures(name) for name, dtype in lines.schema.items() if dtype == AMOUNT]
    return lines.with_columns(*amounts, pl.col(TIMESTAMP).dt.strftime("%Y-%m-%dT%H:%M:%S%.fZ"))
