import time
from argparse import ArgumentTypeError
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from project.devtools.drill.chaos import LEAST_PAYOUTS
from project.devtools.drill.cluster import LOG
from project.devtools.drill.fixtures import MAX_PAYOUTS
from project.devtools.drill.run import SITUATIONS, Drill
from project.devtools.drill.timing import StuckError
from project.home import FINDINGS, home
from project.running.servers import private_servers


class Command(BaseCommand):
    help = "Puts a throwaway installation through faults, and judges it by the sandbox's books. Exits 1 on damage."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--seed", type=int, default=1, help="chooses the faults and the disturbances")
        parser.add_argument("--payouts", type=_payouts, default=2000, help="0 plays only the scripted situations")
        parser.add_argument("--only", nargs="+", choices=SITUATIONS, default=SITUATIONS, help="of those situations")

    def handle(self, *args: Any, seed: int, payouts: int, only: list[str], **options: Any) -> None:
        began = time.monotonic()

        def say(text: str) -> None:
            self.stderr.write(f"{time.monotonic() - began:5.0f} s  {text}", str)

        try:
            with private_servers():
                report = Drill(seed, payouts, only, say).run()
            self.stdout.write("\n".join(report.lines()))
            findings = list(report.findings())
        except* StuckError as stuck:
            findings = [f"The drill could not go on. {_first(stuck)}"]
        if findings:
            (home() / FINDINGS).write_text("".join(f"{line}\n" for line in findings))
            raise CommandError(f"{findings[0]}\n{FINDINGS}, {LOG} and the database are kept in {home()}")


def _payouts(text: str) -> int:
    if not (text.isdecimal() and (int(text) == 0 or LEAST_PAYOUTS <= int(text) <= MAX_PAYOUTS)):
        raise ArgumentTypeError(f"Give 0, or a number from {LEAST_PAYOUTS} to {MAX_PAYOUTS}.")
    return int(text)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
