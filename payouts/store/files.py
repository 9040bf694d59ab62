"""Every file that is uploaded or frozen. They are in the database, so that every machine and every backup has them.

A file lasts while an upload, a payout file, a sign-off or an attachment names it. Any other is deleted after a day.
"""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from django.db import transaction

from payouts.base import clock
from payouts.base.ids import first_id, new_id
from payouts.models import Attachment
from payouts.store import db

MAX_NAME_CHARACTERS = 120
PART_BYTES = 8 * 2**20
UNUSED_FILES_LAST = timedelta(days=1)

_PART = "SELECT content FROM payouts_filepart WHERE (file, number) = ($1, $2)"
_DELETE_UNUSED = """
    DELETE FROM payouts_filepart WHERE file < $1 AND file NOT IN (SELECT file FROM payouts_statement)
        AND file NOT IN (SELECT file FROM payouts_batch)
        AND file NOT IN (SELECT file FROM payouts_import)
        AND file NOT IN (SELECT bad_rows FROM payouts_import WHERE bad_rows IS NOT NULL)
        AND NOT EXISTS (SELECT FROM payouts_attachment WHERE id = file AND NOT purged)
        AND file::text NOT IN (SELECT each.value FROM payouts_signoff, jsonb_each_text(files) AS each)
        AND file::text NOT IN (SELECT each.value FROM payouts_claim, jsonb_each_text(files) AS each)
"""


class StoredFile(NamedTuple):
    id: UUID
    name: str  # printable, and cut at its start so that the extension stays
    size: int
    sha256: str


def keep(name: str | None, pieces: Iterable[bytes]) -> StoredFile:
    file, digest, size = UUID(new_id(clock.now())), hashlib.sha256(), 0
    for number, part in enumerate(_parts(pieces)):
        db.execute("INSERT INTO payouts_filepart (file, number, content) VALUES ($1, $2, $3)", [file, number, part])
        digest.update(part)
        size += len(part)
    name = "".join(filter(str.isprintable, name or ""))[-MAX_NAME_CHARACTERS:] or "file"
    return StoredFile(file, name, size, digest.hexdigest())


@transaction.atomic
def keep_as_evidence(name: str | None, pieces: Iterable[bytes]) -> Attachment:
    """From then on the database refuses any change of it, until it is purged."""
    stored = keep(name, pieces)
    return Attachment.objects.create(id=stored.id, name=stored.name, sha256=stored.sha256)


def parts_of(file: UUID | str) -> Iterator[bytes]:
    for (number,) in db.execute("SELECT number FROM payouts_filepart WHERE file = $1 ORDER BY number", [file]):
        ((content,),) = db.execute(_PART, [file, number], binary=True)
        yield content


def content_of(file: UUID | str) -> bytes:
    return b"".join(parts_of(file))


def size_of(file: UUID) -> int:
    """In bytes. It is 0 once the file is deleted."""
    return int(db.execute("SELECT sum(length(content)) FROM payouts_filepart WHERE file = $1", [file])[0][0] or 0)


def delete(file: UUID) -> None:
    db.execute("DELETE FROM payouts_filepart WHERE file = $1", [file])


def delete_unused() -> None:
    db.execute(_DELETE_UNUSED, [first_id(clock.now() - UNUSED_FILES_LAST)])


def _parts(pieces: Iterable[bytes]) -> Iterator[bytearray]:
    waiting = bytearray()
    for piece in pieces:
        waiting += piece
        while len(waiting) >= PART_BYTES:
            yield waiting[:PART_BYTES]
            del waiting[:PART_BYTES]
    yield waiting
