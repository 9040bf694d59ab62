"""Stretches of time. Each takes in its start, and not its end."""

from collections.abc import Iterable
from datetime import datetime, timedelta

Stretch = tuple[datetime, datetime]


def within(stretches: Iterable[Stretch], since: datetime, until: datetime) -> list[Stretch]:
    """Cut to fit, in order, and joined where they meet."""
    joined: list[Stretch] = []
    for start, end in sorted((max(start, since), min(end, until)) for start, end in stretches):
        if start >= end:
            continue
        if joined and start <= joined[-1][1]:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return joined


def without(stretch: Stretch, gaps: Iterable[Stretch]) -> list[Stretch]:
    since, until = stretch
    edges = [since, *(edge for gap in within(gaps, since, until) for edge in gap), until]
    return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]


def length(stretches: Iterable[Stretch]) -> timedelta:
    return sum((end - start for start, end in stretches), timedelta())
