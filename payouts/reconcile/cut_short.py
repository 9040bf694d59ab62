"""A file whose upload to a source stalled looks whole, and is taken. Its last line may hold half an amount."""

import hashlib
from typing import NamedTuple

from django.db.models import QuerySet

from payouts.models import Statement, UploadState
from payouts.models.uploads import STOPPED, set_aside
from payouts.store import files

MOST_STALLS = 5  # some banks give every day's file the same name


class _Start(NamedTuple):
    sha256: str
    ends_a_line: bool


def take_over(fetched: QuerySet[Statement], file: files.StoredFile) -> Statement | None:
    """Of those that are only the start of this file, it sets aside any that waits, and returns the one to replace.

    One that ends with a whole line stays, as a file that grows all day does: its lines are right.
    """
    gone, replaced = (UploadState.WITHDRAWING, UploadState.WITHDRAWN), None
    for earlier in fetched.filter(name=file.name).exclude(state__in=gone).order_by("-pk")[:MOST_STALLS]:
        size = files.size_of(earlier.file)
        if 0 < size < file.size and (start := _start_of(file, size)).sha256 == earlier.sha256:
            set_aside(fetched.filter(pk=earlier.pk), "It was cut short, and more of it has come since.")
            if not (replaced or start.ends_a_line or earlier.state in STOPPED):
                replaced = earlier
    return replaced


def _start_of(file: files.StoredFile, size: int) -> _Start:
    digest = hashlib.sha256()
    for part in files.parts_of(file.id):
        digest.update(part[:size])
        if size <= len(part):
            return _Start(digest.hexdigest(), part[size - 1] in b"\r\n")
        size -= len(part)
    raise ValueError("The file is shorter than that.")
