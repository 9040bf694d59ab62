"""Health as people see it: for each corridor, its networks by its partners."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from partners.models import Partner
from payouts.base.networks import network_name
from payouts.health.incidents import Incident, incidents_of, network_in_words
from payouts.health.judging import HealthCause, HealthStatus
from payouts.health.reading import Health, HealthRow
from payouts.sla.drilldown import drilldown_url
from payouts.sla.reading import MAX_LAG, CorridorFilter

_BADGES = {
    HealthStatus.DOWN: ("failed", "Down"),
    HealthStatus.DEGRADED: ("unsure", "Degraded"),
    HealthStatus.OK: ("paid", "OK"),
    HealthStatus.NO_DATA: ("", "No data"),
}
_CAUSES = {HealthCause.NETWORK: "The network", HealthCause.PARTNER: "The partner", None: "Cause not known"}
_WORST_FIRST = list(HealthStatus)


class BoardCell(NamedTuple):
    row: HealthRow
    network: str
    badge: str
    word: str
    cause: str
    link: str  # to the payouts behind it


class BoardLine(NamedTuple):
    network: str
    cells: list[tuple[Partner, BoardCell | None]]


class BoardTable(NamedTuple):
    corridor: CorridorFilter
    partners: list[Partner]
    lines: list[BoardLine]


@dataclass(frozen=True)
class Board:
    """Of all partners, or of one. What is worst comes first."""

    health: Health
    partner: str = ""

    @property
    def is_behind(self) -> bool:
        return self.health.lag > MAX_LAG

    @property
    def has_data(self) -> bool:
        return any(row.status is not HealthStatus.NO_DATA for row in self._rows)

    @property
    def incidents(self) -> list[Incident]:
        found = incidents_of(self.health)
        return [each for each in found if any(self.partner in ("", row.key.partner) for row in each.rows)]

    @property
    def cells(self) -> list[BoardCell]:
        return [self._cell(row) for row in self._rows]

    @property
    def tables(self) -> list[BoardTable]:
        corridors = defaultdict[CorridorFilter, list[BoardCell]](list)
        for cell in self.cells:
            corridors[cell.row.corridor._replace(provider="")].append(cell)
        return [_table(corridor, cells) for corridor, cells in corridors.items()]

    @property
    def _rows(self) -> list[HealthRow]:
        rows = self.health.of(self.partner) if self.partner else self.health.rows
        return sorted(rows, key=lambda row: (_WORST_FIRST.index(row.status), str(row.corridor)))

    def _cell(self, row: HealthRow) -> BoardCell:
        cause = _CAUSES[row.cause] if row.status.is_failing else ""
        link = drilldown_url(self.health.scope_of(row), "attempts") if row.attempts else ""
        return BoardCell(row, network_in_words(row.key), *_BADGES[row.status], cause, link)


def _table(corridor: CorridorFilter, cells: list[BoardCell]) -> BoardTable:
    partners = sorted({cell.row.partner for cell in cells}, key=lambda each: (str(each).casefold(), each.slug))
    networks = defaultdict[str, dict[Partner, BoardCell]](dict)
    for cell in cells:
        networks[cell.row.key.provider][cell.row.partner] = cell
    lines = [
        BoardLine(network_name(provider), [(each, found.get(each)) for each in partners])
        for provider, found in networks.items()
    ]
    return BoardTable(corridor, partners, lines)
