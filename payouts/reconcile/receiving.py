"""The one door for a partner's files, whether they come from the browser, the API, a command or a source."""

from typing import IO, NamedTuple
from uuid import uuid4

from partners.models import Partner
from payouts.imports.periods import StatedPeriod
from payouts.models import Statement
from payouts.reconcile import uploads
from payouts.reconcile.formats.archives import ArchiveError, unpack
from payouts.reconcile.uploads import Origin, Received
from payouts.tables.errors import printable

MAX_NAMED = 5


class ReceivedFile(NamedTuple):
    received: list[Received]  # at least one
    strays: list[str]  # the files of an archive that were passed over
    is_archive: bool

    @property
    def statements(self) -> list[Statement]:
        return [each.statement for each in self.received]

    @property
    def new(self) -> list[Statement]:
        return [each.statement for each in self.received if each.is_new]

    def notes(self) -> list[str]:
        """On what was not added."""
        notes, known = [], [each.statement.name for each in self.received if not each.is_new]
        if not self.new:
            notes.append("This very file was uploaded before, so nothing was added.")
        elif known:
            notes.append(f"These were uploaded before, and were not added again: {_some(known)}.")
        if self.strays:
            notes.append(f"These are no statements, and were passed over: {_some(self.strays)}.")
        return notes


def receive_file(
    partner: Partner,
    name: str,
    file: IO[bytes],
    period: StatedPeriod,
    *,
    actor: str,
    asks_first: bool = False,
    is_fetched: bool = False,
) -> ReceivedFile:
    """Keeps each statement in it. The caller then has them worked on. Raises `ArchiveError`."""
    unpacked, received = unpack(name, file), dict[int, Received]()
    origin = Origin(is_fetched, uuid4() if unpacked.is_archive else None)
    for member in unpacked.members:
        try:
            one = uploads.receive(
                partner, member.name, member.pieces, period, actor=actor, asks_first=asks_first, origin=origin
            )
        except ArchiveError as error:
            one = uploads.refuse(partner, member.name, str(error), actor=actor, origin=origin)
        received.setdefault(one.statement.pk, one)  # an archive may hold a file twice
    return ReceivedFile(list(received.values()), unpacked.strays, unpacked.is_archive)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
    return ", ".join(printable(name[-80:]) for name in names[:MAX_NAMED]) + more
