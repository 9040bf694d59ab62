"""Fetches a source's new files, or tests its connection. No transaction is open while a server is talked to.

A file is noted as taken only after its statements are kept, and those are told apart by their content. So a fetch may
be killed at any line.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from importlib import import_module
from typing import IO, Any

from django.db.models.functions import Greatest

from partners.errors import PartnerError
from partners.models import Source
from payouts.base import clock
from payouts.imports.periods import StatedPeriod
from payouts.jobs.scheduler import Job
from payouts.models import SourceFile, SourceStatus, Statement
from payouts.reconcile import uploads
from payouts.reconcile.receiving import receive_file
from payouts.reconcile.uploads import Origin, Received
from payouts.sources.remote import DownloadError, Remote, RemoteFile, SignInError, SourceError, StillWrittenError
from payouts.store import db
from payouts.tables.errors import UnreadableFileError

log = logging.getLogger(__name__)

QUIET_FOR = timedelta(minutes=1)  # a file that has stayed the same for this long is taken to be whole
ALERT_AFTER = timedelta(minutes=15)  # for trouble that may pass, and for a fetch that never ends
AFTER_A_REFUSAL = timedelta(hours=1)  # banks lock an account that keeps trying a wrong password
TURN_SECONDS = 120  # then the rest wait for the next fetch, which is due at once
MAX_SHOWN = 20

_BUG = "Payout Desk hit a bug of its own. The worker's log has the details."


@dataclass
class FetchResult:
    statements: list[Statement] = field(default_factory=list)  # the new ones
    passed_over: list[RemoteFile] = field(default_factory=list)
    unfinished: int = 0  # files that may still be being written
    has_more: bool = False
    error: SourceError | None = None


def source_lock(source: Source) -> tuple[str, str]:
    return "source", str(source.pk)


def fetch(source: Source, quiet_for: timedelta = QUIET_FOR) -> FetchResult:
    """Keeps the new statements, to be imported. The caller holds the source's lock."""
    now, every, result = clock.now(), timedelta(minutes=source.every_minutes), FetchResult()
    before, _ = SourceStatus.objects.get_or_create(source=source, defaults={"due_at": now})
    status = SourceStatus.objects.filter(pk=source.pk)
    status.update(began_at=now, due_at=now + every, alert_at=before.alert_at or now + ALERT_AFTER)
    try:
        with _connected(source) as remote:
            _take_files(source, remote, quiet_for, result)
    except SourceError as error:
        result.error = error
    now = clock.now()
    if isinstance(result.error, SignInError):
        every = max(every, AFTER_A_REFUSAL)
    wait = timedelta() if result.has_more else min(every, quiet_for) if result.unfinished else every
    status.update(due_at=now + wait, problem=str(result.error or ""), passed_over=_newest(result.passed_over))
    if not result.error:
        status.update(worked_at=now, alert_at=None)
    elif result.error.is_lasting:
        status.update(alert_at=now)
    return result


def try_connection(source: Source) -> dict[str, Any]:
    """Signs in and lists what a fetch would take. It downloads nothing."""
    test = {"settings_at": source.changed_at.isoformat(), "problem": "", "host_key": ""}
    try:
        with _connected(source) as remote:
            wanted, passed_over = _list(source, remote)
    except SourceError as error:
        return test | {"problem": str(error), "host_key": getattr(error, "host_key", "")}
    files = [[each.name, each.size, each.modified_at.isoformat()] for each in wanted[:MAX_SHOWN]]
    return test | {"count": len(wanted), "files": files, "passed_over": _newest(passed_over)}


@contextmanager
def _connected(source: Source) -> Iterator[Remote]:
    """Raises only `SourceError`, and the database's outages."""
    try:
        # Each kind has a module, which is imported only here, so that an idle worker does not hold its library.
        with import_module(f"{__package__}.{source.address.kind.name.lower()}").connect(source) as remote:
            yield remote
    except SourceError:
        raise
    except PartnerError as error:  # this process cannot have the credentials
        raise SourceError(error.message) from None
    except Exception as error:
        if db.is_outage(error):
            raise
        log.exception("Source %s raised", source.pk)
        raise SourceError(_BUG) from None


