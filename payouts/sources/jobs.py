"""Starts the fetches and connection tests that are due, and keeps the sources' alerts."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timedelta

from django.db import connection
from django.db.models import F, Q, QuerySet

from partners.models import Source
from payouts.alerts.incidents import Condition, keep_open
from payouts.base import clock
from payouts.base.periods import rough_duration
from payouts.models import SourceStatus, UploadState
from payouts.policy.states import AlertKind
from payouts.sources import fetching
from payouts.store.db import session_lock

log = logging.getLogger(__name__)

MAX_THREADS = 8  # each holds a connection to the database

_threads: dict[tuple[str, int], threading.Thread] = {}


def process_sources() -> None:
    """It waits for no server: each fetch has a thread, which outlasts the job and may die with the worker."""
    for key in [key for key, thread in _threads.items() if not thread.is_alive()]:
        del _threads[key]
    for source in _to_test():
        _start(_test, source)
    for source in _due().order_by(F("status__due_at").asc(nulls_first=True)):
        _start(_fetch, source)
    check_sources()


def check_sources() -> None:
    """Opens an alert for each source that fails or is late, and clears the others."""
    now, conditions = clock.now(), []
    for status in SourceStatus.objects.select_related("source"):
        source, hours = status.source, timedelta(hours=status.source.late_after_hours)
        failing = f"Fetching from {source} fails. {status.problem or 'The last fetch never ended.'}"
        late = f"No new statement has come from {source} for {rough_duration(hours)}."
        for kind, holds, message in (
            (AlertKind.SOURCE_FAILING, is_failing(status, now), failing),
            (AlertKind.LATE_STATEMENT, is_late(status, now) or _has_only_reports(status, now), late),
        ):
            if holds:
                # Until a fetch has ended well, we cannot tell that the statement is not there.
                may_open = kind is AlertKind.SOURCE_FAILING or status.alert_at is None
                conditions.append(Condition(kind, source.partner_id, message, str(source.pk), may_open=may_open))
    keep_open([AlertKind.SOURCE_FAILING, AlertKind.LATE_STATEMENT], conditions)


def is_failing(status: SourceStatus, now: datetime) -> bool:
    return status.alert_at is not None and status.alert_at <= now


def is_late(status: SourceStatus, now: datetime) -> bool:
    hours = status.source.late_after_hours
    return bool(hours) and (status.statement_at or status.source.created_at) + timedelta(hours=hours) < now


def _has_only_reports(status: SourceStatus, now: datetime) -> bool:
    """A fetch cannot yet tell a status report from a statement, and reports must not hide that statements are late."""
    source = status.source
    since = now - timedelta(hours=source.late_after_hours)
    if not source.late_after_hours or source.created_at >= since:
        return False
    lately = source.partner.statements.filter(uploaded_at__gte=since)
    is_unread = Q(state=UploadState.IMPORTING, counts=False)
    return lately.exists() and not lately.filter(is_report=False).exclude(is_unread).exists()


def _due() -> QuerySet[Source]:
    is_due = Q(status=None) | Q(status__due_at__lte=clock.now()) | Q(status__began_at__lt=F("changed_at"))
    return Source.objects.filter(is_due).select_related("partner")


def _to_test() -> QuerySet[Source]:
    waiting = Source.objects.filter(status__test_requested_at__isnull=False, status__test__isnull=True)
    return waiting.select_related("partner", "status")


def _start(work: Callable[[Source], None], source: Source) -> None:
    def run() -> None:
        with closing(connection):
            try:
                work(source)
            except Exception:
                log.exception("Source %s raised", source.pk)

    if (key := (work.__name__, source.pk)) not in _threads and len(_threads) < MAX_THREADS:
        _threads[key] = threading.Thread(target=run, daemon=True)
        _threads[key].start()


def _fetch(source: Source) -> None:
    with session_lock(*fetching.source_lock(source)) as is_ours:
        if is_ours and (current := _due().filter(pk=source.pk).first()):
            fetching.fetch(current)


def _test(source: Source) -> None:
    """A test that has been asked for again takes nothing from this one."""
    with session_lock("source test", str(source.pk)) as is_ours:
        if is_ours:
            asked = SourceStatus.objects.filter(pk=source.pk, test_requested_at=source.status.test_requested_at)
            asked.update(test=fetching.try_connection(source))
