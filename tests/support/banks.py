"""Small bank statements, written as a bank would."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from payouts.reconcile.formats import bai2, camt, mt940
from payouts.reconcile.formats.contents import LINES
from payouts.tables.errors import UnreadableFileError

SAMPLES = Path(__file__).parents[3] / "shared" / "statements"
ZONE = ZoneInfo("Europe/Berlin")
OUR_IBAN, THEIR_IBAN = "DE02120300000000202051", "NL91ABNA0417164300"
UUID = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
HEX, SHORT = UUID.replace("-", ""), "K5QW4ZDP2NXW6YTB"

_CAMT_NAMES = {
    "052": ("BkToCstmrAcctRpt", "Rpt"),
    "053": ("BkToCstmrStmt", "Stmt"),
    "054": ("BkToCstmrDbtCdtNtfctn", "Ntfctn"),
}


def read(file):
    data = file.encode() if isinstance(file, str) else file
    (reader,) = [each for each in (camt, mt940, bai2) if each.recognises(data)]
    contents = reader.read(data, ZONE)
    assert contents.lines.schema == LINES
    return contents


def refusal(file):
    with pytest.raises(UnreadableFileError) as raised:
        read(file)
    return str(raised.value)


def lines(file, *columns):
    """Amounts are given as short text, and a single column as plain values."""
    rows = read(file).lines.select(columns).rows()
    rows = [tuple(f"{each.normalize():f}" if isinstance(each, Decimal) else each for each in row) for row in rows]
    return [row[0] for row in rows] if len(columns) == 1 else rows


def covers(file):
    """For each section, such as `03-02 00:00 to 03-03 00:00` in the partner's zone."""

    def local(at: datetime):
        return f"{at.astimezone(ZONE):%m-%d %H:%M}"

    return [each.since and f"{local(each.since)} to {local(each.until)}" for each in read(file).sections]


def ties(contents):
    """For each section that has both balances."""
    moved = dict.fromkeys(range(len(contents.sections)), 0)
    for section, kind, amount, fee in contents.lines.select("section", "kind", "amount", "fee").rows():
        moved[section] += 0 if kind == "pending" else amount - fee
    return [
        each.opening + moved[number] == each.closing
        for number, each in enumerate(contents.sections)
        if None not in (each.opening, each.closing)
    ]


def xml(path, text):
    names = path.split("/")
    return "".join(f"<{name}>" for name in names) + text + "".join(f"</{name}>" for name in reversed(names))


def money(path, amount):
    """Such as `12.50`, which is in euros, or `12.50 USD`."""
    figure, _, currency = amount.partition(" ")
    *outer, name = path.split("/")
    element = f'<{name} Ccy="{currency or "EUR"}">{figure}</{name}>'
    return xml("/".join(outer), element) if outer else element


def signed(amount):
    return money("Amt", amount.lstrip("-")) + xml("CdtDbtInd", "DBIT" if amount.startswith("-") else "CRDT")


def balance(code, amount, day):
    when = xml("Dt/DtTm" if "T" in day else "Dt/Dt", f"2026-{day}")
    return xml("Bal", xml("Tp/CdOrPrtry/Cd", code) + signed(amount) + when)


def code(codes):
    domain, family, subfamily = codes.split("/")
    return xml("BkTxCd/Domn", xml("Cd", domain) + xml("Fmly", xml("Cd", family) + xml("SubFmlyCd", subfamily)))


def payment(amount, *more, reference=None):
    stated = money("AmtDtls/TxAmt/Amt", amount) if amount else ""
    return xml("TxDtls", (xml("Refs/EndToEndId", reference) if reference else "") + stated + "".join(more))


def entry(amount, *details, more="", status="BOOK", booked="2026-03-02"):
    when = xml("BookgDt/DtTm" if "T" in booked else "BookgDt/Dt", booked)
    inside = xml("NtryDtls", "".join(details)) if details else ""
    return xml("Ntry", signed(amount) + xml("Sts", status) + when + xml("AcctSvcrRef", "ENTRY-1") + more + inside)


def camt_file(*parts, message="053", version="02", created="2026-04-09T06:00:00", header=""):
    outer, inner = _CAMT_NAMES[message]
    statement = xml(inner, xml("Acct/Id/IBAN", OUR_IBAN) + "\n" + "\n".join(parts))
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.{message}.001.{version}">\n'
        f"{xml(outer, xml('GrpHdr', xml('CreDtTm', created) + header) + statement)}\n</Document>\n"
    )


def mt940_file(*fields, opening="F:C260301EUR100,00", closing="F:C260302EUR100,00"):
    return "\n".join([":20:STARTUMS", f":25:{OUR_IBAN}", ":28C:7/1", f":60{opening}", *fields, f":62{closing}", "-\n"])


def bai2_file(*records, total="", account="03,4411,USD/", group="02,US,BANK,1,260302,,,2/", created="260303,0500"):
    trailers = [f"49,{total},9/", f"98,{total},1,9/", f"99,{total},1,9/\n"]
    return "\n".join([f"01,BANK,US,{created},1,,,2/", group, account, *records, *trailers])
