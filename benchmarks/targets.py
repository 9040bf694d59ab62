"""A figure, beside what it must reach and what we aim for."""

from typing import NamedTuple


class Figure(NamedTuple):
    what: str
    value: float
    unit: str
    must: float | None = None
    goal: float | None = None
    is_limit: bool = False  # less is better

    def reaches(self, target: float | None) -> bool:
        return target is not None and (self.value <= target if self.is_limit else self.value >= target)

    @property
    def misses(self) -> bool:
        return self.must is not None and not self.reaches(self.must)

    def __str__(self) -> str:
        """A row of `table`."""
        verdict = "missed" if self.misses else "goal" if self.reaches(self.goal) else "must" if self.must else ""
        numbers = [self._with_unit(number) for number in (self.value, self.must, self.goal)]
        return f"| {' | '.join([self.what, *numbers, verdict])} |"

    def _with_unit(self, number: float | None) -> str:
        return "" if number is None else f"{number:,.0f}{self.unit}" if number >= 10 else f"{number:.3g}{self.unit}"


def table(figures: list[Figure]) -> str:
    return "\n".join(["| What | Result | Must | Goal | Reached |", "|---|---|---|---|---|", *map(str, figures)])
