from typing import Any

from django.core.management import BaseCommand

from payouts.sla.rollup import rebuild

REPORT_EVERY = 50_000


class Command(BaseCommand):
    help = "Counts every payout again and rebuilds the SLA's sums. It can run beside serve."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(f"Rebuilt the SLA from {rebuild(self._progress)} payouts.")

    def _progress(self, done: int) -> None:
        if done % REPORT_EVERY == 0:
            self.stderr.write(f"{done} payouts counted", str)
