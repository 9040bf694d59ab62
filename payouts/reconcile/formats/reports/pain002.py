"""Reads ISO 20022's customer payment status report, pain.002.001.03 and later.

A status may be given for the whole file, for a batch in it (payment information), or for one transaction.
"""

import re
from collections import Counter
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from partners.adapters.generic.iso20022 import REJECTIONS
from partners.errors import ErrorCode
from partners.readings import Verdict
from payouts.base.calendar import DAY
from payouts.reconcile.formats import bank
from payouts.reconcile.formats.bank import BadEntryError
from payouts.reconcile.formats.camt import parse_time
from payouts.reconcile.formats.camt_xml import XmlOutline, XmlPart, stream_parts
from payouts.reconcile.formats.contents import StatementError
from payouts.reconcile.formats.reports.contents import STATUSES, ParsedRejection, ReportContents, meaning_of, remarks_on

FORMAT = "pain.002"
ROWS_AT_ONCE = 20_000
MAX_REJECTIONS = 1000  # each is a question for a person
MAX_CODE_CHARACTERS = 35

_REPORT, _BATCH, _TRANSACTION = "CstmrPmtStsRpt", "OrgnlPmtInfAndSts", "TxInfAndSts"
_OUTLINE = XmlOutline(
    FORMAT,
    parts_in={"": {_REPORT}, _REPORT: {_BATCH, _TRANSACTION}, _BATCH: {_TRANSACTION}, _TRANSACTION: set()},
    streamed={_REPORT, _BATCH, _TRANSACTION},
    only_as_parts={_BATCH, _TRANSACTION},
)
_MESSAGE = re.compile(rf"<(?:[\w.-]{{1,40}}:)?{_REPORT}[\s>/]".encode())
_GROUP = "/OrgnlGrpInfAndSts"
# Of each level: where its elements are, and the names of its status and its id.
_LEVELS = {
    _REPORT: (_GROUP, "GrpSts", "OrgnlMsgId"),
    _BATCH: ("", "PmtInfSts", "OrgnlPmtInfId"),
    _TRANSACTION: ("", "TxSts", ""),
}
# To reject a direct debit, a reversal or a request to cancel is not to reject a payout.
_OF_NO_PAYOUT = re.compile(r"pain\.?00[78]|camt\.?0", re.IGNORECASE)


class _Said(NamedTuple):
    status: str
    reason: str
    text: str

    @classmethod
    def of(cls, part: XmlPart) -> "_Said":
        at, status, _ = _LEVELS[part.name]
        codes = [*part.all(f"{at}/StsRsnInf/Rsn/Cd"), *part.all(f"{at}/StsRsnInf/Rsn/Prtry")]
        texts = part.all(f"{at}/StsRsnInf/AddtlInf")
        return cls(
            part.get(f"{at}/{status}").upper()[:MAX_CODE_CHARACTERS],
            " ".join(dict.fromkeys(each[:MAX_CODE_CHARACTERS] for each in codes)),
            " ".join(texts),
        )

    def under(self, above: "_Said") -> "_Said":
        """A rejection has the reasons from above too, since one may be that the whole file was a duplicate."""
        status = self.status or ("" if above.status == "PART" else above.status)
        if status in (*REJECTIONS, "PART", ""):
            reasons = " ".join(dict.fromkeys([*self.reason.split(), *above.reason.split()]))
            return _Said(status, reasons, " ".join(dict.fromkeys(filter(None, [self.text, above.text]))))
        # One that is singled out with a reason may not share the others' success.
        return self if self.status or self.reason or self.text else above

    def __str__(self) -> str:
        return bank.narrative(f"{self.status} {self.reason}".strip() + f": {self.text}" * bool(self.text)) or ""


def recognises(data: bytes) -> bool:
    start = bank.ascii_start(data)
    return bool(_MESSAGE.search(start)) and bank.is_preamble(start.partition(b"<")[0])


def read(data: bytes, zone: ZoneInfo) -> ReportContents:
    reader = _Pain002Reader(zone)
    for part in stream_parts(bank.open_bank_file(data), _OUTLINE):
        reader.take(part)
    if not reader.messages:
        raise StatementError("This XML is not a pain.002.")
    statuses = pl.concat([*reader.frames, pl.DataFrame(reader.rows, STATUSES, orient="row")])
    return ReportContents(FORMAT, FORMAT, statuses, reader.rejections, (*reader.remarks, *remarks_on(statuses)))


