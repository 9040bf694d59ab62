"""Working through rows in the background, a step at a time.

An item is one stored piece of work, such as a bulk action or an uploaded file. A step does a little of it, and stores
where it got to. So a worker may die at any line, any number may run, and a page can show the item's progress.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Generic, TypeVar

from django.db import transaction
from django.db.models import F, Model, QuerySet

from payouts.jobs.scheduler import Job
from payouts.jobs.worker import Worker
from payouts.policy.facts import NotAllowedError
from payouts.store import db

log = logging.getLogger(__name__)

TURN_SECONDS = 0.5  # then the queue's other jobs, such as callbacks, have the worker
PREVIEW_LASTS = timedelta(days=1)  # one that nobody has confirmed by then is deleted
MAX_TRIES = 3  # so that an item that kills its worker does not do so for ever
HIT_A_BUG = "It hit a bug, or its worker kept dying. The log has the details."

Item = TypeVar("Item", bound=Model)


class TryLaterError(Exception):
    """A step raises it when its item must wait for something else. That is no fault, and is not logged."""


@dataclass(frozen=True, kw_only=True)
class Worklist(Generic[Item]):
    job: Job  # whose function calls `run`
    due: QuerySet[Item]  # the items that have a step to take
    step: Callable[[Item], object]  # is given the item locked, and as it is now stored
    # The name of a session lock, for a step that makes its own transactions. Without one, each step is a transaction
    # that holds the item's row.
    lock: Callable[[Item], tuple[str, str]] | None = None
    # Takes an item out of the way, once a step has raised `MAX_TRIES` times running. The item counts its `failures`.
    give_up: Callable[[Item], object] | None = None

    def run(self) -> None:
        """One turn. The items take a step each in rotation, so that a long one keeps no short one waiting."""
        items = list(self.due.order_by("pk"))

        def step_each() -> bool:
            items[:] = filter(self._try_to_advance, items)
            return bool(items)

        if items:
            with Worker.beating():
                take_turn(self.job, step_each)

    def start(self, item: Item, *, at_once: bool) -> None:
        """For a request that has made the item due. A small one is done `at_once`, and a worker does what is left."""
        while at_once and self._try_to_advance(item):
            pass
        if self._is_due(item):
            self.job.request()

    def advance(self, item: Item, *, wait_seconds: float = 0) -> bool:
        """Takes one step, unless another process is at it. Returns whether it did, and more is left."""
        with self.locked(item, wait_seconds=wait_seconds) as is_ours:
            if is_ours:
                self.step(item)
                if self.give_up and item.failures:  # type: ignore[attr-defined]
                    self._stored(item).update(failures=0)
            return is_ours and self._is_due(item)

    @contextmanager
    def locked(self, item: Item, *, wait_seconds: float = 0) -> Iterator[bool]:
        """Gives whether the item is ours and still due, and reloads it. Only a session lock is waited for."""
        if self.lock:
            with db.session_lock(*self.lock(item), wait_seconds=wait_seconds) as is_ours:
                yield _reload(item, self.due.model._default_manager.all()) and is_ours and self._is_due(item)
        else:
            with transaction.atomic():
                yield _reload(item, self.due.select_for_update(skip_locked=True, no_key=True, of=["self"]))

    def _try_to_advance(self, item: Item) -> bool:
        """An item that raises holds up no other, and is tried again on the next turn. An outage ends the turn."""
        try:
            return self.advance(item)
        except TryLaterError:
            return False
        except Exception as error:
            if db.is_outage(error):
                raise
            log.exception("%s raised", item)
            self._count_failure(item)
            return False

    def _count_failure(self, item: Item) -> None:
        if not self.give_up:
            return
        with transaction.atomic():
            stored = self._stored(item)
            stored.update(failures=F("failures") + 1)
            if stored.filter(failures__gte=MAX_TRIES).update(failures=0) and _reload(item, self.due):
                self.give_up(item)

    def _stored(self, item: Item) -> QuerySet[Item]:
        return self.due.model._default_manager.filter(pk=item.pk)

    def _is_due(self, item: Item) -> bool:
        return self.due.filter(pk=item.pk).exists()


def take_turn(job: Job, step: Callable[[], bool]) -> None:
    """Repeats `step` while it returns that more is left. When the time is up, the job goes to the back of its queue."""
    until = time.monotonic() + TURN_SECONDS
    while step():
        if time.monotonic() >= until:
            job.request()
            return


@contextmanager
def giving_up_on_error(item: Model, give_up: Callable[[], object]) -> Iterator[None]:
    """For a step that would only fail again, such as reading a file. Only an outage leaves it to be tried again."""
    try:
        yield
    except Exception as error:
        if db.is_outage(error):
            raise
        log.exception("Gave up on %s", item)
        give_up()


def limit_tries(tries: int) -> None:
    """Call it under `giving_up_on_error`, with a count that includes this try and is committed already."""
    if tries > MAX_TRIES:
        raise RuntimeError(f"{MAX_TRIES} tries were cut short.")


def change_state(item: Model, sources: Collection[str], refusal: str, /, **columns: object) -> None:
    """Updates the item and reloads it, if its stored state is one of `sources`. So of two requests, one is refused."""
    if not type(item)._default_manager.filter(pk=item.pk, state__in=sources).update(**columns):
        raise NotAllowedError(refusal)
    item.refresh_from_db()


def _reload(item: Item, among: QuerySet[Item]) -> bool:
    try:
        item.refresh_from_db(from_queryset=among)
    except among.model.DoesNotExist:  # type: ignore[attr-defined]
        return False
    return True
