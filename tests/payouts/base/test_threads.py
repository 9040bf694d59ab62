import threading

import pytest
from django.db import connections

from payouts.base.threads import THREADS, map_on_threads


def test_results_come_in_order_and_few_parts_are_taken_ahead():
    second_is_done, parts = threading.Event(), iter(range(10))

    def work(part):
        if part == 0:
            assert second_is_done.wait(10)
        second_is_done.set()
        return -part

    results = map_on_threads(work, parts)
    assert (next(results), next(parts)) == (0, THREADS + 1)
    assert list(results) == [-part for part in range(1, 10) if part != THREADS + 1]


def test_the_first_part_with_an_error_is_the_one_that_raises():
    with pytest.raises(ValueError, match="'b'"):
        list(map_on_threads(int, ["1", "b", "c", "4"]))


def test_a_lone_part_stays_on_the_callers_thread_and_so_in_its_transaction():
    assert list(map_on_threads(lambda _: threading.get_ident(), [1])) == [threading.get_ident()]


def test_each_thread_has_one_connection_which_is_closed_at_the_end(transactional_db):
    def connect(_):
        own = connections["default"]
        own.ensure_connection()
        return own, own.connection

    used = set(map_on_threads(connect, range(10)))
    assert len(used) <= THREADS
    assert [own.connection for own, _ in used] == [None] * len(used)