class _Pain002Reader:
    def __init__(self, zone: ZoneInfo) -> None:
        self.zone, self.count, self.messages = zone, 0, 0
        self.rows: list[tuple[Any, ...]] = []
        self.frames: list[pl.DataFrame] = []
        self.rejections: list[ParsedRejection] = []
        self.remarks: dict[str, None] = {}
        # Of the report and the batch that are being read.
        self.named = {_REPORT: Counter[Verdict](), _BATCH: Counter[Verdict]()}
        self.of_batches: list[ParsedRejection] = []
        self.context: tuple[XmlPart, _Said, str | None, tuple[datetime | None, datetime | None]] | None = None

    def take(self, part: XmlPart) -> None:
        if part.name == _TRANSACTION:
            self._add(part)
            return
        rejection = self._close(part)
        self.named[part.name].clear()
        if part.name == _BATCH:
            self.of_batches += [rejection] if rejection else []
        else:
            self.messages += 1
            self._refuse_other_messages(part)
            self.rejections += [rejection] if rejection else self.of_batches
            self.of_batches = []
            self.named[_BATCH].clear()
        if len(self.rejections) + len(self.of_batches) > MAX_REJECTIONS:
            raise StatementError(f"The report rejects more than {MAX_REJECTIONS:,} whole files or batches. Split it.")

    def _add(self, part: XmlPart) -> None:
        self.count += 1
        bank.refuse_too_many(lines=self.count)
        if not self.context or self.context[0] is not part.parent:
            report = _report_of(part)
            message = bank.clean_reference(report.get(f"{_GROUP}/OrgnlMsgId"))
            self.context = part.parent, _said_of(part.parent), message, self._times(report)
        _, above, message, times = self.context
        said = _Said.of(part).under(above)
        verdict, code = meaning_of(*said)
        references = [bank.clean_reference(part.get(f"/Orgnl{name}")) for name in ("EndToEndId", "InstrId", "UETR")]
        written = part.get("/OrgnlTxRef/Amt/InstdAmt")
        try:
            amount = bank.parse_amount(written) if written else None
        except BadEntryError as cause:
            raise StatementError(f"Transaction {self.count}: {cause}") from None
        account = part.get("/OrgnlTxRef/CdtrAcct/Id/IBAN", "/OrgnlTxRef/CdtrAcct/Id/Othr/Id")
        self.rows.append(
            (
                *(self.count, *references, message),
                *(said.status or None, bank.narrative(said.reason), bank.narrative(said.text), verdict, code),
                *(amount, part.get("/OrgnlTxRef/Amt/InstdAmt@").upper()[:3] or None, bank.clean_reference(account)),
                *times,
            )
        )
        for named in self.named.values() if any(references) else ():
            named[verdict if code is None else Verdict.FAILED] += 1
        if len(self.rows) == ROWS_AT_ONCE:
            self.frames.append(pl.DataFrame(self.rows, STATUSES, orient="row"))
            self.rows = []

    def _close(self, part: XmlPart) -> ParsedRejection | None:
        """Returns its rejection, if that has transfers which the report does not name."""
        at, _, id_name = _LEVELS[part.name]
        said, named = _said_of(part), self.named[part.name]
        name = bank.clean_reference(part.get(f"{at}/{id_name}")) or ""
        what = f"{'batch' if part.name == _BATCH else 'file'} {bank.quoted(name)}"
        verdict, code = meaning_of(*said)
        size = _count_in(part.get(f"{at}/OrgnlNbOfTxs"))
        if verdict is Verdict.FAILED and (not named or (size or 0) > named.total()):
            total = _sum_in(part.get(f"{at}/OrgnlCtrlSum"))
            return ParsedRejection(name, str(said), size, total, self._times(_report_of(part))[1])
        counts = zip(part.all(f"{at}/NbOfTxsPerSts/DtldSts"), part.all(f"{at}/NbOfTxsPerSts/DtldNbOfTxs"), strict=False)
        rejected = sum(_count_in(count) or 0 for status, count in counts if status == "RJCT")
        if verdict is Verdict.FAILED and size is None:
            self._remark(f"The {what} is rejected whole. If it held more payouts than are named here, decide those.")
        elif rejected > named[Verdict.FAILED] and not self.of_batches:
            self._remark(f"The report does not name all that it rejects in the {what}. Ask the partner which they are.")
        elif code is ErrorCode.DUPLICATE and not named:
            self._remark(f"The {what} is rejected as a duplicate, which says nothing of the original payments.")
        elif _Said.of(part).status and not (named or self.of_batches):
            self._remark(f"The {what} has the status {said}. It names no transfer, so it changes no payout.")
        return None

    def _remark(self, remark: str) -> None:
        if len(self.remarks) < 10:
            self.remarks[remark] = None

    def _times(self, report: XmlPart) -> tuple[datetime | None, datetime | None]:
        if not (written := report.get("/GrpHdr/CreDtTm")):
            return None, None
        if (when := parse_time(written, self.zone)) is None:
            raise StatementError(f"Its time (CreDtTm) is {bank.quoted(written)}, and not such as 2026-03-31T10:00:00.")
        return when.at, when.at if when.is_timed else when.at + DAY

    def _refuse_other_messages(self, report: XmlPart) -> None:
        if _OF_NO_PAYOUT.match(original := report.get(f"{_GROUP}/OrgnlMsgNmId")):
            raise StatementError(f"This pain.002 answers a {bank.quoted(original)}, which is no file of payouts.")


def _report_of(part: XmlPart) -> XmlPart:
    return part if part.name == _REPORT else _report_of(part.parent)


def _said_of(part: XmlPart) -> _Said:
    return _Said.of(part) if part.name == _REPORT else _Said.of(part).under(_said_of(part.parent))


def _count_in(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,15}", text) else None


def _sum_in(text: str) -> Decimal | None:
    """It only helps a person, so one that cannot be read is left out. The schema allows it 17 decimals."""
    with suppress(BadEntryError):
        return bank.parse_amount(re.sub(r"(\.[0-9]{4})0+$", r"\1", text))
    return None
