"""Splits a BAI2 file into records, each with its continuations."""

import re
from collections import deque
from collections.abc import Iterator

from payouts.reconcile.formats.bank_book import UnreadableError
from payouts.reconcile.formats.bank_text import MAX_ENTRY_CHARACTERS, numbered_lines, quoted, unwrapped
from payouts.reconcile.formats.contents import StatementError

_CODE = re.compile(r"\s*(?:(01|02|03|16|49|88|98|99),|(88):)")
_END = re.compile(r"/(?=\s{0,200}(?:01|02|03|16|49|88|98|99),)")
# Text has slashes and commas of its own, as in "paid 12/03, thanks".
_END_OF_TEXT = re.compile(r"/(?=\s{0,200}(?:16,\d{3},\d*,|49,[+-]?\d*,\d+ ?(?:/|$))|\s{1,200}88,|(?<!\d/)88,)")
# A comma that ends a line only ends its field, and the 88 has the next. An empty field would be ",," or ",/".
_BETWEEN_FIELDS = re.compile(",(?!$)")


class Record:
    def __init__(self, line_number: int, code: str) -> None:
        self.line_number = line_number
        self.code = code
        self._pieces: deque[deque[str]] = deque()
        self._size = 0

    def extend(self, piece: str) -> None:
        self._size += len(piece) + 1
        if self._size > MAX_ENTRY_CHARACTERS:
            raise StatementError(
                f"Line {self.line_number}: a record has more than {MAX_ENTRY_CHARACTERS:,} characters."
            )
        *fields, last = _BETWEEN_FIELDS.split(piece.rstrip())
        self._pieces.append(deque([*fields, last.removesuffix("/")]))

    def has_more(self) -> bool:
        return bool(self._pieces)

    def take(self) -> str:
        """The next field, which is empty once there are no more."""
        if not self._pieces:
            return ""
        field = self._pieces[0].popleft()
        if not self._pieces[0]:
            self._pieces.popleft()
        return field.removesuffix(",").strip()

    def take_number(self, name: str) -> int | None:
        if (field := self.take()) and not re.fullmatch("[+-]?[0-9]{1,30}", field):
            raise UnreadableError(f"the {name} {quoted(field)} is not a whole number.")
        return int(field) if field else None

    def skip_funds(self) -> None:
        """The funds type says how many fields follow it."""
        kind = self.take().upper()
        if kind not in ("", "0", "1", "2", "Z", "V", "S", "D"):
            raise UnreadableError(f"{quoted(kind)} is not a funds type.")
        count = 2 * (self.take_number("count of distributions") or 0) if kind == "D" else {"V": 2, "S": 3}.get(kind, 0)
        for _ in range(min(count, self._size)):
            self.take()

    def take_text(self) -> str:
        return unwrapped([",".join(piece) for piece in self._pieces], full=MAX_ENTRY_CHARACTERS)


def records_of(data: bytes) -> Iterator[Record]:
    """What comes before a file's header or after its trailer is dropped."""
    record: Record | None = None
    for number, padded in numbered_lines(data):
        line, place = padded.rstrip(), 0
        while place < len(line):
            match = _CODE.match(line, place)
            code = (match[1] or match[2]) if match else None
            if code is None and (record is None or record.code == "99"):
                break
            if record is None or code not in ("88", None):
                if record:
                    yield record
                record = Record(number, code or "")
            elif code is None and record.code != "16":  # whose text some banks wrap without an 88
                raise StatementError(f"Line {number}: {quoted(line[place:])} is not a BAI2 record.")
            start = match.end() if match else place
            end = (_END_OF_TEXT if record.code == "16" else _END).search(line, start)
            place = end.end() if end else len(line)
            record.extend(line[start:place])
    if record:
        yield record
