"""Large files, in the database so that every machine and every backup has them."""

from collections.abc import Iterable, Iterator
from uuid import UUID

from payouts.base import clock
from payouts.base.ids import new_id
from payouts.store import db

PART_BYTES = 8 * 1024 * 1024

_PART = "SELECT content FROM payouts_filepart WHERE (file, number) = ($1, $2)"


def keep(pieces: Iterable[bytes]) -> UUID:
    file = UUID(new_id(clock.now()))
    for number, part in enumerate(_parts(pieces)):
        db.execute("INSERT INTO payouts_filepart (file, number, content) VALUES ($1, $2, $3)", [file, number, part])
    return file


def parts_of(file: UUID | str) -> Iterator[bytes]:
    for (number,) in db.execute("SELECT number FROM payouts_filepart WHERE file = $1 ORDER BY number", [file]):
        ((content,),) = db.execute(_PART, [file, number], binary=True)
        yield content


def content_of(file: UUID | str) -> bytes:
    return b"".join(parts_of(file))


def _parts(pieces: Iterable[bytes]) -> Iterator[bytearray]:
    waiting = bytearray()
    for piece in pieces:
        waiting += piece
        while len(waiting) >= PART_BYTES:
            yield waiting[:PART_BYTES]
            del waiting[:PART_BYTES]
    yield waiting
