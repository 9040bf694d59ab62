"""What a kind of import must supply to have its rows stored. It does not load polars."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from payouts.base.progress import StageReporter
from payouts.models import Import, ImportKind

if TYPE_CHECKING:
    import polars as pl

# Each is named by its path, because it is in a layer above this one.
_MODULES = {ImportKind.HISTORY: "payouts.history.loader", ImportKind.LEDGER: "payouts.reconcile.ledger.loader"}


class BadRow(NamedTuple):
    row: int
    cause: str  # a whole sentence or two, without the row's number


class Tally(NamedTuple):
    """What loading a file does, or would do."""

    counts: Mapping[str, int]  # as the command's JSON has them, such as {"payouts": 60, "new": 60}
    sentences: Sequence[str] = ()  # the same for a person, true before and after: "60 payouts are new."
    bad_rows: Sequence[BadRow] = ()  # that conflict with our records. With any, nothing is loaded.


class Loader(Protocol):
    """A module with these functions. All but `obstacle_to_withdrawing` run under the kind's lock, in no transaction.

    A chunk is a frame of `payouts.imports.frames`, and has every row of each reference in it. Going through the chunks
    reports the progress, and they can be gone through again. `upload` has its days, and the period that it covers.
    """

    def check(self, upload: Import, chunks: "Iterable[pl.DataFrame]") -> Tally:
        """The dry run, which stores nothing. It comes before every load. `upload` may be unsaved, with the id 0."""

    def load(self, upload: Import, chunks: "Iterable[pl.DataFrame]") -> Tally:
        """Stores what is new, in short transactions. It is run again if it is cut short. Then `counts` is set."""

    def obstacle_to_withdrawing(self, upload: Import) -> str:
        """A sentence that says what rests on it, or nothing. Its page asks, so this is quick."""

    def withdraw(self, upload: Import, progress: StageReporter) -> None:
        """Takes back what `load` stored, even part of it. `counts` is unset. It is run again if it is cut short."""

    def draw_conclusions(self, upload: Import, progress: StageReporter) -> None:
        """After a load or a withdrawal, such as matching. It is run again if it is cut short."""


def loader_of(upload: Import) -> Loader:
    return cast(Loader, import_module(_MODULES[ImportKind(upload.kind)]))
