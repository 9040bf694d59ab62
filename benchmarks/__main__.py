"""Times the whole product, and its peers, against each target. Exits 1 if a figure misses what it must reach."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import delivery, health, intake, losses, screens, sending, sla, statements
from benchmarks.bench import Bench, Figure, table
from project.running.servers import private_servers

PARTS = {
    "sending": sending.measure,
    "latency": delivery.measure_latency,
    "intake": intake.measure,
    "callbacks": delivery.measure_callbacks,
    "webhooks": delivery.measure_webhooks,
    "screens": screens.measure,
    "statements": statements.measure,
    "losses": losses.measure,
    "sla": sla.measure,
    "health": health.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--scale", type=float, default=1, help="of every size; 0.02 makes a quick trial")
    parser.add_argument("--rounds", type=int, default=3, help="of sending, whose median is taken")
    parser.add_argument("--home", type=Path, help="keep the filled databases here, and use them again")
    parser.add_argument("--verbose", action="store_true", help="print every address")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in ("DATABASE_URL", "REDIS_URL", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    figures: list[Figure] = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.home or Path(scratch), options.scale, options.rounds, options.verbose)
        os.environ["PAYOUTDESK_HOME"] = str(bench.home)
        with private_servers():
            for part in options.parts or PARTS:
                print(f"\n# {part}", flush=True)
                figures += PARTS[part](bench)
    print(f"\n{table(figures)}")
    sys.exit(any(figure.misses for figure in figures))


main()
