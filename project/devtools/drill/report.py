from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from partners.sandbox.behaviour import Fault
from project.devtools.drill.counters import Happening, Tally
from project.devtools.drill.faults import LIES
from project.devtools.drill.judge import Verdict

WIDTH = 76


@dataclass(frozen=True, kw_only=True)
class Report:
    seed: int
    payouts: int
    vendors: int
    statement_lines: int
    verdict: Verdict
    tally: Tally
    faults: Counter[Fault]

    def lines(self) -> Iterator[str]:
        verdict = self.verdict
        extent = f"{self.payouts:,} payouts, {self.vendors} vendors, {self.statement_lines:,} statement lines"
        yield f"Seed {self.seed}: {extent}"
        yield "\nDamage"
        yield from (_row(kind, len(cases)) for kind, cases in verdict.damage.items())
        yield "\nUnsure payouts"
        yield _row("Were unsure at some time", verdict.unsure)
        if seconds := sorted(verdict.unsure_seconds):
            yield _row("Settled with no person", f"{len(seconds) / verdict.unsure:.1%}")
            yield _row("Median time to settle", f"{median(seconds):.1f} s")
            yield _row("99th percentile", f"{seconds[len(seconds) * 99 // 100]:.1f} s")
            yield _row("Longest", f"{seconds[-1]:.1f} s")
        yield "\nDisturbances"
        yield from (_row(happening, self.tally[happening]) for happening in Happening)
        yield "\nFaults injected"
        yield from (_row(fault, count) for fault, count in self.faults.items())
        yield _row("", "Told", "Found", "Harmless", heading="\nVendors' lies")
        for lie in LIES:
            yield _row(lie, verdict.lies[lie], verdict.lies_found[lie], verdict.lies_harmless[lie])
        yield "\nNo damage." if verdict.is_clean else "\nThe drill found damage."

    def findings(self) -> Iterator[str]:
        for kind, cases in self.verdict.damage.items():
            yield from (f"{kind}: {case}" for case in cases)


def _row(label: str, *values: int | str, heading: str = "") -> str:
    cells = "".join(f"{value:>10,}" if isinstance(value, int) else f"{value:>10}" for value in values)
    return f"{heading or f'  {label}':<{WIDTH + 10 + bool(heading) - len(cells)}}{cells}"
