from typing import Any

from django.core.management import BaseCommand

from payouts.recovery import actions


class Command(BaseCommand):
    help = "Pauses all sending and starts recovery. Run it before serve, after restoring by other means."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        actions.start_after_restore("payoutdesk startrecovery", "")
        self.stdout.write("All sending is paused, and API keys wait to be confirmed.")
        self.stdout.write("Start serve, and follow the steps at /recovery/.")
