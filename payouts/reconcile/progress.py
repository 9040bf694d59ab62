"""How far the work on a statement has got, for its page and for whoever waits at a terminal."""

from collections.abc import Callable

from payouts.models import Statement


class Progress:
    def __init__(self, statement: Statement, listener: Callable[[str, int], None] = lambda step, percent: None) -> None:
        self._statement, self._listener = statement, listener
        self._step, self._from, self._to = "", 0, 0

    def begin(self, step: str, *, until: int) -> None:
        """The step takes the work from where the last one ended to this percentage."""
        self._step, self._from, self._to = step, self._to, until
        self.reach(0)

    def reach(self, share: float) -> None:
        percent = round(self._from + share * (self._to - self._from))
        Statement.objects.filter(pk=self._statement.pk).update(step=self._step, percent=percent)
        self._listener(self._step, percent)
