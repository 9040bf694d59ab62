"""How far some background work has got, for its page and for whoever waits at a terminal."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    done: int = 0
    total: int | None = None  # None while it is not known
    label: str = ""  # shown in place of the counts
    unit: str = ""  # follows the counts, as "rows" does

    @property
    def text(self) -> str:
        return self.label or f"{self.done:,} of {self.total or 0:,} {self.unit}".strip()


class StageReporter:
    """Reports work that goes through stages of unlike rows, such as an import, as one percentage."""

    def __init__(self, *listeners: Callable[[Progress], object]) -> None:
        self._listeners = listeners
        self._stage, self._from, self._to = "", 0, 0
        self._told = Progress()

    def begin(self, stage: str, *, until: int) -> None:
        """The stage takes the work from where the last one ended to this percentage."""
        self._stage, self._from, self._to = stage, self._to, until
        self.reach(0)

    def reach(self, share: float) -> None:
        """`share` is how much of the stage is done, from 0 to 1."""
        progress = Progress(round(self._from + share * (self._to - self._from)), 100, self._stage)
        if progress != self._told:  # a listener may commit each
            self._told = progress
            for listener in self._listeners:
                listener(progress)
