"""An `.xls` that is a web page, or Excel's 2003 XML."""

from datetime import date, datetime

import pytest

from payouts.tables import opening
from payouts.tables.errors import TableError
from payouts.tables.mappings import Column
from payouts.tables.opening import Hidden, hidden_in, hidden_sheets, sheets_of
from payouts.tables.rows import read_rows

PAGE = """<!DOCTYPE html><!-- an export --><HTML><head><title>Portal</title><style>td { color: red }</style></head>
<body><h1>Failed <b>payments</b></h1><table><tr><td>
  <TABLE><TR><TH colspan=2>Who<TH>Amount
  <TR><TD rowspan="2">007<TD>Zoë<br>&amp; Sons<TD>&nbsp;1,250.<i>50</i><script>x = 1</script>
  <TR style="display: none"><TD></TD><TD>3</TD></TR></TABLE>
</td></tr></table></body></html>"""
BOOK = """
<?xml version="1.0" encoding="UTF-8"?><?mso-application progid="Excel.Sheet"?>
<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet" xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet">
<Worksheet ss:Name="March"><Table><Column ss:Index="2" ss:Hidden="1"/>
  <Row><Cell ss:MergeAcross="1"><Data ss:Type="String">007</Data></Cell><Cell><Data ss:Type="Number">2.5</Data></Cell>
  </Row>
  <Row ss:Index="3" ss:Hidden="1"><Cell><Data ss:Type="DateTime">2026-03-02T00:00:00.000</Data></Cell>
    <Cell ss:Index="3"><Comment><Data>Why?</Data></Comment><Data ss:Type="DateTime">2026-03-02T10:30:00</Data></Cell>
  </Row>
</Table></Worksheet>
<Worksheet ss:Name="Codes"><Table/><WorksheetOptions xmlns="urn:x"><Visible>SheetHidden</Visible></WorksheetOptions>
</Worksheet></Workbook>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_page_is_laid_out_as_a_spreadsheet_would_show_it(encoding):
    (rows,) = sheets_of(PAGE.encode(encoding)).values()
    assert [(number, row) for number, row in enumerate(rows, 1) if any(row)] == [
        (1, ["Failed payments", "", ""]),
        (3, ["Who", "", "Amount"]),
        (4, ["007", "Zoë & Sons", "1,250.50"]),
        (5, ["", "", "3"]),
    ]
    assert hidden_in(PAGE.encode(encoding), "Sheet1") == Hidden(frozenset([5]))


def test_excels_xml_keeps_types_gaps_and_what_is_hidden():
    at = datetime.fromisoformat("2026-03-02T10:30")
    assert sheets_of(BOOK.encode()) == {"March": [["007", "", 2.5], ["", "", ""], [date(2026, 3, 2), "", at]]}
    assert hidden_in(BOOK.encode(), "March") == Hidden(frozenset([3]), frozenset([1]))
    assert hidden_sheets(BOOK.encode()) == ["Codes"]


def test_any_table_may_be_one():
    rows = read_rows(PAGE.encode(), [Column("amount", "amount", True), Column("who", "who", True)], max_rows=5)
    assert [(row.cells("amount"), row.is_hidden) for row in rows] == [(["1,250.50"], False), (["3"], True)]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (PAGE.partition("<i>")[0], "cut short"),
        (BOOK[:-30], "cut short"),
        (BOOK.replace("<Workbook", '<!DOCTYPE Workbook [<!ENTITY a "b">]><Workbook'), "damaged|not a CSV"),
        (BOOK.replace('Index="3" ss:H', 'Index="999999999" ss:H'), "more than 1,000 cells"),
        (f"<table>{'<tr><td colspan=900>a<td>b' * 2}</table>", "more than 1,000 cells"),
        ("<html><body>Your session has ended.</body></html>", "web page with no table"),
    ],
    ids=range(6),
)
def test_one_that_is_cut_short_or_too_large_is_refused(text, said, monkeypatch):
    monkeypatch.setattr(opening, "MAX_CELLS", 1000)
    with pytest.raises(TableError, match=said):
        read_rows(text.encode(), [Column("amount", "amount", True)], max_rows=5)


@pytest.mark.parametrize(
    "rows",
    [
        "<tr><td>1<td><table><tr><td>a<tr><td><table><tr><td>b</table></table><td>5<td>",
        "<tr><td rowspan=2>0<td>x<td><td>9<tr></tr><tr><td>1<td>a b<td>5<td>",
        "<thead><tr><td rowspan=2>0</thead><tbody><tr><td>1<td>a b<td>5<td></tbody>",
        "<tr><td colspan=' 2;'>0<td rowspan='2 '>5<td><tr><td>1<td>a b<td>",
    ],
    ids=["a table in a cell", "an empty row", "a span past its group", "untidy spans"],
)
def test_an_amount_stays_in_the_column_that_a_browser_shows_it_in(rows):
    (sheet,) = sheets_of(f"<table><tr><th>Day<th>Text<th>Debit<th>Credit{rows}</table>".encode()).values()
    assert (sheet[-1][:2], sheet[-1][2] or sheet[-2][2], sheet[-1][3]) == (["1", "a b"], "5", "")
