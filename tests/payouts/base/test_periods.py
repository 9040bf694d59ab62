"""Durations in words, at the edges of their units."""

from datetime import timedelta

import pytest

from payouts.base.periods import age_in_words, duration_in_words, rough_duration


@pytest.mark.parametrize(
    ("seconds", "exact", "age", "rough"),
    [
        (0.85, "850 ms", "0 s", "under a minute"),
        (59.5, "59.5 s", "59 s", "under a minute"),
        (60, "1 min", "1 min", "about 1 min"),
        (7199, "1 h 59 min", "1 h", "about 119 min"),
        (7200, "2 h", "2 h", "about 2 h"),
        (86_405, "1 d 5 s", "1 d", "about 24 h"),
        (172_800, "2 d", "2 d", "about 2 days"),
        (365 * 86_400, "365 d", "365 d", "over a year"),
    ],
)
def test_a_duration_is_never_rounded_up_to_the_next_unit(seconds, exact, age, rough):
    duration = timedelta(seconds=seconds)
    assert [words(duration) for words in (duration_in_words, age_in_words, rough_duration)] == [exact, age, rough]


def test_a_time_that_is_ahead_of_ours_has_no_age():
    assert age_in_words(timedelta(seconds=-5)) == "0 s"
