"""The one way to read a status report, once `read_statement` has found that a file is one."""

from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

from payouts.reconcile.formats.reading import unpacked
from payouts.reconcile.formats.reports import pain002
from payouts.reconcile.formats.reports.contents import ReportContents
from payouts.reconcile.formats.reports.table import read_table
from payouts.reconcile.formats.table.layouts import StatementLayout
from payouts.reconcile.formats.table.reader import tables_in
from payouts.reconcile.formats.table.report_layouts import find_report
from payouts.tables.errors import NeedsMappingError
from payouts.tables.grids import grids_of
from payouts.tables.opening import is_workbook


def read_report(data: bytes, zone: ZoneInfo, mappings: Sequence[dict[str, Any]] = ()) -> ReportContents:
    """`mappings` are a partner's saved settings, the most wanted first. Raises `UnreadableFileError`."""
    data = unpacked(data)
    if not is_workbook(data) and pain002.recognises(data):
        return pain002.read(data, zone)
    saved = [(each, StatementLayout.from_settings(each)) for each in mappings if each.get("is_report")]
    if not (found := find_report(tables_in(grids_of(data)), [layout for _, layout in saved])):
        raise NeedsMappingError("No saved mapping fits its headings. A status report needs a reference and a status.")
    table, layout = found
    used = next((settings for settings, each in saved if each.fitted(table.headings)), None)
    return read_table(table, layout, zone)._replace(mapping=used)
