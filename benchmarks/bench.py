"""What every part runs on, a fresh copy of a filled database and the sandbox, and the figures that it gives."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from benchmarks import filling
from benchmarks.filling import Database, Size
from project.devtools.harness import Product, http, pawapay_partner
from project.home import socket_folder

BULK = 1000
BACKLOG = 20_000


def connect(name: str = "payoutdesk") -> Database:
    return psycopg.connect(host=str(socket_folder()), user="payoutdesk", dbname=name, autocommit=True)


@dataclass(frozen=True)
class Bench:
    home: Path
    scale: float
    rounds: int
    is_verbose: bool

    @property
    def backlog(self) -> int:
        return self.scaled(BACKLOG, BULK)

    def scaled(self, count: int, step: int) -> int:
        return max(round(count * self.scale / step), 2) * step

    @contextmanager
    def installation(self, size: Size = filling.BUSY) -> Iterator[tuple[Product, Database]]:
        """It is not serving yet."""
        size = size._replace(payouts=self.scaled(size.payouts, filling.ORIGINALS))
        product = Product(self.home, DJANGO_SUPERUSER_PASSWORD=filling.PASSWORD, PAYOUTDESK_TIME_ZONE=filling.ZONE)
        kept = f"filled_{size.payouts}_{size.partners}"
        with connect("postgres") as server:
            server.execute("DROP DATABASE IF EXISTS payoutdesk WITH (FORCE)")
            if not server.execute("SELECT FROM pg_database WHERE datname = %s", [kept]).rowcount:
                server.execute("CREATE DATABASE payoutdesk")
                with connect() as database:
                    filling.fill(product, database, size)
                server.execute(f"ALTER DATABASE payoutdesk RENAME TO {kept}".encode())
            server.execute(f"CREATE DATABASE payoutdesk TEMPLATE {kept} STRATEGY FILE_COPY".encode())
        with connect() as database:
            database.execute("VACUUM ANALYZE")  # a copy has no statistics of its own, so autovacuum would wake
            yield product, database


@dataclass(frozen=True)
class Sandbox:
    product: Product
    address: str

    @classmethod
    @contextmanager
    def running(cls, product: Product) -> Iterator["Sandbox"]:
        with product.listening("sandbox", "--port=0") as (_, address):
            yield cls(product, address)

    def base_url(self, account: str) -> str:
        return f"{self.address}/pawapay/{account}"

    def behave(self, account: str, **behaviour: object) -> None:
        http("PATCH", f"{self.base_url(account)}/control", behaviour)

    def books(self, account: str) -> Any:
        return http("GET", f"{self.base_url(account)}/control").body

    def load_partner(self, slug: str, account: str = "", **settings: object) -> None:
        limits = {"max_in_flight": 1000, "check_after_seconds": [0, 5]}
        toml = pawapay_partner(slug, self.address, **(limits | settings))
        self.product.load_partners(toml.replace(self.base_url(slug), self.base_url(account or slug)))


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
