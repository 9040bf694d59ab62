"""Telling whether these are the records that were last kept, or a copy of them."""

import os
import subprocess
from datetime import timedelta
from functools import partial
from pathlib import Path
from uuid import UUID, uuid4

from django.conf import settings
from django.db import transaction

from payouts.base import clock
from payouts.models import Installation, Payout
from payouts.policy.states import State
from payouts.store import db
from payouts.store.registry import DATABASE_START

HEAD_OF_THE_QUEUE = 20  # payouts. Each costs eight checks at every partner after a start.
REPEATS_FOR_AT_MOST = timedelta(hours=1)

# Another cluster, a point-in-time recovery or a promoted replica, and a loaded dump each change one of the first three.
_MARKS = f"""
    SELECT concat_ws(' ', system_identifier, timeline_id, 'payouts_installation'::regclass::oid), {DATABASE_START}
    FROM pg_control_system(), pg_control_checkpoint()
"""


def is_as_last_seen() -> bool:
    mark, start = _marks()
    return Installation.objects.filter(database_mark=mark, database_start=start, lost_at="").exists()


def is_another_database(stored_mark: str) -> bool:
    return stored_mark not in ("", _marks()[0])


def sign_of_restore(installation: Installation) -> str:
    """In words, or empty if there is none."""
    if is_another_database(installation.database_mark):
        return "The database was restored, copied or failed over."
    if (home := settings.PRIVATE_DATABASE_HOME) and installation.files_mark:
        name, _, identity = installation.files_mark.partition(" ")
        if not (home / name).exists() or identity not in _identities(home / name):
            return "The home is a copy of the one in which the database was last used."
    if installation.lost_at:
        return f"{installation.lost_at} has a transfer that our records lack, so the database is an old copy."
    return ""


def remember_database(installation: Installation) -> None:
    """Takes these records as the ones to compare with. The caller has locked the row."""
    mark, start = _marks()
    values: dict[str, object] = {"database_mark": mark, "database_start": start, "lost_at": ""}
    if home := settings.PRIVATE_DATABASE_HOME:
        values["files_mark"] = _renew_file(home, installation.files_mark)
    if installation.database_start != start:
        latest_id, latest = Payout.objects.order_by("-id").values_list("id", "created_at").first() or (None, None)
        values["queue_head"] = _end_of_head(State.QUEUED) or _end_of_head(State.QUEUED, State.HELD) or latest_id
        if installation.database_start and latest and not installation.is_recovering:
            # Whatever orders are lost were made in this silence, so a quick restart costs little.
            values["repeats_until"] = clock.now() + min(clock.now() - latest, REPEATS_FOR_AT_MOST)
    Installation.objects.update(**values)


def _end_of_head(*states: State) -> UUID | None:
    waiting = Payout.objects.filter(state__in=states, watched=False).order_by("id").values_list("id", flat=True)
    return next(iter(waiting[HEAD_OF_THE_QUEUE - 1 : HEAD_OF_THE_QUEUE]), None)


def _marks() -> tuple[str, int]:
    ((mark, start),) = db.execute(_MARKS)
    return mark, start


def _renew_file(home: Path, old_mark: str) -> str:
    """A new one each time, so that old files show even where they were copied over the present ones.

    The old one goes only once the database names the new, so a crash in between does not look like a restore.
    """
    path = home / f"mark-{uuid4().hex}"
    path.write_text("Payout Desk tells a copy of its home by this file. Do not remove it.\n")
    for each in (path, home):
        handle = os.open(each, os.O_RDONLY)
        os.fsync(handle)
        os.close(handle)
    if old_mark:
        transaction.on_commit(partial((home / old_mark.partition(" ")[0]).unlink, missing_ok=True))
    return f"{path.name} {_identities(path)[0]}"


def _identities(path: Path) -> list[str]:
    """What copying a file changes, and renaming it or changing its owner does not. The best comes first."""
    found = path.stat()
    born = str(getattr(found, "st_birthtime", ""))
    if not born:  # Python does not give it on Linux
        asked = subprocess.run(["stat", "--format=%.9W", path], capture_output=True, text=True, env={"LC_ALL": "C"})
        born = asked.stdout.strip()
    return [*([f"born {born}"] if born[:1] in set("123456789") else []), f"inode {found.st_ino}"]
