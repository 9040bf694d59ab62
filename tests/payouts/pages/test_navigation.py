from payouts.pages.navigation import MOST_COUNTED, _counting_sql


def test_the_sql_that_is_cached_depends_on_neither_the_data_nor_the_time(db, django_assert_num_queries, skip_ahead):
    """Otherwise the menu's counts would go stale, and only in a process that had run for a while."""
    build = _counting_sql.__wrapped__
    with django_assert_num_queries(0):
        before = build(MOST_COUNTED)
        skip_ahead(days=400)
        assert build(MOST_COUNTED) == before