def _list(source: Source, remote: Remote) -> tuple[list[RemoteFile], list[RemoteFile]]:
    """Those to take, the oldest first, and those that are passed over."""
    taken = dict(source.files.exclude(taken_at=None).values_list("place", "version"))
    files = remote.list(taken)
    return [each for each in files if not each.obstacle], [each for each in files if each.obstacle]


def _newest(passed_over: list[RemoteFile]) -> list[list[str]]:
    return [[each.name, each.obstacle] for each in reversed(passed_over[-MAX_SHOWN:])]


def _take_files(source: Source, remote: Remote, quiet_for: timedelta, result: FetchResult) -> None:
    began_at, until = clock.now(), time.monotonic() + TURN_SECONDS
    wanted, result.passed_over = _list(source, remote)
    rows, failed = _note_as_seen(source, wanted), []
    # One that failed before goes last, in case it is what ends the connection.
    for file in sorted(wanted, key=lambda each: bool(rows[each.place].problem)):
        row, is_unchanged = rows[file.place], Source.objects.filter(pk=source.pk, changed_at=source.changed_at)
        if quiet_for and not file.is_whole and row.seen_at + quiet_for > began_at:
            result.unfinished += 1
        elif time.monotonic() > until or not is_unchanged.exists():
            result.has_more = not row.problem
            break
        else:
            try:
                result.statements += _take(source, remote, file, row)
            except StillWrittenError:
                result.unfinished += 1
            except DownloadError as error:
                failed.append(f"{file.name}: {error}")
    if failed:
        result.error = SourceError(failed[0] + f" {len(failed) - 1:,} more could not be fetched." * (len(failed) > 1))
        result.error.is_lasting = False


def _note_as_seen(source: Source, files: list[RemoteFile]) -> dict[str, SourceFile]:
    """Returns the rows of those that are not taken, by place."""
    now, listed = clock.now(), {each.place: each for each in files}
    waiting = source.files.filter(taken_at=None)
    rows = {row.place: row for row in waiting if row.place in listed and listed[row.place].version == row.version}
    waiting.exclude(pk__in=[row.pk for row in rows.values()]).delete()
    new = [
        SourceFile(source=source, place=place, version=each.version, name=each.name, seen_at=now)
        for place, each in listed.items()
        if place not in rows
    ]
    renewed = ["version", "name", "seen_at", "taken_at", "problem", "statements"]
    SourceFile.objects.bulk_create(
        new, 1000, update_conflicts=True, unique_fields=["source", "place"], update_fields=renewed
    )
    return rows | {row.place: row for row in new}


def _take(source: Source, remote: Remote, file: RemoteFile, row: SourceFile) -> list[Statement]:
    """Returns its new statements."""
    stored = SourceFile.objects.filter(pk=row.pk)
    try:
        received = [each for name, content in remote.download(file) for each in _receive(source, name, content)]
    except UnreadableFileError as error:
        received = [_refuse(source, file.name, error)]
    except (DownloadError, SourceError) as error:
        stored.update(problem=str(error))
        raise
    except Exception as error:
        if isinstance(error, StillWrittenError) or db.is_outage(error):
            raise
        log.exception("File %s of source %s raised", row.pk, source.pk)
        stored.update(problem=_BUG)
        raise DownloadError(_BUG) from None
    if arrived_at := _latest_arrival(received):
        SourceStatus.objects.filter(pk=source.pk).update(statement_at=Greatest("statement_at", arrived_at))
    stored.update(taken_at=clock.now(), problem="", statements=[each.statement.pk for each in received])
    Job.PROCESS_STATEMENTS.request()
    return [each.statement for each in received if each.is_new]


def _latest_arrival(received: list[Received]) -> datetime | None:
    """A statement that we had already keeps its time, so an old file that is sent again hides no late one."""
    return max((each.statement.uploaded_at for each in received), default=None)


def _receive(source: Source, name: str, content: IO[bytes]) -> list[Received]:
    try:
        return receive_file(source.partner, name, content, StatedPeriod(), actor=str(source), is_fetched=True).received
    except UnreadableFileError as error:
        return [_refuse(source, name, error)]


def _refuse(source: Source, name: str, error: UnreadableFileError) -> Received:
    return uploads.refuse(source.partner, name, str(error), actor=str(source), origin=Origin(is_fetched=True))
